import * as z from 'zod'
import { DAY_MS, HOUR_MS } from '../../base/async/clock.ts'
import { parsedBy } from '../../base/values/schemas.ts'
import type { KeptFileRecord } from './catalogue.ts'

/** Which period a version falls in, in UTC. Weeks begin on Monday, and 1 January 1970 was a Thursday. */
const PERIODS = {
  last: ({ id }) => id,
  hourly: ({ stored_at }) => Math.floor(stored_at / HOUR_MS),
  daily: ({ stored_at }) => Math.floor(stored_at / DAY_MS),
  weekly: ({ stored_at }) => Math.floor((stored_at / DAY_MS + 3) / 7),
  monthly: ({ stored_at }) => new Date(stored_at).toISOString().slice(0, 7),
  yearly: ({ stored_at }) => new Date(stored_at).getUTCFullYear(),
} satisfies Record<string, (version: KeptFileRecord) => number | string>

type Period = keyof typeof PERIODS

const TERM = /^(?:([a-z]+)\s*[=:\s]\s*(\d{1,6})|(\d{1,6})\s*([a-z]*))$/
const EXPECTED = `Expected a number of versions, or such as "last=3,daily=7,monthly=12", with ${Object.keys(PERIODS).join(', ')}.`

/** A rule in its usual spelling, such as `last=3,daily=7`. */
export const keepRuleSchema = z.union([z.string().max(200), z.number()], EXPECTED).transform(
  parsedBy((typed) =>
    termsOf(String(typed))
      .map((term) => term.join('='))
      .join(','),
  ),
)

/**
 * The versions that a rule lets go, of a list with the newest first. For each of its terms it keeps the newest version
 * of that many periods which have one. It always keeps the newest, and the newest that is neither empty nor lacks a file.
 */
export function expired(versions: readonly KeptFileRecord[], rule: string): KeptFileRecord[] {
  const whole = versions.find(({ folder, size }) => (folder ? folder.files > 0 && !folder.problems : size > 0))
  const kept = new Set([versions[0], whole])
  for (const [period, count] of termsOf(rule)) {
    const seen = new Set<number | string>()
    for (const version of versions) {
      const key = PERIODS[period](version)
      if (seen.size < count && !seen.has(key)) {
        seen.add(key)
        kept.add(version)
      }
    }
  }
  return versions.filter((version) => !kept.has(version))
}

function termsOf(rule: string): [Period, number][] {
  return rule.split(',').map((term) => {
    const [, before, number = '', first = number, after] = TERM.exec(term.trim().toLowerCase()) ?? []
    const period = before || after || 'last'
    if (!Object.hasOwn(PERIODS, period) || first === '') throw new Error(EXPECTED)
    if (Number(first) === 0) throw new Error('A rule keeps at least one version. To delete them all, use --all (all).')
    return [period as Period, Number(first)]
  })
}
