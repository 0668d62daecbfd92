// A routine is a schedule or a watcher. The two differ only in their trigger.
import * as z from 'zod'
import { isoTime } from '../../base/async/clock.ts'
import type { Caller } from '../../base/values/caller.ts'
import { jsonSchema } from '../../base/values/schemas.ts'
import { eventSchema, skillCallSchema, timingSchema, watchSchema } from './trigger.ts'

export type RoutineKind = 'schedule' | 'watch'

const lastRunSchema = z.object({
  at: z.string(),
  outcome: z.enum(['completed', 'failed', 'stopped', 'skipped']),
  detail: z.string(),
  /** Whether `detail` may hold outside text. A home of format 1 did not note that. */
  outside_text: z.boolean().default(true),
  turn_id: z.string().optional(),
})
export type RunOutcome = z.infer<typeof lastRunSchema>['outcome']

const commonSchema = z.object({
  /** `schedule:NAME` or `watch:NAME`, which is also the origin of its turns. */
  id: z.string(),
  /** The key of the call that made it. */
  madeBy: z.string(),
  /** Who made it, as `identityOf` puts it. A routine from a home of format 1 has none, and counts as the owner's. */
  maker: z.string().optional(),
  /** A watcher with no action only tells the owner. */
  action: z.union([skillCallSchema, z.object({ prompt: z.string() })]).optional(),
  grant: z.array(z.string()),
  /** Whether the setting `model_skills` narrows the grant further. */
  boundLikeModel: z.boolean(),
  /** It was not made on the owner's word alone. */
  tainted: z.boolean(),
  essential: z.boolean(),
  notify: z.boolean(),
  runs: z.number(),
  /** Failures since the last success. */
  failures: z.number(),
  last: lastRunSchema.optional(),
  turnId: z.string().optional(),
  /** The home was restored after the next run fell due, so the home that was lost may have made that run. */
  mayHaveRun: z.boolean().optional(),
  /** What the model is to report on in the open turn. The owner gets it as it is if the model fails. */
  occasion: z.string().optional(),
})
export type RoutineDraft = z.infer<typeof commonSchema>

export const scheduleSchema = commonSchema.extend({ trigger: timingSchema })

export const watcherSchema = commonSchema.extend({
  trigger: watchSchema,
  /** The value that it saw last. */
  seen: z.object({ hash: z.string(), text: z.string() }),
})
export type Watcher = z.infer<typeof watcherSchema>

export const eventWatcherSchema = commonSchema.extend({ trigger: eventSchema })
export type EventWatcher = z.infer<typeof eventWatcherSchema>

export const routineSchema = z.union([watcherSchema, eventWatcherSchema, scheduleSchema])
export type Routine = z.infer<typeof routineSchema>

export function isWatcher(routine: Routine): routine is Watcher {
  return 'reads' in routine.trigger
}

export function isEventWatcher(routine: Routine): routine is EventWatcher {
  return 'on' in routine.trigger
}

export function nameOf({ id }: Routine): string {
  return id.slice(id.indexOf(':') + 1)
}

/** A routine as a caller outside any turn. It counts as tainted, so it can do no more than read. */
export function delegateFor(name: string, grant: string[]): Caller {
  return { kind: 'delegate', role: 'schedule', name, grant, tainted: true }
}

/** What `schedule.list` and `watch.list` show of a routine, beside the fields of its trigger. */
export const overviewSchema = () =>
  z.object({
    name: z.string(),
    skill: z.string().optional(),
    params: jsonSchema.optional(),
    prompt: z.string().optional(),
    essential: z.boolean(),
    outside_text: z.boolean(),
    runs: z.number(),
    failures: z.number(),
    last: lastRunSchema.optional(),
    next_at: z.string().nullable(),
    turn_id: z.string().optional(),
  })

export function overviewOf<Listed extends Routine>(routine: Listed, nextAtMs: number | null) {
  const { action, essential, tainted, runs, failures, last, turnId } = routine
  const trigger: Listed['trigger'] = routine.trigger
  return {
    name: nameOf(routine),
    ...trigger,
    ...action,
    essential,
    outside_text: tainted,
    runs,
    failures,
    last,
    next_at: nextAtMs === null ? null : isoTime(nextAtMs),
    turn_id: turnId,
  }
}
