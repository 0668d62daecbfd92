import { setTimeout as realSleep } from 'node:timers/promises'
import { type Clock, SECOND_MS, systemClock } from '../../src/base/async/clock.ts'

/** Real time, of which a test can skip some. So a time-out can be too long to race against, and need not be waited for. */
export class SkippingClock implements Clock {
  /** How far the wall clock is set forward. That fires no timer. */
  aheadMs: number
  #skippedMs = 0
  #timers = new Set<() => void>()

  constructor({ aheadMs = 0 } = {}) {
    this.aheadMs = aheadMs
  }

  now = () => Date.now() + this.#skippedMs + this.aheadMs
  elapsedMs = () => performance.now() + this.#skippedMs
  soon = systemClock.soon

  after = (delayMs: number, action: () => void) => {
    const atMs = this.elapsedMs() + delayMs
    let disarm = () => {}
    const cancel = () => {
      disarm()
      this.#timers.delete(arm)
    }
    const arm = (leftMs = atMs - this.elapsedMs()) => {
      disarm()
      disarm = systemClock.after(leftMs, () => {
        cancel()
        action()
      })
    }
    this.#timers.add(arm)
    arm(delayMs)
    return cancel
  }

  skip(ms: number) {
    this.#skippedMs += ms
    for (const arm of this.#timers) arm()
  }

  /** Skips time until `work` settles. */
  async outwait<T>(work: Promise<T>): Promise<T> {
    const settled = Promise.allSettled([work])
    while (!(await Promise.race([settled, realSleep(10)]))) this.skip(SECOND_MS / 2)
    return work
  }
}
