import { abortable } from '../../base/async/clock.ts'
import type { Emitter } from '../../base/async/emitter.ts'
import { type Caller, describeCaller } from '../../base/values/caller.ts'
import { AgentError } from '../../base/values/errors.ts'
import { isObject, type Json } from '../../base/values/json.ts'
import { failureOf, type Reply, resultOf } from '../../base/values/reply.ts'
import type { Core } from '../../core/gate/core.ts'
import { narrowGrant } from '../../core/gate/grants.ts'
import type { Setting } from '../../core/gate/settings.ts'
import { isCleanRecall } from './memory.ts'
import type { Model } from './model.ts'
import type { Tiers } from './tiers.ts'
import { assertMayRun, type Tools } from './tools.ts'
import { callsOf, isTainted, messagesOf, type PlannedCall, shorten, type Turn } from './turn.ts'

export interface LoopParts {
  core: Core
  model: Model
  tools: Tools
  tiers: Tiers
  modelSkills: Setting<string[]>
  maxRounds: Setting<number>
  systemPrompt(turn: Turn): string
}

/** A turn while this process drives it. */
export interface RunningTurn {
  readonly turn: Turn
  readonly signal: AbortSignal
  save(): void
  emit(chunk: Json): void
  /** Marks the turn as waiting for the owner until `wait` ends. */
  park<T>(why: NonNullable<Turn['parked']>, wait: Promise<T>): Promise<T>
}

export const MAX_CALLS_PER_ROUND = 16
const MAX_RESULT_CHARACTERS = 16_000

/** Takes a turn from wherever it stands to its reply. Throws if it fails or `run.signal` aborts. */
export async function runTurn(parts: LoopParts, run: RunningTurn): Promise<string> {
  const { core } = parts
  const { turn, signal } = run
  for (;;) {
    if (core.config.paused.get()) {
      const resumed = nextEvent(core.config.paused.changed, (paused) => !paused, signal)
      await run.park({ reason: 'The agent is paused. I will go on after /resume.' }, resumed)
    }
    // What the model decided is on the disk before any of it happens, so a restart never decides anew.
    await core.store.durable()
    signal.throwIfAborted()
    const calls = callsOf(turn)
    const open = calls.find((call) => !call.reply)
    if (open) await finishCall(parts, run, open, `${turn.id}:${calls.indexOf(open)}`)
    else if (turn.fixed && calls[0]?.reply) return JSON.stringify(resultOf(calls[0].reply))
    else {
      const reply = await think(parts, run)
      if (reply !== undefined) return reply
    }
    run.save()
  }
}

/** Adds a round. Returns the reply if the model asks for nothing more. */
async function think(parts: LoopParts, { turn, signal, emit }: RunningTurn): Promise<string | undefined> {
  const { model, tools, maxRounds, systemPrompt } = parts
  if (turn.rounds.length >= maxRounds.get()) {
    throw new AgentError('limit_exceeded', `The turn reached turn_rounds, its limit of ${maxRounds.get()} rounds.`)
  }
  const prompt = {
    system: systemPrompt(turn),
    history: turn.history,
    messages: messagesOf(turn),
    writtenBy: turn.rounds.flatMap((round) => round.writtenBy ?? []),
    tools: tools.offeredTo(callerOf(parts, turn)),
  }
  const answer = await model.ask(prompt, { origin: turn.origin, signal, onChunk: emit })
  const { text, content, usage, writtenBy, calls, cutShort } = answer
  if (calls.length > MAX_CALLS_PER_ROUND) {
    throw new AgentError('limit_exceeded', `The model asked for more than ${MAX_CALLS_PER_ROUND} calls at once.`)
  }
  const planned = calls.map(({ id, name, input }): PlannedCall => {
    const call = { id, tool: name, ...tools.callOf(name, input) }
    if (isObject(call.params)) return call
    return { ...call, reply: { ok: false, code: 'invalid_argument', error: 'The arguments must be one JSON object.' } }
  })
  turn.rounds.push({ text, content, tokens: usage && usage.input + usage.output, writtenBy, calls: planned })
  if (calls.length > 0) return undefined
  if (cutShort)
    return `${text}\n(The answer was cut: see model_reply_tokens, and the size of the model's context.)`.trim()
  return text.trim() || '(The model gave no answer.)'
}

async function finishCall(parts: LoopParts, run: RunningTurn, call: PlannedCall, key: string): Promise<void> {
  const { core, tiers } = parts
  const { turn, signal } = run
  const caller = callerOf(parts, turn)
  const skill = core.skills.find(call.skill)
  const hasBegun = core.jobs.find(key) !== undefined
  run.emit({ skill: call.skill })

  let reply = hasBegun ? undefined : await refusalOf(parts, turn, caller, call)
  signal.throwIfAborted()
  if (!reply) {
    // A read needs no key: it is safe to repeat, and a job would keep what it found. A read that sends something
    // does get one, because it may be held for the owner.
    const isRead = !hasBegun && skill?.effect === 'read' && !skill.sends
    reply = await abortable(
      core.gate.invoke(caller, call.skill, call.params, { signal, key: isRead ? undefined : key }),
      signal,
    )
    if (!isRead) reply = await afterApprovals(core, run, call, caller, reply)
    signal.throwIfAborted()
    if (!skill?.trustedResult && !(reply.ok && isCleanRecall(call.skill, reply.result))) turn.taintedBy ??= call.skill
  }
  if (!reply.ok && reply.code === 'insufficient_funds')
    tiers.askForFunds(`${turn.origin} lacked the funds for ${call.skill}.`)
  call.reply = shortened(reply)
}

/** Why the call cannot start, if so. A refusal is our own text, so it does not taint the turn. */
async function refusalOf(parts: LoopParts, turn: Turn, caller: Caller, call: PlannedCall): Promise<Reply | undefined> {
  const { core, tiers } = parts
  try {
    assertMayRun(core, caller, call.skill, call.params)
    if (!turn.essential && core.skills.get(call.skill).effect === 'spend') await tiers.assertAffordable(call.params)
    return undefined
  } catch (error) {
    return failureOf(error)
  }
}

function callerOf({ modelSkills }: LoopParts, turn: Turn): Caller {
  return {
    kind: 'delegate',
    role: turn.fixed ? 'schedule' : 'model',
    name: turn.origin,
    grant: turn.boundLikeModel ? narrowGrant(turn.grant, modelSkills.get()) : turn.grant,
    tainted: isTainted(turn),
  }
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
  // A result from outside can look like a held one, so the request must really be this caller's.
  if (core.approvals.find(approvalId)?.approval.requested_by !== describeCaller(caller)) return reply

  call.approvalId = approvalId
  const job = core.jobs.find(approvalId)
  const reason = `${call.skill} waits for your approval (${approvalId}). I will go on once you decide.`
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

function nextEvent<Event>(
  emitter: Emitter<Event>,
  isWanted: (event: Event) => boolean,
  signal: AbortSignal,
): Promise<Event> {
  const { promise, resolve } = Promise.withResolvers<Event>()
  const stopListening = emitter.on((event) => isWanted(event) && resolve(event))
  return abortable(promise, signal).finally(stopListening)
}

function shortened(reply: Reply): Reply {
  if (!reply.ok) return { ...reply, error: shorten(reply.error, MAX_RESULT_CHARACTERS) }
  const text = JSON.stringify(reply.result ?? null)
  return text.length > MAX_RESULT_CHARACTERS ? { ok: true, result: shorten(text, MAX_RESULT_CHARACTERS) } : reply
}
