import * as z from 'zod'
import type { Background } from '../async/background.ts'
import { type Clock, DAY_MS, HOUR_MS, MINUTE_MS } from '../async/clock.ts'
import type { Cell, Store } from './store.ts'

/** `leads` are the least by which the wall clock was ahead of the running time: the day before, and since `dayAtMs`. */
const readingsSchema = z.object({
  runningMs: z.number(),
  dayAtMs: z.number(),
  leads: z.tuple([z.number(), z.number()]),
})
type Readings = z.infer<typeof readingsSchema>

/**
 * Deletes old records, by a time of its own. That time follows a forward jump of the clock, or time in which
 * the agent was down, only after one to two days of running. So a clock that is wrong for a while deletes nothing,
 * and whoever waits for a record can fetch it once the agent is back.
 */
export class Retention {
  readonly #clock: Clock
  readonly #readings: Cell<Readings>
  readonly #earlierRunsMs: number
  readonly #store: Store
  readonly #rules: ((nowMs: number) => unknown)[] = []

  constructor(store: Store, clock: Clock, background: Background) {
    this.#store = store
    this.#clock = clock
    this.#readings = store.cell('retention', readingsSchema)
    const stored = this.#readings.get()
    this.#earlierRunsMs = (stored?.runningMs ?? 0) - clock.elapsedMs()
    if (!stored) this.now()
    const sweep = (): unknown =>
      Promise.all(this.#rules.map((rule) => background.run('retention', () => rule(this.now()))))
    background.every('retention', HOUR_MS, sweep, MINUTE_MS)
  }

  /**
   * Every hour, forgets what is older than `keepMs`. `forget` is given the time before which records go: it is a
   * statement with that one parameter, or a function.
   */
  keep(keepMs: number, forget: string | ((beforeMs: number) => unknown)): void {
    this.#rules.push((nowMs) =>
      typeof forget === 'string' ? this.#store.run(forget, nowMs - keepMs) : forget(nowMs - keepMs),
    )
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
