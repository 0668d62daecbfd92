import type { Cancel, Clock } from './clock.ts'

/**
 * One action that is due at most once at a time, and whose time can be moved. Inside an agent, get one from
 * `background.timer`, which also logs its failures and clears it when the agent stops.
 */
export class Timer {
  readonly #clock: Pick<Clock, 'after' | 'elapsedMs'>
  readonly #action: () => unknown
  #pending: { atMs: number; cancel: Cancel } | undefined

  constructor(clock: Pick<Clock, 'after' | 'elapsedMs'>, action: () => unknown) {
    this.#clock = clock
    this.#action = action
  }

  get isSet(): boolean {
    return this.#pending !== undefined
  }

  /** Runs the action after `delayMs`, in place of any time that was set before. */
  set(delayMs: number): void {
    this.clear()
    const cancel = this.#clock.after(delayMs, () => {
      this.#pending = undefined
      return this.#action()
    })
    this.#pending = { atMs: this.#clock.elapsedMs() + delayMs, cancel }
  }

  /** Runs the action within `delayMs`. A sooner time that is already set stays. */
  setWithin(delayMs: number): void {
    if (!this.#pending || this.#pending.atMs > this.#clock.elapsedMs() + delayMs) this.set(delayMs)
  }

  clear(): void {
    this.#pending?.cancel()
    this.#pending = undefined
  }
}
