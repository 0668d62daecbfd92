import { AgentError } from '../../base/values/errors.ts'
import { isObject } from '../../base/values/json.ts'
import { resultOf } from '../../base/values/reply.ts'
import { finishCall } from './calls.ts'
import { COMPLETE_SKILL } from './completion.ts'
import { callerOf, type LoopParts, nextEvent, type RunningTurn } from './running-turn.ts'
import { addSource, callsOf, isTainted, messagesOf, type PlannedCall } from './turn.ts'

export const MAX_CALLS_PER_ROUND = 16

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
      if (reply !== undefined && !turn.unread?.length) return reply
    }
    run.save()
  }
}

/** Adds a round. Returns the reply if the model asks for nothing more. */
async function think(parts: LoopParts, { turn, signal, emit }: RunningTurn): Promise<string | undefined> {
  const { model, tools, maxRounds, brief } = parts
  if (turn.rounds.length >= maxRounds.get()) {
    throw new AgentError('limit_exceeded', `The turn reached turn_rounds, its limit of ${maxRounds.get()} rounds.`)
  }
  const caller = callerOf(parts, turn)
  turn.briefing ??= await brief(turn, caller)
  for (const text of turn.unread?.splice(0) ?? []) {
    turn.additions = [...(turn.additions ?? []), { afterRounds: turn.rounds.length, text }]
  }
  const prompt = {
    system: turn.briefing.system,
    history: turn.history,
    messages: messagesOf(turn),
    writtenBy: turn.rounds.flatMap((round) => round.writtenBy ?? []),
    tools: tools.offeredTo(caller, turn.loaded ?? []),
  }
  if (tools.holdOutsideText(prompt.tools)) addSource(turn, "the descriptions of an MCP server's tools")
  const answer = await model.ask(prompt, { origin: turn.origin, signal, onChunk: emit })
  const { text, content, usage, writtenBy, calls, cutShort } = answer
  if (calls.length > MAX_CALLS_PER_ROUND) {
    throw new AgentError('limit_exceeded', `The model asked for more than ${MAX_CALLS_PER_ROUND} calls at once.`)
  }
  if (answer.outsideSource) {
    addSource(turn, answer.outsideSource)
    turn.taintedBy ??= COMPLETE_SKILL
  }
  const planned = calls.map(({ id, name, input }): PlannedCall => {
    const call = { id, tool: name, ...tools.callOf(name, input), precedesOutsideText: !isTainted(turn) }
    if (isObject(call.params)) return call
    return { ...call, reply: { ok: false, code: 'invalid_argument', error: 'The arguments must be one JSON object.' } }
  })
  turn.rounds.push({ text, content, tokens: usage && usage.input + usage.output, writtenBy, calls: planned })
  if (calls.length > 0) return undefined
  if (!cutShort) return text.trim() || '(The model gave no answer.)'
  return `${text}\n(The answer was cut: see model_reply_tokens, and the size of the model's context.)`.trim()
}
