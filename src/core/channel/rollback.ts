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
  #wasToldSinceAway = false

  constructor(parts: Parts) {
    const { clock } = parts.core
    this.#parts = parts
    this.#awayUntilMs = clock.now()
    parts.messaging.connected.on(() => {
      this.#awayUntilMs = clock.now()
      this.#wasToldSinceAway = false
    })
  }

  /** The peer has opened a packet that this home never sealed, or has had an acknowledgement that it never gave. */
  shownIn(session: Session): void {
    if (session.madeMs <= this.#awayUntilMs) this.#believe(session, 'as after a disk snapshot is put back')
  }

  /** The peer says that it has heard a copy of this home, which may have worked and paid meanwhile. */
  toldIn(session: Session): void {
    if (this.#wasToldSinceAway) return
    this.#wasToldSinceAway = this.#believe(session, 'as after a copy of it has run elsewhere')
  }

  #believe(session: Session, cause: string): boolean {
    const { core, isFavoured } = this.#parts
    if (session.spent) return false
    if (!isFavoured(session.peer.address)) {
      const believedAt = core.store.cell('channel.rollback_believed_at', z.number())
      if (Math.abs(core.clock.now() - (believedAt.get() ?? -Infinity)) < BELIEVE_STRANGERS_EVERY_MS) return false
      believedAt.set(core.clock.now())
    }
    core.restorations.note('copy')
    const text = `This home is older than what ${session.peer.address} has had from it, ${cause}. It is treated as restored.`
    core.notices.emit({ kind: 'rolled_back', text, data: { peer: session.peer.address } })
    return true
  }
}
