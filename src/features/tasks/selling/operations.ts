import {
  A2A_ERROR_CODE,
  A2AError,
  PushNotificationNotSupportedError,
  RequestMalformedError,
  TaskNotCancelableError,
  TaskNotFoundError,
  UnsupportedOperationError,
  VersionNotSupportedError,
} from '@a2a-js/sdk/errors'
import * as z from 'zod'
import { canonicalJson } from '../../../base/values/canonical.ts'
import { AgentError, hasCode, messageOf } from '../../../base/values/errors.ts'
import { assertWithinLimits, type Json } from '../../../base/values/json.ts'
import { parseWith } from '../../../base/values/schemas.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import type { Core } from '../../../core/gate/core.ts'
import { MAX_PAYLOAD_BYTES } from '../../../core/gate/gate.ts'
import type { Payments } from '../../../core/payments/payments.ts'
import type { EscrowSelling } from '../escrow/selling.ts'
import { withoutLocation } from '../files/stored-file.ts'
import { PAYMENT } from '../protocol/payment-extension.ts'
import { rpcError } from '../protocol/rpc-error.ts'
import * as wire from '../protocol/wire.ts'
import type { SellerTabs } from '../tabs/seller-tabs.ts'
import { MAX_OPEN_BYTES, ReadLimit } from './admission.ts'
import type { Claims } from './claims.ts'
import { orderSchema, type PeerRequest, serviceParameter, takeOrder } from './orders.ts'
import type { Provider } from './provider.ts'
import { invoiceKeyOf, type Sale, type Subscriber, wireTask } from './sale.ts'

const MAX_HISTORY = 1000

const historyLength = z.int().nonnegative().optional()
const sendSchema = z.object({
  message: wire.messageSchema.extend({ role: z.literal('ROLE_USER') }),
  configuration: z
    .object({
      historyLength,
      returnImmediately: z.boolean().optional(),
      taskPushNotificationConfig: z.unknown().optional(),
    })
    .optional(),
})
const taskRequestSchema = z.object({ id: wire.idSchema, historyLength })
const listSchema = z.object({
  contextId: z.string().optional(),
  status: z.union([z.literal('TASK_STATE_UNSPECIFIED').transform(() => undefined), wire.stateSchema]).optional(),
  pageSize: z.int().min(1).max(100).default(50),
  pageToken: z.string().optional(),
  statusTimestampAfter: z.iso.datetime({ offset: true }).transform(Date.parse).optional(),
  includeArtifacts: z.boolean().optional(),
  historyLength,
})
type Parts = {
  core: Core
  escrow: EscrowSelling
  channel: Channel
  payments: Payments
  provider: Provider
  claims: Claims
  reads: ReadLimit
  tabs: SellerTabs
}

/**
 * Answers A2A's eleven operations on the channel. The SDK's own dispatcher is asynchronous, and would let a request's
 * receipt commit without its effect.
 */
export function serveOperations(given: Omit<Parts, 'reads'>): void {
  const { core, channel, provider } = given
  const parts = { ...given, reads: new ReadLimit(core.clock) }
  channel.handle(wire.REQUEST_FRAME, wire.requestSchema, ({ from, body }) => {
    try {
      const result = dispatch(parts, { from, ...body })
      if (result !== undefined && body.id !== undefined) provider.replies.result(from, body.id, result)
    } catch (error) {
      core.counters.add('task_requests_refused')
      if (body.id !== undefined) provider.replies.error(from, body.id, publicError(core, error))
    }
  })
}

/** Undefined means that the answer comes by way of a subscriber. */
function dispatch(parts: Parts, rpc: PeerRequest): Json | undefined {
  const { provider } = parts
  if (!wire.isSupportedVersion(serviceParameter(rpc, 'a2a-version'))) {
    throw new VersionNotSupportedError(`This agent speaks A2A ${wire.PROTOCOL_VERSION}. Set A2A-Version.`)
  }
  switch (rpc.method) {
    case 'SendMessage':
    case 'SendStreamingMessage':
      return send(parts, rpc)
    case 'GetTask': {
      const request = parseWith(taskRequestSchema, rpc.params, rpc.method)
      return provider.replies.snapshot(ownTask(parts, rpc, request.id), request.historyLength)
    }
    case 'ListTasks':
      return list(parts, rpc)
    case 'CancelTask': {
      const task = ownTask(parts, rpc, parseWith(taskRequestSchema, rpc.params, rpc.method).id)
      if (provider.hasDelivered(task.id))
        throw new TaskNotCancelableError('The task has charged for what it streamed, so it runs to its end.')
      if (!wire.isTerminal(task.stage.state)) provider.end(task, 'canceled', 'The caller canceled the task.')
      const ended = provider.tasks.latest(task)
      if (ended.stage.state !== 'canceled')
        throw new TaskNotCancelableError(`The task is ${ended.stage.state} already.`)
      return provider.replies.snapshot(ended, 0)
    }
    case 'SubscribeToTask': {
      const task = ownTask(parts, rpc, parseWith(taskRequestSchema, rpc.params, rpc.method).id)
      const { state } = task.stage
      if (wire.isTerminal(state)) throw new UnsupportedOperationError(`The task is ${state}. Use GetTask.`)
      if (rpc.id === undefined) return undefined
      provider.apply(task.id, { type: 'subscribed', subscriber: { device: rpc.from, id: rpc.id, mode: 'unopened' } })
      return undefined
    }
    case 'GetExtendedAgentCard':
      throw new UnsupportedOperationError('This agent has no extended card.')
    case 'CreateTaskPushNotificationConfig':
    case 'GetTaskPushNotificationConfig':
    case 'ListTaskPushNotificationConfigs':
    case 'DeleteTaskPushNotificationConfig':
      throw new PushNotificationNotSupportedError()
    default:
      throw rpcError(A2A_ERROR_CODE.METHOD_NOT_FOUND, 'There is no such method.')
  }
}

function send(parts: Parts, rpc: PeerRequest): Json | undefined {
  const { core, provider } = parts
  const { message, configuration = {} } = parseWith(sendSchema, rpc.params, rpc.method)
  if (configuration.taskPushNotificationConfig) throw new PushNotificationNotSupportedError()
  assertWithinLimits(message.metadata, MAX_PAYLOAD_BYTES)
  for (const { metadata, data, text } of message.parts) {
    assertWithinLimits(metadata, MAX_PAYLOAD_BYTES)
    assertWithinLimits(data ?? text, MAX_PAYLOAD_BYTES)
  }
  const { historyLength } = configuration
  const mode =
    rpc.method === 'SendStreamingMessage' ? 'unopened' : configuration.returnImmediately ? undefined : 'blocking'
  const subscriber: Subscriber | undefined =
    mode && rpc.id !== undefined ? { device: rpc.from, id: rpc.id, mode, historyLength } : undefined
  const id = message.taskId || wire.taskIdOf(rpc.from.address, core.identity.address, message.messageId)
  let task = message.taskId ? ownTask(parts, rpc, id) : findTask(parts, rpc, id)
  const quote = message.taskId ? undefined : parts.claims.quoteToHonour(id, rpc.from.address, message, task)
  if (!quote && message.metadata?.[PAYMENT.terms]) {
    task ??= parts.claims.recoverIfPaid(id, rpc.from.address, orderSchema.safeParse(message.metadata).data?.skill)
  }
  if (task && !quote) {
    if (message.taskId) followUp(parts, task, message)
    else assertSameContent(task.history[0], message)
    if (subscriber) provider.apply(id, { type: 'subscribed', subscriber })
  } else {
    const order = takeOrder(parts, rpc, id, message, quote)
    task = { ...order.task, subscribers: subscriber ? [subscriber] : [] }
    provider.accept(task, order.invoice)
    if (quote) parts.claims.applyPayment(id)
  }
  if (mode || rpc.id === undefined) return undefined
  return { task: provider.replies.snapshot(provider.tasks.latest(task), historyLength) }
}

function followUp({ provider, payments }: Parts, task: Sale, message: wire.Message): void {
  const { stage } = task
  if (message.contextId && message.contextId !== task.contextId) {
    throw new RequestMalformedError('The contextId is not that of the task.')
  }
  const earlier = task.answers
    .map((position) => task.history[position])
    .find((answer) => answer?.messageId === message.messageId)
  const payment = message.metadata?.[PAYMENT.status]
  assertSameContent(earlier, message)
  if (earlier) return
  if (wire.isTerminal(stage.state)) throw new UnsupportedOperationError(`The task is ${stage.state} already.`)
  if (payment !== undefined) {
    if (stage.name !== 'quoted') return
    if (payment === 'payment-rejected') provider.end(task, 'canceled', 'The caller declined to pay.')
    // The buyer's word moves nothing: it only makes us look at the chain sooner.
    else payments.invoicing.expect(invoiceKeyOf(task.id))
    return
  }
  if (stage.name !== 'asking') throw new UnsupportedOperationError('The task has asked no question.')
  if (task.history.length >= MAX_HISTORY || provider.tasks.openBytes >= MAX_OPEN_BYTES) {
    provider.end(task, 'failed', 'The conversation is longer than this agent can hold.')
    return
  }
  provider.apply(task.id, { type: 'answered', message: { ...message, contextId: task.contextId } })
}

/** A message id that comes again is a repeat only if the message is the same. */
function assertSameContent(earlier: wire.Message | undefined, message: wire.Message): void {
  const contentOf = ({ parts, metadata }: wire.Message): string =>
    canonicalJson([parts.map(withoutLocation), metadata?.skill ?? null])
  if (earlier && contentOf(earlier) !== contentOf(message)) {
    throw rpcError(wire.CONFLICT_CODE, 'That messageId was used for another message. Use a new one.')
  }
}

function list({ provider: { tasks, replies }, reads }: Parts, rpc: PeerRequest): Json {
  const request = parseWith(listSchema, rpc.params ?? {}, rpc.method)
  const { pageSize, historyLength } = request
  const filter = {
    peer: rpc.from.address,
    contextId: request.contextId || undefined,
    state: request.status,
    sinceMs: request.statusTimestampAfter,
  }
  reads.take(filter.peer, 0)
  const page = tasks.page(filter, pageSize, request.pageToken)
  reads.take(
    filter.peer,
    page.tasks.reduce((sum, { id }) => sum + (tasks.bytesOf(id) ?? 0), 0),
  )
  const shown = page.tasks.map((task) =>
    request.includeArtifacts ? replies.snapshot(task, historyLength) : wireTask(task, undefined, historyLength),
  )
  return { tasks: shown, nextPageToken: page.next ?? '', pageSize, totalSize: tasks.count(filter) }
}

function findTask({ provider: { tasks }, reads }: Parts, rpc: PeerRequest, id: string): Sale | undefined {
  const bytes = tasks.bytesOf(id)
  if (bytes === undefined) return undefined
  // An open task can always be canceled, and only once.
  if (rpc.method !== 'CancelTask' || !tasks.isOpen(id)) reads.take(rpc.from.address, bytes)
  return tasks.find(id)
}

/** Another caller's task looks the same as none. */
function ownTask(parts: Parts, rpc: PeerRequest, id: string): Sale {
  const task = findTask(parts, rpc, id) ?? parts.claims.recoverIfPaid(id, rpc.from.address)
  if (task?.peer !== rpc.from.address) throw new TaskNotFoundError()
  return task
}

function publicError({ log }: Core, error: unknown): unknown {
  if (error instanceof A2AError) return error
  if (error instanceof AgentError && hasCode(error, 'invalid_argument', 'forbidden', 'limit_exceeded')) {
    return new RequestMalformedError(error.message)
  }
  // A wallet that has not opened yet, as after a restore from the phrase, is no fault of the agent.
  const level = hasCode(error, 'unavailable', 'timeout') ? 'warn' : 'error'
  log[level]({ error: messageOf(error) }, 'task request failed')
  return new Error('The agent cannot take this request now.')
}
