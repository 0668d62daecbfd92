import * as z from 'zod'
import { AgentError } from '../../base/values/errors.ts'
import { flagSchema } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import { nameSchema } from '../mind/input-schemas.ts'
import { overviewOf, overviewSchema, scheduleSchema } from './routine.ts'
import { actionFields, addedSchema, type RoutineEditor } from './routine-editor.ts'
import type { RoutineTable } from './routine-table.ts'
import { intervalSchema, nextTime, timingSchema } from './trigger.ts'

export function addScheduleSkills(core: Core, table: RoutineTable, editor: RoutineEditor): void {
  core.skills.add({
    name: 'schedule.add',
    description: 'Runs a skill, or a prompt for the model, at an interval, on a cron pattern or once.',
    effect: 'settings',
    // It replaces nothing, and what it adds can do no more than its caller.
    touchesOnlyOwn: () => true,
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
    output: addedSchema,
    run({ every_seconds, cron, time_zone, at, ...given }, context) {
      if ([every_seconds, cron, at].filter((way) => way !== undefined).length !== 1 || (time_zone && !cron)) {
        throw new AgentError('invalid_argument', 'Give one of every_seconds, cron (with time_zone) and at.')
      }
      const timing = { every_seconds, cron, time_zone, at }
      const draft = editor.draft('schedule', { ...given, notify: given.notify || at !== undefined }, context)
      if (!draft.action) throw new AgentError('invalid_argument', 'Say what to run: give prompt or skill.')
      const firstAt = nextTime(timing, core.clock.now())
      if (firstAt === undefined) throw new AgentError('invalid_argument', `The time "${cron ?? at}" never comes.`)
      return editor.add({ ...draft, trigger: timing }, firstAt)
    },
  })

  core.skills.add({
    name: 'schedule.list',
    description: "Lists the schedules, with the outcome of each one's last run.",
    effect: 'read',
    input: z.strictObject({}),
    output: () => z.object({ schedules: z.array(overviewSchema().extend(timingSchema.shape)) }),
    run: () => ({
      schedules: table.list('schedule', scheduleSchema).map(({ routine, next_at }) => overviewOf(routine, next_at)),
    }),
  })

  editor.addRemoveSkill('schedule', 'schedule')
}
