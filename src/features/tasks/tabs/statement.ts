// What the two sides of a tab have signed, in a form that anyone can check with nothing but the two addresses.
import * as z from 'zod'
import { AgentError } from '../../../base/values/errors.ts'
import { addressSchema } from '../../../base/values/schemas.ts'
import { isSignedReceipt, receiptSchema } from '../protocol/payment-extension.ts'
import { balanceSchema, isSignedOnTab, MAX_DEPOSITS, slipSchema, voucherSchema } from '../protocol/tab-extension.ts'
import { hexIdSchema } from '../protocol/wire.ts'

export const statementSchema = z.object({
  tabId: hexIdSchema,
  buyer: addressSchema,
  provider: addressSchema,
  network: z.string().regex(/^[a-z0-9_.:-]{1,64}$/i),
  asset: z.string().regex(/^[a-z0-9_.:-]{1,64}$/i),
  slips: z.array(slipSchema).max(2 * MAX_DEPOSITS),
  voucher: voucherSchema.optional(),
  balance: balanceSchema.optional(),
  receipt: receiptSchema.optional(),
})
export type Statement = z.infer<typeof statementSchema>

export function provenSchema() {
  return z.object({
    tab_id: z.string(),
    buyer: z.string(),
    seller: z.string(),
    network: z.string(),
    asset: z.string(),
    buyer_signed: z.object({ total: z.string(), sequence: z.number() }).optional(),
    seller_signed: z.object({
      deposited: z.string().optional(),
      total: z.string().optional(),
      closed: z.boolean(),
    }),
  })
}

/** What the statement proves. Throws, naming the part, unless each is signed by its side for this tab. */
export function verifyStatement(statement: Statement): z.infer<ReturnType<typeof provenSchema>> {
  const { slips, voucher, balance, receipt, ...parties } = statement
  const { tabId, buyer, provider, network, asset } = parties
  const isOfTab = receipt?.tab?.id === tabId && receipt.buyer === buyer && receipt.network === network
  const checks = {
    'a slip': slips.every((slip) => isSignedOnTab('slip', parties, slip)),
    'the voucher': !voucher || isSignedOnTab('voucher', parties, voucher),
    'the balance': !balance || isSignedOnTab('balance', parties, balance),
    'the receipt': !receipt || (isOfTab && isSignedReceipt(provider, receipt)),
  }
  const [forged] = Object.entries(checks).find(([, isValid]) => !isValid) ?? []
  if (forged)
    throw new AgentError('forbidden', `The signature on ${forged} does not hold, so the statement proves nothing.`)
  if (slips.length === 0 && !voucher && !balance) {
    throw new AgentError('invalid_argument', 'The statement holds nothing that was signed for the tab.')
  }
  const isReceiptLater = receipt?.tab && !balance?.isClosed && BigInt(receipt.tab.total) > BigInt(balance?.total ?? -1)
  const total = isReceiptLater ? receipt.tab?.total : balance?.total
  return {
    tab_id: tabId,
    buyer,
    seller: provider,
    network,
    asset,
    buyer_signed: voucher && { total: voucher.total, sequence: voucher.sequence },
    seller_signed: { deposited: balance?.deposited, total, closed: balance?.isClosed ?? false },
  }
}
