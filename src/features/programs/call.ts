import * as z from 'zod'
import { AgentError } from '../../base/values/errors.ts'
import type { Json } from '../../base/values/json.ts'
import { jsonSchema, wholeNumber } from '../../base/values/schemas.ts'
import type { SkillContext } from '../../core/gate/skill.ts'
import type { Postcondition } from '../../core/payments/effects.ts'
import { basisOf } from '../../core/payments/skill-spends.ts'
import type { Spending } from '../../core/payments/spending.ts'
import { type Id, publicName, toHex } from '../../networks/logos/wallet/ids.ts'
import { encodeInstruction, type Instruction } from './instruction.ts'
import { resolveAccount } from './names.ts'

export const MAX_ACCOUNTS = 64

/** Above what a transaction takes beside its instruction or binary, and what each of its accounts takes. */
export const ENVELOPE_BYTES = 512
const ACCOUNT_BYTES = 64

export const postconditionSchema = z
  .strictObject({
    account: wholeNumber(0, MAX_ACCOUNTS - 1).default(0),
    path: z.string().trim().max(200).default('data'),
    is: z.enum(['changed', 'increased', 'decreased', 'equal']),
    value: jsonSchema.optional(),
  })
  .refine(({ is, value }) => (is === 'equal') === (value !== undefined), 'A value goes with "equal", and only with it.')

export interface Call {
  key: string
  skill: string
  purpose: string
  program: Id
  accounts: string[]
  instruction: Instruction
  /** What the signer holds during the call, and so the most that the program can take. */
  spend: bigint
  /** Its `account` is a place in `accounts`. */
  postcondition?: z.infer<typeof postconditionSchema>
  /** Runs just before the call is recorded, and may refuse it. */
  assertStillWanted?(): void
}

export async function callProgram(spending: Spending, call: Call, context: SkillContext): Promise<Json> {
  const { key, skill, purpose, program, spend } = call
  const earlier = spending.journal.find(key)
  const { dialect, signer, deposit, feePayer } = earlier ? spending.profile() : await spending.prepare()
  const accounts = call.accounts.map((account) => resolveAccount(spending, account, program))
  const refuse = (message: string): AgentError => new AgentError('invalid_argument', message)
  if (new Set(accounts).size < accounts.length) throw refuse('A call can name each account only once.')
  if (accounts.includes(feePayer) || accounts.includes(deposit)) {
    throw refuse('Of the agent\'s own accounts, a call can name only its signer. Write "self".')
  }
  if (spend > 0n && !accounts.includes(signer)) throw refuse('A call that spends needs "self" among its accounts.')
  let postcondition: Postcondition | undefined
  if (call.postcondition) {
    const account = accounts[call.postcondition.account]
    if (!account) throw refuse(`The postcondition's account is a place in the list, from 0 to ${accounts.length - 1}.`)
    postcondition = { ...call.postcondition, account }
  }
  const bytes = encodeInstruction(call.instruction, dialect)
  const size = ENVELOPE_BYTES + accounts.length * ACCOUNT_BYTES + bytes.length
  const maxFee = earlier?.maxFee ?? (dialect === '0.5' ? await spending.sequencer.feeReserve(1, size) : 0n)
  call.assertStillWanted?.()
  const entry = spending.submit({
    ...{ key, skill, purpose, caller: context.caller, basis: basisOf(context, maxFee) },
    action: { kind: 'call', program, accounts, instruction: toHex(bytes), postcondition },
    amount: spend,
    maxFee,
    recipient: `program ${program}`,
    terms: { program_id: program, accounts: accounts.map(publicName), instruction: toHex(bytes) },
    result: { program_id: program },
  })
  return spending.outcome(entry, context)
}
