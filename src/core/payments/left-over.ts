// A backup may hold a spend that was on its way. The chain shows whether the lost home made it, but not whether that home
// canceled it or gave it up, after which its caller may have paid in another way. So the owner decides.
import * as z from 'zod'
import type { Cell } from '../../base/store/store.ts'
import { afterEachRestore } from '../channel/restored.ts'
import type { Core } from '../gate/core.ts'
import { type Entry, isPending } from './entry.ts'
import type { Journal } from './journal.ts'
import { isSpendKey } from './skill-spends.ts'

export const MAY_BE_UNWANTED =
  'It was on its way in the state that the agent was restored to, and the chain does not show it. It may since have been canceled, or paid in another way.'

/** The spends that a restore has brought back, until the owner has been asked about them. */
export class LeftOverSpends {
  readonly #cell: Cell<string[]>
  #keys: Set<string>

  constructor(core: Core, journal: Journal) {
    this.#cell = core.store.cell('spending.left_over', z.array(z.string()))
    this.#keys = new Set(this.#cell.get())
    // A running home can find itself behind too. What it has been asked for since it started is not in doubt.
    const lastAtStart = journal.lastId()
    afterEachRestore(core, 'spending', () => {
      const isLeftOver = (entry: Entry): boolean => entry.id <= lastAtStart && isPending(entry) && isFinal(entry)
      this.#keys = new Set(journal.openKeys().filter((key) => isLeftOver(journal.get(key))))
      this.#cell.set([...this.#keys])
    })
    journal.changed.on((entry) => {
      if (!isPending(entry) && this.#keys.delete(entry.order.key)) this.#cell.set([...this.#keys])
    })
  }

  has({ order }: Entry): boolean {
    return this.#keys.has(order.key)
  }
}

/** The other spends are refunds, which are owed whatever has happened since, or go to a seller who sends back what is not wanted. */
function isFinal({ order }: Entry): boolean {
  return isSpendKey(order.key) && order.allowedBy !== 'exempt' && order.expiresAtMs === undefined
}
