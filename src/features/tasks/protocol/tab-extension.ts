// What the two sides of a tab sign and send. docs/protocols/a2a-tabs.md is the specification.
import * as z from 'zod'
import type { Identity } from '../../../base/identity/identity.ts'
import { verifySignature } from '../../../base/identity/keys.ts'
import type { Address } from '../../../base/values/address.ts'
import { canonicalJson } from '../../../base/values/canonical.ts'
import type { JsonObject } from '../../../base/values/json.ts'
import { invoiceSchema } from '../../../core/payments/payments.ts'
import { hexIdSchema } from './wire.ts'

export const DEPOSIT_REQUEST_FRAME = 'a2a.deposit-request'
export const DEPOSIT_INVOICE_FRAME = 'a2a.deposit-invoice'
export const TAB_BALANCE_FRAME = 'a2a.tab-balance'
export const TAB_RECORD_FRAME = 'a2a.tab-record'
export const TAB_RECORD_REQUEST_FRAME = 'a2a.tab-record-request'
export const TAB_LOST_FRAME = 'a2a.tab-lost'

/** The JSON-RPC error for a task that the provider will not put on the tab that it names. */
export const TAB_REFUSED_CODE = -32098

export const MAX_DEPOSITS = 100

/** An amount as it is signed, so it has one spelling. */
export const signedAmountSchema = z.string().regex(/^(0|[1-9]\d{0,38})$/)
const signatureSchema = z.base64url().length(86)
const nameSchema = z.string().min(1).max(64)

/** Every signature on a tab covers these too. Both sides know them, so they are not sent with each. */
export type Parties = { tabId: string; buyer: Address; provider: Address; network: string; asset: string }

/** The provider's word that it has asked for a deposit, and where the rest of that is to go back. */
export const slipSchema = z.object({
  depositId: hexIdSchema,
  amount: signedAmountSchema,
  /** The part of the amount that the provider keeps for the chain's fees. */
  fee: signedAmountSchema.optional(),
  refundDigest: z.string().length(64),
  issuedAtMs: z.int().nonnegative(),
  signature: signatureSchema,
})
export type Slip = z.infer<typeof slipSchema>

/** The buyer's running total: its completed tasks, and the most that its open ones may cost, this one included. */
export const voucherSchema = z.object({
  sequence: z.int().nonnegative(),
  taskId: hexIdSchema.optional(),
  amount: signedAmountSchema,
  total: signedAmountSchema,
  signature: signatureSchema,
})
export type Voucher = z.infer<typeof voucherSchema>
export const taskVoucherSchema = voucherSchema.extend({ tabId: hexIdSchema })

/** The provider's word on what it has received for tasks, which leaves out the slips' fees, and what it has earned. */
export const balanceSchema = z.object({
  deposited: signedAmountSchema,
  total: signedAmountSchema,
  isClosed: z.boolean(),
  signature: signatureSchema,
})
export type Balance = z.infer<typeof balanceSchema>

export const depositRequestSchema = z.object({
  /** Absent for the deposit that opens a tab, whose id becomes the tab's. */
  tabId: hexIdSchema.optional(),
  nonce: hexIdSchema,
  network: nameSchema,
  asset: nameSchema,
  amount: signedAmountSchema,
  refundTo: invoiceSchema,
})
export type DepositRequest = z.infer<typeof depositRequestSchema>

export const refusalSchema = z.enum(['unsupported', 'closed', 'full', 'paid', 'small', 'unavailable'])
export type Refusal = z.infer<typeof refusalSchema>

export const depositInvoiceSchema = z.union([
  z.object({ nonce: hexIdSchema, payTo: invoiceSchema, slip: slipSchema }),
  z.object({ nonce: hexIdSchema, refusal: refusalSchema }),
])
export type DepositInvoice = z.infer<typeof depositInvoiceSchema>

/** With a closed balance come the buyer's last voucher and the slips, from which a restored buyer learns what it missed. */
export const balanceFrameSchema = z.object({
  tabId: hexIdSchema,
  balance: balanceSchema,
  voucher: voucherSchema.optional(),
  slips: z.array(slipSchema).max(MAX_DEPOSITS).optional(),
})
export type BalanceFrame = z.infer<typeof balanceFrameSchema>

/** All that a provider needs to rebuild a tab. A deposit has no `refundTo` once the buyer claims nothing of it. */
export const tabRecordSchema = z.object({
  tabId: hexIdSchema,
  asset: nameSchema,
  close: z.boolean(),
  /** A voucher for no task, whose total is that of the completed ones. */
  spent: voucherSchema,
  deposits: z.array(z.object({ slip: slipSchema, refundTo: invoiceSchema.optional() })).max(MAX_DEPOSITS),
  /** Every rest has come, and together they are less than is due. */
  short: z.object({ returned: voucherSchema.shape.total, refundTo: invoiceSchema }).optional(),
})
export type TabRecord = z.infer<typeof tabRecordSchema>

export const tabRecordRequestSchema = z.object({ tabId: hexIdSchema })

type Kind = 'slip' | 'voucher' | 'balance'

export function signOnTab<Fields extends JsonObject>(
  identity: Identity,
  kind: Kind,
  parties: Parties,
  fields: Fields,
): Fields & { signature: string } {
  return { ...fields, signature: identity.sign(`a2a-tab-${kind}`, bytesOf(parties, fields)).toString('base64url') }
}

/** Whether the side whose word it is has signed it for this tab. */
export function isSignedOnTab(
  kind: Kind,
  parties: Parties,
  { signature, ...fields }: Slip | Voucher | Balance,
): boolean {
  const signer = kind === 'voucher' ? parties.buyer : parties.provider
  return verifySignature(signer, `a2a-tab-${kind}`, bytesOf(parties, fields), Buffer.from(signature, 'base64url'))
}

function bytesOf(parties: Parties, fields: JsonObject): Buffer {
  return Buffer.from(canonicalJson({ ...fields, ...parties }))
}
