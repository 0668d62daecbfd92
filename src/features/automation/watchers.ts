import { createHash } from 'node:crypto'
import canonicalize from 'canonicalize'
import * as z from 'zod'
import { SECOND_MS } from '../../base/async/clock.ts'
import { isObject, type Json } from '../../base/values/json.ts'
import { resultOf } from '../../base/values/reply.ts'
import { jsonSchema, jsonText } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import { shorten } from '../mind/turn.ts'
import { actionFields, delegateFor, nameSchema, type Routine, type Routines } from './routines.ts'
import { intervalSchema } from './schedules.ts'

/** `field` is a path, with dots, into the result of `reads`. */
type Watch = { every_seconds: number; reads: { skill: string; params: Json }; field: string }

const MAX_SEEN_CHARACTERS = 1500

export function addWatchers(core: Core, routines: Routines): void {
  const { gate, skills, clock, config } = core

  async function look({ id, trigger: { reads, field } }: Routine<Watch>): Promise<NonNullable<Routine['seen']>> {
    const result = resultOf(await gate.invoke(delegateFor(id, [reads.skill]), reads.skill, reads.params))
    const text = canonicalize(field.split('.').reduce(member, result) ?? null) ?? ''
    return { hash: createHash('sha256').update(text).digest('hex'), text: shorten(text, MAX_SEEN_CHARACTERS) }
  }

  routines.define<Watch>('watch', 'watcher', {
    nextTime: ({ every_seconds }, afterMs) => afterMs + every_seconds * SECOND_MS,
    async visit(routine) {
      const seen = await look(routine)
      if (!routines.isCurrent(routine) || config.paused.get()) return
      if (seen.hash === routine.seen?.hash) return routines.settle(routine)
      const { field, reads } = routine.trigger
      const text = `The watched ${field} changed from ${routine.seen?.text} to ${seen.text}.`
      const isOutside = !skills.get(reads.skill).trustedResult
      const handledByModel = routines.act({ ...routine, seen }, { text, isOutside })
      if (!handledByModel) routines.tell(routine, text, { outside_text: isOutside })
    },
  })

  skills.add({
    name: 'watch.add',
    description:
      "Watches a program, a public account or, by default, the agent's own balance. " +
      'On a change it tells the owner, runs a skill, or asks the model.',
    effect: 'settings',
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
      every_seconds: intervalSchema.default(30).describe('How often to look.'),
      ...actionFields,
    }),
    async run({ program_id, account, query, field, every_seconds, ...given }, { caller, key }) {
      const isOwnBalance = [program_id, account, query].every((part) => part === undefined)
      const reads = isOwnBalance
        ? { skill: 'wallet.balance', params: {} }
        : { skill: 'program.query', params: { program_id, account, params: query } }
      gate.check(caller, reads.skill, reads.params)
      const watch = { every_seconds, reads, field: field ?? (isOwnBalance ? 'balance' : 'state') }
      const routine = routines.draft('watch', given, watch, caller, key)
      const seen = await look(routine)
      return { ...routines.add({ ...routine, seen }, clock.now() + every_seconds * SECOND_MS), sees: seen.text }
    },
  })
}

function member(value: Json | undefined, key: string): Json | undefined {
  if (Array.isArray(value)) return value[Number(key)]
  return isObject(value) && Object.hasOwn(value, key) ? value[key] : undefined
}
