import { Background } from '../../../base/async/background.ts'
import { backoffMs } from '../../../base/async/backoff.ts'
import { type Clock, MINUTE_MS, SECOND_MS } from '../../../base/async/clock.ts'
import { Lock } from '../../../base/async/concurrency.ts'
import type { Timer } from '../../../base/async/timer.ts'
import { messageOf } from '../../../base/values/errors.ts'
import type { Log } from '../../../base/values/log.ts'
import type { HostProgram } from './host-program.ts'

const LOOK_EVERY_MS = 10 * SECOND_MS
const BACKOFF = { firstMs: SECOND_MS, longestMs: MINUTE_MS }
/** What has run for this long since its last start is taken to have recovered. */
const RECOVERED_AFTER_MS = 5 * MINUTE_MS
/** It holds every module's tokens, and only the daemon's own start sets it up. */
const TOKEN_MODULE = 'capability_module'

/** Spaces out the starts of something that keeps dying. The first is at once. */
export class Restarts {
  readonly #clock: Clock
  #inARow = 0
  #lastAtMs = Number.NEGATIVE_INFINITY

  constructor(clock: Clock) {
    this.#clock = clock
  }

  waitMs(): number {
    return Math.max(0, this.#lastAtMs + backoffMs(BACKOFF, this.#inARow) - this.#clock.elapsedMs())
  }

  count(): void {
    const nowMs = this.#clock.elapsedMs()
    this.#inARow = nowMs - this.#lastAtMs > RECOVERED_AFTER_MS ? 1 : this.#inARow + 1
    this.#lastAtMs = nowMs
  }
}

export interface ReloaderOptions {
  program: Pick<HostProgram, 'loadedModules' | 'load'>
  modules: Iterable<string>
  clock: Clock
  log: Log
  /** No reload can mend the daemon. */
  onBroken(): void
}

/** Loads modules again when their processes end, which Logos Core never does by itself. */
export class Reloader {
  readonly #options: ReloaderOptions
  readonly #restarts: Map<string, Restarts>
  readonly #background: Background
  readonly #nextLook: Timer
  readonly #looking = new Lock()

  constructor(options: ReloaderOptions) {
    const { modules, clock, log } = options
    this.#options = options
    this.#restarts = new Map([...modules].map((name) => [name, new Restarts(clock)]))
    this.#background = new Background(clock, log)
    this.#nextLook = this.#background.timer('reloading modules', () => this.#looking.run(() => this.#look()))
    this.#nextLook.set(LOOK_EVERY_MS)
  }

  /** A line of the daemon's log that tells of a crash brings the next look forward. Nothing depends on its wording. */
  notice(line: string): void {
    if (/process (crashed|exited)/i.test(line)) this.#nextLook.setWithin(SECOND_MS / 10)
  }

  stop(): Promise<void> {
    return this.#background.stop()
  }

  async #look(): Promise<void> {
    const { program, log, onBroken } = this.#options
    this.#nextLook.setWithin(LOOK_EVERY_MS)
    const loaded = await program.loadedModules()
    // A daemon that is busy or stopping lists nothing.
    if (loaded.size === 0) return
    for (const [module, restarts] of this.#restarts) {
      if (loaded.has(module) || this.#background.signal.aborted) continue
      if (module === TOKEN_MODULE) return onBroken()
      if (restarts.waitMs() === 0) {
        restarts.count()
        log.warn({ module }, 'loading a module again')
        await program.load(module).catch((error) => log.error({ module, error: messageOf(error) }, 'the load failed'))
      }
      this.#nextLook.setWithin(restarts.waitMs())
    }
  }
}
