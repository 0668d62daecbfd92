import * as z from 'zod'
import { grantCovers } from '../../base/values/caller.ts'
import { listOf } from '../../base/values/schemas.ts'

/** A grant: the skills that a delegate, such as the model or a schedule, may call. */
export const grantSchema = listOf(
  z
    .string()
    .trim()
    .toLowerCase()
    .regex(/^[a-z0-9_.-]*\*?$/, 'Expected a skill name, `family.*` or `*`.'),
  1000,
)

/** The skills that both grants cover. */
export function narrowGrant(one: readonly string[], other: readonly string[]): string[] {
  const shared = [
    ...one.filter((pattern) => grantCovers(other, pattern)),
    ...other.filter((pattern) => grantCovers(one, pattern)),
  ]
  return [...new Set(shared)]
}
