import { randomUUID } from 'node:crypto'
import { A2A_ERROR_CODE } from '@a2a-js/sdk/errors'
import { SECOND_MS, withTimeout } from '../../../base/async/clock.ts'
import { PendingReplies } from '../../../base/async/pending-replies.ts'
import type { Address } from '../../../base/values/address.ts'
import type { ErrorCode } from '../../../base/values/errors.ts'
import type { Json } from '../../../base/values/json.ts'
import { safeParse } from '../../../base/values/schemas.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import type { Core } from '../../../core/gate/core.ts'
import { ANSWER_TIMEOUT_MS } from '../discovery/discovery.ts'
import { TAB_REFUSED_CODE } from '../protocol/tab-extension.ts'
import * as wire from '../protocol/wire.ts'
import type { Failure, Purchase } from './purchase.ts'
import type { Transport, TransportListener } from './transport.ts'

/** A task's stream has the task's id as its request id, and a refresh has this before it. */
const REFRESH = 'get:'

const CODES: Record<number, ErrorCode> = {
  [A2A_ERROR_CODE.INVALID_PARAMS]: 'invalid_argument',
  [A2A_ERROR_CODE.CONTENT_TYPE_NOT_SUPPORTED]: 'invalid_argument',
  [A2A_ERROR_CODE.TASK_NOT_FOUND]: 'not_found',
  [A2A_ERROR_CODE.INTERNAL_ERROR]: 'unavailable',
  [wire.CONFLICT_CODE]: 'conflict',
  [TAB_REFUSED_CODE]: 'unavailable',
  [wire.BUSY_CODE]: 'limit_exceeded',
}

/** The client half of the binding. One stream, which outlives restarts, carries all of a task's updates. */
export class LogosTransport implements Transport {
  readonly #core: Core
  readonly #channel: Channel
  /** By the peer's address and the request's id. */
  readonly #responses = new PendingReplies<string, wire.Response>()

  constructor(core: Core, channel: Channel, listener: TransportListener) {
    this.#core = core
    this.#channel = channel
    channel.handle(wire.RESPONSE_FRAME, wire.responseSchema, ({ from, body }) => {
      const id = String(body.id)
      if (this.#responses.answer(`${from.address} ${id}`, body)) return
      const refreshed = id.startsWith(REFRESH)
      const task = listener.find(refreshed ? id.slice(REFRESH.length) : id)
      if (task?.peer !== from.address) return
      const broken = (failure: Failure): void => listener.hear(task.id, { type: 'broken', failure })
      if (body.error) {
        const { code, message } = body.error
        return broken({ code: CODES[code] ?? 'unsupported', error: message, rpcCode: code })
      }
      const event = safeParse(wire.eventSchema, refreshed ? { task: body.result } : body.result)
      if (event.success) listener.hear(task.id, { type: 'reported', report: event.data })
      else broken({ code: 'damaged', error: 'The agent sent an update that is not valid A2A.' })
    })
  }

  open(task: Purchase, message: wire.Message): void {
    const params = { message, configuration: { historyLength: 0 } }
    const frame = wire.requestFrame('SendStreamingMessage', params, task.id, task.terms && wire.PAYMENT_URI)
    this.#channel.send(task.peer as Address, wire.REQUEST_FRAME, frame, { expiresAtMs: task.deadlineMs + SECOND_MS })
  }

  followUp(task: Purchase, message: wire.Message): void {
    this.#send(task, 'SendMessage', { message })
  }

  cancel(task: Purchase): void {
    this.#send(task, 'CancelTask', { id: task.id })
  }

  refresh(task: Purchase): void {
    this.#send(task, 'GetTask', { id: task.id, historyLength: 0 }, `${REFRESH}${task.id}`)
  }

  /** The channel and the provider both keep the stream, so there is nothing to pick up. */
  resume(): void {}

  /** One request and its one answer. */
  async request(peer: Address, method: string, params: Json, timeoutMs = ANSWER_TIMEOUT_MS): Promise<wire.Response> {
    const { clock, background } = this.#core
    const id = randomUUID()
    const expiresAtMs = clock.now() + timeoutMs
    this.#channel.send(peer, wire.REQUEST_FRAME, wire.requestFrame(method, params, id), { expiresAtMs })
    const message = `${peer} did not answer within ${timeoutMs / SECOND_MS} seconds.`
    const limit = { timeoutMs, message, signal: background.signal }
    return withTimeout(clock, limit, (signal) => this.#responses.wait(`${peer} ${id}`, signal))
  }

  #send(task: Purchase, method: string, params: Json, id?: string): void {
    const frame = wire.requestFrame(method, params, id, task.terms && wire.PAYMENT_URI)
    this.#channel.send(task.peer as Address, wire.REQUEST_FRAME, frame)
  }
}
