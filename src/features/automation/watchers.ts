import * as z from 'zod'
import { SECOND_MS } from '../../base/async/clock.ts'
import { canonicalJson, digestOfJson } from '../../base/values/canonical.ts'
import { AgentError } from '../../base/values/errors.ts'
import { isObject, type Json } from '../../base/values/json.ts'
import { resultOf } from '../../base/values/reply.ts'
import { addressSchema, jsonSchema, jsonText } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import { nameSchema } from '../mind/input-schemas.ts'
import { shorten } from '../mind/turn.ts'
import { EVENT_SKILLS } from './event-watchers.ts'
import { delegateFor, eventWatcherSchema, overviewOf, overviewSchema, type Watcher, watcherSchema } from './routine.ts'
import { actionFields, addedSchema, type RoutineEditor } from './routine-editor.ts'
import type { RoutineRunner } from './routine-runner.ts'
import type { RoutineTable } from './routine-table.ts'
import { eventKindSchema, eventSchema, intervalSchema, watchSchema } from './trigger.ts'

const MAX_SEEN_CHARACTERS = 1500

export function addWatchSkills(core: Core, table: RoutineTable, editor: RoutineEditor): void {
  core.skills.add({
    name: 'watch.add',
    description:
      "Watches for messages, income, finished tasks or contract events, or watches a program, a public account or, by default, the agent's balance. " +
      'On a change it tells the owner, runs a skill, or asks the model.',
    effect: 'settings',
    // It replaces nothing, and what it adds can do no more than its caller.
    touchesOnlyOwn: () => true,
    resumable: true,
    input: z.strictObject({
      name: nameSchema,
      program_id: z.string().optional().describe('The program to watch.'),
      account: z.string().optional().describe('The public account to watch.'),
      query: jsonText(jsonSchema).optional().describe('The params of program.query.'),
      field: z
        .string()
        .trim()
        .min(1)
        .max(200)
        .optional()
        .describe('Watch only this part of the result, such as state.balance.'),
      every_seconds: intervalSchema
        .default(30)
        .describe('How often to look, or the least time between two runs for events.'),
      ...actionFields,
      on: eventKindSchema.optional().describe('Wait for this event, and look at nothing.'),
      from: addressSchema.optional().describe('Only messages or income from this address.'),
      contract_watcher: nameSchema.optional().describe('With on=contract, only the events of this one of evm.watch.'),
    }),
    cost: (given) => editor.cost(given),
    output: () => addedSchema().extend({ sees: z.string().optional() }),
    async run({ program_id, account, query, field, every_seconds, on, from, contract_watcher, ...given }, context) {
      const isOwnBalance = [program_id, account, query].every((part) => part === undefined)
      if (from !== undefined && on !== 'message' && on !== 'income') {
        throw new AgentError('invalid_argument', 'from goes with on=message or on=income.')
      }
      const draft = editor.draft('watch', given, context)
      await editor.assertPathsUsable(draft, context)
      if (contract_watcher !== undefined && on !== 'contract') {
        throw new AgentError('invalid_argument', 'contract_watcher goes with on=contract.')
      }
      if (on !== undefined) {
        if (!isOwnBalance || field) throw new AgentError('invalid_argument', 'Give either on, or something to look at.')
        core.gate.check(context.caller, EVENT_SKILLS[on], {})
        return editor.add({ ...draft, trigger: { on, from: from ?? contract_watcher, every_seconds } }, null)
      }
      const reads = isOwnBalance
        ? { skill: 'wallet.balance', params: {} }
        : { skill: 'program.query', params: { program_id, account, params: query } }
      core.gate.check(context.caller, reads.skill, reads.params)
      const trigger = { every_seconds, reads, field: field ?? (isOwnBalance ? 'balance' : 'state') }
      const seen = await look(core, draft.id, trigger)
      const firstAtMs = core.clock.now() + every_seconds * SECOND_MS
      return { ...editor.add({ ...draft, trigger, seen }, firstAtMs), sees: seen.text }
    },
  })

  core.skills.add({
    name: 'watch.list',
    description: "Lists the watchers, with the outcome of each one's last run.",
    effect: 'read',
    input: z.strictObject({}),
    output: () =>
      z.object({
        watchers: z.array(
          z.union([overviewSchema().extend(watchSchema.shape), overviewSchema().extend(eventSchema.shape)]),
        ),
      }),
    run: () => ({
      watchers: table
        .list('watch', z.union([watcherSchema, eventWatcherSchema]))
        .map(({ routine, next_at }) => overviewOf(routine, next_at)),
    }),
  })

  editor.addRemoveSkill('watch', 'watcher')
}

/** Looks at the watched value once, and acts if it has changed. */
export async function checkWatcher(
  core: Core,
  table: RoutineTable,
  runner: RoutineRunner,
  watcher: Watcher,
  dueMs: number,
): Promise<void> {
  const seen = await look(core, watcher.id, watcher.trigger)
  if (!table.isCurrent(watcher) || core.config.paused.get()) return
  if (seen.hash === watcher.seen.hash) return runner.endWithoutTurn(watcher)
  const { field, reads } = watcher.trigger
  const text = `The watched ${field} changed from ${watcher.seen.text} to ${seen.text}.`
  const isOutside = !core.skills.get(reads.skill).trustedResult
  const modelWillReport = runner.act({ ...watcher, seen }, dueMs, { text, isOutside })
  if (!modelWillReport) runner.tell(watcher, text, { outside_text: isOutside })
}

async function look({ gate }: Core, id: string, { reads, field }: Watcher['trigger']): Promise<Watcher['seen']> {
  const result = resultOf(await gate.invoke(delegateFor(id, [reads.skill]), reads.skill, reads.params))
  const value = field.split('.').reduce(member, result) ?? null
  return { hash: digestOfJson(value), text: shorten(canonicalJson(value), MAX_SEEN_CHARACTERS) }
}

function member(value: Json | undefined, key: string): Json | undefined {
  if (Array.isArray(value)) return value[Number(key)]
  return isObject(value) && Object.hasOwn(value, key) ? value[key] : undefined
}
