import * as z from 'zod'
import { storedAmount } from '../../base/store/rows.ts'
import { LEZ } from '../../base/values/amount.ts'
import { callerSchema } from '../../base/values/caller.ts'
import { jsonObjectSchema } from '../../base/values/schemas.ts'
import type { Cost } from '../../networks/rail.ts'
import { unlessLez } from './wallets.ts'

/**
 * What lets a spend go ahead: that it is within the limits, or the owner's word. A refund or a stamp is `exempt`: it
 * needs neither, and does not count in the period.
 */
export const allowedBySchema = z.enum(['limits', 'owner', 'exempt'])
export type AllowedBy = z.infer<typeof allowedBySchema>

/** An order as the journal stores it. There `allowedBy` is spelled `basis`. */
export const storedOrderSchema = z
  .object({
    key: z.string(),
    /** What the rail is to do. */
    action: jsonObjectSchema,
    amount: storedAmount,
    /** The symbol of what `amount` counts. */
    asset: z.string().default(LEZ.symbol),
    /** The rail's own asset, which `maxFee` counts. */
    feeAsset: z.string().default(LEZ.symbol),
    /** The most that its fees may come to. */
    maxFee: storedAmount,
    recipient: z.string(),
    purpose: z.string(),
    caller: callerSchema,
    basis: allowedBySchema,
    skill: z.string(),
    expiresAtMs: z.number().optional(),
    /** If it is held as it is submitted, the owner has only until this time. */
    decideByMs: z.number().optional(),
    /** It may be coalesced. `name` is the payee's for its invoice. A refund's `source` is the coalesced payment that it came in. */
    share: z
      .object({ name: z.string(), source: z.object({ reference: z.string(), issuedAtMs: z.number() }).optional() })
      .optional(),
    /** More for the owner to approve. */
    terms: jsonObjectSchema.optional(),
    /** More for the receipt. */
    result: jsonObjectSchema.optional(),
  })
  .transform(({ basis, ...order }) => ({ ...order, allowedBy: basis }))

/** The terms of a spend. Only `allowedBy` ever changes, when the owner approves it. */
export type Order = z.infer<typeof storedOrderSchema>

/** An order as a skill gives it. It is in LEZ, unless it names its asset. */
export type NewOrder = Omit<Order, 'asset' | 'feeAsset'> & { asset?: string }

export function storedOrder({ allowedBy, amount, maxFee, asset, feeAsset, ...order }: Order): string {
  const assets = { asset: unlessLez(asset), feeAsset: unlessLez(feeAsset) }
  return JSON.stringify({ ...order, ...assets, amount: String(amount), maxFee: String(maxFee), basis: allowedBy })
}

/** What `cost` takes of each asset. By default, that is the most that the order can take. */
export function costsOf(
  order: Pick<Order, 'amount' | 'asset' | 'maxFee' | 'feeAsset'>,
  cost: Cost = { amount: order.amount, fee: order.maxFee },
): [string, bigint][] {
  if (order.asset === order.feeAsset) return [[order.asset, cost.amount + cost.fee]]
  return [
    [order.asset, cost.amount],
    [order.feeAsset, cost.fee],
  ]
}

/** Whether a second order under the same key only repeats the first. */
export function hasSameTerms(first: Order, second: Order): boolean {
  const termsOf = ({ action, amount, asset, recipient }: Order): string =>
    JSON.stringify([action, String(amount), asset, recipient])
  return termsOf(first) === termsOf(second)
}
