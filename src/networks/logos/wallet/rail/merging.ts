import * as z from 'zod'
import { type Clock, HOUR_MS, MINUTE_MS } from '../../../../base/async/clock.ts'
import { type Restoration, restoredCell } from '../../../../base/store/restored.ts'
import type { Cell, Store } from '../../../../base/store/store.ts'
import type { RailEvent, Spend, Spends } from '../../../rail.ts'
import type { Books } from './books.ts'

/** The key of a step that serves no spend of the journal. No caller's key has a space in front. */
export const MERGE_KEY = ' merge'

/** With this many notes, no payment waits for more than a few proofs. */
const MOST_NOTES_LEFT_ALONE = 8
/** A note is merged only if the fee is at most this part of it. */
const LEAST_WORTH_IN_FEES = 100n
/** Buyers need time to tell a restored agent which of its notes are theirs. */
const REST_AFTER_RESTORE_MS = HOUR_MS

const MERGE: Spend = {
  id: 0,
  key: MERGE_KEY,
  action: { kind: 'merge' },
  asset: 'LEZ',
  amount: 0n,
  maxFee: 0n,
  round: 0,
  moves: 0,
  isWanted: true,
}

type Parts = { store: Store; clock: Clock; books: Books; inclusionWaitMs: number }

/**
 * Says when to merge notes. A payment spends one note, so many small ones would cost it a proof each. Merging locks the
 * wallet too, so it waits until nothing has come or gone for a while. Once begun, it goes on until one note is left.
 */
export class Merging {
  readonly #parts: Parts
  readonly #isBegun: Cell<boolean>
  readonly #restored: Cell<Restoration>
  #usedAtMs: number

  constructor(parts: Parts) {
    this.#parts = parts
    this.#isBegun = parts.store.cell('wallet.merging', z.boolean())
    this.#restored = restoredCell(parts.store)
    this.#usedAtMs = parts.clock.elapsedMs()
  }

  /** Returns whether the event concerns the journal. A merge that was dropped counts as use, and so earns a rest. */
  hear(event: RailEvent): boolean {
    const isOfMerge = 'key' in event && event.key === MERGE_KEY
    const isUse = isOfMerge ? event.type === 'dropped' : event.type !== 'submitted'
    if (isUse) this.#usedAtMs = this.#parts.clock.elapsedMs()
    return !isOfMerge
  }

  isDue(transferFee: bigint): boolean {
    const { clock, books, inclusionWaitMs } = this.#parts
    if (clock.elapsedMs() - this.#usedAtMs < Math.max(MINUTE_MS, inclusionWaitMs)) return false
    if (Math.abs(clock.now() - (this.#restored.get()?.atMs ?? -Infinity)) < REST_AFTER_RESTORE_MS) return false
    const notes = books.largestNotes(MOST_NOTES_LEFT_ALONE + 1)
    const worthwhile = notes.filter(({ balance }) => balance >= LEAST_WORTH_IN_FEES * transferFee).length
    const isBegun = this.#isBegun.get() ?? false
    const isDue = worthwhile > (isBegun ? 1 : MOST_NOTES_LEFT_ALONE)
    if (isDue !== isBegun) this.#isBegun.set(isDue)
    return isDue
  }
}

/** The journal's spends, and the one that stands for merging. */
export function withMerging(spends: Spends): Spends {
  return { ...spends, get: (key) => (key === MERGE_KEY ? MERGE : spends.get(key)) }
}
