import * as z from 'zod'
import { jsonSchema } from '../../../../base/values/schemas.ts'
import { fromHex, type Id, invoiceSchema, noteId } from '../ids.ts'
import type { Destination, Submission, Wallet } from '../port.ts'
import { effectSchema } from '../programs/effects.ts'
import type { LezAction } from './action.ts'

const idsSchema = z.array(z.string())
const accountSchema = z.object({ id: z.string(), isPublic: z.boolean() })

/**
 * The one transaction that is under way, stored before the wallet is asked for it.
 *
 * The chain never says that it dropped a transaction. But only one transaction can use a given state of an account,
 * so `guard` decides it: while its nonce is the same nothing has landed, and every retry rules out the others. Moving
 * its funds to `voidTo` rules out them all, which is called taking the transaction back.
 */
export const stepSchema = z.object({
  /** The spend that it is for. */
  key: z.string(),
  act: z.discriminatedUnion('kind', [
    z.object({
      kind: z.literal('transfer'),
      to: z.union([z.object({ invoice: invoiceSchema }), accountSchema]),
      amount: z.string(),
    }),
    // The spend's call or deployment. `accounts` are the unused ones that a deployment fills.
    z.object({ kind: z.literal('program'), effect: effectSchema, before: jsonSchema, accounts: idsSchema }),
  ]),
  /** Whether it is the spend itself, rather than a move between our own accounts that the spend needs first. */
  final: z.boolean(),
  /** Only an unsigned transaction has none, and that can move no money. */
  guard: accountSchema.extend({ nonce: z.string() }).optional(),
  voidTo: invoiceSchema,
  /** Whether it is being taken back. */
  voiding: z.boolean(),
  /** Our own accounts that it may change. */
  touches: idsSchema,
  afterBlock: z.number(),
  /** How often the wallet was asked, and how often it answered. */
  sends: z.number(),
  answers: z.number(),
  hashes: idsSchema,
  /** What a program transaction has taken so far from the signer and from the fee payer. */
  taken: z.object({ amount: z.string(), fee: z.string() }),
})

export type Step = z.infer<typeof stepSchema>

export function idOf(to: Destination): Id {
  return 'invoice' in to ? noteId(to.invoice) : to.id
}

export function submitStep(wallet: Wallet, { act, guard }: Step, action: LezAction): Promise<Submission> {
  if (act.kind === 'transfer' && guard) return wallet.transfer(guard, act.to, BigInt(act.amount))
  if (action.kind === 'call') return wallet.call(action.program, action.accounts, fromHex(action.instruction))
  if (action.kind === 'deploy' && act.kind === 'program') return wallet.deploy(fromHex(action.binary), act.accounts)
  throw new Error('The stored step does not fit its journal entry.')
}
