import ms from 'ms'
import * as z from 'zod'
import { formatSeconds } from './length-of-time.ts'
import { wholeNumber } from './schemas.ts'

const PART = /(\d+(?:\.\d+)?) *([a-z]+)(?:,? +and +|,? *)/gi
const EXPECTED = 'Expected seconds, or a length of time such as 90s, 15m, 1h30m or 7 days.'

/** Whole seconds in a range: a bare number, or a length of time as people type it, such as `1h30m` or `2 days`. */
export function secondsSchema(min: number, max: number): z.ZodType<number, string | number> {
  const range = `It must be from ${formatSeconds(min)} to ${formatSeconds(max)}.`
  const bare = wholeNumber(-Infinity, Infinity)
  return z
    .union([z.string().max(100), z.number()], EXPECTED)
    .transform((given) => bare.safeParse(given).data ?? secondsIn(String(given).trim()))
    .pipe(z.int(EXPECTED).min(min, range).max(max, range))
}

/** `NaN` unless all of the text is understood. `1M` is not, because it may mean a month. */
function secondsIn(text: string): number {
  if (text === '' || text.replace(PART, '') !== '' || /\d *M\b/.test(text)) return Number.NaN
  const parts = [...text.matchAll(PART)].map(([, count, unit]) => ms(`${count}${unit}` as ms.StringValue))
  return Math.round(parts.reduce((sum, part) => sum + part, 0)) / 1000
}
