import { randomUUID } from 'node:crypto'
import { A2A_ERROR_CODE } from '@a2a-js/sdk/errors'
import { abortable, SECOND_MS, within } from '../../../base/async/clock.ts'
import type { Address } from '../../../base/values/address.ts'
import type { ErrorCode } from '../../../base/values/errors.ts'
import type { Json } from '../../../base/values/json.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import type { Core } from '../../../core/gate/core.ts'
import { ANSWER_TIMEOUT_MS } from '../discovery/discovery.ts'
import * as wire from '../protocol/wire.ts'
import type { Link, LinkListener } from './link.ts'
import type { Purchase } from './purchase.ts'

/** A task's stream has the task's id as its request id, and a refresh has this before it. */
const REFRESH = 'get:'

const CODES: Record<number, ErrorCode> = {
  [A2A_ERROR_CODE.INVALID_PARAMS]: 'invalid_argument',
  [A2A_ERROR_CODE.CONTENT_TYPE_NOT_SUPPORTED]: 'invalid_argument',
  [A2A_ERROR_CODE.TASK_NOT_FOUND]: 'not_found',
  [A2A_ERROR_CODE.INTERNAL_ERROR]: 'unavailable',
  [wire.BUSY_CODE]: 'limit_exceeded',
}

/** The client half of the binding. One stream, which outlives restarts, carries all of a task's updates. */
export class LogosLink implements Link {
  readonly #core: Core
  readonly #channel: Channel
  readonly #calls = new Map<wire.RequestId, { peer: Address; answer(response: wire.Response): void }>()

  constructor(core: Core, channel: Channel, listener: LinkListener) {
    this.#core = core
    this.#channel = channel
    channel.handle(wire.RESPONSE_FRAME, wire.responseSchema, ({ from, body }) => {
      const call = this.#calls.get(body.id)
      if (call?.peer === from.address) return call.answer(body)
      const id = String(body.id)
      const refreshed = id.startsWith(REFRESH)
      const task = listener.find(refreshed ? id.slice(REFRESH.length) : id)
      if (task?.peer !== from.address) return
      if (body.error) {
        const { code, message } = body.error
        return listener.broken(task, { code: CODES[code] ?? 'unsupported', error: message, rpcCode: code })
      }
      const event = wire.eventSchema.safeParse(refreshed ? { task: body.result } : body.result)
      if (event.success) listener.event(task, event.data)
      else listener.broken(task, { code: 'damaged', error: 'The agent sent an update that is not valid A2A.' })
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
  async call(peer: Address, method: string, params: Json): Promise<wire.Response> {
    const { clock, background } = this.#core
    const id = randomUUID()
    const { promise, resolve } = Promise.withResolvers<wire.Response>()
    const expiresAtMs = clock.now() + ANSWER_TIMEOUT_MS
    this.#channel.send(peer, wire.REQUEST_FRAME, wire.requestFrame(method, params, id), { expiresAtMs })
    this.#calls.set(id, { peer, answer: resolve })
    try {
      return await within(
        clock,
        ANSWER_TIMEOUT_MS,
        abortable(promise, background.signal),
        `${peer} did not answer within a minute.`,
      )
    } finally {
      this.#calls.delete(id)
    }
  }

  #send(task: Purchase, method: string, params: Json, id?: string): void {
    const frame = wire.requestFrame(method, params, id, task.terms && wire.PAYMENT_URI)
    this.#channel.send(task.peer as Address, wire.REQUEST_FRAME, frame)
  }
}
