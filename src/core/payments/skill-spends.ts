import * as z from 'zod'
import { isOwner, keyScopeOf } from '../gate/authority.ts'
import type { SkillContext } from '../gate/skill.ts'
import type { Basis } from './entry.ts'

export const idempotencyKeySchema = z
  .union([z.string().trim().min(1).max(200), z.int().transform(String)])
  .optional()
  .describe('Any text of yours. A repeat with the same key returns the first outcome and spends nothing.')

/** The journal key for a skill's spend. Peers and delegates each have idempotency keys of their own. */
export function spendKey(family: string, { caller, key }: SkillContext, idempotencyKey?: string): string {
  if (idempotencyKey === undefined) return `${family}:call:${key}`
  return `${family}:key:${JSON.stringify([...keyScopeOf(caller), idempotencyKey])}`
}

/** The owner needs no approval for a sum that they named, or approved, themselves. An approved call named no fee. */
export function basisOf({ caller, approved }: SkillContext, maxFee = 0n): Basis {
  return isOwner(caller) || (approved && maxFee === 0n) ? 'owner' : 'limits'
}
