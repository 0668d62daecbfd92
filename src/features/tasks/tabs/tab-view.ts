import * as z from 'zod'
import { isoTime } from '../../../base/async/clock.ts'
import { atLeastZero } from '../../../base/store/tally.ts'
import { greatest, sumOf } from '../../../base/values/amount.ts'
import type { Payments } from '../../../core/payments/payments.ts'
import {
  type BuyerTab,
  depositedOn,
  depositPaymentKeyOf,
  depositUnderWay,
  feesOn,
  landedOf,
  restsOf,
  returnedOn,
  roomOn,
  type SellerTab,
  unspentOn,
} from './tab.ts'

export function tabViewSchema() {
  return z.object({
    tab_id: z.string(),
    role: z.enum(['buyer', 'seller']),
    agent_address: z.string(),
    asset: z.string(),
    state: z.enum(['opening', 'open', 'closing', 'closed']),
    status: z.literal('needs_owner_approval').optional(),
    approval_id: z.string().optional(),
    deposited: z.string(),
    /** What the seller has kept for the chain's fees. It is not part of `deposited`. */
    fees: z.string().optional(),
    depositing: z.string().optional(),
    spent: z.string(),
    reserved: z.string(),
    available: z.string(),
    returned: z.string(),
    owed: z.string(),
    /** It was closed because its chain was reset, and its rest stayed there. */
    void: z.literal(true).optional(),
    used_at: z.string(),
  })
}
export type TabView = z.infer<ReturnType<typeof tabViewSchema>>

export function describeBuyerTab(tab: BuyerTab, payments: Payments): TabView {
  const underWay = depositUnderWay(tab)
  const payment = underWay && payments.find(depositPaymentKeyOf(underWay.id))
  const isOpening = tab.state === 'open' && (landedOf(tab).length === 0 || BigInt(tab.balance?.deposited ?? 0) === 0n)
  return {
    ...describeShared(tab),
    role: 'buyer',
    state: isOpening ? 'opening' : tab.state,
    status: payment?.state === 'held' ? 'needs_owner_approval' : undefined,
    approval_id: payment?.state === 'held' ? payment.approvalId : undefined,
    depositing: underWay?.amount.toString(),
    spent: String(greatest(tab.total, tab.finalTotal ?? 0n)),
    available: String(roomOn(tab)),
    returned: String(returnedOn(tab)),
    owed: String(tab.state === 'open' ? 0n : unspentOn(tab)),
  }
}

export function describeSellerTab(tab: SellerTab): TabView {
  const rests = restsOf(landedOf(tab), tab.total)
  const restIn = (state: string): bigint =>
    sumOf(rests.map(({ deposit, rest }) => (deposit.state === state ? rest : 0n)))
  const state = tab.state === 'unsure' ? 'closing' : tab.state
  return {
    ...describeShared(tab),
    role: 'seller',
    state: state === 'open' && rests.length === 0 ? 'opening' : state,
    spent: String(tab.total),
    available: String(state === 'open' ? atLeastZero(depositedOn(tab) - tab.total - tab.reserved) : 0n),
    returned: String(restIn('refunded')),
    owed: String(restIn('owed') + (typeof tab.shortfall === 'object' ? BigInt(tab.shortfall.amount) : 0n)),
  }
}

function describeShared(tab: BuyerTab | SellerTab) {
  return {
    tab_id: tab.id,
    agent_address: tab.peer,
    asset: tab.asset,
    void: tab.isVoid,
    deposited: String(depositedOn(tab)),
    fees: feesOn(tab) > 0n ? String(feesOn(tab)) : undefined,
    reserved: String(tab.reserved),
    used_at: isoTime(tab.usedAtMs),
  }
}
