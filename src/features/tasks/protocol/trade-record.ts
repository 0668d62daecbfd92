// What a buyer keeps of a paid task on its provider's behalf, so that a provider loses nothing by forgetting one.

import * as z from 'zod'
import { DAY_MS } from '../../../base/async/clock.ts'
import type { Identity } from '../../../base/identity/identity.ts'
import { verifySignature } from '../../../base/identity/keys.ts'
import type { Address } from '../../../base/values/address.ts'
import { canonicalJson } from '../../../base/values/canonical.ts'
import { invoiceSchema } from '../../../core/payments/payments.ts'
import { idSchema } from './wire.ts'

export const RECORD_REQUEST_FRAME = 'a2a.record-request'
export const RECORD_FRAME = 'a2a.record'

/** For one task. Each new refund address costs the buyer an invoice, and the provider a proof. */
export const NEW_ADDRESS_RATE = { burst: 4, intervalMs: DAY_MS }

const PURPOSE = 'a2a-quote'

export const signedQuoteSchema = z.object({
  skill: z.string().max(128),
  price: z.string().regex(/^\d{1,39}$/),
  asset: z.string().max(16).optional(),
  issuedAtMs: z.int().nonnegative(),
  signature: z.base64url().length(86),
})
export type SignedQuote = z.infer<typeof signedQuoteSchema>

/** What the signature covers besides the quote's own fields. Both sides know it, so it is not sent with the quote. */
export type QuotedTask = { taskId: string; buyer: string; refundTo: z.infer<typeof invoiceSchema> }

export const recordRequestSchema = z.object({
  taskId: idSchema,
  /** The provider has dropped the quote. Once it is paid, the buyer sends its first message again, with the quote. */
  forgotten: z.boolean().optional(),
  /** The provider owes a refund, and cannot send it to this invoice. */
  unusable: invoiceSchema.optional(),
  /** What the refund is in, unless that is LEZ. */
  asset: z.string().max(16).optional(),
})
export type RecordRequest = z.infer<typeof recordRequestSchema>

/** The buyer's word on a task. It is `waiting` for the result, has `completed` it, or has `withdrawn` without one. */
export const recordSchema = z.object({
  taskId: idSchema,
  outcome: z.enum(['waiting', 'completed', 'withdrawn']),
  quote: signedQuoteSchema.optional(),
  /** The amount on the receipt of a completed task, if that is less than was paid. */
  charged: z
    .string()
    .regex(/^\d{1,39}$/)
    .optional(),
  /** As in the task's terms. */
  refundTo: invoiceSchema,
  /** In place of an invoice that is `unusable`. */
  newRefundTo: invoiceSchema.optional(),
  /** The buyer has had its money back. */
  refunded: z.boolean().optional(),
})
export type TradeRecord = z.infer<typeof recordSchema>

export function signQuote(identity: Identity, task: QuotedTask, quote: Omit<SignedQuote, 'signature'>): SignedQuote {
  return { ...quote, signature: identity.sign(PURPOSE, signedBytes(task, quote)).toString('base64url') }
}

/** The quote, if `provider` signed it for this task, this buyer and this refund address. */
export function verifiedQuote(provider: Address, task: QuotedTask, given: unknown): SignedQuote | undefined {
  const quote = signedQuoteSchema.safeParse(given).data
  if (!quote) return undefined
  const signature = Buffer.from(quote.signature, 'base64url')
  return verifySignature(provider, PURPOSE, signedBytes(task, quote), signature) ? quote : undefined
}

function signedBytes(task: QuotedTask, { skill, price, asset, issuedAtMs }: Omit<SignedQuote, 'signature'>): Buffer {
  return Buffer.from(canonicalJson({ ...task, skill, price, issuedAtMs, ...(asset && { asset }) }))
}
