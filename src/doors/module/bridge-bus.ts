import * as z from 'zod'
import { type Cancel, type Clock, SECOND_MS, withTimeout } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import { PendingReplies } from '../../base/async/pending-replies.ts'
import { AgentError } from '../../base/values/errors.ts'
import { resultOf } from '../../base/values/reply.ts'
import { replySchema } from '../../base/values/schemas.ts'
import { DEFAULT_CALL_TIMEOUT_MS, type MethodInfo, type ModuleBus } from '../../networks/logos/bus.ts'
import { type Bridge, fromLogosJson, toLogosJson } from './bridge.ts'

/** The host times each call out, so that none is sent after we gave up. Our later limit is for a host that does not. */
const HOST_SLACK_MS = 2 * SECOND_MS

const methodsSchema = z.array(z.object({ name: z.string(), parameters: z.array(z.unknown()).optional() }))

/** The host's other modules, reached through the shim. */
export class BridgeBus implements ModuleBus {
  readonly #bridge: Bridge
  readonly #clock: Clock
  readonly #loadAdvice: (module: string) => string
  readonly #replies = new PendingReplies<number, string>()
  readonly #events = new Emitter<{ module: string; name: string; argsJson: string }>()
  readonly #reloads = new Emitter<string>()
  #lastId = 0

  constructor(bridge: Bridge, clock: Clock, loadAdvice = (_module: string) => '') {
    this.#loadAdvice = loadAdvice
    this.#bridge = bridge
    this.#clock = clock
    bridge.on('moduleReply', (id, replyJson) => this.#replies.answer(id, replyJson))
    bridge.on('moduleEvent', (_, module, name, argsJson) => this.#events.emit({ module, name, argsJson }))
    bridge.on('moduleReloaded', (_, module) => this.#reloads.emit(module))
  }

  async call(
    module: string,
    method: string,
    args: readonly unknown[],
    { timeoutMs = DEFAULT_CALL_TIMEOUT_MS } = {},
  ): Promise<unknown> {
    this.#lastId = (this.#lastId + 1) >>> 0
    const id = this.#lastId
    this.#bridge.send('moduleCall', id, module, method, toLogosJson(args), String(Math.ceil(timeoutMs)))
    const limit = {
      timeoutMs: timeoutMs + HOST_SLACK_MS,
      message: `${module}.${method} did not answer in ${timeoutMs / 1000} s.`,
    }
    const replyJson = await withTimeout(this.#clock, limit, (signal) => this.#replies.wait(id, signal))
    const reply = replySchema.parse(fromLogosJson(replyJson))
    if (reply.ok || reply.code !== 'unavailable') return resultOf(reply)
    throw new AgentError('unavailable', `${reply.error} ${this.#loadAdvice(module)}`.trim())
  }

  on(module: string, event: string, listener: (args: unknown[]) => void): Cancel {
    this.#bridge.send('moduleWatch', 0, module)
    return this.#events.on((emitted) => {
      if (emitted.module === module && emitted.name === event) listener(fromLogosJson(emitted.argsJson) as unknown[])
    })
  }

  onReload(module: string, listener: () => void): Cancel {
    this.#bridge.send('moduleWatch', 0, module)
    return this.#reloads.on((name) => {
      if (name === module) listener()
    })
  }

  async methods(module: string): Promise<MethodInfo[]> {
    const listed = methodsSchema.parse(await this.call(module, 'getPluginMethods', []))
    return listed.map(({ name, parameters = [] }) => ({ name, argumentCount: parameters.length }))
  }
}
