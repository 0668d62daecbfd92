import * as z from 'zod'
import { isoTime } from '../../../base/async/clock.ts'
import { storedAddress, storedAmount } from '../../../base/store/rows.ts'
import type { JsonObject } from '../../../base/values/json.ts'
import { type Invoice, invoiceSchema } from '../../../core/payments/payments.ts'
import { PAYMENT, type Receipt, receiptSchema } from '../protocol/payment-extension.ts'
import { isTerminal, type Part, STREAM_ARTIFACT, wireState } from '../protocol/wire.ts'
import {
  artifactsSchema,
  historySchema,
  markSchema,
  noResultSchema,
  storedMessageSchema,
  taskRecordSchema,
  taskViewSchema,
} from '../task-record.ts'
import type { StoredForm } from '../task-table.ts'

/** A request that is still owed answers. It is stored with its task, so a restart does not end a stream. */
const subscriberSchema = z.object({
  device: z.object({ address: storedAddress, device: z.string() }),
  id: z.union([z.string(), z.number()]),
  /** A stream is `unopened` until it has had the whole task. */
  mode: z.enum(['blocking', 'unopened', 'streaming']),
  historyLength: z.number().optional(),
})
export type Subscriber = z.infer<typeof subscriberSchema>

/** Where the work stands. */
const stageSchema = z.discriminatedUnion('name', [
  // The skill is working out what this request costs. Until then the payment's `price` is the most that it may be.
  z.object({ name: z.literal('pricing'), state: z.literal('submitted'), payTo: invoiceSchema.optional() }),
  // The buyer has the price and an invoice. Nothing runs until our own wallet has seen the money.
  z.object({ name: z.literal('quoted'), state: z.literal('input-required') }),
  z.object({ name: z.literal('queued'), state: z.literal('submitted') }),
  z.object({ name: z.literal('working'), state: z.literal('working') }),
  // The skill has asked the buyer a question.
  z.object({ name: z.literal('asking'), state: z.literal('input-required') }),
  // `direct` means that the skill asked to answer as a bare message.
  z.object({ name: z.literal('completed'), state: z.literal('completed'), direct: markSchema }),
  // `error` says in full why it failed. The buyer is told less.
  z.object({ name: z.literal('unfulfilled'), state: noResultSchema, error: z.string().optional() }),
])
export type Stage = z.infer<typeof stageSchema>

/** `refundTo` is empty if the agent has lost it. With `keepsQuote`, the buyer can bring back a quote that is dropped. */
const price = { price: storedAmount, refundTo: invoiceSchema, keepsQuote: z.boolean().optional() }

/**
 * Money that has arrived. While it is `received` or `owed`, it is set aside and pays for nothing else. Only homes of
 * format 1 have money that is `unrefundable`, which they kept. Money is `void` if its chain was reset first.
 */
const incomeSchema = z.object({
  ...price,
  state: z.enum(['received', 'owed', 'kept', 'refunded', 'unrefundable', 'void']),
  amount: storedAmount,
  /** What a metered task cost, if that was less than `amount`. Only the difference goes back. */
  earned: storedAmount.optional(),
})
export type Income = z.infer<typeof incomeSchema>

/** The price is `reserved` on a tab while the task is open. Then `amount` is `charged`, or the price is `released`. */
const tabPaymentSchema = z.discriminatedUnion('state', [
  z.object({ state: z.enum(['reserved', 'released']), tabId: z.string(), price: storedAmount }),
  z.object({ state: z.literal('charged'), tabId: z.string(), price: storedAmount, amount: storedAmount }),
])
export type TabPayment = z.infer<typeof tabPaymentSchema>

const saleSchema = taskRecordSchema.extend({
  stage: stageSchema,
  /** Where the buyer's payment stands, as our own wallet reports it. */
  payment: z.discriminatedUnion('state', [
    z.object({ state: z.literal('free') }),
    z.object({ ...price, state: z.literal('unpaid') }),
    incomeSchema,
    tabPaymentSchema,
  ]),
  /** The buyer's messages, and our questions. The first is the request. */
  history: historySchema,
  /** Positions in `history` of the answers to the skill's questions. */
  answers: z.array(z.number()),
  statusMessage: storedMessageSchema.optional(),
  artifacts: artifactsSchema,
  /** The buyer's own deadline. */
  wantedByMs: z.number(),
  subscribers: z.array(subscriberSchema),
  /** Counts the streams begun. A skill that is run again after a restart begins a new one. */
  streams: z.number(),
  /** A skill that must not run twice has been started. */
  begun: z.boolean(),
  /** The agent was restored, and may have completed or refunded the task since. See sale-recovery.ts. */
  unsure: markSchema,
  /** The open question to the owner about money that is owed. */
  approvalId: z.string().optional(),
})

/** A task that this agent works on for another. It is a value: `nextSale` gives the one that follows it. */
export type Sale = Readonly<z.infer<typeof saleSchema>>

export const invoiceKeyOf = (taskId: string): string => `task:${taskId}`

export const isAddressLost = (refundTo: Invoice): boolean => Object.keys(refundTo).length === 0

export const unearnedOf = ({ amount, earned = 0n }: Income): bigint => amount - earned

/** The payment of a completed sale whose change has not gone back, since the buyer may not have the result yet. */
export function incomeAwaitingWord({ stage, payment }: Sale): Income | undefined {
  return stage.name === 'completed' && payment.state === 'received' ? payment : undefined
}

export const STORED_SALE: StoredForm<Sale> = {
  schema: saleSchema,
  contentOf: (task) => task,
  withContent: (task, { history, artifacts }) => ({ ...task, history, artifacts }),
  standing(task) {
    const { stage, payment } = task
    if (!isTerminal(stage.state) || incomeAwaitingWord(task)) return 'open'
    if (payment.state === 'free' || payment.state === 'released') return 'free'
    return payment.state === 'unpaid' ? 'quoted' : 'paid'
  },
}

export const streamIdOf = (task: Sale): string => `${STREAM_ARTIFACT}${task.streams}`

export function wireStatus(task: Sale): JsonObject {
  return { state: wireState(task.stage.state), message: task.statusMessage, timestamp: isoTime(task.updatedAtMs) }
}

/** A2A's `Task`. Without `chunks` it has no artifacts. */
export function wireTask(task: Sale, chunks: Part[] | undefined, historyLength = Infinity): JsonObject {
  const streamed = chunks?.length ? [{ artifactId: streamIdOf(task), parts: chunks }] : []
  return {
    id: task.id,
    contextId: task.contextId,
    status: wireStatus(task),
    artifacts: chunks && [...streamed, ...task.artifacts],
    history: historyLength > 0 ? task.history.slice(-historyLength) : undefined,
  }
}

/** A served task, as the task skills show it to the agent's own operator. */
export function saleViewSchema() {
  return taskViewSchema.extend({
    role: z.literal('served'),
    price: z.string(),
    receipt: receiptSchema.optional(),
    payment: z
      .object({
        state: z.enum([
          'unpaid',
          'received',
          'owed',
          'kept',
          'refunded',
          'unrefundable',
          'void',
          'reserved',
          'charged',
          'released',
        ]),
        /** What a metered task cost, if that was less than was paid. */
        earned: z.string().optional(),
      })
      .optional(),
  })
}

export function describeSale(task: Sale): z.infer<ReturnType<typeof saleViewSchema>> {
  const { stage, payment } = task
  const earned = 'earned' in payment ? payment.earned?.toString() : undefined
  return {
    task_id: task.id,
    role: 'served',
    agent_address: task.peer,
    skill: task.skill,
    context_id: task.contextId,
    state: stage.state,
    price: payment.state === 'free' ? '0' : payment.price.toString(),
    paid: 'amount' in payment ? payment.amount.toString() : '0',
    asset: task.asset,
    payment: payment.state === 'free' ? undefined : { state: payment.state, earned },
    error: stage.name === 'unfulfilled' ? stage.error : undefined,
    receipt: receiptIn(task),
    created_at: isoTime(task.createdAtMs),
    updated_at: isoTime(task.updatedAtMs),
  }
}

/** The receipt that the buyer was given, which stays in the task's last message. */
function receiptIn({ statusMessage }: Sale): Receipt | undefined {
  const receipts = statusMessage?.metadata?.[PAYMENT.receipts]
  return Array.isArray(receipts) ? receiptSchema.safeParse(receipts[0]).data : undefined
}
