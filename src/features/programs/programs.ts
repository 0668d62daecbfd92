import * as z from 'zod'
import { formatAmount } from '../../base/values/amount.ts'
import { AgentError } from '../../base/values/errors.ts'
import { amountSchema, jsonSchema, jsonText, parsedBy } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import { aroundSpend, idempotencyKeySchema, spendKey } from '../../core/payments/skill-spends.ts'
import { accountStateSchema } from '../../networks/programs.ts'
import {
  ACCOUNT_HELP,
  callProgram,
  callResultSchema,
  MAX_ACCOUNTS,
  type ProgramPorts,
  postconditionSchema,
} from './call.ts'
import { addDeploySkill } from './deploy.ts'
import { addNotarySkills } from './notary.ts'
import { addStrategySkills } from './strategies.ts'

const callFields = {
  accounts: jsonText(z.array(z.string()).min(1).max(MAX_ACCOUNTS))
    .optional()
    .describe(`In order, each ${ACCOUNT_HELP}.`),
  spend: amountSchema.optional().describe('The most that the program may take. By default, nothing.'),
  postcondition: jsonText(postconditionSchema)
    .optional()
    .describe('What makes it a success: {account: place, path, is: changed|increased|decreased|equal, value}.'),
}

/** The `program.*`, `strategy.*` and `notary.*` skills. */
export function addPrograms(core: Core, ports: ProgramPorts): void {
  const { programs, spending } = ports

  core.skills.add({
    name: 'program.query',
    description: 'Reads a public account: its balance, and what a program keeps in it.',
    effect: 'read',
    input: z.strictObject({
      program_id: z
        .string()
        .optional()
        .describe('The program whose data to read. Alone, it reads the account of that id.'),
      params: jsonText(z.strictObject({ account: z.string().optional(), seed: z.string().optional() }))
        .nullish()
        .describe('{account} or {seed}.'),
      account: z.string().optional().describe(`${ACCOUNT_HELP}.`),
    }),
    output: () => z.object({ account: z.string(), state: accountStateSchema }),
    async run({ program_id, params, account }) {
      const program = program_id?.trim() ? await programs.resolveProgram(program_id) : undefined
      const seeded = params?.seed === undefined ? undefined : `seed:${params.seed}`
      const named = once('account', account, params?.account, seeded)
      const id = named === undefined ? program : programs.resolveAccount(named, program)
      if (!id) throw new AgentError('invalid_argument', 'Give an account to read, a program_id, or both.')
      return programs.read(id, named === undefined ? undefined : program)
    },
  })

  core.skills.add({
    name: 'program.call',
    description: 'Calls a program. It can take no more than `spend`, and that and the fee count against the limits.',
    effect: 'spend',
    resumable: true,
    input: z.strictObject({
      program_id: z.string().describe("The program's id."),
      instruction: jsonSchema
        .transform(parsedBy(programs.parseInstruction))
        .describe('Hex bytes, a list of u32 words, or {variant, fields: [{type, value}]}.'),
      params: jsonText(z.strictObject(callFields))
        .nullish()
        .describe('{accounts, spend, postcondition}, which may also stand alone.'),
      ...callFields,
      idempotency_key: idempotencyKeySchema,
    }),
    output: () => callResultSchema,
    cost: ({ spend, params }) =>
      `The program can take at most ${formatAmount(spend ?? params?.spend ?? 0n)}, and the chain may ask a fee.`,
    async run({ program_id, instruction, params, idempotency_key, ...given }, context) {
      const accounts = once('accounts', given.accounts, params?.accounts)
      if (!accounts) throw new AgentError('invalid_argument', `Give the call's accounts, each ${ACCOUNT_HELP}.`)
      const key = spendKey('program', context, idempotency_key)
      const earlier = spending.journal.find(key)
      if (earlier && idempotency_key === undefined) return spending.outcome(earlier, context, callResultSchema)
      return aroundSpend(spending.journal, key, async () => {
        const request = {
          accounts,
          instruction,
          skill: 'program.call',
          purpose: 'a program call',
          key,
          program: await programs.resolveProgram(program_id),
          spend: once('spend', given.spend, params?.spend) ?? 0n,
          postcondition: once('postcondition', given.postcondition, params?.postcondition),
        }
        return callProgram(ports, request, context)
      })
    },
  })

  addDeploySkill(core, ports)
  addStrategySkills(core, ports)
  addNotarySkills(core, ports)
}

function once<Value>(name: string, ...places: (Value | undefined)[]): Value | undefined {
  const given = places.filter((value) => value !== undefined)
  if (given.length > 1) throw new AgentError('invalid_argument', `Give ${name} only once: in params, or beside it.`)
  return given[0]
}
