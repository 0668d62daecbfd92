import { Cron } from 'croner'
import * as z from 'zod'
import { SECOND_MS } from '../../base/async/clock.ts'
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

export const eventKindSchema = z.enum(['message', 'income', 'task'])
export type EventKind = z.infer<typeof eventKindSchema>

/** What a watcher of events waits for. `every_seconds` is the least time between two of its runs. */
export const eventSchema = z.object({ on: eventKindSchema, from: z.string().optional(), every_seconds: z.number() })

/** A time with its offset from UTC. `text` has an offset of its own, or is a date and a time of day in `timeZone`. */
export function readTime(text: string, timeZone: string): string {
  const time = text.replace(' ', 'T').replace(/(T\d\d:\d\d)(?!:)/, '$1:00')
  if (z.iso.datetime({ offset: true }).safeParse(time).success) return time
  const isLocal = z.iso.datetime({ local: true }).safeParse(time).success
  const instant = isLocal ? new Cron(time, { timezone: timeZone }).nextRun(new Date(0)) : null
  if (instant) return instant.toISOString()
  throw new AgentError('invalid_argument', 'at: Expected a time such as 2030-01-31 09:00 or 2030-01-31T09:00:00Z.')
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
