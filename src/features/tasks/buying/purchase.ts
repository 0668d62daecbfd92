import * as z from 'zod'
import { DAY_MS } from '../../../base/async/clock.ts'
import { storedAmount } from '../../../base/store/rows.ts'
import { callerSchema } from '../../../base/values/caller.ts'
import { errorCodeSchema } from '../../../base/values/schemas.ts'
import { purchaseEscrowSchema } from '../escrow/terms.ts'
import { receiptSchema } from '../protocol/payment-extension.ts'
import { signedQuoteSchema } from '../protocol/trade-record.ts'
import { isInterrupted, type OpenState } from '../protocol/wire.ts'
import { noResultSchema, taskRecordSchema } from '../task-record.ts'
import type { StoredForm } from '../task-table.ts'
import { outputSchema } from './output.ts'

const failureSchema = z.object({ code: errorCodeSchema, error: z.string(), rpcCode: z.number().optional() })
export type Failure = z.infer<typeof failureSchema>

const optionalText = z.string().optional()
const openState = z.enum(['submitted', 'working', 'input-required', 'auth-required'])

/** Where the work stands. `message` is the provider's last word, such as its question. */
const stageSchema = z.discriminatedUnion('name', [
  // The request is queued or on its way, and the provider has not answered.
  z.object({ name: z.literal('requested'), state: z.literal('submitted') }),
  z.object({ name: z.literal('running'), state: openState, message: optionalText }),
  // We asked to cancel. The provider decides, for it may have finished. Until it says, nothing more is paid.
  z.object({ name: z.literal('canceling'), state: openState, message: optionalText, answered: z.boolean() }),
  z.object({ name: z.literal('completed'), state: z.literal('completed'), receipt: receiptSchema.optional() }),
  // We gave up at the deadline or after paying, and a result that still comes is taken.
  z.object({ name: z.literal('abandoned'), state: noResultSchema, failure: failureSchema }),
  // It has ended for good without a result.
  z.object({ name: z.literal('unfulfilled'), state: noResultSchema, failure: failureSchema }),
])
export type Stage = z.infer<typeof stageSchema>

/** Where our payment stands, as our own wallet reports it. */
const paymentSchema = z.discriminatedUnion('state', [
  // The task is free, or no quote has been taken.
  z.object({ state: z.literal('none') }),
  z.object({ state: z.literal('held'), amount: storedAmount, approvalId: optionalText }),
  z.object({ state: z.literal('executed'), amount: storedAmount, txHash: optionalText }),
  // While it is `reserved`, it counts in the running total of a tab, until the provider says how the task has ended.
  z.object({ state: z.enum(['pending', 'reserved', 'failed', 'denied', 'expired', 'canceled']), amount: storedAmount }),
])

/**
 * This is apart from the payment, because the wallet may see a refund before it has seen that payment land.
 * It is `void` if the chain of the payment was reset, so that none can be owed.
 */
const refundSchema = z.discriminatedUnion('state', [
  z.object({ state: z.literal('none') }),
  z.object({ state: z.literal('void') }),
  z.object({ state: z.enum(['owed', 'overdue']), dueAtMs: z.number() }),
  z.object({ state: z.literal('received'), amount: storedAmount }),
])

/** What the caller of a priced task agreed to. An owner's word for the price holds only while they are the owner. */
const termsSchema = z.object({
  maxAmount: storedAmount,
  caller: callerSchema,
  authorisedBy: optionalText,
  tabId: optionalText,
  escrow: purchaseEscrowSchema.optional(),
})
export type Terms = z.infer<typeof termsSchema>

const purchaseSchema = taskRecordSchema.extend({
  stage: stageSchema,
  payment: paymentSchema,
  refund: refundSchema,
  output: outputSchema,
  /** A free task has none. */
  terms: termsSchema.optional(),
  /** What the caller lets an HTTP agent be paid over x402. No refund and no receipt comes that way. */
  webTerms: z.object({ maxPrice: z.string(), caller: callerSchema, authorisedBy: optionalText }).optional(),
  /** Nobody waits for a task that was held, so the owner is told how it ends. */
  wasHeld: z.boolean(),
  /** Since when its payment has been with our own wallet. That time is added to the deadline afterwards. */
  pausedAtMs: z.number().optional(),
  /** Identifies the request, where the caller chose the key. */
  digest: optionalText,
  /** The served task for which it was hired. */
  parentId: optionalText,
  /** The id that an HTTP agent picked for the task. */
  remoteId: optionalText,
  /** The id of the message in which we last answered a question. */
  lastAnswerId: optionalText,
  /** The provider's signature on the terms that were paid. It brings back a task that the provider has forgotten. */
  quote: signedQuoteSchema.optional(),
})

/** A task that another agent works on for this one. It is a value: `nextPurchase` gives the one that follows it. */
export type Purchase = Readonly<z.infer<typeof purchaseSchema>>

/** The longest that a task's deadline stands still for our own wallet. */
export const LONGEST_PAUSE_MS = DAY_MS

export const paymentKeyOf = (taskId: string): string => `hire:${taskId}`
export const refundKeyOf = (taskId: string): string => `hire-refund:${taskId}`

export function isOpen(stage: Stage): stage is Extract<Stage, { state: OpenState }> {
  return stage.name === 'requested' || stage.name === 'running' || stage.name === 'canceling'
}

/** Open, and not being canceled. */
export function isWanted({ stage }: Purchase): boolean {
  return isOpen(stage) && stage.name !== 'canceling'
}

/** Open, with no word from the provider yet. */
export function isUnanswered({ stage }: Purchase): boolean {
  return stage.name === 'requested' || (stage.name === 'canceling' && !stage.answered)
}

export function failureIn({ stage }: Purchase): Failure | undefined {
  return 'failure' in stage ? stage.failure : undefined
}

/** What has left the wallet for the task, or may yet, and has not come back. */
export function costOf(purchase: Purchase): bigint {
  const { payment, refund, terms } = purchase
  if (payment.state === 'none') return terms && isWanted(purchase) ? terms.maxAmount : 0n
  if (!['held', 'pending', 'reserved', 'executed'].includes(payment.state)) return 0n
  const cost = payment.amount - (refund.state === 'received' ? refund.amount : 0n)
  return cost > 0n ? cost : 0n
}

/** What a completed task cost less than was paid for it, as its receipt says. */
export function changeOf({ stage, payment }: Purchase): bigint {
  if (stage.name !== 'completed' || !stage.receipt || payment.state !== 'executed') return 0n
  return payment.amount - BigInt(stage.receipt.amount)
}

export const STORED_PURCHASE: StoredForm<Purchase> = {
  schema: purchaseSchema,
  contentOf: ({ output }) => output,
  withContent: (task, { artifacts }) => ({ ...task, output: { ...task.output, artifacts } }),
  standing({ stage, payment, refund }) {
    if (isOpen(stage) || payment.state === 'pending' || refund.state === 'owed') return 'open'
    return payment.state === 'executed' ? 'paid' : 'free'
  },
}

/** When the purchase is next given the event `time-up`. */
export function wakeAtMs({ stage, deadlineMs, pausedAtMs, refund }: Purchase): number | undefined {
  if (isOpen(stage)) return pausedAtMs === undefined ? deadlineMs : deadlineMs + LONGEST_PAUSE_MS
  return refund.state === 'owed' ? refund.dueAtMs : undefined
}

/** The deadline, if the wallet were done with the payment now. */
export function deadlineAt({ deadlineMs, pausedAtMs }: Purchase, nowMs: number): number {
  return deadlineMs + Math.ceil(Math.min(Math.max(nowMs - (pausedAtMs ?? nowMs), 0), LONGEST_PAUSE_MS))
}

/** Ended, and for a completed task, with its payment seen in our own wallet too. */
export function hasEnded({ stage, payment }: Purchase): boolean {
  return !isOpen(stage) && !(stage.name === 'completed' && payment.state === 'pending')
}

/** Nothing more happens until the caller or the owner acts. */
export function isAtRest(purchase: Purchase): boolean {
  return hasEnded(purchase) || isInterrupted(purchase.stage.state) || purchase.payment.state === 'held'
}
