import { type Cancel, type Clock, within } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import { AgentError } from '../../base/values/errors.ts'
import { DEFAULT_CALL_TIMEOUT_MS, type MethodInfo, type ModuleBus } from '../logos/bus.ts'

export type ModuleEvent = { name: string; args: unknown[] }

/** A stand-in for a stock module, with its methods and encodings. */
export interface EmbeddedModule {
  /** A method's argument count is its `length`, so none has default or rest parameters. */
  readonly methods: Readonly<Record<string, (...args: never[]) => unknown>>
  readonly events: Emitter<ModuleEvent>
  close(): void | Promise<void>
}

type BusRequest = { module: string; method: string; args: readonly unknown[] }

/** The module bus of the embedded network. */
export class LocalBus implements ModuleBus {
  /** Stands around every call, to inject a delay or a fault before or after `proceed`. */
  intercept = (_request: BusRequest, proceed: () => Promise<unknown>): Promise<unknown> => proceed()
  readonly #clock: Clock
  readonly #loaded = new Map<string, { module: EmbeddedModule; detach: Cancel; pending: Set<(error: Error) => void> }>()
  readonly #events = new Emitter<ModuleEvent & { module: string }>()
  readonly #reloads = new Emitter<string>()

  constructor(clock: Clock, modules: Record<string, EmbeddedModule> = {}) {
    this.#clock = clock
    for (const [name, module] of Object.entries(modules)) this.load(name, module)
  }

  load(name: string, module: EmbeddedModule): void {
    const detach = module.events.on((event) => this.#events.emit({ ...event, module: name }))
    this.#loaded.set(name, { module, detach, pending: new Set() })
    this.#reloads.emit(name)
  }

  /** Calls under way fail, as they do when a real module's process ends. */
  async unload(name: string): Promise<void> {
    const loaded = this.#loaded.get(name)
    if (!loaded) return
    this.#loaded.delete(name)
    loaded.detach()
    for (const fail of loaded.pending) fail(notLoaded(name))
    await loaded.module.close()
  }

  async close(): Promise<void> {
    await Promise.all([...this.#loaded.keys()].map((name) => this.unload(name)))
  }

  async call(
    module: string,
    method: string,
    args: readonly unknown[],
    { timeoutMs = DEFAULT_CALL_TIMEOUT_MS } = {},
  ): Promise<unknown> {
    const loaded = this.#loaded.get(module)
    if (!loaded) throw notLoaded(module)
    const { methods } = loaded.module
    const implementation = Object.hasOwn(methods, method) ? methods[method] : undefined
    if (implementation?.length !== args.length) {
      throw new AgentError('unsupported', `${module} has no method ${method} with ${args.length} arguments.`)
    }
    const { promise, resolve, reject } = Promise.withResolvers<unknown>()
    loaded.pending.add(reject)
    this.intercept({ module, method, args }, async () => implementation(...(args as never[]))).then(resolve, reject)
    const late = `${module}.${method} did not answer in ${timeoutMs / 1000} s.`
    return within(this.#clock, timeoutMs, promise, late).finally(() => loaded.pending.delete(reject))
  }

  on(module: string, event: string, listener: (args: unknown[]) => void): Cancel {
    return this.#events.on((emitted) => {
      if (emitted.module === module && emitted.name === event) listener(emitted.args)
    })
  }

  onReload(module: string, listener: () => void): Cancel {
    return this.#reloads.on((name) => {
      if (name === module) listener()
    })
  }

  async methods(module: string): Promise<MethodInfo[]> {
    const loaded = this.#loaded.get(module)
    if (!loaded) throw notLoaded(module)
    return Object.entries(loaded.module.methods).map(([name, method]) => ({ name, argumentCount: method.length }))
  }
}

function notLoaded(module: string): AgentError {
  return new AgentError('unavailable', `The module ${module} is not loaded.`)
}
