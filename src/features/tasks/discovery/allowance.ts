import type { Clock } from '../../../base/async/clock.ts'

/** Allows a burst of `size` actions, and then one in each `intervalMs`. */
export class Allowance {
  readonly #clock: Clock
  readonly #size: number
  readonly #intervalMs: number
  #fullAtMs = -Infinity

  constructor(clock: Clock, size: number, intervalMs: number) {
    this.#clock = clock
    this.#size = size
    this.#intervalMs = intervalMs
  }

  /** Takes a turn if there is one now. */
  take(): boolean {
    if (this.#waitMs() > 0) return false
    this.reserveMs()
    return true
  }

  /** Takes the next turn, and says how long it is until then. */
  reserveMs(): number {
    const waitMs = this.#waitMs()
    this.#fullAtMs = Math.max(this.#fullAtMs, this.#clock.elapsedMs()) + this.#intervalMs
    return waitMs
  }

  #waitMs(): number {
    return Math.max(0, this.#fullAtMs - (this.#size - 1) * this.#intervalMs - this.#clock.elapsedMs())
  }
}
