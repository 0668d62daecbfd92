import * as z from 'zod'
import { AgentError } from '../../base/values/errors.ts'
import { flagSchema } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Setting } from '../../core/gate/settings.ts'
import { nameSchema, timeZoneSchema } from '../mind/input-schemas.ts'
import { overviewOf, overviewSchema, scheduleSchema } from './routine.ts'
import { actionFields, addedSchema, type RoutineEditor } from './routine-editor.ts'
import type { RoutineTable } from './routine-table.ts'
import { intervalSchema, nextTime, readTime, timingSchema } from './trigger.ts'

export function addScheduleSkills(
  core: Core,
  table: RoutineTable,
  editor: RoutineEditor,
  ownersZone: Setting<string>,
): void {
  core.skills.add({
    name: 'schedule.add',
    description: 'Runs a skill, or a prompt for the model, at an interval, on a cron pattern, or once as a reminder.',
    effect: 'settings',
    // It replaces nothing, and what it adds can do no more than its caller.
    touchesOnlyOwn: () => true,
    trustedResult: true,
    resumable: true,
    input: z.strictObject({
      name: nameSchema,
      every_seconds: intervalSchema
        .optional()
        .describe('The time from the end of one run to the next: seconds, or such as 1h.'),
      cron: z.string().trim().max(200).optional().describe('A cron pattern, such as `0 9 * * MON-FRI`.'),
      time_zone: timeZoneSchema.optional().describe("For cron and at, such as Europe/Berlin. By default the owner's."),
      at: z
        .string()
        .trim()
        .optional()
        .describe('Run once, at this time, such as 2030-01-31 09:00, tomorrow 9am, or in 2 hours.'),
      ...actionFields,
      notify: flagSchema.default(false).describe("Tell the owner a skill's result each time, not only its failures."),
    }),
    cost: (given) => editor.cost(given),
    output: addedSchema,
    async run({ every_seconds, cron, time_zone, at, ...given }, context) {
      if ([every_seconds, cron, at].filter((way) => way !== undefined).length !== 1 || (time_zone && every_seconds)) {
        throw new AgentError(
          'invalid_argument',
          'Give one of every_seconds, cron and at. Only the last two take a time_zone.',
        )
      }
      const zone = time_zone ?? ownersZone.get()
      const once = at === undefined ? at : await readTime(at, { nowMs: core.clock.now(), timeZone: zone })
      const timing = { every_seconds, cron, time_zone: cron && zone, at: once }
      const draft = editor.draft('schedule', { ...given, notify: given.notify || at !== undefined }, context)
      if (!draft.action) throw new AgentError('invalid_argument', 'Say what to run: give prompt or skill.')
      await editor.assertPathsUsable(draft, context)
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
