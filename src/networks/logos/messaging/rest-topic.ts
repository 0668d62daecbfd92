import { createHash } from 'node:crypto'
import { SECOND_MS } from '../../../base/async/clock.ts'
import type { RelayedMessage } from './rest-node.ts'

/** Store takes stamps up to 20 s from its own clock, and our clock may be as far off again. */
const SKEW_MS = 40 * SECOND_MS
/** Most sweeps look back only as far as a punctual message needs. One in a while looks back over the whole skew. */
const SHORT_OVERLAP_MS = 2 * SECOND_MS
const LONG_SWEEP_EVERY_MS = 30 * SECOND_MS
const MAX_REMEMBERED = 10_000

/** What has been read of one topic, from the relay cache and from Store, so that each message is passed on once. */
export class RestTopic {
  readonly name: string
  readonly listeners = new Set<(payload: Uint8Array) => void>()
  /** Everything stamped before this has been read. */
  settledMs: number
  #sweptMs: number
  /** Relayed messages that wait for older ones from Store. A new topic starts behind. */
  #held: RelayedMessage[] | undefined = []
  readonly #seen = new Map<string, number>()

  constructor(name: string, settledMs: number) {
    this.name = name
    this.settledMs = settledMs
    this.#sweptMs = settledMs
  }

  get isBehind(): boolean {
    return this.#held !== undefined
  }

  /** The relay cache may have missed something, so what it gives waits for the next sweep. */
  fallBehind(): void {
    this.#held ??= []
  }

  /** Returns the relayed messages that may be passed on now. */
  relayed(messages: RelayedMessage[]): RelayedMessage[] {
    if (!this.#held) return this.unseen(messages)
    this.#held.push(...messages)
    return []
  }

  /** Ends the wait, and returns the held messages together with the last `stored` ones. */
  caughtUp(stored: RelayedMessage[] = []): RelayedMessage[] {
    const held = this.#held ?? []
    this.#held = undefined
    return this.unseen([...stored, ...held])
  }

  /** Oldest first. */
  unseen(messages: RelayedMessage[]): RelayedMessage[] {
    const fresh = messages.filter(({ timeMs, payload }) => {
      const key = createHash('sha256').update(`${timeMs} `).update(payload).digest('base64')
      return !this.#seen.has(key) && this.#seen.set(key, timeMs)
    })
    for (const key of this.#seen.keys()) {
      if (this.#seen.size <= MAX_REMEMBERED) break
      this.#seen.delete(key)
    }
    return fresh.sort((a, b) => a.timeMs - b.timeMs)
  }

  /** Where a sweep that begins now must start. */
  sweepFromMs(nowMs: number): number {
    // After the clock is set back, marks from the future would hide everything until it had caught up.
    this.settledMs = Math.min(this.settledMs, nowMs - SKEW_MS)
    const isLong = this.isBehind || nowMs < this.#sweptMs || nowMs - this.settledMs > SKEW_MS + LONG_SWEEP_EVERY_MS
    return isLong ? this.settledMs : Math.max(this.settledMs, this.#sweptMs - SHORT_OVERLAP_MS)
  }

  /** Records a complete sweep from `fromMs` that began at `beganMs`. */
  swept(fromMs: number, beganMs: number): void {
    this.#sweptMs = beganMs
    if (fromMs > this.settledMs) return
    // The relay cache may still hold what this sweep read, so a key outlasts one more long sweep.
    for (const [key, timeMs] of this.#seen) if (timeMs < fromMs) this.#seen.delete(key)
    this.settledMs = Math.max(this.settledMs, beganMs - SKEW_MS)
  }
}
