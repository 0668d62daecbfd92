import * as z from 'zod'
import type { Identity } from '../../../base/identity/identity.ts'
import { verifySignature } from '../../../base/identity/keys.ts'
import type { Address } from '../../../base/values/address.ts'
import { USDC } from '../../../base/values/amount.ts'
import { canonicalJson } from '../../../base/values/canonical.ts'
import type { Json } from '../../../base/values/json.ts'
import { baseUnitsSchema } from '../../../base/values/schemas.ts'
import { invoiceSchema } from '../../../core/payments/payments.ts'
import { signedAmountSchema } from './tab-extension.ts'
import { digestOf, hexIdSchema, type Part } from './wire.ts'

/** Keys in a message's metadata. They mirror x402's, and add a way back for the money. */
export const PAYMENT = {
  terms: 'logos.payment.terms',
  status: 'logos.payment.status',
  required: 'logos.payment.required',
  quote: 'logos.payment.quote',
  error: 'logos.payment.error',
  receipts: 'logos.payment.receipts',
  voucher: 'logos.payment.voucher',
} as const

export type PaymentError = 'INVALID_AMOUNT' | 'EXPIRED_PAYMENT' | 'PRICE_TOO_HIGH'

/** Sent with the first message, so that no money can arrive before the provider knows where to return it. */
export const termsSchema = z.object({
  network: z.string(),
  maxAmount: baseUnitsSchema,
  /** One in which the card has a price for the skill. Without it, the task is paid in LEZ. */
  asset: z.string().max(16).optional(),
  refundTo: invoiceSchema,
  /** The buyer keeps its request and the signed quote, and brings them back when asked. */
  keepsQuote: z.boolean().optional(),
  /** The buyer takes a receipt for less than it paid, and then expects the difference back. */
  takesChange: z.boolean().optional(),
  /** The buyer's time-out does not run until the payment has arrived, for its wallet may have a long queue. */
  timesFromPayment: z.boolean().optional(),
})

export const SCHEME = 'lez-shielded'
export const ASSET = 'LEZ'

/** For a price that is not in LEZ: USDC is on an EVM chain, and any other asset is of LEZ's token program. */
export function schemeFor(asset: string): string {
  return asset === USDC.symbol ? 'evm-transfer' : 'lez-token-transfer'
}

export const quoteSchema = z.object({
  accepts: z.array(
    z.object({
      scheme: z.string(),
      network: z.string(),
      asset: z.string(),
      payTo: invoiceSchema,
      maxAmountRequired: baseUnitsSchema,
      maxTimeoutSeconds: z.int().nonnegative(),
    }),
  ),
})

export const receiptSchema = z.strictObject({
  success: z.literal(true),
  network: z.string(),
  taskId: z.string(),
  buyer: z.string(),
  provider: z.string(),
  skill: z.string(),
  amount: z.string(),
  /** Missing for LEZ. */
  asset: z.string().optional(),
  resultDigest: z.string(),
  completedAt: z.iso.datetime(),
  /** For a task on a tab: what the provider has earned on that, this task included. */
  tab: z.strictObject({ id: hexIdSchema, total: signedAmountSchema }).optional(),
  signature: z.base64url().length(86),
})
export type Receipt = z.infer<typeof receiptSchema>
const receiptsSchema = z.tuple([receiptSchema])

/** What both sides know of a sale. */
export type Deal = Pick<Receipt, 'asset' | 'network' | 'taskId' | 'buyer' | 'skill' | 'amount' | 'tab'> & {
  provider: Address
  result: readonly Part[]
}

const PURPOSE = 'a2a-receipt'

export function signReceipt(identity: Identity, deal: Deal, completedAt: string): Receipt {
  const claims = claimsOf(deal, completedAt)
  return { ...claims, signature: identity.sign(PURPOSE, Buffer.from(canonicalJson(claims))).toString('base64url') }
}

/** The receipt, if the provider signed this deal, for its amount or less. */
export function verifiedReceipt(receipts: Json | undefined, deal: Deal): Receipt | undefined {
  const given = receiptsSchema.safeParse(receipts).data?.[0]
  if (!given || !signedAmountSchema.safeParse(given.amount).success) return undefined
  const { amount, tab, completedAt, signature } = given
  const receipt = { ...claimsOf({ ...deal, amount, ...(tab && { tab }) }, completedAt), signature }
  return BigInt(amount) <= BigInt(deal.amount) && isSignedReceipt(deal.provider, receipt) ? receipt : undefined
}

export function isSignedReceipt(provider: Address, { signature, ...claims }: Receipt): boolean {
  return verifySignature(provider, PURPOSE, Buffer.from(canonicalJson(claims)), Buffer.from(signature, 'base64url'))
}

function claimsOf({ result, ...deal }: Deal, completedAt: string): Omit<Receipt, 'signature'> {
  return { success: true, ...deal, resultDigest: digestOf(canonicalJson(result)), completedAt }
}
