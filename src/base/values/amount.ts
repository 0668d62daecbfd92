import { AgentError } from './errors.ts'

export const MAX_AMOUNT = 2n ** 128n - 1n

/**
 * Reads whole base units. `10`, `"10"`, `" 10.0 "` and `'"10"'` are ten; anything that needs rounding is refused.
 * So is `1.000`, which is a thousand in much of the world.
 */
export function parseAmount(value: unknown): bigint {
  if (typeof value === 'number' && value > Number.MAX_SAFE_INTEGER) {
    throw refusal(value, 'is too large to be exact as a number; pass it as a string')
  }
  const scalar = typeof value === 'string' || typeof value === 'number' || typeof value === 'bigint'
  const digits = scalar ? /^(["']?)(\d{1,60})(?:\.0{0,2}|\.0{4,})?\1$/.exec(String(value).trim())?.[2] : undefined
  if (digits === undefined) throw refusal(value, 'is not a whole, non-negative number of base units, such as 10')
  const amount = BigInt(digits)
  if (amount > MAX_AMOUNT) throw refusal(value, 'is over the largest amount, 2^128 - 1')
  return amount
}

function refusal(value: unknown, problem: string): AgentError {
  return new AgentError('invalid_argument', `The amount ${String(value).slice(0, 60)} ${problem}.`)
}
