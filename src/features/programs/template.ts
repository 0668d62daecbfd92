import * as z from 'zod'
import { AgentError } from '../../base/values/errors.ts'
import type { Json } from '../../base/values/json.ts'
import { amountSchema, jsonSchema, jsonText, parseWith } from '../../base/values/schemas.ts'
import {
  comparisonSchema,
  fieldTypeSchema,
  type ProgramCall,
  type Programs,
  variantSchema,
} from '../../networks/programs.ts'
import { ACCOUNT_HELP, MAX_ACCOUNTS, postconditionSchema } from './call.ts'

export const nameSchema = z
  .string()
  .trim()
  .toLowerCase()
  .regex(/^[a-z][a-z0-9_.-]{0,63}$/, 'Expected up to 64 letters, digits, dots, dashes and underscores.')

const ANY_SEED = 'seed:*'

const fieldSchema = z.strictObject({
  name: nameSchema,
  type: fieldTypeSchema,
  value: jsonSchema.optional(),
  max: amountSchema.transform(String).optional(),
})

const accountSchema = z.union([
  z.string(),
  z.strictObject({ name: nameSchema, allowed: z.array(z.string().trim()).min(1) }),
])

/** What `strategy.define` takes. */
export const definitionSchema = z.strictObject({
  name: nameSchema.describe('What strategy.run calls it.'),
  program_id: z.string().describe("The program's id."),
  accounts: jsonText(z.array(accountSchema).min(1).max(MAX_ACCOUNTS)).describe(
    `Each is fixed (${ACCOUNT_HELP}), or an argument: {name, allowed: […]}, where "${ANY_SEED}" allows any seed.`,
  ),
  variant: variantSchema.describe("The instruction's enum tag."),
  fields: jsonText(z.array(fieldSchema).max(64))
    .default([])
    .describe(
      "The instruction's fields: {name, type}, with a fixed `value`, or else an argument with an optional `max`.",
    ),
  max_spend: amountSchema.transform(String).default('0').describe('The most that one run may hand to the program.'),
  postcondition: jsonText(postconditionSchema)
    .optional()
    .describe('What makes a run a success: {account: place, path, is: changed|increased|decreased|equal, value}.'),
  description: z.string().max(1000).default('').describe('What it is for.'),
})

/** A template as it is stored and shown: `program_id` is an id, and each value has one spelling. */
export const templateSchema = z.object({
  name: z.string(),
  program_id: z.string(),
  accounts: z.array(z.union([z.string(), z.object({ name: z.string(), allowed: z.array(z.string()) })])),
  variant: z.number().optional(),
  fields: z.array(
    z.object({ name: z.string(), type: fieldTypeSchema, value: jsonSchema.optional(), max: z.string().optional() }),
  ),
  max_spend: z.string(),
  postcondition: z
    .object({ account: z.number(), path: z.string(), is: comparisonSchema, value: jsonSchema.optional() })
    .optional(),
  description: z.string(),
})
export type Template = z.infer<typeof templateSchema>

type Filled = Pick<ProgramCall, 'accounts' | 'instruction'>

export function argumentNames({ accounts, fields }: Template): string[] {
  return [
    ...accounts.flatMap((account) => (typeof account === 'string' ? [] : [account.name])),
    ...fields.flatMap(({ name, value }) => (value === undefined ? [name] : [])),
  ]
}

/** Throws unless every part of the template that is fixed can be used. */
export function assertUsable(template: Template, programs: Programs): void {
  const { accounts, fields, postcondition } = template
  const names = argumentNames(template)
  if (new Set(names).size < names.length) throw refusal(template, 'has two arguments of one name')
  if ((postcondition?.account ?? 0) >= accounts.length)
    throw refusal(template, "has no account at its postcondition's place")
  for (const account of accounts.flatMap((place) => (typeof place === 'string' ? [place] : place.allowed)))
    programs.resolveAccount(account, template.program_id)
  for (const { name, type, value, max } of fields) {
    if (value !== undefined) programs.assertFits({ type, value }, name)
    if (max !== undefined && !type.startsWith('u')) throw refusal(template, `has a max for ${name}, which is no number`)
  }
}

export function fill(template: Template, given: Record<string, Json>, programs: Programs): Filled {
  const names = argumentNames(template)
  const values = new Map(Object.entries(given).map(([name, value]) => [name.trim().toLowerCase(), value]))
  if (values.size !== names.length || !names.every((name) => values.has(name))) {
    throw refusal(template, `takes exactly these arguments: ${names.join(', ') || '(none)'}`)
  }
  const resolve = (account: string): string => programs.resolveAccount(account, template.program_id)
  const accounts = template.accounts.map((place) => {
    if (typeof place === 'string') return place
    const account = parseWith(z.string(), values.get(place.name), place.name)
    const matches = (allowed: string): boolean =>
      allowed === ANY_SEED ? /^\s*seed:/i.test(account) : resolve(allowed) === resolve(account)
    if (place.allowed.some(matches)) return account
    throw refusal(template, `allows as ${place.name} only ${place.allowed.join(', ')}`, 'forbidden')
  })
  const fields = template.fields.map(({ name, type, value = values.get(name) ?? null, max }) => {
    programs.assertFits({ type, value }, name)
    if (max !== undefined && parseWith(amountSchema, value, name) > BigInt(max)) {
      throw refusal(template, `allows as ${name} at most ${max}`, 'forbidden')
    }
    return { type, value }
  })
  return { accounts, instruction: { variant: template.variant, fields } }
}

export function refusal(
  { name }: Template,
  problem: string,
  code: 'forbidden' | 'invalid_argument' = 'invalid_argument',
): AgentError {
  return new AgentError(code, `The strategy ${name} ${problem}.`)
}
