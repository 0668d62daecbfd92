import type { ModelMessage } from 'ai'
import type { Json } from '../../base/values/json.ts'
import type { Failure, Reply } from '../../base/values/reply.ts'
import type { Answer } from './inference.ts'

/** One skill call of a turn. */
export interface Call {
  /** The model's id and name for the call, which its result must repeat. */
  id: string
  tool: string
  skill: string
  params: Json
  /** The request that the call waits on, or last waited on. */
  approvalId?: string
  /** Set once the call has ended. A long result is shortened. */
  reply?: Reply
}

/** One answer of the model, and the calls that it asked for. */
export type Round = Pick<Answer, 'text' | 'content' | 'tokens'> & { calls: Call[] }

export type Outcome = { state: 'completed' | 'stopped'; reply: string } | { state: 'failed'; failure: Failure }

export interface TurnRequest {
  id: string
  /** `chat`, `schedule:NAME` or `watch:NAME`. */
  origin: string
  prompt: string
  /** Runs this one call, and no model. */
  fixed?: { skill: string; params: Json }
  /** Earlier messages, and a summary of those before them. */
  history?: ModelMessage[]
  summary?: string
  grant: string[]
  /** Whether `model_skills` also bounds it. */
  boundLikeModel: boolean
  /** It may spend the balance that is kept in reserve. */
  essential: boolean
  /** Outside text is among what it starts from. */
  startsTainted: boolean
}

/** All that is needed to take a turn up again. It is stored after every step. */
export interface Turn extends TurnRequest {
  startedAt: number
  rounds: Round[]
  /** The first skill that brought outside text into the turn. */
  taintedBy?: string
  /** Why it last stood still, if it ever did. From then on nobody waits for its answer. */
  parked?: { reason: string; approvalId?: string }
  outcome?: Outcome
}

export function isTainted(turn: Turn): boolean {
  return turn.startsTainted || turn.taintedBy !== undefined
}

export function callsOf(turn: Turn): Call[] {
  return turn.rounds.flatMap((round) => round.calls)
}

export function textOf(outcome: Outcome): string {
  return outcome.state === 'failed' ? outcome.failure.error : outcome.reply
}

export function shorten(text: string, maxLength: number): string {
  if (text.length <= maxLength) return text
  // Half of a surrogate pair would make the text invalid for a provider.
  return `${text.slice(0, maxLength).replace(/[\ud800-\udbff]$/, '')}… (cut from ${text.length} characters)`
}

/** The conversation that the model continues. Every call must have ended. */
export function messagesOf(turn: Turn): ModelMessage[] {
  const rounds = turn.rounds.flatMap(({ content, calls }): ModelMessage[] => [
    { role: 'assistant', content },
    {
      role: 'tool',
      content: calls.map(({ id, tool, reply }) => ({
        type: 'tool-result',
        toolCallId: id,
        toolName: tool,
        output: { type: reply?.ok ? 'text' : 'error-text', value: JSON.stringify(reply) },
      })),
    },
  ])
  return [...(turn.history ?? []), { role: 'user', content: turn.prompt }, ...rounds]
}
