import * as z from 'zod'
import { SECOND_MS } from '../../base/async/clock.ts'
import { parseAmount, USDC, unitIn } from '../../base/values/amount.ts'
import { secondsSchema } from '../../base/values/duration.ts'
import { AgentError } from '../../base/values/errors.ts'
import { isObject, type Json } from '../../base/values/json.ts'
import { addressSchema, flagSchema, jsonSchema, parsedBy, wholeNumber } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import type { SkillContext } from '../../core/gate/skill.ts'
import type { Spending } from '../../core/payments/spending.ts'
import type { Buyer } from './buying/buyer.ts'
import type { Hiring } from './buying/hiring.ts'
import type { Update } from './buying/output.ts'
import { failureIn, hasEnded, isAtRest, type Purchase } from './buying/purchase.ts'
import {
  describePurchase,
  type NumberedUpdate,
  numberedUpdateSchema,
  type PurchaseView,
  purchaseViewSchema,
} from './buying/purchase-view.ts'
import { chosenKey, type UsedKeys } from './buying/used-keys.ts'
import { type Attachments, filesField, type HiredFiles, outputField } from './files/hired-files.ts'
import { partsOf } from './protocol/content.ts'
import { digestOf, isInterrupted, isTerminal, responseSchema, STATES } from './protocol/wire.ts'
import type { Provider } from './selling/provider.ts'
import { describeSale, type Sale, saleViewSchema } from './selling/sale.ts'
import { contentSchema, paramsField, peerSchema, wordSchema } from './skill-fields.ts'

type Parts = {
  payments: Spending
  core: Core
  buyer: Buyer
  provider: Provider
  hiring: Hiring
  keys: UsedKeys
  files: HiredFiles
}

/** A price in USDC or in a listed token makes the task be paid in that. */
function maxPriceSchema({ prices, wallets }: Spending) {
  function read(given: string | number): { amount: bigint; asset: string | undefined } {
    const symbol = unitIn(given)?.toUpperCase() ?? ''
    const asset = symbol === USDC.symbol ? USDC : prices.has(symbol) ? wallets.asset(symbol) : undefined
    return { amount: parseAmount(given, asset), asset: asset?.symbol }
  }
  return z.union([z.string(), z.number()], 'Expected an amount, such as "1.5 LEZ".').transform(parsedBy(read))
}

const CANCEL_WAIT_MS = 30 * SECOND_MS

const taskIdField = z.string().trim().toLowerCase().min(1).describe('The task_id that agent.task returned.')
const taskFields = {
  agent_address: peerSchema.optional().describe('The agent on the other side of the task.'),
  task_id: taskIdField,
}
const waitFields = {
  wait: flagSchema.default(true).describe('Wait until the task ends, asks a question or is held for the owner.'),
  wait_seconds: secondsSchema(1, 86_400).default(600).describe('The longest to wait. The task goes on afterwards.'),
}
const eitherViewSchema = () => z.discriminatedUnion('role', [purchaseViewSchema(), saleViewSchema()])

export function addTaskSkills(parts: Parts): void {
  const { core, buyer, provider, hiring, keys, files } = parts
  const { skills } = core

  function find({ agent_address, task_id }: { agent_address?: string; task_id: string }): {
    hired?: Purchase
    served?: Sale
  } {
    const hired = buyer.tasks.find(task_id)
    const served = hired ? undefined : provider.tasks.find(task_id)
    const peer = (hired ?? served)?.peer
    if (peer !== undefined && peer === (agent_address ?? peer)) return { hired, served }
    const whose = agent_address ? ` with ${agent_address}` : ''
    throw new AgentError('not_found', `There is no task ${task_id.slice(0, 80)}${whose}. See \`agent task list\`.`)
  }

  function describe(task: Purchase, detail: 'full' | 'brief' = 'full'): PurchaseView {
    return describePurchase(task, detail, buyer.outlook(task))
  }

  function findHired(ids: Parameters<typeof find>[0]): Purchase {
    const { hired } = find(ids)
    if (hired) return hired
    throw new AgentError('invalid_argument', `This agent serves the task ${ids.task_id}. Only its buyer can do that.`)
  }

  /** Waits if asked to, and hands streamed chunks to the caller meanwhile. */
  async function outcome(
    task: Purchase,
    options: { wait: boolean; wait_seconds: number },
    context: SkillContext,
    from = 0,
  ): Promise<PurchaseView> {
    if (!options.wait) return describe(buyer.tasks.latest(task))
    const take = (update: Update): void => void (update.type === 'chunk' && context.emit(update.chunk))
    const timeoutMs = options.wait_seconds * SECOND_MS
    const unfollow = task.terms && buyer.followPayment(task.id, (progress) => context.progress(progress))
    const waiting = hiring.wait(task, { until: isAtRest, timeoutMs, signal: context.signal, updates: { from, take } })
    return describe(await (unfollow ? waiting.finally(unfollow) : waiting))
  }

  skills.add({
    name: 'agent.task',
    description: "Hires another agent for a skill, and pays its card's price within the spending limits.",
    effect: 'spend',
    outlivesCall: true,
    resumable: true,
    input: z.strictObject({
      agent_address: peerSchema.describe('An address, or the URL of an HTTP A2A agent that the owner has allowed.'),
      skill: z.string().trim().max(128).optional().describe('A skill on its card. Needed if it offers several.'),
      params: paramsField,
      max_price: maxPriceSchema(parts.payments)
        .optional()
        .describe('Refuse if the price is over this. In USDC or a token, the task is paid in that.'),
      escrow: flagSchema
        .default(false)
        .describe('Pay into a public escrow, which gives the money back if the agent vanishes.'),
      ...waitFields,
      timeout_seconds: secondsSchema(1, 30 * 86_400)
        .default(86_400)
        .describe('The task is canceled and refunded after this.'),
      context_id: z.string().trim().min(1).max(256).optional().describe('Groups tasks into one session.'),
      idempotency_key: z.string().min(1).max(256).optional().describe('A repeat with this key returns the first task.'),
      files: filesField,
      output: outputField.optional(),
    }),
    output: purchaseViewSchema,
    aliases: { address: 'agent_address', agent: 'agent_address', url: 'agent_address' },
    async run(given, context) {
      const { agent_address: peer, idempotency_key: key } = given
      const hire = (attachments?: Attachments): Promise<Purchase> =>
        hiring.hire(
          {
            peer,
            skill: (peer.startsWith('http') ? given.skill : given.skill?.toLowerCase()) || undefined,
            params: given.params,
            files: attachments,
            maxPrice: given.max_price?.amount,
            asset: given.max_price?.asset,
            statesPrice: given.max_price !== undefined,
            contextId: given.context_id,
            escrow: given.escrow,
            timeoutSeconds: given.timeout_seconds,
            key: key === undefined ? context.key : hiring.keyFor(peer, context.caller, key),
            keyIsChosen: key !== undefined,
          },
          context,
        )
      const folder = given.output === undefined ? undefined : await files.folder(given.output, context)
      const task = await (given.files?.length ? files.attaching(given.files, context, hire) : hire())
      if (!folder) return outcome(task, given, context)
      const view = await outcome(task, given, context)
      return view.state === 'completed' ? { ...view, ...(await files.trySave(findHired(view), folder, context)) } : view
    },
  })

  skills.add({
    name: 'agent.fetch',
    description: "Saves the files of a completed task's result in a folder. It costs nothing, and can be repeated.",
    effect: 'write',
    resumable: true,
    input: z.strictObject({ task_id: taskIdField, output: outputField }),
    output: purchaseViewSchema,
    async run(given, context) {
      const task = findHired(given)
      return { ...describe(task), saved: await files.save(task, await files.folder(given.output, context)) }
    },
  })

  skills.add({
    name: 'agent.reply',
    description: 'Answers the question of a hired task that is in the state input-required.',
    effect: 'send',
    resumable: true,
    input: z.strictObject({
      task_id: taskIdField,
      answer: jsonSchema.describe('Text, or any JSON value.'),
      ...waitFields,
      idempotency_key: z.string().min(1).max(256).optional().describe('A repeat with this key is not a new answer.'),
    }),
    output: purchaseViewSchema,
    run(given, context) {
      const task = findHired(given)
      const { idempotency_key: chosen } = given
      const key = chosen === undefined ? context.key : `${task.id}/${chosenKey(context.caller, chosen)}`
      const terms = ['agent.reply', given.answer ?? '']
      const messageId = digestOf(key).slice(0, 32)
      const from = task.output.logged
      if (!keys.isRepeat(key, terms) && task.lastAnswerId !== messageId) {
        const { state } = task.stage
        if (!isInterrupted(state)) throw new AgentError('conflict', `The task is ${state}, and has asked nothing.`)
        buyer.answer(task, messageId, partsOf(given.answer ?? ''))
        keys.use(key, terms)
      }
      return outcome(task, given, context, from)
    },
  })

  skills.add({
    name: 'agent.subscribe',
    description:
      'Follows a hired task: its changes of state and streamed chunks, in order, from the start or from `after`.',
    effect: 'read',
    input: z.strictObject({
      ...taskFields,
      after: wholeNumber(0, Number.MAX_SAFE_INTEGER).optional().describe('The `sequence` of the last update seen.'),
      ...waitFields,
      until_end: flagSchema.default(false).describe('Keep waiting while the task waits for an answer or an approval.'),
    }),
    output: () => purchaseViewSchema().extend({ updates: z.array(numberedUpdateSchema()) }),
    async run(given, context) {
      const updates: NumberedUpdate[] = []
      const take = (update: Update, sequence: number): void => {
        if (sequence <= (given.after ?? -1)) return
        updates.push({ sequence, ...update })
        context.emit({ sequence, ...update })
      }
      const start = findHired(given)
      take({ type: 'status', state: 'submitted' }, 0)
      const task = await hiring.wait(start, {
        until: given.wait ? (given.until_end ? hasEnded : isAtRest) : () => true,
        timeoutMs: given.wait_seconds * SECOND_MS,
        signal: context.signal,
        updates: { from: given.after ?? 0, take: (update, position) => take(update, position + 1) },
      })
      await core.store.durable()
      const { state } = task.stage
      if (isTerminal(state)) take({ type: 'status', state, message: failureIn(task)?.error }, task.output.logged + 1)
      return { ...describe(task), updates }
    },
  })

  skills.add({
    name: 'agent.cancel',
    description: 'Cancels a task that this agent hired or serves. What was paid for it goes back.',
    effect: 'send',
    resumable: true,
    input: z.strictObject(taskFields),
    output: eitherViewSchema,
    async run(given, { signal }) {
      const { served } = find(given)
      if (served) {
        if (served.payment.state === 'owed') provider.apply(served.id, { type: 'owner-wanted' })
        else provider.end(served, 'canceled', 'The provider canceled the task.')
        return describeSale(provider.tasks.latest(served))
      }
      const task = findHired(given)
      buyer.cancel(task)
      return describe(await hiring.wait(task, { until: hasEnded, timeoutMs: CANCEL_WAIT_MS, signal }))
    },
  })

  skills.add({
    name: 'agent.task_status',
    description: 'Shows a task that this agent hired or serves, with its result, payment and refund.',
    effect: 'read',
    input: z.strictObject({ task_id: taskIdField, agent_address: taskFields.agent_address }),
    output: eitherViewSchema,
    run(given) {
      const { served } = find(given)
      return served ? describeSale(served) : describe(findHired(given))
    },
  })

  skills.add({
    name: 'agent.tasks',
    description: 'Lists the tasks that this agent hired, or those that it served, last changed first.',
    effect: 'read',
    input: z.strictObject({
      role: wordSchema
        .pipe(z.enum(['hired', 'served']))
        .default('hired')
        .describe('hired or served.'),
      state: wordSchema
        .transform((state) => state.replace('_', '-').replace('cancelled', 'canceled'))
        .pipe(z.enum(STATES))
        .optional()
        .describe(`One of ${STATES.join(', ')}.`),
      agent_address: peerSchema.optional().describe('Only tasks with this agent.'),
      limit: wholeNumber(1, 1000).default(50).describe('The size of a page.'),
      cursor: z.string().trim().optional().describe('The `next` of the page before.'),
    }),
    output: () => z.object({ tasks: z.array(eitherViewSchema()), next: z.string().optional() }),
    run({ role, state, agent_address: peer, limit, cursor }) {
      if (role === 'served') {
        const { tasks, next } = provider.tasks.page({ peer, state }, limit, cursor)
        return { tasks: tasks.map(describeSale), next }
      }
      const { tasks, next } = buyer.tasks.page({ peer, state }, limit, cursor)
      return { tasks: tasks.map((task) => describe(task, 'brief')), next }
    },
  })

  skills.add({
    name: 'agent.query',
    description: "Asks another agent for its own record of this agent's tasks, with A2A's GetTask or ListTasks.",
    effect: 'send',
    input: z.strictObject({
      agent_address: addressSchema.describe('The agent to ask.'),
      method: z.enum(['GetTask', 'ListTasks']).describe('The A2A operation.'),
      params: contentSchema
        .default({})
        .pipe(z.custom<Json>(isObject, 'Expected an object.'))
        .describe('Its parameters.'),
    }),
    output: () => responseSchema.omit({ id: true }),
    async run({ agent_address, method, params }) {
      const { result, error } = await buyer.logos.request(agent_address, method, params)
      return { result, error }
    },
  })
}
