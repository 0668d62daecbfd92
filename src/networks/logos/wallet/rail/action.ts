import * as z from 'zod'
import type { Spend } from '../../../rail.ts'
import { invoiceSchema } from '../ids.ts'
import { postconditionSchema } from '../programs/effects.ts'

/** What a spend does on LEZ. Bytes are in hex. A stamp is a payment to our own keys, and a merge joins two notes. */
export const actionSchema = z.discriminatedUnion('kind', [
  // A refund that names the note which it is `from` is paid from that note, for as long as that has enough.
  z.object({ kind: z.literal('shielded'), invoice: invoiceSchema, from: z.string().optional() }),
  z.object({ kind: z.literal('stamp'), invoice: invoiceSchema }),
  z.object({ kind: z.literal('merge') }),
  z.object({ kind: z.literal('public'), account: z.string() }),
  z.object({
    kind: z.literal('call'),
    program: z.string(),
    accounts: z.array(z.string()),
    instruction: z.string(),
    postcondition: postconditionSchema.optional(),
  }),
  z.object({ kind: z.literal('deploy'), binary: z.string() }),
])

export type LezAction = z.infer<typeof actionSchema>
export type LezSpend = Omit<Spend, 'action'> & { action: LezAction }

export function lezSpend(spend: Spend): LezSpend {
  return { ...spend, action: actionSchema.parse(spend.action) }
}
