import * as z from 'zod'
import { storedAmount } from '../../base/store/rows.ts'
import { callerSchema } from '../../base/values/caller.ts'
import { jsonObjectSchema } from '../../base/values/schemas.ts'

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
    /** The most that its fees may come to. */
    maxFee: storedAmount,
    recipient: z.string(),
    purpose: z.string(),
    caller: callerSchema,
    basis: allowedBySchema,
    skill: z.string(),
    expiresAtMs: z.number().optional(),
    /** More for the owner to approve. */
    terms: jsonObjectSchema.optional(),
    /** More for the receipt. */
    result: jsonObjectSchema.optional(),
  })
  .transform(({ basis, ...order }) => ({ ...order, allowedBy: basis }))

/** The terms of a spend. Only `allowedBy` ever changes, when the owner approves it. */
export type Order = z.infer<typeof storedOrderSchema>

export function storedOrder({ allowedBy, amount, maxFee, ...order }: Order): string {
  return JSON.stringify({ ...order, amount: String(amount), maxFee: String(maxFee), basis: allowedBy })
}

/** The most that it can take from the wallet. */
export function maxCostOf({ amount, maxFee }: Order): bigint {
  return amount + maxFee
}

/** Whether a second order under the same key only repeats the first. */
export function hasSameTerms(first: Order, second: Order): boolean {
  const termsOf = ({ action, amount, recipient }: Order): string => JSON.stringify([action, String(amount), recipient])
  return termsOf(first) === termsOf(second)
}
