import { type Cancel, type Clock, SECOND_MS, within } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import { type Reply, resultOf } from '../../base/values/reply.ts'
import { DEFAULT_CALL_TIMEOUT_MS, type MethodInfo, type ModuleBus } from '../../networks/logos/bus.ts'
import { type Bridge, fromLogosJson, toLogosJson } from './bridge.ts'

/** The host keeps the time, so that a call we gave up on is never sent late. Ours is for a host that forgets to. */
const HOST_SLACK_MS = 2 * SECOND_MS

/** The host's other modules, reached through the shim. */
export class BridgeBus implements ModuleBus {
  readonly #bridge: Bridge
  readonly #clock: Clock
  readonly #waiting = new Map<number, (replyJson: string) => void>()
  readonly #events = new Emitter<{ module: string; name: string; argsJson: string }>()
  readonly #reloads = new Emitter<string>()
  #lastId = 0

  constructor(bridge: Bridge, clock: Clock) {
    this.#bridge = bridge
    this.#clock = clock
    bridge.on('moduleReply', (id, replyJson) => this.#waiting.get(id)?.(replyJson))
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
    const answered = new Promise<string>((resolve) => this.#waiting.set(id, resolve))
    try {
      const late = `${module}.${method} did not answer in ${timeoutMs / 1000} s.`
      return resultOf(fromLogosJson(await within(this.#clock, timeoutMs + HOST_SLACK_MS, answered, late)) as Reply)
    } finally {
      this.#waiting.delete(id)
    }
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
    const listed = (await this.call(module, 'getPluginMethods', [])) as { name: string; parameters?: unknown[] }[]
    return listed.map(({ name, parameters = [] }) => ({ name, argumentCount: parameters.length }))
  }
}
