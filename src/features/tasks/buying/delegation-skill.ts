import * as z from 'zod'
import { SECOND_MS } from '../../../base/async/clock.ts'
import { secondsSchema } from '../../../base/values/duration.ts'
import { amountSchema, wholeNumber } from '../../../base/values/schemas.ts'
import type { Core } from '../../../core/gate/core.ts'
import { labelSchema } from '../settings.ts'
import { paramsField, wordSchema } from '../skill-fields.ts'
import { type Delegator, delegationResultSchema, STRATEGIES } from './delegation.ts'

export function addDelegationSkill({ skills }: Core, delegator: Delegator): void {
  skills.add({
    name: 'agent.delegate',
    description: 'Finds agents that offer a skill and hires among them within one budget, moving on when one fails.',
    effect: 'spend',
    outlivesCall: true,
    resumable: true,
    input: z.strictObject({
      skill: labelSchema.describe('The skill. With by_skill, also a tag.'),
      params: paramsField,
      strategy: wordSchema
        .transform((strategy) => strategy.replace(/[- ]/, '_'))
        .pipe(z.enum(STRATEGIES))
        .default('cheapest')
        .describe(`One of ${STRATEGIES.join(', ')}.`),
      budget: amountSchema
        .optional()
        .describe("The most to spend in all. By default, the first choice's price, or in a broadcast the sum."),
      topic: labelSchema.optional().describe('Only agents on this discovery topic.'),
      timeout_seconds: secondsSchema(1, 86_400).default(900).describe('How long each agent gets.'),
      max_agents: wholeNumber(1, 100).default(10).describe('How many agents to try.'),
      idempotency_key: z.string().min(1).max(256).optional().describe('A repeat with this key hires nobody anew.'),
    }),
    output: delegationResultSchema,
    run: ({ timeout_seconds, max_agents, idempotency_key, ...request }, context) =>
      delegator.run(
        { ...request, timeoutMs: timeout_seconds * SECOND_MS, maxAgents: max_agents },
        context,
        idempotency_key,
      ),
  })
}
