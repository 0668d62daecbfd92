import * as z from 'zod'
import { isoTime } from '../../../base/async/clock.ts'
import { storedAddress } from '../../../base/store/rows.ts'
import type { JsonObject } from '../../../base/values/json.ts'
import type { Invoice } from '../../../core/payments/payments.ts'
import { PAYMENT, type Receipt, receiptSchema } from '../protocol/payment-extension.ts'
import { type Artifact, isTerminal, type Message, type Part, STREAM_ARTIFACT, wireState } from '../protocol/wire.ts'
import { type TaskRecord, taskViewSchema } from '../task-record.ts'
import type { Standing } from '../task-table.ts'

/** A request that is still owed answers. It is stored with its task, so a restart does not end a stream. */
export const subscriberSchema = z.object({
  device: z.object({ address: storedAddress, device: z.string() }),
  id: z.union([z.string(), z.number()]),
  /** A stream is `unopened` until it has had the whole task. */
  mode: z.enum(['blocking', 'unopened', 'streaming']),
  historyLength: z.number().optional(),
})
export type Subscriber = z.infer<typeof subscriberSchema>

/** Where the work stands. */
export type Stage =
  /** The skill is working out what this request costs. Until then the payment's `price` is the most that it may be. */
  | { name: 'pricing'; state: 'submitted'; payTo?: Invoice }
  /** The buyer has the price and an invoice. Nothing runs until our own wallet has seen the money. */
  | { name: 'quoted'; state: 'input-required' }
  | { name: 'queued'; state: 'submitted' }
  | { name: 'working'; state: 'working' }
  /** The skill has asked the buyer a question. */
  | { name: 'asking'; state: 'input-required' }
  /** `direct` means that the skill asked to answer as a bare message. */
  | { name: 'completed'; state: 'completed'; direct?: true }
  /** `error` says in full why it failed. The buyer is told less. */
  | { name: 'unfulfilled'; state: 'failed' | 'canceled' | 'rejected'; error?: string }

/** `refundTo` is empty if the agent has lost it. With `keepsQuote`, the buyer can bring back a quote that is dropped. */
type Price = { price: bigint; refundTo: Invoice; keepsQuote?: boolean }

/**
 * Money that has arrived. While it is `received` or `owed`, it is set aside and pays for nothing else. Only homes of
 * format 1 have money that is `unrefundable`, which they kept. Money is `void` if its chain was reset first.
 */
export type Income = Price & {
  state: 'received' | 'owed' | 'kept' | 'refunded' | 'unrefundable' | 'void'
  amount: bigint
  /** What a metered task cost, if that was less than `amount`. Only the difference goes back. */
  earned?: bigint
}

/** The price is `reserved` on a tab while the task is open. Then `amount` is `charged`, or the price is `released`. */
export type TabPayment = { tabId: string; price: bigint } & (
  | { state: 'reserved' | 'released' }
  | { state: 'charged'; amount: bigint }
)

/** Where the buyer's payment stands, as our own wallet reports it. */
export type SalePayment = { state: 'free' } | (Price & { state: 'unpaid' }) | Income | TabPayment

/** A task that this agent works on for another. It is a value: `nextSale` gives the one that follows it. */
export interface Sale extends Readonly<TaskRecord> {
  readonly stage: Stage
  readonly payment: SalePayment
  /** The buyer's messages, and our questions. The first is the request. */
  readonly history: Message[]
  /** Positions in `history` of the answers to the skill's questions. */
  readonly answers: number[]
  readonly statusMessage?: Message
  readonly artifacts: Artifact[]
  /** The buyer's own deadline. */
  readonly wantedByMs: number
  readonly subscribers: Subscriber[]
  /** Counts the streams begun. A skill that is run again after a restart begins a new one. */
  readonly streams: number
  /** A skill that must not run twice has been started. */
  readonly begun: boolean
  /** The agent was restored, and may have completed or refunded the task since. See sale-recovery.ts. */
  readonly unsure?: true
  /** The open question to the owner about money that is owed. */
  readonly approvalId?: string
}

export const invoiceKeyOf = (taskId: string): string => `task:${taskId}`

export const isAddressLost = (refundTo: Invoice): boolean => Object.keys(refundTo).length === 0

export const unearnedOf = ({ amount, earned = 0n }: Income): bigint => amount - earned

/** The payment of a completed sale whose change has not gone back, since the buyer may not have the result yet. */
export function incomeAwaitingWord({ stage, payment }: Sale): Income | undefined {
  return stage.name === 'completed' && payment.state === 'received' ? payment : undefined
}

export function standingOf(task: Sale): Standing {
  const { stage, payment } = task
  if (!isTerminal(stage.state) || incomeAwaitingWord(task)) return 'open'
  if (payment.state === 'free' || payment.state === 'released') return 'free'
  return payment.state === 'unpaid' ? 'quoted' : 'paid'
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
      })
      .optional(),
  })
}

export function describeSale(task: Sale): z.infer<ReturnType<typeof saleViewSchema>> {
  const { stage, payment } = task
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
    payment: payment.state === 'free' ? undefined : { state: payment.state },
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
