// Dates and times as people type them, in their own time zone.
import { Cron } from 'croner'
import * as z from 'zod'
import { secondsSchema } from './duration.ts'
import { AgentError } from './errors.ts'

/** From `fromMs` up to, and not including, `untilMs`. A moment has no length. */
export type Span = { fromMs: number; untilMs: number }
export type Now = { nowMs: number; timeZone: string }

const dateField = z.union([z.string().trim().min(1).max(100), z.number()]).transform(String)

/** The parameters of a skill that looks back over a period. `readPeriod` reads them. */
export const periodFields = {
  since: dateField.optional().describe('From the start of this: 2030-01-31, 2030-01, yesterday, last month, or 7d.'),
  until: dateField.optional().describe('Up to the end of this day, month or year, or up to this time.'),
}

const agoSchema = secondsSchema(1, 50 * 366 * 86_400)
/** 01/02/2030 is in January for some, and in February for others. */
const DAY_AND_MONTH_AS_NUMBERS = /(?<![\d:./-])\d{1,2}[./-]\d{1,2}(?![\d:]| ?[ap]m)/i

export async function readPeriod({ since, until }: { since?: string; until?: string }, now: Now): Promise<Span> {
  const fromMs = since === undefined ? 0 : (await readSpan(since, now, 'past')).fromMs
  const untilMs = until === undefined ? Number.MAX_SAFE_INTEGER : (await readSpan(until, now, 'past')).untilMs
  if (fromMs < untilMs) return { fromMs, untilMs }
  throw new AgentError('invalid_argument', `The period is empty: "${until}" ends before "${since}" begins.`)
}

/** The year, month, day or moment that `text` names. `side` says which March, Monday or `2h` is meant. */
export async function readSpan(text: string, { nowMs, timeZone }: Now, side: 'past' | 'future'): Promise<Span> {
  const moment = (atMs: number): Span => ({ fromMs: atMs, untilMs: atMs })
  const days = (from: number[], until: number[]): Span => ({
    fromMs: instantOf(from, timeZone),
    untilMs: instantOf(until, timeZone),
  })
  const [, isoYear, isoMonth] = /^(19[7-9]\d|2\d{3})(?:-(0?[1-9]|1[0-2]))?$/.exec(text)?.map(Number) ?? []
  if (isoYear) return isoMonth ? days([isoYear, isoMonth], [isoYear, isoMonth + 1]) : days([isoYear], [isoYear + 1])
  const seconds = /[a-z]/i.test(text) ? agoSchema.safeParse(text).data : undefined
  if (seconds) return moment(nowMs + (side === 'past' ? -seconds : seconds) * 1000)
  if (DAY_AND_MONTH_AS_NUMBERS.test(text)) throw refusal(text, 'could be read with the day or the month first')

  // The parser knows no named zones, so it is given the wall clock as if that were UTC.
  const { parse } = await import('chrono-node/en')
  const wallNow = new Date(`${new Date(nowMs).toLocaleString('sv-SE', { timeZone }).replace(' ', 'T')}Z`)
  const [found] = parse(text, { instant: wallNow, timezone: 0 }, { forwardDate: side === 'future' })
  if (found?.text !== text || found.end || /(this|last|next|past) +week/i.test(text)) {
    throw refusal(text, 'is not understood as a date')
  }
  const { start } = found
  const isRelative = start.tags().has('result/relativeDateAndTime') || start.tags().has('casualReference/now')
  if (isRelative) return moment(nowMs + start.date().getTime() - wallNow.getTime())
  const hasTime = start.isCertain('hour') || start.tags().has('casualReference/noon')
  if (hasTime && start.isCertain('timezoneOffset') && !start.tags().has('result/relativeDate')) {
    return moment(start.date().getTime())
  }
  const parts = (['year', 'month', 'day', 'hour', 'minute', 'second'] as const).map((part) => start.get(part) ?? 0)
  let [year = 0, month = 1, day = 1] = parts
  if (side === 'past' && !start.isCertain('year') && Date.UTC(year, month - 1, day) > wallNow.getTime()) {
    if (start.isCertain('month')) year -= 1
    else day -= 7
  }
  if (hasTime) return moment(instantOf([year, month, day, ...parts.slice(3)], timeZone))
  if (start.isCertain('day') || start.isCertain('weekday')) return days([year, month, day], [year, month, day + 1])
  return start.isCertain('month') ? days([year, month], [year, month + 1]) : days([year], [year + 1])
}

/** When the clocks of the zone show this. A day or a month past the last rolls over. */
function instantOf([year = 0, month = 1, day = 1, hour = 0, minute = 0, second = 0]: number[], timeZone: string) {
  const wall = new Date(Date.UTC(year, month - 1, day, hour, minute, second)).toISOString().slice(0, 19)
  return new Cron(wall, { timezone: timeZone }).nextRun(new Date(0))?.getTime() ?? 0
}

function refusal(text: string, problem: string): AgentError {
  const forms = 'Write it as 2030-01-31, 2030-01-31 09:00, 31 Jan 2030, 2030-01, yesterday or last month.'
  return new AgentError('invalid_argument', `"${text}" ${problem}. ${forms}`)
}
