import * as z from 'zod'
import { idSchema } from '../port.ts'
import { postconditionSchema } from '../programs/effects.ts'

export const initialKeySchema = z.string().regex(/^00[0-9a-f]{64}$/, 'Expected 66 hex digits that start with 00.')

/** `key` is the initial key of the payee's account on `chain`. The `secret` seals the payment: see marks.ts. */
export const invoiceSchema = z.object({ chain: idSchema, key: initialKeySchema, label: idSchema, secret: idSchema })

/** What a spend does on LEZ v0.4. Bytes are in hex. A stamp is a transfer of nothing, with the commitment as its label. */
export const actionSchema = z.discriminatedUnion('kind', [
  z.object({
    kind: z.literal('transfer'),
    account: idSchema,
    key: initialKeySchema.optional(),
    label: idSchema,
    secret: idSchema.optional(),
    /** Of a direct payment: what the label is the hash of. By telling it, the payer shows that the payment is its own. */
    identifier: idSchema.optional(),
  }),
  z.object({ kind: z.literal('stamp'), label: idSchema }),
  z.object({
    kind: z.literal('call'),
    program: idSchema,
    accounts: z.tuple([idSchema], idSchema),
    /** Of those accounts that are the program's own. */
    seeds: z.array(idSchema),
    instruction: z.string(),
    postcondition: postconditionSchema.optional(),
  }),
  z.object({ kind: z.literal('deploy'), code: z.string() }),
])
export type ActorAction = z.infer<typeof actionSchema>
