// A tab as each side holds it. Both are values, and each is its own stored form.
import * as z from 'zod'
import { storedAddress, storedAmount } from '../../../base/store/rows.ts'
import { atLeastZero } from '../../../base/store/tally.ts'
import { greatest, least, sumOf } from '../../../base/values/amount.ts'
import type { Core } from '../../../core/gate/core.ts'
import { invoiceSchema } from '../../../core/payments/payments.ts'
import { receiptSchema } from '../protocol/payment-extension.ts'
import { balanceSchema, type Parties, slipSchema, voucherSchema } from '../protocol/tab-extension.ts'

const sharedSchema = z.object({
  id: z.string(),
  peer: storedAddress,
  asset: z.string(),
  /** What the completed tasks cost. */
  total: storedAmount,
  /** The most that the open tasks may cost. */
  reserved: storedAmount,
  /** The buyer's latest voucher, and the receipt of the task that completed last. */
  voucher: voucherSchema.optional(),
  receipt: receiptSchema.optional(),
  usedAtMs: z.number(),
  /** It was closed because its chain was reset, so neither side owes the other anything. */
  isVoid: z.literal(true).optional(),
})

export const paidDepositSchema = z.object({
  id: z.string(),
  amount: storedAmount,
  slip: slipSchema,
  state: z.enum(['held', 'pending', 'executed', 'failed']),
  /** The agent made it by itself, so it counts in `tab_budget`. */
  isAutomatic: z.boolean(),
  /** What our own wallet has seen come back of it. */
  returned: storedAmount,
})
export type PaidDeposit = z.infer<typeof paidDepositSchema>

export const buyerTabSchema = sharedSchema.extend({
  /** It is `closing` until the provider has signed its last balance and the rest has come back. */
  state: z.enum(['open', 'closing', 'closed']),
  /** The provider's latest. */
  balance: balanceSchema.optional(),
  /** What the tab cost in the end: the provider's last total, as far as our own signature covers it. */
  finalTotal: storedAmount.optional(),
  /** How often the provider has been sent our record since the tab last moved, and when last. */
  reminders: z.number(),
  remindedAtMs: z.number(),
  isOverdue: z.boolean().optional(),
  /** What has come apart from the deposits' rests, because those were short. */
  madeUp: storedAmount.optional(),
})
export type BuyerTab = Readonly<z.infer<typeof buyerTabSchema> & { deposits: readonly PaidDeposit[] }>

export const takenDepositSchema = z.object({
  id: z.string(),
  amount: storedAmount,
  slip: slipSchema,
  /** While it is `received` or `owed`, all of it is set aside. */
  state: z.enum(['unpaid', 'received', 'owed', 'kept', 'refunded', 'void']),
  /** Absent once the buyer claims nothing of it. */
  refundTo: invoiceSchema.optional(),
  /** Why its rest goes back only on the owner's word. */
  doubt: z.enum(['silence', 'spent', 'refund-failed']).optional(),
  approvalId: z.string().optional(),
})
export type TakenDeposit = z.infer<typeof takenDepositSchema>

export const sellerTabSchema = sharedSchema.extend({
  /** It is `unsure` from a restore until the buyer's record comes, and `closing` until its open tasks have ended. */
  state: z.enum(['open', 'unsure', 'closing', 'closed']),
  /** See shortfalls.ts. */
  shortfall: z
    .literal('decided')
    .or(z.object({ amount: z.string(), refundTo: invoiceSchema, approvalId: z.string().optional() }))
    .optional(),
})
export type SellerTab = Readonly<z.infer<typeof sellerTabSchema> & { deposits: readonly TakenDeposit[] }>

export const depositPaymentKeyOf = (depositId: string): string => `tab-deposit:${depositId}`
export const depositRefundKeyOf = (depositId: string): string => `tab-refund:${depositId}`
export const shortfallKeyOf = (tabId: string): string => `tab-shortfall:${tabId}`
export const depositInvoiceKeyOf = (depositId: string): string => `tab:${depositId}`

type Named = Pick<BuyerTab, 'id' | 'peer' | 'asset'>

export function partiesAsBuyer({ identity, network }: Core, { id, peer, asset }: Named): Parties {
  return { tabId: id, buyer: identity.address, provider: peer, network, asset }
}

export function partiesAsSeller({ identity, network }: Core, { id, peer, asset }: Named): Parties {
  return { tabId: id, buyer: peer, provider: identity.address, network, asset }
}

export function withDeposit<Tab extends { deposits: readonly { id: string }[] }>(
  tab: Tab,
  deposit: Tab['deposits'][number],
): Tab {
  const isNew = !tab.deposits.some(({ id }) => id === deposit.id)
  const deposits = isNew
    ? [...tab.deposits, deposit]
    : tab.deposits.map((old) => (old.id === deposit.id ? deposit : old))
  return { ...tab, deposits }
}

/** The deposits that have reached the provider, oldest first. */
export function landedOf<Deposit extends PaidDeposit | TakenDeposit>(tab: { deposits: readonly Deposit[] }): Deposit[] {
  return tab.deposits.filter(({ state }) => !['unpaid', 'held', 'pending', 'failed'].includes(state))
}

/** What a deposit leaves for tasks, once the provider has kept the fee in its slip. */
function worthOf({ amount, slip }: PaidDeposit | TakenDeposit): bigint {
  return atLeastZero(amount - BigInt(slip.fee ?? 0))
}

export function feesOn(tab: BuyerTab | SellerTab): bigint {
  return sumOf(landedOf<PaidDeposit | TakenDeposit>(tab).map((deposit) => deposit.amount - worthOf(deposit)))
}

/** It leaves out the fees. */
export function depositedOn(tab: BuyerTab | SellerTab): bigint {
  return sumOf(landedOf<PaidDeposit | TakenDeposit>(tab).map(worthOf))
}

/** What is left of each deposit, when `total` is taken from the oldest first. */
export function restsOf<Deposit extends PaidDeposit | TakenDeposit>(
  deposits: readonly Deposit[],
  total: bigint,
): { deposit: Deposit; rest: bigint }[] {
  let soFar = 0n
  return deposits.map((deposit) => {
    soFar += worthOf(deposit)
    return { deposit, rest: least(worthOf(deposit), atLeastZero(soFar - total)) }
  })
}

export function depositUnderWay({ deposits }: BuyerTab): PaidDeposit | undefined {
  return deposits.find(({ state }) => state === 'held' || state === 'pending')
}

/** Whether a deposit has landed that the provider has not signed for yet. */
export function awaitsBalance(tab: BuyerTab): boolean {
  return depositedOn(tab) > BigInt(tab.balance?.deposited ?? 0)
}

/** What new tasks may cost: both wallets have seen it, and no task has taken it. */
export function roomOn(tab: BuyerTab): bigint {
  if (tab.state !== 'open') return 0n
  return atLeastZero(least(depositedOn(tab), BigInt(tab.balance?.deposited ?? 0)) - tab.total - tab.reserved)
}

export function returnedOn({ deposits, madeUp = 0n }: BuyerTab): bigint {
  return sumOf(deposits.map(({ returned }) => returned)) + madeUp
}

/** What the provider holds of ours and has not earned. */
export function unspentOn(tab: BuyerTab): bigint {
  if (tab.isVoid) return 0n
  return atLeastZero(depositedOn(tab) - greatest(tab.finalTotal ?? 0n, tab.total) - returnedOn(tab))
}
