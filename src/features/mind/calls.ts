// Takes one call that a turn has decided on to its reply.
import * as z from 'zod'
import { abortable } from '../../base/async/clock.ts'
import { type Caller, describeCaller } from '../../base/values/caller.ts'
import { AgentError } from '../../base/values/errors.ts'
import { isObject, type Json } from '../../base/values/json.ts'
import { failureOf, type Reply, replyOf } from '../../base/values/reply.ts'
import { parseWith } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Skill } from '../../core/gate/skill.ts'
import { readPlan, takeCommitment } from './commitments.ts'
import { outsideSourceOf } from './outside-text.ts'
import { callerOf, type LoopParts, nextEvent, type RunningTurn } from './running-turn.ts'
import { assertMayRun, FIND_TOOLS, MAX_LOADED_TOOLS, PLAN_CALLS } from './tools.ts'
import { addSource, isTainted, type PlannedCall, shorten, sourcesOf, type Turn } from './turn.ts'

const MAX_RESULT_CHARACTERS = 16_000

export async function finishCall(parts: LoopParts, run: RunningTurn, call: PlannedCall, key: string): Promise<void> {
  const { core, tiers } = parts
  const { turn, signal } = run
  if (call.tool === FIND_TOOLS || call.tool === PLAN_CALLS) {
    call.reply = await replyOf(() => (call.tool === FIND_TOOLS ? findTools : planCalls)(parts, turn, call))
    return
  }
  const caller = callerOf(parts, turn, call)
  const skill = core.skills.find(call.skill)
  const hasBegun = core.jobs.find(key) !== undefined
  run.emit({ skill: call.skill })
  // If the call turns out to be wrong, the model then sees the tool's parameters.
  if (skill) load(turn, [skill.name])

  let reply = hasBegun ? undefined : await refusalOf(parts, turn, caller, call)
  signal.throwIfAborted()
  if (!reply) {
    if (skill && !hasBegun && !call.isAllowed && isAllowedAhead(parts, turn, call, skill)) {
      call.isAllowed = true
      run.save()
    }
    // A read needs no key: it is safe to repeat, and a job would keep what it found. A read that sends something
    // does get one, because it may be held for the owner.
    const isRead = !hasBegun && skill?.effect === 'read' && !skill.sends
    reply = await invoke(core, run, call, caller, isRead ? undefined : key)
    if (call.wasGranted && !reply.ok && reply.code === 'canceled') {
      reply = await invoke(core, run, call, caller, `${key}:granted`)
    }
    if (reply.ok && skill?.effect === 'read' && isTainted(turn) && !call.precedesOutsideText && !call.isAllowed) {
      turn.hasReadOnOutsideWord = true
    }
    const source = outsideSourceOf(core.skills, call.skill, call.params, reply)
    if (source !== undefined) {
      addSource(turn, source)
      turn.taintedBy ??= call.skill
    }
  }
  if (!reply.ok && reply.code === 'insufficient_funds') {
    tiers.askForFunds(`${turn.origin} lacked the funds for ${call.skill}.`)
    // The cause names the owner's balance.
    if (turn.actsFor !== undefined) reply = { ...reply, error: 'That cannot be paid for now.' }
  }
  call.reply = shortened(reply)
}

function findTools(parts: LoopParts, turn: Turn, call: PlannedCall): Json {
  const { query } = parseWith(z.object({ query: z.string() }), call.params, FIND_TOOLS)
  const found = parts.tools.find(callerOf(parts, turn), query)
  if (found.length === 0) throw new AgentError('not_found', 'No tool fits those words. Try a name from the index.')
  load(
    turn,
    found.map(({ skill }) => skill.name),
  )
  return { loaded: found.map(({ name }) => name) }
}

function planCalls({ core, tools }: LoopParts, turn: Turn, call: PlannedCall): Json {
  if (!call.precedesOutsideText) {
    throw new AgentError('forbidden', 'Outside text was read already. Just make the call, and the owner is asked.')
  }
  const planned = readPlan(core.skills, tools, turn, call.params)
  turn.commitments = [...(turn.commitments ?? []), ...planned]
  load(
    turn,
    planned.map(({ skill }) => skill),
  )
  return 'Planned. Nothing has run yet: now read what you need, and then make these calls.'
}

function load(turn: Turn, skills: string[]): void {
  turn.loaded = [...new Set([...(turn.loaded ?? []), ...skills])].slice(-MAX_LOADED_TOOLS)
}

/** Whether the owner's words allow this call, whatever outside text the turn has read. */
function isAllowedAhead({ guides }: LoopParts, turn: Turn, call: PlannedCall, skill: Skill): boolean {
  // The grant of a stranger's turn is the list that the owner made for strangers.
  if (turn.actsFor !== undefined) return skill.effect !== 'spend'
  // This comes first, so that a call which is made before the reading cannot be made again after it.
  if (takeCommitment(turn, call, skill)) return true
  return isTainted(turn) && sourcesOf(turn).every((source) => guides.grants(source, skill.name))
}

/** Why the call cannot start, if so. A refusal is our own text, so it does not taint the turn. */
async function refusalOf(parts: LoopParts, turn: Turn, caller: Caller, call: PlannedCall): Promise<Reply | undefined> {
  const { core, tiers } = parts
  try {
    assertMayRun(core, caller, call.skill, call.params)
    if (!turn.essential && core.skills.get(call.skill).effect === 'spend') await tiers.assertAffordable(call.params)
    if (turn.unread?.length) throw new AgentError('canceled', 'Not run, because the owner has written again.')
    return undefined
  } catch (error) {
    return failureOf(error)
  }
}

async function invoke(core: Core, run: RunningTurn, call: PlannedCall, caller: Caller, key?: string): Promise<Reply> {
  const { signal } = run
  const reply = await abortable(core.gate.invoke(caller, call.skill, call.params, { signal, key }), signal)
  const end = key === undefined ? reply : await afterApprovals(core, run, call, caller, reply)
  signal.throwIfAborted()
  return end
}

/**
 * What comes of a call that is held for the owner, or `reply` if it is not. A held call or spend ends as a job under
 * its approval's id, and an approved call can still be held as a spend.
 */
async function afterApprovals(
  core: Core,
  run: RunningTurn,
  call: PlannedCall,
  caller: Caller,
  reply: Reply,
  lastId?: string,
): Promise<Reply> {
  if (!reply.ok || !isObject(reply.result)) return reply
  const { status, approval_id: approvalId, reason: _, expires_at: __, ...known } = reply.result
  if (status !== 'needs_owner_approval' || typeof approvalId !== 'string' || approvalId === lastId) return reply
  const approval = core.approvals.find(approvalId)?.approval
  // A result from outside can look like a held one, so the request must really be this caller's.
  if (approval?.requested_by !== describeCaller(caller)) return reply

  call.approvalId = approvalId
  const job = core.jobs.find(approvalId)
  const reason = `${call.skill} waits for your approval (${approvalId}). ${approval.reason} I will go on once you decide.`
  const { reply: end } =
    job?.status === 'finished'
      ? job
      : await run.park(
          { reason, approvalId },
          nextEvent(core.jobs.finished, ({ id }) => id === approvalId, run.signal),
        )
  // The outcome of a payment leaves out what the held answer said it was for, such as the id of a task.
  const merged: Reply = end.ok && isObject(end.result) ? { ok: true, result: { ...known, ...end.result } } : end
  return afterApprovals(core, run, call, caller, merged, approvalId)
}

function shortened(reply: Reply): Reply {
  if (!reply.ok) return { ...reply, error: shorten(reply.error, MAX_RESULT_CHARACTERS) }
  const text = JSON.stringify(reply.result ?? null)
  return text.length > MAX_RESULT_CHARACTERS ? { ok: true, result: shorten(text, MAX_RESULT_CHARACTERS) } : reply
}
