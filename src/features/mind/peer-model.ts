import * as z from 'zod'
import { Lock } from '../../base/async/concurrency.ts'
import type { Address } from '../../base/values/address.ts'
import { formatAmount, least } from '../../base/values/amount.ts'
import type { Caller } from '../../base/values/caller.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import type { Json, JsonObject } from '../../base/values/json.ts'
import { resultOf } from '../../base/values/reply.ts'
import {
  addressSchema,
  amountSchema,
  baseUnitsSchema,
  jsonSchema,
  listOf,
  parseWith,
} from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Setting } from '../../core/gate/settings.ts'
import { verifyCard } from '../tasks/protocol/card.ts'
import { COMPLETE_SKILL, completionSchema } from './completion.ts'
import { type Endpoint, labelOf } from './endpoint.ts'
import type { Answer, Attempt, AttemptOptions } from './inference.ts'
import { unsettable } from './input-schemas.ts'
import type { Prompt } from './prompt.ts'

/** One deposit pays for at least this many answers, if the limits allow it. */
const ANSWERS_A_DEPOSIT = 50n

/** The owner chose the seller, and nothing that a turn has read changes whom this pays. */
const BUYER: Caller = {
  kind: 'delegate',
  role: 'model',
  name: 'its own thinking',
  grant: ['agent.cancel', 'agent.card', 'agent.task', 'meta.status', 'tab.list', 'tab.open'],
  tainted: false,
}

const tabSchema = z.object({ state: z.string(), available: baseUnitsSchema, approval_id: z.string().optional() })
const tabsSchema = z.object({ tabs: z.array(tabSchema) })
const roomSchema = z.object({
  per_tx_limit: baseUnitsSchema,
  allowance_left: baseUnitsSchema,
  available: baseUnitsSchema.nullable(),
})
const taskSchema = z.object({
  task_id: z.string(),
  state: z.string(),
  approval_id: z.string().optional(),
  error: z.string().optional(),
  result: jsonSchema.optional(),
})

/** Buys the model's answers from another agent, on a tab, through the gate and so within every limit. */
export class PeerModel {
  readonly #core: Core
  readonly #maxPrice: Setting<bigint | null>
  readonly #trusted: Setting<Address[]>
  readonly #depositing = new Lock()

  constructor(core: Core) {
    this.#core = core
    this.#maxPrice = core.settings.define({
      key: 'model_max_price',
      description: "The most to pay for one answer of another agent's model. By default, the limit for one spend.",
      schema: unsettable(amountSchema),
      initial: null,
      tightens: (next, current) => next !== null && (current === null || next < current),
    })
    this.#trusted = core.settings.define<Address[]>({
      key: 'model_trusted_sellers',
      description: "The agents whose model may act for the owner unasked. Any other's answers count as outside text.",
      schema: listOf(addressSchema, 100),
      initial: [],
      tightens: (next, current) => next.every((address) => current.includes(address)),
    })
  }

  /** Makes sure that the tab covers one more answer, which can take a proof and a block. Returns the seller's price. */
  prepare({ model: seller }: Endpoint, signal: AbortSignal): Promise<bigint> {
    return this.#depositing.run(async () => {
      const price = await this.#priceOf(seller, signal)
      const [tab] = (await this.#call(tabsSchema, 'tab.list', { agent_address: seller, limit: 1 }, signal)).tabs
      if (price === 0n || (tab?.state === 'open' && tab.available >= price)) return price
      const room = await this.#call(roomSchema, 'meta.status', {}, signal)
      const amount = least(room.per_tx_limit, room.allowance_left, room.available ?? 0n, price * ANSWERS_A_DEPOSIT)
      if (amount < price) {
        const allowed = `the limits and the balance allow ${formatAmount(amount)}`
        throw new AgentError(
          'limit_exceeded',
          `An answer from ${seller} costs up to ${formatAmount(price)}, and ${allowed}.`,
        )
      }
      const opened = tab?.approval_id
        ? tab
        : await this.#call(tabSchema, 'tab.open', { agent_address: seller, amount: String(amount) }, signal)
      if (opened.state === 'open' && opened.available >= price) return price
      const why = opened.approval_id ? `waits for the owner (${opened.approval_id})` : 'is still on its way'
      throw new AgentError('unavailable', `The deposit for the model at ${seller} ${why}. Ask again after that.`)
    })
  }

  /** One request. Never rejects. */
  async attempt(
    endpoint: Endpoint,
    { system, history = [], messages, tools }: Prompt,
    {
      price,
      maxTokens,
      timeoutSeconds,
      signal,
      onActivity,
    }: AttemptOptions & { price: bigint; timeoutSeconds: number },
  ): Promise<Attempt> {
    const params = { system, messages: [...history, ...messages] as Json, tools, max_tokens: maxTokens }
    const order = { agent_address: endpoint.model, skill: COMPLETE_SKILL, params, max_price: String(price) }
    try {
      const waits = { timeout_seconds: timeoutSeconds, wait_seconds: timeoutSeconds }
      const task = await this.#call(taskSchema, 'agent.task', { ...order, ...waits }, signal)
      if (task.state === 'completed') {
        const isTrusted = this.#trusted.get().some((address) => address === endpoint.model)
        const outsideSource = isTrusted ? undefined : `the answers of the model at ${endpoint.model}`
        const answer = { ...answerOf(task.result, labelOf(endpoint)), outsideSource }
        onActivity(answer.text)
        return { outcome: 'answered', answer }
      }
      if (task.error) return { outcome: 'refused', detail: task.error, status: /too long/.test(task.error) ? 413 : 503 }
      await this.#call(jsonSchema, 'agent.cancel', { task_id: task.task_id }, signal)
      if (task.approval_id) return { outcome: 'refused', detail: 'Its price is over a limit or a budget', status: 402 }
      return { outcome: 'refused', detail: 'It did not answer' }
    } catch (error) {
      return { outcome: 'broken', detail: messageOf(error) }
    }
  }

  async #priceOf(seller: string, signal: AbortSignal): Promise<bigint> {
    const card = await this.#call(jsonSchema, 'agent.card', { agent_address: seller }, signal)
    const offer = (await verifyCard(card, this.#core.clock.now())).profile.skills.find(
      ({ id }) => id === COMPLETE_SKILL,
    )
    if (!offer)
      throw new AgentError(
        'not_found',
        `${seller} does not offer ${COMPLETE_SKILL}. See \`agent peers --skill ${COMPLETE_SKILL}\`.`,
      )
    const [price, most] = [BigInt(offer.price), this.#maxPrice.get()]
    if (most === null || price <= most) return price
    throw new AgentError(
      'limit_exceeded',
      `An answer from ${seller} costs up to ${formatAmount(price)}, which is over model_max_price.`,
    )
  }

  async #call<Result>(
    schema: z.ZodType<Result>,
    skill: string,
    params: JsonObject,
    signal: AbortSignal,
  ): Promise<Result> {
    return schema.parse(resultOf(await this.#core.gate.call(BUYER, skill, params, { signal })))
  }
}

function answerOf(result: Json | undefined, writtenBy: string): Answer {
  const { text, calls, cut_short: cutShort, usage } = parseWith(completionSchema(), result, "The seller's answer")
  const content: Answer['content'] = [
    ...(text ? [{ type: 'text' as const, text }] : []),
    ...calls.map(({ id, name, input }) => ({ type: 'tool-call' as const, toolCallId: id, toolName: name, input })),
  ]
  return { text, calls, content, cutShort, usage, writtenBy }
}
