import * as z from 'zod'
import { abortable, type Clock, SECOND_MS } from '../../../base/async/clock.ts'
import { Emitter } from '../../../base/async/emitter.ts'
import { Lazy } from '../../../base/async/lazy.ts'
import { AgentError, hasCode } from '../../../base/values/errors.ts'
import type { ModuleBus } from '../bus.ts'
import { byteCount, readAnswer } from './node-format.ts'
import { watched } from './watchdog.ts'

export const STORAGE_MODULE = 'storage_module'

export type StorageModuleVersion = '2.1' | '3'

/** The version shows in how many arguments `uploadUrl` and `downloadToUrl` take. */
const VERSIONS: Record<string, StorageModuleVersion> = { '2/4': '2.1', '3/6': '3' }

/** A download first waits twice, up to 30 s each, for a manifest, which is longer than the bus waits by default. */
const CALL_TIMEOUT_MS = 75 * SECOND_MS

const resultSchema = z.object({ success: z.boolean(), value: z.unknown().optional(), error: z.string().nullish() })

const eventSchema = z.object({
  success: z.boolean(),
  sessionId: z.coerce.string().optional(),
  cid: z.string().optional(),
  error: z.string().nullish(),
  message: z.string().nullish(),
  bytes: byteCount.optional(),
  manifest: z.unknown().optional(),
})

export type NodeEvent = z.output<typeof eventSchema>

export interface Operation {
  /** Starts the work, and returns the id that its events carry. */
  begin(): Promise<string | undefined>
  doneEvent: string
  progressEvent?: string
  /** The method that stops the work. */
  cancelMethod?: string
  size?: number
  signal?: AbortSignal
  onProgress?: (doneBytes: number, totalBytes: number) => void
}

/** The node inside `storage_module`: its start, its calls and its events. Other modules share it, so it is never stopped. */
export class ModuleNode {
  readonly #bus: ModuleBus
  readonly #clock: Clock
  readonly #heard = new Map<string, Emitter<NodeEvent>>()
  readonly #lost = new Emitter<AgentError>()
  readonly #ready = new Lazy(() => this.#connect())
  #hasRun = false
  #wasStopped = false

  constructor(bus: ModuleBus, clock: Clock) {
    this.#bus = bus
    this.#clock = clock
    const lose = (): void => {
      this.#ready.forget()
      this.#lost.emit(new AgentError('unavailable', `${STORAGE_MODULE} restarted in mid-transfer. Try again.`))
    }
    bus.onReload(STORAGE_MODULE, () => {
      lose()
      // Others can fetch our files only while the node runs, so its start cannot wait for our own next use.
      if (this.#hasRun) this.ready().catch(() => {})
    })
    this.#events('storageStop').on(() => {
      lose()
      this.#wasStopped = true
    })
    this.#events('storageStart').on(() => {
      this.#wasStopped = false
    })
  }

  /** Starts the node unless it runs. After a failure, the next use tries again. */
  async ready(): Promise<StorageModuleVersion> {
    const version = await this.#ready.get()
    this.#hasRun = true
    return version
  }

  /** The value of a call that answers `{success, value, error}`. */
  async call(method: string, ...args: unknown[]): Promise<unknown> {
    const { success, value, error } = readAnswer(resultSchema, await this.#callBare(method, ...args), method)
    if (success) return value
    // The module gives up on a slow node with an empty error, while the work may go on.
    if (!error) throw new AgentError('timeout', `${STORAGE_MODULE}.${method} got no answer from its node. Try again.`)
    // A node that has stopped gives no error of its own, so after any failure the next use asks whether it runs.
    this.#ready.forget()
    throw new AgentError('unavailable', `${STORAGE_MODULE}.${method} failed: ${error}`)
  }

  /** Runs work whose outcome comes as an event, and returns that event. */
  perform(operation: Operation): Promise<NodeEvent> {
    const { doneEvent, progressEvent, cancelMethod, size = 0, onProgress } = operation
    return watched(this.#clock, operation, async ({ signal, feed }) => {
      const outcome = Promise.withResolvers<NodeEvent>()
      let doneBytes = 0
      const progress = (event: NodeEvent): void => {
        feed()
        doneBytes += event.bytes ?? 0
        onProgress?.(Math.min(doneBytes, size), size)
      }
      // Events can come before the reply that names their id, and every caller's events come to all.
      const early: [NodeEvent, (event: NodeEvent) => void][] = []
      let route = (event: NodeEvent, take: (event: NodeEvent) => void): void => void early.push([event, take])
      const listeners = [
        this.#events(doneEvent).on((event) => route(event, outcome.resolve)),
        progressEvent ? this.#events(progressEvent).on((event) => route(event, progress)) : undefined,
        this.#lost.on(outcome.reject),
      ]
      const begun = operation.begin().then((id) => {
        route = (event, take) => {
          if ((event.sessionId ?? event.cid) === id) take(event)
        }
        for (const [event, take] of early.splice(0)) route(event, take)
        return id
      })
      begun.catch(outcome.reject)
      const cancel = (): void => {
        if (cancelMethod) begun.then((id) => this.call(cancelMethod, id)).catch(() => {})
      }
      try {
        return await abortable(outcome.promise, signal, cancel)
      } finally {
        for (const stop of listeners) stop?.()
      }
    })
  }

  async #connect(): Promise<StorageModuleVersion> {
    const methods = new Map((await this.#bus.methods(STORAGE_MODULE)).map((one) => [one.name, one.argumentCount]))
    const counts = ['uploadUrl', 'downloadToUrl'].map((name) => methods.get(name) ?? 'no')
    const version = VERSIONS[counts.join('/')]
    if (!version) {
      const found = `uploadUrl takes ${counts[0]} arguments and downloadToUrl ${counts[1]}`
      throw new AgentError(
        'unsupported',
        `This ${STORAGE_MODULE} is of an unknown version: ${found}. Install 2.1 or 3.`,
      )
    }
    if (await this.#isRunning(methods.has('isRunning'))) return version
    // `init` saves what it is given, so it is given the user's own configuration.
    const config = methods.has('loadConfigOrDefault') ? await this.call('loadConfigOrDefault') : '{}'
    if (!(await this.#callBare('init', config))) {
      // A node that was stopped cannot start again until it is destroyed. One that is starting refuses both calls.
      if (await this.#isRunning(methods.has('isRunning'))) return version
      await this.#callBare('destroy')
      await this.#callBare('init', config)
    }
    const started = await this.perform({ doneEvent: 'storageStart', begin: () => this.#start() })
    if (!started.success) throw startFailure(started.message ?? 'no cause given')
    return version
  }

  async #start(): Promise<undefined> {
    // A node that refuses, yet answers, is being started by someone else, and its event will come.
    if (!(await this.#callBare('start')) && !(await this.#answers())) throw startFailure('it refused its configuration')
  }

  /** Version 2.1 cannot be asked, and its node still answers other calls after a stop. */
  async #isRunning(canBeAsked: boolean): Promise<boolean> {
    return canBeAsked ? (await this.#callBare('isRunning')) === true : !this.#wasStopped && this.#answers()
  }

  async #answers(): Promise<boolean> {
    return readAnswer(resultSchema, await this.#callBare('space'), 'space').success
  }

  async #callBare(method: string, ...args: unknown[]): Promise<unknown> {
    try {
      return await this.#bus.call(STORAGE_MODULE, method, args, { timeoutMs: CALL_TIMEOUT_MS })
    } catch (error) {
      if (hasCode(error, 'unavailable')) this.#ready.forget()
      throw error
    }
  }

  #events(name: string): Emitter<NodeEvent> {
    const known = this.#heard.get(name)
    if (known) return known
    const events = new Emitter<NodeEvent>()
    this.#heard.set(name, events)
    this.#bus.on(STORAGE_MODULE, name, ([text]) => {
      const event = parseEvent(text)
      if (event) events.emit(event)
    })
    return events
  }
}

function parseEvent(text: unknown): NodeEvent | undefined {
  try {
    return eventSchema.parse(JSON.parse(String(text)))
  } catch {
    return undefined
  }
}

function startFailure(cause: string): AgentError {
  return new AgentError(
    'unavailable',
    `The node of ${STORAGE_MODULE} did not start (${cause}). See the log of Logos Core.`,
  )
}
