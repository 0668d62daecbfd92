import * as z from 'zod'
import { parseAmount } from '../../base/values/amount.ts'
import { AgentError } from '../../base/values/errors.ts'
import { isObject, type Json } from '../../base/values/json.ts'
import { amountSchema, jsonSchema, jsonText } from '../../base/values/schemas.ts'
import { delegateNameOf } from './authority.ts'
import { COST_PARAMS } from './call-words.ts'
import type { Core } from './core.ts'
import { respell } from './registry.ts'

const ruleSchema = z.union([
  z.strictObject({ $any: z.literal(true) }),
  z.strictObject({ $one_of: z.array(jsonSchema) }),
  z.strictObject({ $max: amountSchema }),
])

/** What each parameter of a call may be: an exact value, or a rule. */
export const patternsSchema = z
  .record(z.string(), jsonSchema)
  .refine((params) => Object.values(params).every(isPattern), 'A rule is {"$any":true}, {"$one_of":[…]} or {"$max":N}.')

const standingGrantSchema = z.strictObject({
  skill: z
    .string()
    .trim()
    .toLowerCase()
    .regex(/^[^*]+$/, 'A standing grant names one skill.'),
  params: patternsSchema,
  only_for: z.string().trim().toLowerCase().optional(),
})

export type StandingGrantTerms = z.infer<typeof standingGrantSchema>

/**
 * Lets the owner allow exact actions ahead of time, for callers that have read outside text.
 * Returns what adds a grant for one call alone, which covers a smaller sum too.
 */
export function addStandingGrants(core: Core): (skill: string, params: Json, onlyFor: string) => StandingGrantTerms {
  const grants = core.settings.define({
    key: 'standing_grants',
    description: 'Actions that need no approval after outside text was read: `[{skill, params, only_for?}]`.',
    schema: jsonText(z.array(standingGrantSchema).max(200)),
    initial: [],
    tightens: (next, current) =>
      next.every((kept) => current.some((old) => JSON.stringify(old) === JSON.stringify(kept))),
  })
  core.permissions.standingGrants.push((caller, skill, params) =>
    grants
      .get()
      .filter((grant) => grant.skill === skill.name)
      .filter(({ only_for }) => only_for === undefined || delegateNameOf(caller) === only_for)
      .some((grant) => matches(core.names.book.resolve(skill, respell(skill, grant.params)), params)),
  )
  return (skill, params, onlyFor) => {
    // Outside text may have chosen the parameters, and one that looks like a rule would widen the grant.
    if (!isObject(params) || holdsRule(params)) {
      throw new AgentError(
        'invalid_argument',
        'A grant cannot name these parameters exactly. Approve or deny the request.',
      )
    }
    const patterns = Object.entries(params).map(([name, value]): [string, Json] => {
      if (name === 'idempotency_key') return [name, { $any: true }]
      return [
        name,
        COST_PARAMS.includes(name) && amountSchema.safeParse(value).success ? { $max: value } : (value ?? null),
      ]
    })
    const grant = { skill, params: Object.fromEntries(patterns), only_for: onlyFor }
    grants.set(grants.parse([...grants.get(), grant]))
    return grant
  }
}

function holdsRule(value: Json | undefined): boolean {
  return isRule(value) || (typeof value === 'object' && value !== null && Object.values(value).some(holdsRule))
}

function isRule(pattern: Json | undefined): boolean {
  return isObject(pattern) && Object.keys(pattern).some((key) => key.startsWith('$'))
}

function isPattern(pattern: Json | undefined): boolean {
  if (isRule(pattern)) return ruleSchema.safeParse(pattern).success
  return typeof pattern !== 'object' || pattern === null || Object.values(pattern).every(isPattern)
}

/** Whether `value` is what `pattern` describes and nothing more: a field that the pattern leaves out must be absent. */
export function matches(pattern: Json | undefined, value: Json | undefined): boolean {
  if (isObject(pattern) && isRule(pattern)) {
    if (Array.isArray(pattern.$one_of)) return pattern.$one_of.some((option: Json) => matches(option, value))
    if (pattern.$max === undefined) return pattern.$any === true
    const amount = amountSchema.safeParse(value)
    return amount.success && amount.data <= parseAmount(pattern.$max)
  }
  if (Array.isArray(pattern)) {
    return (
      Array.isArray(value) && value.length === pattern.length && pattern.every((item, at) => matches(item, value[at]))
    )
  }
  if (isObject(pattern)) {
    if (!isObject(value) || Object.keys(value).some((key) => !Object.hasOwn(pattern, key))) return false
    return Object.entries(pattern).every(([key, item]) =>
      matches(item, Object.hasOwn(value, key) ? value[key] : undefined),
    )
  }
  const asText = (item: Json | undefined): unknown => (typeof item === 'number' ? String(item) : item)
  return asText(pattern) === asText(value)
}
