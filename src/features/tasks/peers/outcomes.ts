// What one task adds to the record of the other side, as the task stands now.
import type { ErrorCode } from '../../../base/values/errors.ts'
import { costOf, failureIn, isOpen, isUnanswered, type Purchase } from '../buying/purchase.ts'
import { isTerminal } from '../protocol/wire.ts'
import type { Sale } from '../selling/sale.ts'

export const COUNTS = ['completed', 'paid', 'failed', 'canceled', 'refunded', 'total_ms'] as const

/** `paid` counts the completed tasks that were paid for, and `total_ms` is the time that all completed ones took. */
export type Counts = Readonly<Record<(typeof COUNTS)[number], number>>

export const NOTHING: Counts = { completed: 0, paid: 0, failed: 0, canceled: 0, refunded: 0, total_ms: 0 }

/** A task that ended for one of these reasons says nothing about its seller. */
const OUR_OWN_CAUSES: ReadonlySet<ErrorCode> = new Set([
  'canceled',
  'denied',
  'expired',
  'insufficient_funds',
  'paused',
  'payment_failed',
])

/** Nor does a request that it would not take, or a price that we would not pay, as long as no money has gone to it. */
function wasNoDeal({ stage, terms, payment }: Purchase, code: ErrorCode): boolean {
  if (payment.state === 'executed' || payment.state === 'reserved') return false
  if (code === 'invalid_argument') return stage.state === 'rejected'
  return code === 'limit_exceeded' && terms !== undefined
}

export function countsOfPurchase(task: Purchase): Counts {
  if (isOpen(task.stage)) return NOTHING
  const failure = failureIn(task)
  if (!failure) return completed(task, costOf(task) > 0n)
  const isOurs = OUR_OWN_CAUSES.has(failure.code) || wasNoDeal(task, failure.code)
  return unfulfilled(isOurs, task.refund.state === 'received')
}

/** A quote that was never paid is left out, so that asking for quotes makes a seller store nothing. */
export function countsOfSale(task: Sale): Counts {
  const { stage, payment } = task
  if (!isTerminal(stage.state) || payment.state === 'unpaid') return NOTHING
  const hasAllGoneBack = payment.state === 'refunded' && !payment.earned
  if (stage.name === 'completed') return completed(task, payment.state !== 'free' && !hasAllGoneBack)
  return unfulfilled(stage.state === 'canceled', payment.state === 'refunded')
}

/** Whether this step gave up on a seller that had answered neither the request nor its cancellation. */
export function fellSilent(before: Purchase, task: Purchase): boolean {
  const awaitedAnswer = isUnanswered(before) || before.stage.name === 'canceling'
  return awaitedAnswer && task.stage.name === 'abandoned' && task.stage.failure.code === 'timeout'
}

function completed({ createdAtMs, updatedAtMs }: Purchase | Sale, isPaid: boolean): Counts {
  return {
    ...NOTHING,
    completed: 1,
    paid: Number(isPaid),
    total_ms: Math.max(0, Math.round(updatedAtMs - createdAtMs)),
  }
}

function unfulfilled(isCanceled: boolean, isRefunded: boolean): Counts {
  return { ...NOTHING, failed: Number(!isCanceled), canceled: Number(isCanceled), refunded: Number(isRefunded) }
}
