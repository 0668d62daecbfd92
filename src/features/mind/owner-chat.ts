import * as z from 'zod'
import { abortable } from '../../base/async/clock.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Json } from '../../base/values/json.ts'
import { resultOf } from '../../base/values/reply.ts'
import { flagSchema, wholeNumber } from '../../base/values/schemas.ts'
import { resultWithUnits } from '../../base/values/with-units.ts'
import type { Core } from '../../core/gate/core.ts'
import type { SkillContext } from '../../core/gate/skill.ts'
import { addArchiveSearch } from './archive-search.ts'
import { isCommand, parseCommand, render } from './commands.ts'
import { Conversation, chatMessageSchema } from './conversation.ts'
import type { Model } from './model.ts'
import { hedged, type Turn, textOf, turnIdFor } from './turn.ts'
import type { Turns } from './turns.ts'

export const MAX_MESSAGE_CHARACTERS = 32_000

const NO_MODEL =
  'I have no model, so I understand only commands: see /help. ' +
  'To give me one, send /set model NAME and /set model_url URL.'

const answerSchema = () =>
  z.object({
    /** Absent for a slash command, and when no model is chosen. */
    turn_id: z.string().optional(),
    state: z.enum(['completed', 'stopped', 'waiting']),
    reply: z.string(),
    approval_id: z.string().optional(),
  })
type ChatAnswer = z.infer<ReturnType<typeof answerSchema>>

/** The owner's conversation with the agent. */
export function addOwnerChat(core: Core, model: Model, turns: Turns): void {
  const { skills, notices, background } = core
  const conversation = new Conversation(core, model)

  addArchiveSearch(core, conversation)

  turns.added.on(({ id, message }) => conversation.extend(id, message))
  turns.ended.on((turn) => {
    if (turn.origin !== 'chat') return
    // An outsider named each tool of an MCP server, so only the server is noted.
    const done = turns.effectsOf(turn).map((call) => hedged(call, call.skill.replace(/^(mcp\.[^.]+)\..*/, '$1')))
    conversation.end(turn, [...new Set(done)])
    if (!turn.parked || turn.outcome.state === 'stopped') return
    notices.emit({ kind: 'chat', text: textOf(turn.outcome), data: { turn_id: turn.id } })
  })

  async function runCommand(
    id: string,
    message: string,
    { caller, key, signal, progress }: SkillContext,
  ): Promise<string> {
    const command = parseCommand(skills, message)
    if (command.kind === 'help') {
      conversation.addCommand(id, message, command.text)
      return command.text
    }
    const { skill, params } = command
    const options = { key: skill.effect === 'read' ? undefined : `${key}:command`, signal, onProgress: progress }
    const reply = await core.gate.invoke(caller, skill.name, params, options)
    signal.throwIfAborted()
    const text = reply.ok ? describeResult(core, skill.name, reply.result) : reply.error
    // A setting's value may be a key, and what only the owner may ask for may be a secret too.
    if (skill.effect === 'owner') conversation.addCommand(id, `/${skill.name}`, reply.ok ? 'Done.' : text)
    else conversation.addCommand(id, skill.name === 'meta.configure' ? `/${skill.name}` : message, text)
    resultOf(reply)
    return text
  }

  function startTurn(id: string, prompt: string): Turn {
    const { history, summary, hasLeftOut } = conversation.context()
    const turn = turns.start({
      id,
      origin: 'chat',
      prompt,
      history,
      summary,
      grant: ['*'],
      boundLikeModel: true,
      essential: true,
      startsTainted: false,
      loaded: hasLeftOut ? ['memory.search_chats'] : [],
    })
    conversation.begin(id, prompt)
    return turn
  }

  /** Streams the turn until it ends or is parked. */
  async function follow(turn: Turn, { emit, signal }: SkillContext): Promise<ChatAnswer> {
    const { promise, resolve } = Promise.withResolvers<void>()
    const wake = ({ id }: Turn): unknown => id === turn.id && resolve()
    const listeners = [
      turns.chunks.on(({ id, chunk }) => id === turn.id && emit(chunk)),
      turns.parked.on(wake),
      turns.ended.on(wake),
    ]
    try {
      if (!turn.outcome && !turn.parked)
        await abortable(promise, signal, () => background.signal.aborted || turns.stop(turn.id))
    } finally {
      for (const stopListening of listeners) stopListening()
    }
    const { id, outcome, parked } = turn
    if (!outcome) return { turn_id: id, state: 'waiting', reply: parked?.reason ?? '', approval_id: parked?.approvalId }
    if (outcome.state === 'failed') throw new AgentError(outcome.failure.code, outcome.failure.error)
    return { turn_id: id, state: outcome.state, reply: outcome.reply }
  }

  skills.add({
    name: 'chat.send',
    description: 'Says something to the agent and streams its reply. /help lists the commands.',
    effect: 'owner',
    resumable: true,
    input: z.strictObject({
      message: z.string().trim().min(1).max(MAX_MESSAGE_CHARACTERS).describe('Plain words, or a slash command.'),
    }),
    aliases: { text: 'message' },
    output: answerSchema,
    async run({ message }, context): Promise<ChatAnswer> {
      const id = turnIdFor(context.key)
      if (isCommand(message)) return { state: 'completed', reply: await runCommand(id, message, context) }
      const begun = turns.find(id)
      if (begun || model.name) return follow(begun ?? startTurn(id, message), context)
      conversation.addCommand(id, message, NO_MODEL)
      return { state: 'completed', reply: NO_MODEL }
    },
  })

  skills.add({
    name: 'chat.history',
    description: 'Shows the latest messages between the owner and the agent, oldest first.',
    effect: 'owner',
    input: z.strictObject({ limit: wholeNumber(1, 500).default(50).describe('The most messages to return.') }),
    output: () => z.object({ messages: z.array(chatMessageSchema()) }),
    run: ({ limit }) => ({ messages: conversation.messages(limit) }),
  })

  skills.add({
    name: 'chat.reset',
    description:
      'Makes the next turn start with no history, or keeps replies that drew on outside text from the model.',
    effect: 'owner',
    input: z.strictObject({
      keep_history: flagSchema.default(false).describe('Drop only the replies that drew on outside text.'),
    }),
    output: () => z.object({ status: z.enum(['outside text dropped', 'new conversation']) }),
    run({ keep_history }) {
      if (keep_history) conversation.dropOutsideText()
      else conversation.startAnew()
      return { status: keep_history ? 'outside text dropped' : 'new conversation' } as const
    },
  })
}

function describeResult({ names }: Core, skill: string, result: Json): string {
  const text = render(resultWithUnits(skill, result))
  // These say the name themselves.
  return skill.startsWith('contacts.') || skill === 'wallet.history' ? text : names.inText(text)
}
