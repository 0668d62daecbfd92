import { setMaxListeners } from 'node:events'
import { AgentError, messageOf } from '../values/errors.ts'
import type { Log } from '../values/log.ts'
import type { Cancel, Clock } from './clock.ts'
import { Timer } from './timer.ts'

type Work = () => unknown

/** Work that no caller waits for. A failure is logged and never takes the process down; stopping ends every timer. */
export class Background {
  readonly #clock: Clock
  readonly #log: Log
  readonly #stopping = new AbortController()
  readonly #timers = new Set<Cancel>()
  #hasStarted = false
  readonly #onStart: Work[] = []
  readonly #afterStart: Work[] = []
  readonly #onStop: Work[] = []

  constructor(clock: Clock, log: Log) {
    this.#clock = clock
    this.#log = log
    setMaxListeners(0, this.signal)
  }

  /** Aborts when the agent stops. */
  get signal(): AbortSignal {
    return this.#stopping.signal
  }

  /** Starts `work` now. The promise never rejects. */
  async run(name: string, work: Work): Promise<void> {
    try {
      await work()
    } catch (error) {
      if (!this.signal.aborted) this.#log.error({ task: name, error: messageOf(error) }, 'background task failed')
    }
  }

  after(name: string, delayMs: number, work: Work): Cancel {
    if (this.signal.aborted) return () => {}
    const stopTimer = this.#clock.after(delayMs, () => {
      this.#timers.delete(stopTimer)
      void this.run(name, work)
    })
    this.#timers.add(stopTimer)
    return () => {
      this.#timers.delete(stopTimer)
      stopTimer()
    }
  }

  /** A timer for `work`, not yet set. */
  timer(name: string, work: Work): Timer {
    const after = (delayMs: number, action: Work): Cancel => this.after(name, delayMs, action)
    return new Timer({ after, elapsedMs: () => this.#clock.elapsedMs() }, work)
  }

  /** Runs `work` once `firstDelayMs` has passed, and again `intervalMs` after each run ends. */
  every(name: string, intervalMs: number, work: Work, firstDelayMs = intervalMs): void {
    this.after(name, firstDelayMs, async () => {
      await this.run(name, work)
      this.every(name, intervalMs, work)
    })
  }

  /** `work` runs once every capability is wired and the settings are applied, in the order added. If it throws, the agent does not start. */
  onStart(work: Work): void {
    this.#onStart.push(work)
  }

  /** `work` runs once all that `onStart` was given has ended. */
  afterStart(work: Work): void {
    this.#afterStart.push(work)
  }

  /** Runs a loop from the start on, or from now if the agent has started. */
  runFromStart(name: string, work: Work): void {
    if (this.#hasStarted) void this.run(name, work)
    else this.onStart(() => void this.run(name, work))
  }

  /** `work` runs after `signal` aborts, last added first, while the store is still open. */
  onStop(work: Work): void {
    this.#onStop.push(work)
  }

  async start(): Promise<void> {
    this.#hasStarted = true
    for (const work of [...this.#onStart.splice(0), ...this.#afterStart.splice(0)]) await work()
  }

  async stop(): Promise<void> {
    this.#stopping.abort(new AgentError('not_running', 'The agent is stopping.'))
    for (const cancel of this.#timers) cancel()
    this.#timers.clear()
    for (const work of this.#onStop.splice(0).reverse()) await this.run('stop', work)
  }
}
