// How a wrapped command or module, which runs no code of its own in the agent, says what a request costs.
import * as z from 'zod'
import { AgentError } from '../../base/values/errors.ts'
import { isObject, type Json, type JsonObject } from '../../base/values/json.ts'
import { amountSchema } from '../../base/values/schemas.ts'
import { bytesOf } from '../tasks/files/stored-file.ts'

const rateSchema = z.strictObject({
  base: amountSchema.default(0n),
  each: amountSchema,
  bytes: z.int().positive().default(1024),
})

/** By the size of the parameter `of`, or of all of them. For a skill that takes files, `files` is their content. */
export const priceRuleSchema = rateSchema.extend({ of: z.string().optional() })

/** By the size of the output, or as a field of the output says. */
export const meterRuleSchema = z.union(
  [rateSchema, z.strictObject({ field: z.string() })],
  'Give {"each": AMOUNT, "bytes": SIZE}, or {"field": NAME}.',
)

export function priceBy(
  rule: z.infer<typeof priceRuleSchema>,
  params: JsonObject,
  files: readonly { size: number }[],
): bigint {
  const hasFiles = files.length > 0
  if (rule.of !== undefined) {
    return costOfSize(rule, hasFiles && rule.of === 'files' ? bytesOf(files) : sizeOf(params[rule.of] ?? ''))
  }
  // A command that reads files is given no parameters.
  return costOfSize(rule, hasFiles ? bytesOf(files) : sizeOf(params))
}

/** `outputBytes` is how much the command wrote, and `result` what that was read as. */
export function meterBy(rule: z.infer<typeof meterRuleSchema>, outputBytes: number, result: Json): bigint {
  if (!('field' in rule)) return costOfSize(rule, outputBytes)
  return statedAmount(isObject(result) ? result[rule.field] : undefined, `The field "${rule.field}" of its output`)
}

/** An amount that a skill gave. A wrong one is the skill's fault, and not that of its caller's input. */
export function statedAmount(given: unknown, what: string): bigint {
  const amount = amountSchema.safeParse(typeof given === 'bigint' ? String(given) : given).data
  if (amount !== undefined) return amount
  throw new AgentError('skill_failed', `${what} is not an amount. Give whole base units, or text such as "0.5 LEZ".`)
}

export function sizeOf(content: Json): number {
  return Buffer.byteLength(typeof content === 'string' ? content : JSON.stringify(content))
}

/** Each `bytes` that is begun counts in full. */
function costOfSize({ base, each, bytes }: z.infer<typeof rateSchema>, size: number): bigint {
  return base + each * BigInt(Math.ceil(size / bytes))
}
