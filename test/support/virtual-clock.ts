import { setImmediate as nextTurn, setTimeout as realSleep } from 'node:timers/promises'
import type { Clock } from '../../src/base/async/clock.ts'

const isWaitingForDisk = () => process.getActiveResourcesInfo().some((kind) => /^(FSReq|CloseReq)/.test(kind))

/** A clock whose timers fire only when the test moves it. */
export class VirtualClock implements Clock {
  #elapsedMs = 0
  #offsetMs = Date.UTC(2027, 0, 1)
  #timers = new Set<{ atMs: number; action: () => void }>()
  readonly #stepMs: number
  readonly #realMsPerStep: number

  /**
   * A step of `until` can also take a moment of real time, for the work that runs on other threads. Time then stands
   * still while a file is read or written, so that a slow machine does not make an agent miss its time-outs.
   */
  constructor({ stepMs = 100, realMsPerStep = 0 } = {}) {
    this.#stepMs = stepMs
    this.#realMsPerStep = realMsPerStep
  }

  now = () => Math.floor(this.#offsetMs + this.#elapsedMs)
  elapsedMs = () => this.#elapsedMs
  soon = (action: () => void) => void setImmediate(action)

  after(delayMs: number, action: () => void) {
    const timer = { atMs: this.#elapsedMs + Math.max(0, delayMs), action }
    this.#timers.add(timer)
    return () => void this.#timers.delete(timer)
  }

  /** Sets the wall clock forward or back. No time passes. */
  jump(byMs: number) {
    this.#offsetMs += byMs
  }

  /** Lets time pass as it does for a machine that is asleep: a timer that repeats fires only once. */
  sleepThrough(ms: number) {
    this.#elapsedMs += ms
    for (const timer of this.#timers) timer.atMs = Math.max(timer.atMs, this.#elapsedMs)
    return this.advance(0)
  }

  /** Lets time pass, firing timers in order, with a few turns of the event loop after each. */
  async advance(byMs: number) {
    const endMs = this.#elapsedMs + byMs
    for (;;) {
      for (let turn = 0; turn < 8; turn++) await nextTurn()
      let next: { atMs: number; action: () => void } | undefined
      for (const timer of this.#timers) if (!next || timer.atMs < next.atMs) next = timer
      if (!next || next.atMs > endMs) break
      this.#timers.delete(next)
      this.#elapsedMs = next.atMs
      next.action()
    }
    this.#elapsedMs = endMs
  }

  /** Lets time pass in steps until the condition holds. */
  untilTrue = async (condition: () => unknown, stepMs = this.#stepMs) => {
    while (!(await condition())) {
      if (this.#realMsPerStep === 0 || !isWaitingForDisk()) await this.advance(stepMs)
      if (this.#realMsPerStep > 0) await realSleep(this.#realMsPerStep)
    }
  }

  /** Lets time pass in steps until `work` settles. */
  until = async <T>(work: Promise<T>, stepMs?: number): Promise<T> => {
    let settled = false
    const watched = work.finally(() => {
      settled = true
    })
    watched.catch(() => {})
    await this.untilTrue(() => settled, stepMs)
    return watched
  }
}
