// What a payer and a payee sign before one transfer pays several invoices. docs/protocols/a2a-coalescing.md specifies it.
import * as z from 'zod'
import type { Identity } from '../../../base/identity/identity.ts'
import { verifySignature } from '../../../base/identity/keys.ts'
import type { Address } from '../../../base/values/address.ts'
import { canonicalJson } from '../../../base/values/canonical.ts'
import type { Json } from '../../../base/values/json.ts'
import type { Invoice } from '../../../networks/rail.ts'
import { invoiceSchema } from '../payments.ts'

/** An agreement of this many shares still fits in one message. */
export const MAX_SHARES = 256
/** An invoice is in at most this many agreements, so that its payer cannot have them stored without end. */
export const MAX_AGREEMENTS_A_SHARE = 8

const REQUEST_PURPOSE = 'coalesce-request'
const AGREEMENT_PURPOSE = 'coalesce-agreement'

const nameSchema = z.string().min(1).max(128)
const signatureSchema = z.base64url().length(86)
const shareSchema = z.object({ name: nameSchema, amount: z.string().regex(/^[1-9]\d{0,38}$/) })
export type Share = z.infer<typeof shareSchema>

export const requestSchema = z.object({
  id: z.string().max(64),
  shares: z
    .array(shareSchema)
    .min(1)
    .max(MAX_SHARES)
    .refine((shares) => new Set(shares.map(({ name }) => name)).size === shares.length, 'Each name may come once.'),
  /** The payer's keys, to which a share goes back if it is paid twice. */
  returnTo: invoiceSchema.optional(),
  signature: signatureSchema,
})
export type CoalesceRequest = z.infer<typeof requestSchema>

export const agreementSchema = z.object({
  request: requestSchema,
  invoice: invoiceSchema,
  issuedAtMs: z.int().nonnegative(),
  signature: signatureSchema,
})
export type Agreement = z.infer<typeof agreementSchema>

export const answerSchema = z.object({
  id: z.string(),
  agreement: agreementSchema.optional(),
  /** The shares because of which there is no agreement. */
  refused: z.array(nameSchema).max(MAX_SHARES),
  /** Other agreements that name one of the shares. */
  earlier: z.array(agreementSchema).max(MAX_AGREEMENTS_A_SHARE),
  /** The payee was lately restored, so `earlier` may lack some. */
  mayHaveForgotten: z.boolean(),
})
export type Answer = z.infer<typeof answerSchema>

export type Parties = { payer: Address; payee: Address }

/** Says on an invoice that it may be paid together with others. `key` is the one that it was issued under. */
export function coalescible(invoice: Invoice, key: string): Invoice {
  return { ...invoice, coalesce: key }
}

/** The payee's name for the invoice, if it may be paid together with others. */
export function shareNameOf(invoice: Invoice): string | undefined {
  return nameSchema.safeParse(invoice.coalesce).data
}

export function totalOf(shares: readonly Share[]): bigint {
  return shares.reduce((sum, { amount }) => sum + BigInt(amount), 0n)
}

export function signRequest(
  payer: Identity,
  payee: Address,
  terms: Omit<CoalesceRequest, 'signature'>,
): CoalesceRequest {
  const signature = payer.sign(REQUEST_PURPOSE, bytesOf({ payer: payer.address, payee, ...terms }))
  return { ...terms, signature: signature.toString('base64url') }
}

export function signAgreement(payee: Identity, payer: Address, terms: Omit<Agreement, 'signature'>): Agreement {
  const signature = payee.sign(AGREEMENT_PURPOSE, bytesOf({ payer, payee: payee.address, ...terms }))
  return { ...terms, signature: signature.toString('base64url') }
}

export function isSignedRequest(parties: Parties, { signature, ...terms }: CoalesceRequest): boolean {
  const signed = bytesOf({ ...parties, ...terms })
  return verifySignature(parties.payer, REQUEST_PURPOSE, signed, Buffer.from(signature, 'base64url'))
}

/** Whether both parties signed it. */
export function isSignedAgreement(parties: Parties, { signature, ...terms }: Agreement): boolean {
  const signed = bytesOf({ ...parties, ...terms })
  return (
    verifySignature(parties.payee, AGREEMENT_PURPOSE, signed, Buffer.from(signature, 'base64url')) &&
    isSignedRequest(parties, terms.request)
  )
}

function bytesOf(terms: Json): Buffer {
  return Buffer.from(canonicalJson(terms))
}
