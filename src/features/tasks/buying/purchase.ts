import * as z from 'zod'
import { DAY_MS } from '../../../base/async/clock.ts'
import type { Caller } from '../../../base/values/caller.ts'
import { errorCodeSchema } from '../../../base/values/schemas.ts'
import type { PurchaseEscrow } from '../escrow/terms.ts'
import type { Receipt } from '../protocol/payment-extension.ts'
import type { SignedQuote } from '../protocol/trade-record.ts'
import { isInterrupted, type OpenState } from '../protocol/wire.ts'
import type { TaskRecord } from '../task-record.ts'
import type { Standing } from '../task-table.ts'
import type { Output } from './output.ts'

export const failureSchema = z.object({ code: errorCodeSchema, error: z.string(), rpcCode: z.number().optional() })
export type Failure = z.infer<typeof failureSchema>

/** Where the work stands. `message` is the provider's last word, such as its question. */
export type Stage =
  /** The request is queued or on its way, and the provider has not answered. */
  | { name: 'requested'; state: 'submitted' }
  | { name: 'running'; state: OpenState; message?: string }
  /** We asked to cancel. The provider decides, for it may have finished. Until it says, nothing more is paid. */
  | { name: 'canceling'; state: OpenState; message?: string; answered: boolean }
  | { name: 'completed'; state: 'completed'; receipt?: Receipt }
  /** We gave up at the deadline or after paying, and a result that still comes is taken. */
  | { name: 'abandoned'; state: 'failed' | 'canceled' | 'rejected'; failure: Failure }
  /** It has ended for good without a result. */
  | { name: 'unfulfilled'; state: 'failed' | 'canceled' | 'rejected'; failure: Failure }

/** Where our payment stands, as our own wallet reports it. */
export type PurchasePayment =
  /** The task is free, or no quote has been taken. */
  | { state: 'none' }
  | { state: 'held'; amount: bigint; approvalId?: string }
  | { state: 'pending'; amount: bigint }
  /** It counts in the running total of a tab, until the provider says how the task has ended. */
  | { state: 'reserved'; amount: bigint }
  | { state: 'executed'; amount: bigint; txHash?: string }
  | { state: 'failed' | 'denied' | 'expired' | 'canceled'; amount: bigint }

/**
 * This is apart from the payment, because the wallet may see a refund before it has seen that payment land.
 * It is `void` if the chain of the payment was reset, so that none can be owed.
 */
export type Refund =
  | { state: 'none' }
  | { state: 'void' }
  | { state: 'owed' | 'overdue'; dueAtMs: number }
  | { state: 'received'; amount: bigint }

/** What the caller of a priced task agreed to. An owner's word for the price holds only while they are the owner. */
export type Terms = {
  maxAmount: bigint
  caller: Caller
  authorisedBy?: string
  tabId?: string
  escrow?: PurchaseEscrow
}

/** A task that another agent works on for this one. It is a value: `nextPurchase` gives the one that follows it. */
export interface Purchase extends Readonly<TaskRecord> {
  readonly stage: Stage
  readonly payment: PurchasePayment
  readonly refund: Refund
  readonly output: Output
  /** A free task has none. */
  readonly terms?: Terms
  /** What the caller lets an HTTP agent be paid over x402. No refund and no receipt comes that way. */
  readonly webTerms?: { maxPrice: string; caller: Caller; authorisedBy?: string }
  /** Nobody waits for a task that was held, so the owner is told how it ends. */
  readonly wasHeld: boolean
  /** Since when its payment has been with our own wallet. That time is added to the deadline afterwards. */
  readonly pausedAtMs?: number
  /** Identifies the request, where the caller chose the key. */
  readonly digest?: string
  /** The served task for which it was hired. */
  readonly parentId?: string
  /** The id that an HTTP agent picked for the task. */
  readonly remoteId?: string
  /** The id of the message in which we last answered a question. */
  readonly lastAnswerId?: string
  /** The provider's signature on the terms that were paid. It brings back a task that the provider has forgotten. */
  readonly quote?: SignedQuote
}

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

export function standingOf({ stage, payment, refund }: Purchase): Standing {
  if (isOpen(stage) || payment.state === 'pending' || refund.state === 'owed') return 'open'
  return payment.state === 'executed' ? 'paid' : 'free'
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
