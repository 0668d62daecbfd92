import * as z from 'zod'
import { DAY_MS } from '../../base/async/clock.ts'
import type { Parts } from './parts.ts'
import type { Session } from './session.ts'

/** A peer can lie about what it has had from us, and a restore costs new handshakes and a look at the chain. */
export const BELIEVE_STRANGERS_EVERY_MS = 7 * DAY_MS

/** Takes a home for restored when a peer has seen more of a session than the home remembers, as after a disk snapshot. */
export class Rollbacks {
  readonly #parts: Parts
  /** A home cannot go back in time while it runs and stays connected. */
  #awayUntilMs: number

  constructor(parts: Parts) {
    const { clock } = parts.core
    this.#parts = parts
    this.#awayUntilMs = clock.now()
    parts.messaging.connected.on(() => {
      this.#awayUntilMs = clock.now()
    })
  }

  /** The peer has opened a packet that this home never sealed, or has had an acknowledgement that it never gave. */
  shownIn(session: Session): void {
    const { core, isFavoured } = this.#parts
    if (session.spent || session.madeMs > this.#awayUntilMs) return
    if (!isFavoured(session.peer.address)) {
      const believedAt = core.store.cell('channel.rollback_believed_at', z.number())
      if (Math.abs(core.clock.now() - (believedAt.get() ?? -Infinity)) < BELIEVE_STRANGERS_EVERY_MS) return
      believedAt.set(core.clock.now())
    }
    core.restorations.note('copy')
    const text = `This home is older than what ${session.peer.address} has had from it, as after a disk snapshot is put back. It is treated as restored.`
    core.notices.emit({ kind: 'rolled_back', text, data: { peer: session.peer.address } })
  }
}
