import * as z from 'zod'
import { ConcurrencyLimit } from '../../base/async/concurrency.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import { isOutsider, isOwner, peerBehind } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'
import { addCompletionSkill, costOfModel, type Serve } from './completion-skill.ts'
import { Guests } from './guests.ts'
import type { Model } from './model.ts'
import type { Turns } from './turns.ts'

export const MAX_PROMPT_CHARACTERS = 16_000
const MAX_AT_ONCE = 8

const promptField = z.string().trim().min(1).max(MAX_PROMPT_CHARACTERS)

/** The model as skills that the owner may offer. None sees the owner's instructions, notes, memory or chat. */
export function addPaidChat(core: Core, model: Model, turns: Turns): void {
  const instructions = core.settings.define({
    key: 'paid_chat_instructions',
    description: 'What the model is told when it answers model.ask or model.chat. Callers can get it to repeat this.',
    schema: z.string().trim().min(1).max(16_000),
    initial: 'You are a helpful assistant.',
  })
  const guests = new Guests(core, turns)
  const othersCalls = new ConcurrencyLimit(MAX_AT_ONCE)

  const serve: Serve = async ({ caller, signal }, answer) => {
    if (core.config.paused.get()) throw new AgentError('paused', 'The agent is paused. Try again later.')
    // Half of the budget is kept for the owner's own work.
    if (!isOwner(caller) && (model.budget.isHalfUsed() || othersCalls.free() === 0)) {
      throw new AgentError('unavailable', 'The model is taking no more questions for now. Try again later.')
    }
    try {
      return await (isOwner(caller) ? answer() : othersCalls.run(answer))
    } catch (error) {
      if (!isOutsider(caller) || signal.aborted) throw error
      // The cause names the owner's server and budget.
      core.log.warn({ error: messageOf(error) }, 'paid chat failed')
      throw new AgentError('unavailable', 'The model did not answer. Try again later.')
    }
  }

  addCompletionSkill(core, model, serve)

  core.skills.add({
    name: 'model.ask',
    description: "Answers one prompt with the agent's language model, which has no tools or memory for it.",
    effect: 'send',
    resumable: true,
    input: z.strictObject({ prompt: promptField.describe('What to ask.') }),
    cost: costOfModel,
    aliases: { message: 'prompt', text: 'prompt' },
    output: () => z.object({ text: z.string() }),
    run: ({ prompt }, context) =>
      serve(context, async () => {
        const question = {
          system: instructions.get(),
          messages: [{ role: 'user' as const, content: prompt }],
          tools: [],
        }
        return { text: (await model.ask(question, { origin: 'model.ask', signal: context.signal })).text }
      }),
  })

  core.skills.add({
    name: 'model.chat',
    description: "Talks with this agent, in a conversation of the caller's own, with the skills that its owner lists.",
    effect: 'send',
    resumable: true,
    input: z.strictObject({ message: promptField.describe('What to say.') }),
    cost: costOfModel,
    aliases: { prompt: 'message', text: 'message' },
    output: () => z.object({ text: z.string() }),
    run({ message }, context) {
      const guest = peerBehind(context.caller)
      if (guest === undefined) {
        throw new AgentError('forbidden', 'model.chat serves other agents. The owner talks with `agent owner chat`.')
      }
      return serve(context, async () => ({ text: await guests.answer(guest, message, instructions.get(), context) }))
    },
  })
}
