// What buyer and provider tell each other of an escrow. The rest they read on the chain.
import * as z from 'zod'
import type { Invoice } from '../../../core/payments/payments.ts'
import { type DepositName, escrowIdSchema } from '../../../networks/escrow.ts'
import { digestOf, idSchema } from '../protocol/wire.ts'

export const ESCROW_SCHEME = 'lez-escrow'

/** From the buyer, once it has the result and its receipt. */
export const RECEIVED_FRAME = 'a2a.escrow-received'
export const receivedSchema = z.object({ taskId: idSchema })

/** The buyer's `refundTo`. `buyer` is the account that signs, and `account` the one to which a refund goes. */
export const buyerTermsSchema = z.object({
  scheme: z.literal(ESCROW_SCHEME),
  program: escrowIdSchema,
  buyer: escrowIdSchema,
  account: escrowIdSchema,
  deadlineMs: z.string().regex(/^\d{1,15}$/),
})
export type BuyerTerms = z.infer<typeof buyerTermsSchema>

/** The provider's `payTo`. */
export const providerTermsSchema = z.object({
  scheme: z.literal(ESCROW_SCHEME),
  provider: escrowIdSchema,
  account: escrowIdSchema,
})

/** What a purchase keeps of its escrow. `maxFee` is the most that the deposit may cost in fees. */
export const purchaseEscrowSchema = z.object({ refundTo: buyerTermsSchema, maxFee: z.string().regex(/^\d+$/) })
export type PurchaseEscrow = z.infer<typeof purchaseEscrowSchema>

export const isEscrow = (invoice: Invoice): boolean => invoice.scheme === ESCROW_SCHEME

/** A task's id gives the reference, so a task has at most one deposit, and no deposit counts for two tasks. */
export function depositNameOf(taskId: string, { program, buyer }: BuyerTerms): DepositName {
  return { program, buyer, reference: digestOf(`logos-agent/1/escrow\n${taskId}`) }
}
