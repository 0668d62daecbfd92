import {
  A2A_ERROR_CODE,
  A2AError,
  ExtensionSupportRequiredError,
  PushNotificationNotSupportedError,
  RequestMalformedError,
  TaskNotCancelableError,
  TaskNotFoundError,
  UnsupportedOperationError,
  VersionNotSupportedError,
} from '@a2a-js/sdk/errors'
import * as z from 'zod'
import { DAY_MS, SECOND_MS } from '../../../base/async/clock.ts'
import { AgentError, hasCode, messageOf } from '../../../base/values/errors.ts'
import { assertWithinLimits, type Json } from '../../../base/values/json.ts'
import { parseWith } from '../../../base/values/schemas.ts'
import type { Channel, Device } from '../../../core/channel/channel.ts'
import type { Core } from '../../../core/gate/core.ts'
import { MAX_PAYLOAD_BYTES } from '../../../core/gate/gate.ts'
import type { Invoice, Payments } from '../../../core/payments/payments.ts'
import { offeredSkills } from '../protocol/card.ts'
import { PAYMENT, termsSchema } from '../protocol/payment-extension.ts'
import { rpcError } from '../protocol/rpc-error.ts'
import * as wire from '../protocol/wire.ts'
import { admit, MAX_OPEN_BYTES, Reads } from './admission.ts'
import type { Provider } from './provider.ts'
import { awaitsPayment, invoiceKeyOf, type Served, type Watcher, wireTask } from './served.ts'
import { paramsOf } from './workshop.ts'

const MAX_HISTORY = 1000
const QUOTE_LIFE_MS = DAY_MS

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
const orderSchema = z.object({
  skill: z.string().trim().toLowerCase().optional(),
  timeoutSeconds: z
    .int()
    .min(1)
    .max(30 * 86_400)
    .default(30 * 86_400),
})

type Call = wire.Request & { from: Device }
type Parts = { core: Core; channel: Channel; payments: Payments; provider: Provider; reads: Reads }

/**
 * Answers A2A's eleven operations on the channel. The SDK's own dispatcher is asynchronous, and would let a request's
 * receipt commit without its effect.
 */
export function serveOperations(given: Omit<Parts, 'reads'>): void {
  const { core, channel, provider } = given
  const parts = { ...given, reads: new Reads(core.clock) }
  channel.handle(wire.REQUEST_FRAME, wire.requestSchema, ({ from, body }) => {
    try {
      const result = dispatch(parts, { ...body, from })
      if (result !== undefined && body.id !== undefined) provider.replies.result(from, body.id, result)
    } catch (error) {
      core.counters.add('task_requests_refused')
      if (body.id !== undefined) provider.replies.error(from, body.id, publicError(core, error))
    }
  })
}

/** Undefined means that the answer comes by way of a watcher. */
function dispatch(parts: Parts, call: Call): Json | undefined {
  const { provider } = parts
  if (!wire.isSupportedVersion(serviceParameter(call, 'a2a-version'))) {
    throw new VersionNotSupportedError(`This agent speaks A2A ${wire.PROTOCOL_VERSION}. Set A2A-Version.`)
  }
  switch (call.method) {
    case 'SendMessage':
    case 'SendStreamingMessage':
      return send(parts, call)
    case 'GetTask': {
      const request = parseWith(taskRequestSchema, call.params, call.method)
      return provider.replies.snapshot(ownTask(parts, call, request.id), request.historyLength)
    }
    case 'ListTasks':
      return list(parts, call)
    case 'CancelTask': {
      const task = ownTask(parts, call, parseWith(taskRequestSchema, call.params, call.method).id)
      if (!wire.isTerminal(task.state)) provider.end(task, 'canceled', 'The caller canceled the task.')
      if (task.state !== 'canceled') throw new TaskNotCancelableError(`The task is ${task.state} already.`)
      return provider.replies.snapshot(task, 0)
    }
    case 'SubscribeToTask': {
      const task = ownTask(parts, call, parseWith(taskRequestSchema, call.params, call.method).id)
      if (wire.isTerminal(task.state)) throw new UnsupportedOperationError(`The task is ${task.state}. Use GetTask.`)
      if (call.id !== undefined) provider.watch(task, { device: call.from, id: call.id, mode: 'unopened' })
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

function send(parts: Parts, call: Call): Json | undefined {
  const { core, provider } = parts
  const { message, configuration = {} } = parseWith(sendSchema, call.params, call.method)
  if (configuration.taskPushNotificationConfig) throw new PushNotificationNotSupportedError()
  for (const value of [message.metadata, ...message.parts.flatMap((part) => [part.metadata, part.data ?? part.text])]) {
    if (value !== undefined) assertWithinLimits(value, MAX_PAYLOAD_BYTES)
  }
  const { historyLength } = configuration
  const mode =
    call.method === 'SendStreamingMessage' ? 'unopened' : configuration.returnImmediately ? undefined : 'blocking'
  const watcher: Watcher | undefined =
    mode && call.id !== undefined ? { device: call.from, id: call.id, mode, historyLength } : undefined
  const id = message.taskId || wire.taskIdOf(call.from.address, core.identity.address, message.messageId)
  let task = message.taskId ? ownTask(parts, call, id) : findTask(parts, call, id)
  if (task) {
    if (message.taskId) followUp(provider, task, message)
    if (watcher) provider.watch(task, watcher)
  } else {
    const order = takeOrder(parts, call, id, message)
    task = order.task
    if (watcher) task.watchers.push(watcher)
    provider.accept(task, order.invoice)
  }
  return mode || call.id === undefined ? undefined : { task: provider.replies.snapshot(task, historyLength) }
}

function followUp(provider: Provider, task: Served, message: wire.Message): void {
  if (message.contextId && message.contextId !== task.contextId) {
    throw new RequestMalformedError('The contextId is not that of the task.')
  }
  const isRepeat = task.answers.some((position) => task.history[position]?.messageId === message.messageId)
  const payment = message.metadata?.[PAYMENT.status]
  if (isRepeat) return
  if (wire.isTerminal(task.state)) throw new UnsupportedOperationError(`The task is ${task.state} already.`)
  if (payment !== undefined) {
    if (!awaitsPayment(task)) return
    if (payment === 'payment-rejected') provider.end(task, 'canceled', 'The caller declined to pay.')
    else provider.paymentSubmitted(task)
    return
  }
  if (task.state !== 'input-required' || awaitsPayment(task)) {
    throw new UnsupportedOperationError('The task has asked no question.')
  }
  if (task.history.length >= MAX_HISTORY || provider.tasks.openBytes >= MAX_OPEN_BYTES) {
    provider.end(task, 'failed', 'The conversation is longer than this agent can hold.')
    return
  }
  provider.answer(task, { ...message, contextId: task.contextId })
}

/** Checks all that can be checked before anything is stored and before money is asked for. */
function takeOrder(parts: Parts, call: Call, id: string, message: wire.Message): { task: Served; invoice?: Invoice } {
  const { core, payments, provider } = parts
  const peer = call.from.address
  const nowMs = core.clock.now()
  const order = parseWith(orderSchema, message.metadata ?? {}, 'metadata')
  const contextId = message.contextId || id
  const wantedByMs = nowMs + order.timeoutSeconds * SECOND_MS
  const task: Served = {
    id,
    peer,
    contextId,
    skill: order.skill ?? onlyOffer(core),
    state: 'submitted',
    statusMessage: undefined,
    createdAtMs: nowMs,
    updatedAtMs: nowMs,
    wantedByMs,
    deadlineMs: Math.min(wantedByMs, nowMs + QUOTE_LIFE_MS),
    history: [Object.assign(message, { taskId: id, contextId })],
    artifacts: [],
    watchers: [],
    answers: [],
    streams: 0,
  }
  core.gate.check({ kind: 'peer', address: peer }, task.skill, paramsOf(core, task))
  const price = core.config.offers.get().get(task.skill) ?? 0n
  if (price === 0n) {
    admit(provider, peer, 'free', nowMs)
    return { task }
  }

  const extensions = serviceParameter(call, 'a2a-extensions').split(',')
  if (!extensions.some((uri) => uri.trim() === wire.PAYMENT_URI)) {
    throw new ExtensionSupportRequiredError(`${task.skill} costs ${price}. Paying needs ${wire.PAYMENT_URI}.`)
  }
  const terms = parseWith(termsSchema, message.metadata?.[PAYMENT.terms], PAYMENT.terms)
  if (terms.network !== core.network)
    throw new RequestMalformedError(`This agent is paid on the ${core.network} network.`)
  if (terms.maxAmount < price) throw new RequestMalformedError(`${task.skill} now costs ${price}.`)
  admit(provider, peer, 'priced', nowMs)
  task.sale = { price: price.toString(), refundTo: terms.refundTo }
  // The wallet remembers a bounded number of unpaid invoices, so a refused request must leave none.
  return core.store.atomically(() => {
    const invoice = payments.invoice(invoiceKeyOf(id), peer, `task ${id} (${task.skill})`)
    payments.assertRefundable(terms.refundTo, invoice)
    return { task, invoice }
  })
}

function list({ provider: { tasks, replies }, reads }: Parts, call: Call): Json {
  const request = parseWith(listSchema, call.params ?? {}, call.method)
  const { pageSize, historyLength } = request
  const filter = {
    peer: call.from.address,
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

function findTask({ provider: { tasks }, reads }: Parts, call: Call, id: string): Served | undefined {
  const bytes = tasks.bytesOf(id)
  if (bytes === undefined) return undefined
  // An open task can always be canceled, and only once.
  if (call.method !== 'CancelTask' || !tasks.isOpen(id)) reads.take(call.from.address, bytes)
  return tasks.find(id)
}

/** Another caller's task looks the same as none. */
function ownTask(parts: Parts, call: Call, id: string): Served {
  const task = findTask(parts, call, id)
  if (task?.peer !== call.from.address) throw new TaskNotFoundError()
  return task
}

function onlyOffer(core: Core): string {
  const [only, ...others] = offeredSkills(core)
  if (only && others.length === 0) return only.skill.name
  throw new RequestMalformedError("Name one of the card's skills in the message's metadata, as `skill`.")
}

function serviceParameter({ serviceParameters = {} }: Call, name: string): string {
  for (const key in serviceParameters) if (key.toLowerCase() === name) return serviceParameters[key]?.trim() ?? ''
  return ''
}

function publicError({ log }: Core, error: unknown): unknown {
  if (error instanceof A2AError) return error
  if (error instanceof AgentError && hasCode(error, 'invalid_argument', 'forbidden', 'limit_exceeded')) {
    return new RequestMalformedError(error.message)
  }
  log.error({ error: messageOf(error) }, 'task request failed')
  return new Error('The agent cannot take this request now.')
}
