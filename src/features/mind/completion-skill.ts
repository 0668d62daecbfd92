import * as z from 'zod'
import { formatAmount } from '../../base/values/amount.ts'
import { AgentError } from '../../base/values/errors.ts'
import { amountSchema, jsonText } from '../../base/values/schemas.ts'
import { isOutsider } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'
import type { SkillContext } from '../../core/gate/skill.ts'
import { COMPLETE_SKILL, type Completion, completionRequestSchema, completionSchema } from './completion.ts'
import { unsettable } from './input-schemas.ts'
import type { Model } from './model.ts'
import { estimateTokens } from './prompt.ts'

const MILLION = 1_000_000n

export const costOfModel = (): string => "It costs what the agent's model charges."

/** Applies the rules that all of the model's skills share, such as the part of the budget that is kept for the owner. */
export type Serve = <Result>(context: SkillContext, answer: () => Promise<Result>) => Promise<Result>

/** Sells one step of the model, with the buyer's own prompt and tools, by the token. */
export function addCompletionSkill(core: Core, model: Model, serve: Serve): void {
  const rates = core.settings.define({
    key: 'model_sale_prices',
    description:
      'What model.complete charges for a million tokens: `{"input": "1 LEZ", "output": "4 LEZ"}`. The offer is the most for one answer.',
    schema: unsettable(jsonText(z.strictObject({ input: amountSchema, output: amountSchema }))),
    initial: null,
  })

  /** How long an answer the offer's price pays for, after the prompt. */
  function affordableTokens(promptTokens: number): number {
    const most = core.config.offers.get().get(COMPLETE_SKILL)
    const rate = rates.get()
    if (!most || !rate) return Infinity
    const left = most * MILLION - BigInt(promptTokens) * rate.input
    if (left >= rate.output) return rate.output === 0n ? Infinity : Number(left / rate.output)
    throw new AgentError(
      'limit_exceeded',
      `The prompt is too long for the most that one answer costs, ${formatAmount(most)}.`,
    )
  }

  core.skills.add({
    name: COMPLETE_SKILL,
    description: "Runs one step of this agent's language model on the caller's own conversation, with tool calls.",
    effect: 'send',
    resumable: true,
    input: completionRequestSchema,
    cost: costOfModel,
    output: completionSchema,
    run({ max_tokens = Infinity, ...prompt }, context) {
      const input = estimateTokens(prompt)
      const maxTokens = Math.min(max_tokens, isOutsider(context.caller) ? affordableTokens(input) : Infinity)
      return serve(context, async (): Promise<Completion> => {
        const answer = await model.ask(prompt, {
          origin: COMPLETE_SKILL,
          signal: context.signal,
          maxTokens,
          isForSale: true,
        })
        const usage = answer.usage ?? { input, output: estimateTokens(answer.content) }
        const rate = rates.get()
        if (rate) {
          const millionths = BigInt(usage.input) * rate.input + BigInt(usage.output) * rate.output
          context.charge((millionths + MILLION - 1n) / MILLION)
        }
        return { text: answer.text, calls: answer.calls, cut_short: answer.cutShort, usage }
      })
    },
  })
}
