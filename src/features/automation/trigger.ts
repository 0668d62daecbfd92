import { Cron } from 'croner'
import * as z from 'zod'
import { isoTime, SECOND_MS } from '../../base/async/clock.ts'
import { type Now, readSpan } from '../../base/values/dates.ts'
import { secondsSchema } from '../../base/values/duration.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import { jsonSchema } from '../../base/values/schemas.ts'

export const intervalSchema = secondsSchema(1, 366 * 86_400)

/** When a schedule runs. It has one of `every_seconds`, `cron` and `at`. */
export const timingSchema = z.strictObject({
  every_seconds: z.number().optional(),
  cron: z.string().optional(),
  time_zone: z.string().optional(),
  at: z.string().optional(),
})
type Timing = z.infer<typeof timingSchema>

export const skillCallSchema = z.object({ skill: z.string(), params: jsonSchema })

/** What a watcher looks at, and how often. `field` is a path, with dots, into the result of `reads`. */
export const watchSchema = z.object({ every_seconds: z.number(), reads: skillCallSchema, field: z.string() })

export const eventKindSchema = z.enum(['message', 'income', 'task', 'contract'])
export type EventKind = z.infer<typeof eventKindSchema>

/** What a watcher of events waits for. `every_seconds` is the least time between two of its runs. */
export const eventSchema = z.object({ on: eventKindSchema, from: z.string().optional(), every_seconds: z.number() })

/** A time with its offset from UTC. `text` has an offset of its own, or is read in the zone of `now`. */
export async function readTime(text: string, now: Now): Promise<string> {
  if (z.iso.datetime({ offset: true }).safeParse(text).success) return text
  const { fromMs, untilMs } = await readSpan(text, now, 'future')
  if (fromMs === untilMs) return isoTime(fromMs)
  throw new AgentError('invalid_argument', 'at: Also give the time of day, as in 2030-01-31 09:00 or tomorrow 9am.')
}

/** The first time after `afterMs` at which a routine is due, if it ever is again. */
export function nextTime({ every_seconds, cron, time_zone, at }: Timing, afterMs: number): number | undefined {
  if (every_seconds !== undefined) return afterMs + every_seconds * SECOND_MS
  if (at !== undefined) return Date.parse(at) > afterMs ? Date.parse(at) : undefined
  try {
    return new Cron(cron ?? '', { timezone: time_zone || 'UTC' }).nextRun(new Date(afterMs))?.getTime()
  } catch (error) {
    throw new AgentError('invalid_argument', `The cron pattern or its time zone is wrong: ${messageOf(error)}`)
  }
}
