import { type Cancel, HOUR_MS, MINUTE_MS, SECOND_MS } from '../../base/async/clock.ts'
import type { Core } from '../gate/core.ts'
import { MAX_FRAMES_IN_PACKET } from './wire.ts'

export interface Pace {
  /** How long an acknowledgement waits for a frame to ride on. */
  ackMs: number
  /** The first wait for an acknowledgement. Each later one is `growth` times longer, up to `longestMs`. */
  retryMs: number
  growth: number
  longestMs: number
  /** New frames for an absent device cause at most one message in this time. */
  absentMs: number
  /** Frames that may linger cause at most one message in this time. */
  streamMs: number
  /**
   * A burst moves in steps: a packet holds at most this many frames, and a receiver answers them before it opens the
   * next. Small steps let both sides work at once, and large ones take fewer messages.
   */
  stepFrames: number
}

export const FREE_PACE: Pace = {
  ackMs: 750,
  retryMs: 1500,
  growth: 1.5,
  longestMs: HOUR_MS,
  absentMs: 5 * SECOND_MS,
  streamMs: 0,
  stepFrames: 64,
}

export const RATIONED_PACE: Pace = {
  ackMs: 3 * SECOND_MS,
  retryMs: 10 * SECOND_MS,
  growth: 3,
  longestMs: 6 * HOUR_MS,
  absentMs: 5 * MINUTE_MS,
  streamMs: 15 * SECOND_MS,
  stepFrames: MAX_FRAMES_IN_PACKET,
}

/** A timer that can only be brought forward. */
export class Alarm {
  readonly #core: Core
  readonly #ring: () => unknown
  #pending: { atMs: number; cancel: Cancel } | undefined

  constructor(core: Core, ring: () => unknown) {
    this.#core = core
    this.#ring = ring
  }

  get isSet(): boolean {
    return this.#pending !== undefined
  }

  within(delayMs: number): void {
    const atMs = this.#core.clock.elapsedMs() + delayMs
    if (this.#pending && this.#pending.atMs <= atMs) return
    this.clear()
    const cancel = this.#core.background.after('channel timer', delayMs, () => {
      this.#pending = undefined
      return this.#ring()
    })
    this.#pending = { atMs, cancel }
  }

  clear(): void {
    this.#pending?.cancel()
    this.#pending = undefined
  }
}

export function retryDelayMs(pace: Pace, attempts: number): number {
  return Math.min(pace.retryMs * pace.growth ** attempts, pace.longestMs)
}
