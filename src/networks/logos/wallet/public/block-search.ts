import * as z from 'zod'
import type { Cell, Store } from '../../../../base/store/store.ts'
import type { Reference } from '../../../rail.ts'
import type { Id } from '../ids.ts'
import { type Profile, releaseOf } from '../port.ts'
import type { Sequencer } from '../sequencer.ts'
import type { PublicAccounts } from './accounts.ts'
import { markedPaymentFinder } from './payments-in-blocks.ts'

/** How far it has read is stored after each stretch of this many blocks. */
const STRETCH_BLOCKS = 1000

export interface SearchParts {
  store: Store
  sequencer: Sequencer
  accounts: PublicAccounts
  profile(): Profile
  wasRestored(): boolean
  /** The reference of the invoice that has this marker. */
  referenceFor(marker: Id): Reference
}

/** Finds the payments of our public invoices in the blocks, whether or not this home remembers the invoices. */
export class BlockSearch {
  /** The last block that has been searched. */
  readonly height: Cell<number>
  readonly #parts: SearchParts

  constructor(parts: SearchParts) {
    this.#parts = parts
    this.height = parts.store.cell('public.searched_to', z.number())
  }

  /** For blocks in which no invoice of ours can have been paid. */
  skipTo(height: number): void {
    if (this.height.get() !== height) this.height.set(height)
  }

  async searchTo(height: number): Promise<void> {
    const { sequencer, accounts, profile, wasRestored, referenceFor } = this.#parts
    if (this.height.get() === undefined) this.height.set(wasRestored() ? 0 : height)
    for (let done = this.height.get() ?? 0; done < height; done += STRETCH_BLOCKS) {
      const last = Math.min(height, done + STRETCH_BLOCKS)
      const paymentsIn = await markedPaymentFinder(releaseOf(profile()), sequencer)
      for await (const block of sequencer.blocksBackwards(done + 1, last)) {
        for (const { to, marker } of paymentsIn(block)) {
          const isOurs = accounts.idOf(marker) === to && (await sequencer.account(marker)).nonce > 0n
          if (isOurs) accounts.noteFound(marker, referenceFor(marker))
        }
      }
      this.height.set(last)
    }
  }
}
