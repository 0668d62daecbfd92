import * as z from 'zod'
import { isoTime } from '../../base/async/clock.ts'
import { AgentError } from '../../base/values/errors.ts'
import { jsonSchema, replySchema, wholeNumber } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import { isTainted, shorten, type Turn, textOf } from './turn.ts'
import type { Turns } from './turns.ts'

const overviewSchema = () =>
  z.object({
    turn_id: z.string(),
    origin: z.string(),
    state: z.enum(['running', 'waiting', 'completed', 'stopped', 'failed']),
    started_at: z.string(),
    prompt: z.string(),
    outside_text: z.boolean(),
  })

function traceSchema() {
  const call = z.object({
    skill: z.string(),
    params: jsonSchema,
    approval_id: z.string().optional(),
    reply: replySchema.optional(),
  })
  return overviewSchema().extend({
    outside_text_from: z.string().optional(),
    rounds: z.array(z.object({ text: z.string(), tokens: z.number().optional(), calls: z.array(call) })),
    reply: z.string().optional(),
  })
}

/** The skills with which the owner follows and stops turns. */
export function addTurnSkills({ skills }: Core, turns: Turns): void {
  const turnId = z.string().trim().toLowerCase().optional()
  const overview = (turn: Turn): z.infer<ReturnType<typeof overviewSchema>> => ({
    turn_id: turn.id,
    origin: turn.origin,
    state: turns.stateOf(turn),
    started_at: isoTime(turn.startedAt),
    prompt: shorten(turn.prompt, 100),
    outside_text: isTainted(turn),
  })
  const named = (id: string | undefined): Turn => {
    const turn = id === undefined ? turns.recent(1)[0] : turns.find(id)
    if (!turn) throw new AgentError('not_found', 'There is no such turn. See turn.list.')
    return turn
  }

  skills.add({
    name: 'turn.list',
    description: 'Lists the latest turns, newest first.',
    effect: 'owner',
    input: z.strictObject({ limit: wholeNumber(1, 200).default(20).describe('The most turns to list.') }),
    output: () => z.object({ turns: z.array(overviewSchema()) }),
    run: ({ limit }) => ({ turns: turns.recent(limit).map(overview) }),
  })

  skills.add({
    name: 'turn.trace',
    description: 'Shows what a turn said, called and got back.',
    effect: 'owner',
    input: z.strictObject({ turn_id: turnId.describe('By default, the latest turn.') }),
    output: traceSchema,
    run({ turn_id }) {
      const turn = named(turn_id)
      return {
        ...overview(turn),
        prompt: turn.prompt,
        outside_text_from: turn.taintedBy,
        rounds: turn.rounds.map(({ text, tokens, calls }) => ({
          text,
          tokens,
          calls: calls.map(({ skill, params, approvalId, reply }) => ({
            skill,
            params,
            approval_id: approvalId,
            reply,
          })),
        })),
        reply: turn.outcome && textOf(turn.outcome),
      }
    },
  })

  skills.add({
    name: 'turn.stop',
    description: 'Stops a turn, and withdraws its request for approval.',
    effect: 'owner',
    input: z.strictObject({ turn_id: turnId.describe('By default, every open turn.') }),
    output: () => z.object({ stopped: z.array(z.string()) }),
    run({ turn_id }) {
      const open = turn_id === undefined ? turns.open() : [named(turn_id)].filter(({ outcome }) => !outcome)
      for (const { id } of open) turns.stop(id)
      return { stopped: open.map(({ id }) => id) }
    },
  })
}
