import type { Clock } from './clock.ts'

/** At most `burst` turns at once, and one more in each `intervalMs`. Five a minute is a burst of 5 and 12,000 ms. */
export interface Rate {
  burst: number
  intervalMs: number
}

/** Keeps actions to a rate. Each key, such as a peer's address, has turns of its own. */
export class Throttle {
  readonly #clock: Pick<Clock, 'elapsedMs'>
  readonly #rate: Rate
  /** When each key will have its whole burst again. A key that has it needs no entry. */
  readonly #fullAtMs = new Map<string, number>()
  #keysAfterTidying = 0

  constructor(clock: Pick<Clock, 'elapsedMs'>, rate: Rate) {
    this.#clock = clock
    this.#rate = rate
  }

  /** If a turn is free now, takes `turns` of them and answers true. Any beyond the burst delay the next action. */
  take(key = '', turns = 1): boolean {
    if (this.waitMs(key) > 0) return false
    this.reserve(key, turns)
    return true
  }

  /** Takes the next turns whether or not one is free, and answers how many milliseconds away the first is. */
  reserve(key = '', turns = 1): number {
    const waitMs = this.waitMs(key)
    const nowMs = this.#clock.elapsedMs()
    this.#fullAtMs.set(key, Math.max(this.#fullAtMs.get(key) ?? nowMs, nowMs) + turns * this.#rate.intervalMs)
    if (this.#fullAtMs.size > 2 * this.#keysAfterTidying) this.#forgetRestedKeys(nowMs)
    return waitMs
  }

  /** How long it is until a turn is free. */
  waitMs(key = ''): number {
    const { burst, intervalMs } = this.#rate
    const fullAtMs = this.#fullAtMs.get(key) ?? -Infinity
    return Math.max(0, fullAtMs - (burst - 1) * intervalMs - this.#clock.elapsedMs())
  }

  #forgetRestedKeys(nowMs: number): void {
    for (const [key, fullAtMs] of this.#fullAtMs) if (fullAtMs <= nowMs) this.#fullAtMs.delete(key)
    this.#keysAfterTidying = this.#fullAtMs.size
  }
}
