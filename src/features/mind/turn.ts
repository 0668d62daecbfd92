import { createHash } from 'node:crypto'
import { isDeepStrictEqual } from 'node:util'
import type { AssistantModelMessage, ModelMessage } from 'ai'
import * as z from 'zod'
import { errorCodeSchema, jsonObjectSchema, jsonSchema, replySchema } from '../../base/values/schemas.ts'

/** A call of a skill that a turn has decided on, with its reply once it has run. */
const plannedCallSchema = z.object({
  /** The model's id and name for the call, which its result must repeat. */
  id: z.string(),
  tool: z.string(),
  skill: z.string(),
  params: jsonSchema.default(null),
  /** The model asked for it before the turn had read any outside text. */
  precedesOutsideText: z.boolean().optional(),
  /** The owner's words allowed it ahead of time, so outside text does not make it wait. */
  isAllowed: z.boolean().optional(),
  /** Its request was withdrawn because the owner made a standing grant for it, so it is made once more. */
  wasGranted: z.boolean().optional(),
  /** The request that the call waits on, or last waited on. */
  approvalId: z.string().optional(),
  /** Set once the call has ended. A long result is shortened. */
  reply: replySchema.optional(),
})
export type PlannedCall = z.infer<typeof plannedCallSchema>

/** One answer of the model, and the calls that it asked for. */
const roundSchema = z.object({
  text: z.string(),
  /** In the form of the `ai` package, which checks it when it is sent back. */
  content: z.custom<AssistantModelMessage['content']>((given) => typeof given === 'string' || Array.isArray(given)),
  tokens: z.number().optional(),
  /** The label of the model that answered. */
  writtenBy: z.string().optional(),
  calls: z.array(plannedCallSchema),
})

const outcomeSchema = z.discriminatedUnion('state', [
  z.object({ state: z.enum(['completed', 'stopped']), reply: z.string() }),
  z.object({
    state: z.literal('failed'),
    failure: z.object({ ok: z.literal(false), error: z.string(), code: errorCodeSchema }),
  }),
])
export type Outcome = z.infer<typeof outcomeSchema>

/** A call that the turn said it would make, before it read outside text. Its parameters are values or rules. */
const commitmentSchema = z.object({ skill: z.string(), params: jsonObjectSchema, isUsed: z.boolean().optional() })
export type Commitment = z.infer<typeof commitmentSchema>

/**
 * What the model is told, fixed for the whole turn. `system` seldom changes between turns, so providers can cache it.
 * `context` does, and goes before the request.
 */
const briefingSchema = z.object({ system: z.string(), context: z.string() })
export type Briefing = z.infer<typeof briefingSchema>

const turnRequestSchema = z.object({
  id: z.string(),
  /** `chat`, `guest`, `schedule:NAME` or `watch:NAME`. */
  origin: z.string(),
  /** The peer for whom a guest's turn works. */
  actsFor: z.string().optional(),
  prompt: z.string(),
  /** Runs this one call, and no model. */
  fixed: z.object({ skill: z.string(), params: jsonSchema }).optional(),
  /** Earlier messages, and a summary of those before them. */
  history: z.custom<ModelMessage[]>(Array.isArray).optional(),
  summary: z.string().optional(),
  briefing: briefingSchema.optional(),
  /** The skills that are listed for the model, beyond the usual ones. */
  loaded: z.array(z.string()).optional(),
  grant: z.array(z.string()),
  /** Whether the setting `model_skills` narrows the grant further. */
  boundLikeModel: z.boolean(),
  /** It may spend the balance that is kept in reserve. */
  essential: z.boolean(),
  /** Outside text is among what it starts from. */
  startsTainted: z.boolean(),
  /** Words that name each piece of outside text that it has read. */
  sources: z.array(z.string()).optional(),
  /** The home was restored, and the home that was lost may have done this work. */
  mayHaveRun: z.boolean().optional(),
})
export type TurnRequest = z.infer<typeof turnRequestSchema>

/** The work on one request, with all that is needed to take it up again. It is stored after every step. */
export const turnSchema = turnRequestSchema.extend({
  startedAt: z.number(),
  rounds: z.array(roundSchema),
  /** The first skill that brought outside text into the turn. */
  taintedBy: z.string().optional(),
  commitments: z.array(commitmentSchema).optional(),
  /** It has read something that outside text may have chosen. */
  hasReadOnOutsideWord: z.boolean().optional(),
  /** What the owner has added to the request: first unread, and then at its place among the rounds. */
  unread: z.array(z.string()).optional(),
  additions: z.array(z.object({ afterRounds: z.number(), text: z.string() })).optional(),
  /** Why it last had to wait for the owner, if it ever did. From then on its answer is sent as a notice. */
  parked: z.object({ reason: z.string(), approvalId: z.string().optional() }).optional(),
  outcome: outcomeSchema.optional(),
})
export type Turn = z.infer<typeof turnSchema>
export type EndedTurn = Turn & { outcome: Outcome }

/** The same work always gets the same id. */
export function turnIdFor(work: string): string {
  return `turn-${createHash('sha256').update(work).digest('hex').slice(0, 12)}`
}

export function isTainted(turn: Turn): boolean {
  return turn.startsTainted || turn.taintedBy !== undefined
}

export function sourcesOf(turn: Turn): string[] {
  return turn.sources ?? (isTainted(turn) ? ['text from a peer, a file or the web'] : [])
}

export function addSource(turn: Turn, source: string): void {
  turn.sources = [...new Set([...sourcesOf(turn), source])]
}

export function callsOf(turn: Turn): PlannedCall[] {
  return turn.rounds.flatMap((round) => round.calls)
}

/** A call that was cut short may have taken effect all the same. */
export function mayHaveWorked({ reply }: PlannedCall): boolean {
  return reply !== undefined && (reply.ok || reply.code === 'interrupted')
}

/** Words for a call that may have worked, with a mark if that is not certain. */
export function hedged({ reply }: PlannedCall, words: string): string {
  return reply?.ok ? words : `perhaps ${words}`
}

/** Whether the turn has made exactly this call before, and it may have worked. */
export function isRepeat(turn: Turn, { skill, params }: PlannedCall): boolean {
  return callsOf(turn).some(
    (made) => mayHaveWorked(made) && made.skill === skill && isDeepStrictEqual(made.params, params),
  )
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
  const addedAfter = (rounds: number): string[] =>
    (turn.additions ?? []).filter(({ afterRounds }) => afterRounds === rounds).map(({ text }) => text)
  // Some chat templates refuse two messages of the user in a row.
  const said = (texts: string[]): ModelMessage[] =>
    texts.length > 0 ? [{ role: 'user', content: texts.join('\n\n') }] : []
  const context = turn.briefing?.context ? [`<context>\n${turn.briefing.context}\n</context>`] : []
  const rounds = turn.rounds.flatMap(({ content, calls }, index): ModelMessage[] => [
    { role: 'assistant', content },
    ...(calls.length > 0 ? [resultsOf(calls)] : []),
    ...said(addedAfter(index + 1)),
  ])
  return [...said([...context, turn.prompt, ...addedAfter(0)]), ...rounds]
}

function resultsOf(calls: PlannedCall[]): ModelMessage {
  return {
    role: 'tool',
    content: calls.map(({ id, tool, reply }) => ({
      type: 'tool-result',
      toolCallId: id,
      toolName: tool,
      output: { type: reply?.ok ? 'text' : 'error-text', value: JSON.stringify(reply) },
    })),
  }
}
