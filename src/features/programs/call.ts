import * as z from 'zod'
import { jsonSchema, wholeNumber } from '../../base/values/schemas.ts'
import type { SkillContext } from '../../core/gate/skill.ts'
import { allowedByFor, executedSpendSchema, heldSpendSchema } from '../../core/payments/skill-spends.ts'
import type { Spending } from '../../core/payments/spending.ts'
import { comparisonSchema, type ProgramCall, type Programs } from '../../networks/programs.ts'

export const MAX_ACCOUNTS = 64

export const ACCOUNT_HELP =
  'Public/<id>, "self" for the agent\'s signer, "self:<0-15>" for one that a LEZ v0.2 program can claim, or "seed:<text>" for an account of the program'

export const postconditionSchema = z
  .strictObject({
    account: wholeNumber(0, MAX_ACCOUNTS - 1).default(0),
    path: z.string().trim().max(200).default('data'),
    is: comparisonSchema,
    value: jsonSchema.optional(),
  })
  .refine(({ is, value }) => (is === 'equal') === (value !== undefined), 'A value goes with "equal", and only with it.')

export const callResultSchema = z.discriminatedUnion('status', [
  executedSpendSchema.extend({ program_id: z.string() }),
  heldSpendSchema,
])

export interface ProgramPorts {
  spending: Spending
  programs: Programs
}

export interface CallRequest extends ProgramCall {
  key: string
  skill: string
  purpose: string
  /** Runs just before the call is recorded, and may refuse it. */
  assertStillWanted?(): void
}

export async function callProgram(
  { spending, programs }: ProgramPorts,
  request: CallRequest,
  context: SkillContext,
): Promise<z.infer<typeof callResultSchema>> {
  const { key, skill, purpose, program, spend } = request
  const earlier = spending.journal.find(key)
  if (!earlier) await spending.prepare()
  const { action, terms } = programs.call(request)
  const maxFee = earlier?.order.maxFee ?? (await programs.maxFee(action))
  request.assertStillWanted?.()
  const entry = spending.submit({
    key,
    action,
    amount: spend,
    maxFee,
    recipient: `program ${program}`,
    purpose,
    caller: context.caller,
    allowedBy: allowedByFor(context, maxFee),
    skill,
    terms,
    result: { program_id: program },
  })
  return spending.outcome(entry, context, callResultSchema)
}
