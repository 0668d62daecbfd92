import { type Clock, DAY_MS } from '../async/clock.ts'
import type { Cell, Store } from './store.ts'

/** `leads` are the least by which the wall clock was ahead of the running time: the day before, and since `dayAtMs`. */
type Readings = { runningMs: number; dayAtMs: number; leads: [number, number] }

/**
 * The time by which records are judged old enough to delete. It follows a forward jump of the clock, or time in which
 * the agent was down, only after one to two days of running. So a clock that is wrong for a while deletes nothing,
 * and whoever waits for a record can fetch it once the agent is back.
 */
export class Retention {
  readonly #clock: Clock
  readonly #readings: Cell<Readings>
  readonly #earlierRunsMs: number

  constructor(store: Store, clock: Clock) {
    this.#clock = clock
    this.#readings = store.cell('retention')
    const stored = this.#readings.get()
    this.#earlierRunsMs = (stored?.runningMs ?? 0) - clock.elapsedMs()
    if (!stored) this.now()
  }

  now(): number {
    const runningMs = Math.floor(this.#earlierRunsMs + this.#clock.elapsedMs())
    const lead = this.#clock.now() - runningMs
    const { dayAtMs, leads } = this.#readings.get() ?? { dayAtMs: runningMs, leads: [lead, lead] }
    const readings: Readings =
      runningMs - dayAtMs >= DAY_MS
        ? { runningMs, dayAtMs: runningMs, leads: [leads[1], lead] }
        : { runningMs, dayAtMs, leads: [leads[0], Math.min(leads[1], lead)] }
    this.#readings.set(readings)
    return runningMs + Math.min(...readings.leads)
  }
}
