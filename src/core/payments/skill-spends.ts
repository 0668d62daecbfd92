import * as z from 'zod'
import { AgentError, type ErrorCode, hasCode, messageOf } from '../../base/values/errors.ts'
import type { JsonObject } from '../../base/values/json.ts'
import { heldResultSchema } from '../gate/approvals.ts'
import { isOwner, keyScopeOf } from '../gate/authority.ts'
import type { Registry } from '../gate/registry.ts'
import type { Skill, SkillContext } from '../gate/skill.ts'
import { hasEnded } from './entry.ts'
import type { Journal } from './journal.ts'
import type { AllowedBy } from './order.ts'

export const idempotencyKeySchema = z
  .union([z.string().trim().min(1).max(200), z.int().transform(String)])
  .optional()
  .describe('Any text of yours. A repeat with the same key returns the first outcome and spends nothing.')

/** The result of a spend that was made. `to` and `recipient` are the same. */
export const executedSpendSchema = z.object({
  status: z.literal('executed'),
  amount: z.string(),
  fee: z.string(),
  to: z.string(),
  recipient: z.string(),
  tx_hash: z.string().optional(),
})

/** The result of a payment whose key a lost home has used, on a chain that hides for what sum. */
export const paidEarlierSchema = z.object({
  status: z.literal('paid_earlier'),
  to: z.string(),
  recipient: z.string(),
  note: z.string(),
})

/** The result of a spend that waits for the owner. `limit` is the one that it is over. */
export const heldSpendSchema = heldResultSchema.extend({
  amount: z.string(),
  to: z.string(),
  recipient: z.string(),
  limit: z.string(),
})

/** A request that ended with one of these has paid nothing, and never will. */
export const NOTHING_PAID: ErrorCode[] = [
  'invalid_argument',
  'forbidden',
  'conflict',
  'insufficient_funds',
  'expired',
  'paused',
]

/** Whether a caller may take this code for a sign that it can ask again without paying twice. */
export function soundsUnpaid(code: ErrorCode): boolean {
  return code === 'canceled' || NOTHING_PAID.includes(code)
}

/** A skill that does not declare the parameter makes nothing of it, so there it keeps no repeat from paying. */
export function hasIdempotencyKey(skills: Registry, skill: Skill, params: JsonObject): boolean {
  const isDeclared = (): boolean => skills.describe(skill).params.some(({ name }) => name === 'idempotency_key')
  return params.idempotency_key !== undefined && isDeclared()
}

/** The journal key for a skill's spend. Peers and delegates each have idempotency keys of their own. */
export function spendKey(family: string, { caller, key }: SkillContext, idempotencyKey?: string): string {
  if (idempotencyKey === undefined) return `${family}:call:${key}`
  return `${family}:key:${JSON.stringify([...keyScopeOf(caller), idempotencyKey])}`
}

/**
 * Runs a skill that has work to do around its spend, such as asking the chain or reading a file. If that work fails
 * while the recorded spend stands, the caller must not take the failure for a sign that nothing was paid.
 */
export async function aroundSpend<Result>(
  journal: Journal,
  key: string,
  run: () => Result | Promise<Result>,
): Promise<Result> {
  const isRepeat = journal.find(key) !== undefined
  try {
    return await run()
  } catch (error) {
    const entry = journal.find(key)
    const stands = entry && (entry.state === 'executed' || (isRepeat && !hasEnded(entry)))
    if (!stands || hasCode(error, 'conflict')) throw error
    const standing = entry.state === 'executed' ? 'has been made' : 'may still be made'
    const advice = 'Repeat the call under the same key, which never pays twice, or see `wallet.history`.'
    throw new AgentError('interrupted', `${messageOf(error)} The spend under this key ${standing}. ${advice}`)
  }
}

export function isSpendKey(key: string): boolean {
  return /:(call|key):/.test(key)
}

/** The owner needs no approval for a sum that they named, or approved, themselves. An approved call named no fee. */
export function allowedByFor({ caller, approved }: SkillContext, maxFee: bigint): AllowedBy {
  return isOwner(caller) || (approved && maxFee === 0n) ? 'owner' : 'limits'
}
