import { DAY_MS, HOUR_MS, MINUTE_MS } from '../../../base/async/clock.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Debts } from '../peers/debts.ts'
import type { Buyer } from './buyer.ts'

const FIRST_AFTER_MS = 15 * MINUTE_MS
const EVERY_MS = 6 * HOUR_MS
const FOR_MS = 31 * DAY_MS
const MOST_AT_ONCE = 256

/** A seller that has been away and is then restored learns what it owes only from us, so it keeps being told. */
export function remindOfOverdueRefunds(core: Core, buyer: Buyer, debts: Debts): void {
  function remind(): void {
    for (const id of debts.latestPurchases(MOST_AT_ONCE)) {
      const refund = buyer.tasks.find(id)?.refund
      // To cancel a task that has ended is to send its record again.
      if (refund?.state === 'overdue' && core.clock.now() < refund.dueAtMs + FOR_MS) buyer.apply(id, { type: 'cancel' })
    }
  }
  core.background.onStart(() => core.background.every('overdue refunds', EVERY_MS, remind, FIRST_AFTER_MS))
}
