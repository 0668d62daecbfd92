import { Cron } from 'croner'
import * as z from 'zod'
import { SECOND_MS } from '../../base/async/clock.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import { flagSchema, wholeNumber } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import { actionFields, nameSchema, type Routines } from './routines.ts'

type Timing = { every_seconds?: number; cron?: string; time_zone?: string; at?: string }

export const intervalSchema = wholeNumber(1, 366 * 86_400)

export function addSchedules(core: Core, routines: Routines): void {
  routines.define<Timing>('schedule', 'schedule', { nextTime, visit: async (routine) => void routines.act(routine) })

  core.skills.add({
    name: 'schedule.add',
    description: 'Runs a skill, or a prompt for the model, at an interval, on a cron pattern or once.',
    effect: 'settings',
    trustedResult: true,
    resumable: true,
    input: z.strictObject({
      name: nameSchema,
      every_seconds: intervalSchema.optional().describe('The time from the end of one run to the next.'),
      cron: z.string().trim().max(200).optional().describe('A cron pattern, such as `0 9 * * MON-FRI`.'),
      time_zone: z
        .string()
        .trim()
        .max(64)
        .optional()
        .describe("The pattern's time zone, such as Europe/Berlin. UTC by default."),
      at: z.iso.datetime({ offset: true }).optional().describe('Run once, at this time, such as 2030-01-31T09:00:00Z.'),
      ...actionFields,
      notify: flagSchema.default(false).describe("Tell the owner a skill's result each time, not only its failures."),
    }),
    run({ every_seconds, cron, time_zone, at, ...given }, { caller, key }) {
      if ([every_seconds, cron, at].filter((way) => way !== undefined).length !== 1 || (time_zone && !cron)) {
        throw new AgentError('invalid_argument', 'Give one of every_seconds, cron (with time_zone) and at.')
      }
      const timing = { every_seconds, cron, time_zone, at }
      const routine = routines.draft(
        'schedule',
        { ...given, notify: given.notify || at !== undefined },
        timing,
        caller,
        key,
      )
      if (!routine.action) throw new AgentError('invalid_argument', 'Say what to run: give prompt or skill.')
      const firstAt = nextTime(timing, core.clock.now())
      if (firstAt === undefined) throw new AgentError('invalid_argument', `The time "${cron ?? at}" never comes.`)
      return routines.add(routine, firstAt)
    },
  })
}

function nextTime({ every_seconds, cron, time_zone, at }: Timing, afterMs: number): number | undefined {
  if (every_seconds !== undefined) return afterMs + every_seconds * SECOND_MS
  if (at !== undefined) return Date.parse(at) > afterMs ? Date.parse(at) : undefined
  try {
    return new Cron(cron ?? '', { timezone: time_zone || 'UTC' }).nextRun(new Date(afterMs))?.getTime()
  } catch (error) {
    throw new AgentError('invalid_argument', `The cron pattern or its time zone is wrong: ${messageOf(error)}`)
  }
}
