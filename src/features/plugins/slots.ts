import { abortable, type Clock, SECOND_MS, within } from '../../base/async/clock.ts'

/** How many calls of one skill run at once. More wait their turn. */
export const CONCURRENT_CALLS = 16

export class Slots {
  readonly #clock: Clock
  readonly #waiting = new Set<() => void>()
  #taken = 0

  constructor(clock: Clock) {
    this.#clock = clock
  }

  async use<T>(waitSeconds: number, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    if (this.#taken < CONCURRENT_CALLS) this.#taken++
    else await this.#wait(waitSeconds, signal)
    return work().finally(() => this.#release())
  }

  async #wait(seconds: number, signal: AbortSignal): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>()
    this.#waiting.add(resolve)
    const busy = `It was busy with ${CONCURRENT_CALLS} other calls for ${seconds} s.`
    await abortable(within(this.#clock, seconds * SECOND_MS, promise, busy), signal).catch((error: unknown) => {
      // The slot may have been handed over just as the wait ended.
      if (!this.#waiting.delete(resolve)) this.#release()
      resolve()
      throw error
    })
  }

  #release(): void {
    const [next] = this.#waiting
    if (next) {
      this.#waiting.delete(next)
      next()
    } else this.#taken--
  }
}
