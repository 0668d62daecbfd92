import * as z from 'zod'
import { flagSchema, listOf, wholeNumber } from '../../base/values/schemas.ts'
import type { Setting, Settings } from '../../core/gate/settings.ts'

export type LmaoSettings = { enabled: Setting<boolean>; skills: Setting<string[]>; tasksPerHour: Setting<number> }

export function defineLmaoSettings(settings: Settings): LmaoSettings {
  return {
    enabled: settings.define({
      key: 'lmao',
      description: 'Whether the agent talks to LMAO agents. Their messages are public and their senders unproved.',
      schema: flagSchema,
      initial: false,
      tightens: (next) => !next,
    }),
    skills: settings.define({
      key: 'lmao_skills',
      description:
        'The skills that any LMAO sender may run, such as `echo,ping`. Each must also be on offer at price 0.',
      schema: listOf(z.string().trim().toLowerCase().min(1).max(64), 64),
      initial: [],
      tightens: (next, current) => next.every((name) => current.includes(name)),
    }),
    tasksPerHour: settings.define({
      key: 'lmao_tasks_per_hour',
      description: 'How many tasks the agent takes from all LMAO senders together. It ignores the rest.',
      schema: wholeNumber(1, 10_000),
      initial: 60,
      tightens: (next, current) => next < current,
    }),
  }
}
