import { backoffMs } from '../../../base/async/backoff.ts'
import { type Cancel, DAY_MS, SECOND_MS } from '../../../base/async/clock.ts'
import type { Timer } from '../../../base/async/timer.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import { Lane } from '../../../core/channel/wire.ts'
import type { Core } from '../../../core/gate/core.ts'
import { type Place, readCall, wrapCall } from '../wire.ts'
import { callSecret } from './keeper.ts'

/** About ten calls in the first hour, and four a day after that. */
const CALL_AGAIN = { firstMs: SECOND_MS, growth: 2.5, longestMs: DAY_MS / 4 }
/** By then, no agent still holds anything. */
const SEARCH_MS = 90 * DAY_MS

/** Finds keepers without knowing an address: each listens on a lane whose secret follows from the phrase. */
export class KeeperSearch {
  readonly #core: Core
  readonly #channel: Channel
  readonly #found: (place: Place) => void
  readonly #lane: Lane
  readonly #next: Timer
  #listening: Cancel | undefined
  #calls = 0

  constructor(core: Core, channel: Channel, found: (place: Place) => void) {
    this.#core = core
    this.#channel = channel
    this.#found = found
    this.#lane = new Lane(callSecret(core))
    this.#next = core.background.timer('keeper search', () => this.#call())
  }

  /** Whether the restore is so recent that a keeper may yet turn up. */
  get isWorthIt(): boolean {
    const restoration = this.#core.restorations.latest()
    return restoration !== undefined && this.#core.clock.now() - restoration.atMs < SEARCH_MS
  }

  begin(): void {
    this.#listening ??= this.#channel.listen(this.#lane.topic, (payload) => {
      const call = readCall(this.#lane, payload)
      if (call && 'here' in call && call.here.address !== this.#core.identity.address) this.#found(call.here)
    })
    this.#calls = 0
    this.#call()
  }

  #call(): void {
    this.#channel.broadcast(this.#lane.topic, wrapCall(this.#lane, { calledAtMs: this.#core.clock.now() }))
    if (this.isWorthIt) this.#next.set(backoffMs(CALL_AGAIN, ++this.#calls))
  }
}
