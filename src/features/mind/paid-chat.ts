import * as z from 'zod'
import { ConcurrencyLimit } from '../../base/async/concurrency.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import { isOutsider, isOwner } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Model } from './model.ts'

export const MAX_PROMPT_CHARACTERS = 16_000
const MAX_AT_ONCE = 8

/** The bare model as a skill that the owner may offer: it has no tools, instructions, notes, memory or history. */
export function addPaidChat(core: Core, model: Model): void {
  const instructions = core.settings.define({
    key: 'paid_chat_instructions',
    description: 'What the model is told when it answers model.ask. Callers can get it to repeat this.',
    schema: z.string().trim().min(1).max(16_000),
    initial: 'You are a helpful assistant. You have no tools.',
  })
  const othersCalls = new ConcurrencyLimit(MAX_AT_ONCE)

  core.skills.add({
    name: 'model.ask',
    description: "Answers one prompt with the agent's language model, which has no tools or memory for it.",
    effect: 'send',
    resumable: true,
    input: z.strictObject({ prompt: z.string().trim().min(1).max(MAX_PROMPT_CHARACTERS).describe('What to ask.') }),
    aliases: { message: 'prompt', text: 'prompt' },
    output: () => z.object({ text: z.string() }),
    async run({ prompt }, { caller, signal }) {
      if (core.config.paused.get()) throw new AgentError('paused', 'The agent is paused. Try again later.')
      // Half of the budget is kept for the owner's own work.
      const isShort = model.budget.left() < model.budget.limit.get() / 2
      if (!isOwner(caller) && (isShort || othersCalls.free() === 0)) {
        throw new AgentError('unavailable', 'The model is taking no more questions for now. Try again later.')
      }
      const messages = [{ role: 'user' as const, content: prompt }]
      const ask = () => model.ask({ system: instructions.get(), messages, tools: [] }, { origin: 'model.ask', signal })
      try {
        const { text } = await (isOwner(caller) ? ask() : othersCalls.run(ask))
        return { text }
      } catch (error) {
        if (!isOutsider(caller) || signal.aborted) throw error
        // The cause names the owner's server and budget.
        core.log.warn({ error: messageOf(error) }, 'paid chat failed')
        throw new AgentError('unavailable', 'The model did not answer. Try again later.')
      }
    },
  })
}
