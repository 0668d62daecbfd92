// How a wrapped command or module, which runs no code of its own in the agent, says what a request costs.
import * as z from 'zod'
import { AgentError } from '../../base/values/errors.ts'
import { isObject, type Json, type JsonObject } from '../../base/values/json.ts'
import { amountSchema } from '../../base/values/schemas.ts'

const rateSchema = z.strictObject({
  base: amountSchema.default(0n),
  each: amountSchema,
  bytes: z.int().positive().default(1024),
})

/** By the size of the parameter `of`, or of all of them. */
export const priceRuleSchema = rateSchema.extend({ of: z.string().optional() })

/** By the size of the output, or as a field of the output says. */
export const meterRuleSchema = z.union(
  [rateSchema, z.strictObject({ field: z.string() })],
  'Give {"each": AMOUNT, "bytes": SIZE}, or {"field": NAME}.',
)

export function priceBy(rule: z.infer<typeof priceRuleSchema>, params: JsonObject): bigint {
  return costOfSize(rule, rule.of === undefined ? params : (params[rule.of] ?? ''))
}

/** `output` is what the command wrote, and `result` what that was read as. */
export function meterBy(rule: z.infer<typeof meterRuleSchema>, output: Json, result: Json): bigint {
  if (!('field' in rule)) return costOfSize(rule, output)
  return statedAmount(isObject(result) ? result[rule.field] : undefined, `The field "${rule.field}" of its output`)
}

/** An amount that a skill gave. A wrong one is the skill's fault, and not that of its caller's input. */
export function statedAmount(given: unknown, what: string): bigint {
  const amount = amountSchema.safeParse(typeof given === 'bigint' ? String(given) : given).data
  if (amount !== undefined) return amount
  throw new AgentError('skill_failed', `${what} is not an amount. Give whole base units, or text such as "0.5 LEZ".`)
}

/** Each `bytes` that is begun counts in full. */
function costOfSize({ base, each, bytes }: z.infer<typeof rateSchema>, content: Json): bigint {
  const size = Buffer.byteLength(typeof content === 'string' ? content : JSON.stringify(content))
  return base + each * BigInt(Math.ceil(size / bytes))
}
