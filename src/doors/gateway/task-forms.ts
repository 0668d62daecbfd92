import { isObject, type Json, type JsonObject } from '../../base/values/json.ts'
import type { Update } from '../../features/tasks/buying/output.ts'
import type { NumberedUpdate, PurchaseView } from '../../features/tasks/buying/purchase-view.ts'
import { partOf } from '../../features/tasks/files/stored-file.ts'
import { partsOf } from '../../features/tasks/protocol/content.ts'
import { PAYMENT } from '../../features/tasks/protocol/payment-extension.ts'
import { digestOf, RESULT_ARTIFACT, STREAM_ARTIFACT, wireState } from '../../features/tasks/protocol/wire.ts'

/** What the task skills answer with. Only `agent.subscribe` gives `updates`. */
export type TaskView = PurchaseView & { updates?: NumberedUpdate[] }

/** Its id follows from its content, so every stream and poll shows the same message. */
export function agentMessage(view: TaskView, content: Json): JsonObject {
  const messageId = digestOf(JSON.stringify([view.task_id, content])).slice(0, 32)
  return { messageId, role: 'ROLE_AGENT', contextId: view.context_id, parts: partsOf(content) }
}

export function statusOf(view: TaskView, state = view.state, text?: string): JsonObject {
  return { state: wireState(state), message: text && agentMessage(view, text), timestamp: view.updated_at }
}

/** A payment that waits for the owner is A2A's `auth-required`: the client waits, and someone else decides. */
export function currentStatusOf(view: TaskView): JsonObject {
  if (view.approval_id === undefined) return statusOf(view, view.state, view.question ?? view.error)
  return statusOf(view, 'auth-required', `The payment waits for the owner's approval (${view.approval_id}).`)
}

export function resultArtifactOf({ result = null, files = [] }: TaskView): JsonObject[] {
  const parts = [...partsOf(result), ...files.map(partOf)]
  return parts.length === 0 ? [] : [{ artifactId: RESULT_ARTIFACT, parts }]
}

export function paymentOf({ paid, receipt, refund, approval_id, tab_id }: TaskView): JsonObject {
  return { 'logos.payment': { paid, receipt, refund, approval_id, tab_id } }
}

/** Follows a task's updates, to say where its stream stands. */
export class StreamState {
  restarts = 0
  chunks: Json[] = []

  get artifactId(): string {
    return `${STREAM_ARTIFACT}${this.restarts + 1}`
  }

  take(update: Update): void {
    if (update.type === 'chunk') this.chunks.push(update.chunk)
    if (update.type !== 'restart') return
    this.restarts++
    this.chunks = []
  }
}

/** A2A's `Task`, from a view with its updates. */
export function taskOf(view: TaskView, stream = new StreamState()): JsonObject {
  for (const update of view.updates ?? []) stream.take(update)
  const streamed =
    stream.chunks.length > 0 ? [{ artifactId: stream.artifactId, parts: stream.chunks.flatMap(partsOf) }] : []
  return {
    id: view.task_id,
    contextId: view.context_id,
    status: currentStatusOf(view),
    artifacts: [...streamed, ...resultArtifactOf(view)],
    metadata: paymentOf(view),
  }
}

/** The provider's own record of a task, without the payment talk, which is this agent's business and not the client's. */
export function withoutPayment(task: JsonObject): JsonObject {
  const without = (message: Json | undefined, key: string): Json | undefined =>
    isObject(message) && isObject(message.metadata)
      ? { ...message, metadata: { ...message.metadata, [key]: undefined } }
      : message
  const status = isObject(task.status) ? task.status : {}
  const quoted =
    isObject(status.message) && isObject(status.message.metadata) && PAYMENT.required in status.message.metadata
  return {
    ...task,
    status: quoted ? { state: wireState('submitted'), timestamp: status.timestamp } : status,
    history: Array.isArray(task.history)
      ? task.history.map((message) => without(without(message, PAYMENT.terms), PAYMENT.voucher) ?? null)
      : [],
  }
}
