import * as z from 'zod'
import { isoTime } from '../../base/async/clock.ts'
import { AgentError } from '../../base/values/errors.ts'
import { jsonObjectSchema, jsonSchema, replySchema, wholeNumber } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import { maySpend } from '../../core/gate/skill.ts'
import { addStandingGrants } from '../../core/gate/standing-grants.ts'
import { callsOf, isRepeat, isTainted, shorten, sourcesOf, type Turn, textOf } from './turn.ts'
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
    sources: z.array(z.string()),
    rounds: z.array(z.object({ text: z.string(), tokens: z.number().optional(), calls: z.array(call) })),
    reply: z.string().optional(),
  })
}

/** The skills with which the owner follows, steers and stops turns. */
export function addTurnSkills(core: Core, turns: Turns): void {
  const { skills, approvals } = core
  const addGrant = addStandingGrants(core)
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
        sources: sourcesOf(turn),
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
    name: 'turn.add',
    description: 'Adds to the request of a turn that is under way. Calls that have not begun are decided anew.',
    effect: 'owner',
    input: z.strictObject({
      message: z.string().trim().min(1).max(4000).describe('What to add.'),
      turn_id: turnId.describe('By default, the latest open turn of the chat.'),
    }),
    output: () => z.object({ turn_id: z.string() }),
    run({ message, turn_id }) {
      const turn = turns
        .open()
        .findLast(({ id, origin }) => (turn_id === undefined ? origin === 'chat' : id === turn_id))
      // A guest would be able to get the owner's words out of the model.
      if (!turn || turn.fixed || turn.actsFor !== undefined) {
        throw new AgentError('not_found', 'The model is working on no such turn of yours. Send it as a new message.')
      }
      turns.add(turn, message)
      return { turn_id: turn.id }
    },
  })

  skills.add({
    name: 'turn.always_allow',
    description: 'Lets a call that outside text made wait go ahead, and makes a standing grant for just that call.',
    effect: 'owner',
    input: z.strictObject({ approval_id: z.string().trim().toLowerCase().describe('The id of the held request.') }),
    output: () =>
      z.object({ grant: z.object({ skill: z.string(), params: jsonObjectSchema, only_for: z.string().optional() }) }),
    run({ approval_id }) {
      const { approval, state } = approvals.find(approval_id) ?? {}
      const isWaiting = ({ approvalId }: { approvalId?: string }): boolean => approvalId === approval_id
      const turn = turns.open().find((open) => callsOf(open).some(isWaiting))
      const call = turn && callsOf(turn).find(isWaiting)
      if (state !== 'held' || !turn || !call) {
        throw new AgentError('not_found', `No turn waits on the request ${approval_id.slice(0, 40)}. See /turns.`)
      }
      const skill = skills.get(call.skill)
      const isInDoubt = turn.mayHaveRun || (maySpend(skill, call.params) && isRepeat(turn, call))
      if (approval?.kind !== 'call' || skill.effect === 'settings' || isInDoubt || call.wasGranted) {
        throw new AgentError('invalid_argument', 'No standing grant covers what made that wait. Approve or deny it.')
      }
      const grant = addGrant(call.skill, approval.terms.params ?? {}, turn.origin)
      turns.callAgain(turn, call, approval_id)
      return { grant }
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
