import { isoTime } from '../../../base/async/clock.ts'
import type { JsonObject } from '../../../base/values/json.ts'
import type { Device } from '../../../core/channel/channel.ts'
import type { Invoice } from '../../../core/payments/payments.ts'
import {
  type Artifact,
  isTerminal,
  type Message,
  type Part,
  type RequestId,
  STREAM_ARTIFACT,
  wireState,
} from '../protocol/wire.ts'
import type { Standing, TaskRecord } from '../task-table.ts'

/** A request that is still owed answers. It is stored with its task, so a restart does not end a stream. */
export type Watcher = {
  device: Device
  id: RequestId
  /** A stream is `unopened` until it has had the whole task. */
  mode: 'blocking' | 'unopened' | 'streaming'
  historyLength?: number
}

export type Sale = {
  price: string
  refundTo: Invoice
  received?: string
  outcome?: 'kept' | 'refunded' | 'unrefundable'
}

/** A task that this agent works on for another. */
export interface Served extends TaskRecord {
  /** The caller's messages, and our questions. The first is the request. */
  history: Message[]
  statusMessage?: Message
  artifacts: Artifact[]
  deadlineMs: number
  /** The caller's own deadline. */
  wantedByMs: number
  watchers: Watcher[]
  /** Counts the streams begun. A skill that is run again after a restart begins a new one. */
  streams: number
  /** Positions in `history` of the answers to the skill's questions. */
  answers: number[]
  sale?: Sale
  /** A skill that must not run twice has been started. */
  begun?: true
  /** The skill asked to answer as a bare message. */
  direct?: true
  /** Why it failed, in full. The caller is told less. */
  error?: string
}

export const invoiceKeyOf = (taskId: string): string => `task:${taskId}`

export function awaitsPayment(task: Served): task is Served & { sale: Sale } {
  return task.sale !== undefined && task.sale.received === undefined && !isTerminal(task.state)
}

export function standingOf({ state, sale }: Served): Standing {
  if (!isTerminal(state)) return 'open'
  if (!sale) return 'free'
  return sale.received === undefined ? 'quoted' : 'paid'
}

export const streamIdOf = (task: Served): string => `${STREAM_ARTIFACT}${task.streams}`

export function wireStatus(task: Served): JsonObject {
  return { state: wireState(task.state), message: task.statusMessage, timestamp: isoTime(task.updatedAtMs) }
}

/** A2A's `Task`. Without `chunks` it has no artifacts. */
export function wireTask(task: Served, chunks: Part[] | undefined, historyLength = Infinity): JsonObject {
  const streamed = chunks?.length ? [{ artifactId: streamIdOf(task), parts: chunks }] : []
  return {
    id: task.id,
    contextId: task.contextId,
    status: wireStatus(task),
    artifacts: chunks && [...streamed, ...task.artifacts],
    history: historyLength > 0 ? task.history.slice(-historyLength) : undefined,
  }
}

/** For the agent's own operator. */
export function describeServed(task: Served): JsonObject {
  const { sale } = task
  return {
    task_id: task.id,
    role: 'served',
    agent_address: task.peer,
    skill: task.skill,
    context_id: task.contextId,
    state: task.state,
    price: sale?.price ?? '0',
    paid: sale?.received ?? '0',
    payment: sale && { state: sale.outcome ?? (sale.received === undefined ? 'unpaid' : 'received') },
    error: task.error,
    created_at: isoTime(task.createdAtMs),
    updated_at: isoTime(task.updatedAtMs),
  }
}
