// Every rule for how a purchase changes. It follows the provider's updates and our own wallet, and about money it
// trusts only the wallet. Nothing here reads or writes anything: buyer.ts carries out the effects.
//
//     requested -> running -> completed or unfulfilled, as the provider says
//     either of the first two -> canceling, when the caller cancels
//     any of those three -> abandoned, when we give up -> completed or unfulfilled, if the provider still answers

import { HOUR_MS, MINUTE_MS, SECOND_MS } from '../../../base/async/clock.ts'
import { type Address, looksLikeAddress } from '../../../base/values/address.ts'
import type { JsonObject } from '../../../base/values/json.ts'
import { baseUnitsSchema } from '../../../base/values/schemas.ts'
import type { Invoice, Payment } from '../../../core/payments/payments.ts'
import { ESCROW_SCHEME } from '../escrow/terms.ts'
import { textOf } from '../protocol/content.ts'
import {
  ASSET,
  PAYMENT,
  quoteSchema,
  type Receipt,
  receiptSchema,
  SCHEME,
  schemeFor,
  verifiedReceipt,
} from '../protocol/payment-extension.ts'
import { signedQuoteSchema } from '../protocol/trade-record.ts'
import { isTerminal, type OpenState, type State, type Status, type TaskEvent } from '../protocol/wire.ts'
import { andThen, type Step } from '../state-machine.ts'
import { formatFor } from '../task-record.ts'
import { readEvent, resultOf, type Update, withResult } from './output.ts'
import {
  changeOf,
  costOf,
  deadlineAt,
  type Failure,
  isOpen,
  isUnanswered,
  isWanted,
  LONGEST_PAUSE_MS,
  type Purchase,
  type Stage,
  type Terms,
} from './purchase.ts'

export type PurchaseEvent =
  /** From the provider. `broken` means that it refused the request, or that its answer cannot be used. */
  | { type: 'reported'; report: TaskEvent }
  | { type: 'identified'; remoteId: string; contextId?: string }
  | { type: 'broken'; failure: Failure }
  /** From our caller. */
  | { type: 'answer-sent'; messageId: string }
  | { type: 'cancel' }
  /** From our wallet. `payment-stopped` answers the effect `stop-payment`, which may have come too late. */
  | { type: 'payment-changed' | 'payment-stopped'; payment: Payment }
  | { type: 'payment-refused'; failure: Failure }
  | { type: 'refund-arrived'; amount: bigint }
  | { type: 'chain-reset' }
  | { type: 'time-up' }

export type PurchaseEffect =
  | { type: 'pay'; invoice: Invoice; amount: bigint; terms: Terms; expiresAtMs: number }
  | { type: 'stop-payment' | 'expect-refund' }
  | { type: 'send-payment-submitted' | 'send-cancel' | 'ask-for-task' | 'send-record' }
  /** The provider turned the request down, so what we know of its card may be out of date. */
  | { type: 'doubt-card' }
  | { type: 'log'; updates: Update[] }
  | { type: 'announce'; state: State }
  | { type: 'count'; counter: string }
  /** `what` finishes the sentence "The task …". */
  | { type: 'tell-owner'; kind: string; what: string }

/** All that a transition knows besides the purchase and the event. */
export type Facts = { nowMs: number; network: string; self: Address; wasRestored?: boolean }

type Next = Step<Purchase, PurchaseEffect>

/** Time for the provider to see the payment, prove a refund and have it land. */
const REFUND_GRACE_MS = HOUR_MS
const TIGHT_DEADLINE_MS = 10 * MINUTE_MS
const MAX_MESSAGE_CHARACTERS = 16_000

/** How a task ends when its payment does. */
const PAYMENT_ENDS = {
  failed: { state: 'failed', code: 'payment_failed' },
  expired: { state: 'failed', code: 'expired' },
  denied: { state: 'canceled', code: 'denied' },
  canceled: { state: 'canceled', code: 'canceled' },
} as const

const step = (task: Purchase, ...effects: PurchaseEffect[]): Next => ({ task, effects })

/** Throws `limit_exceeded` for a report that holds more than a task can carry. */
export function nextPurchase(task: Purchase, event: PurchaseEvent, facts: Facts): Next {
  switch (event.type) {
    case 'reported':
      return reported(task, event.report, facts)
    case 'identified':
      return step({ ...task, remoteId: event.remoteId, contextId: event.contextId || task.contextId })
    case 'broken':
      return broken(task, event.failure, facts)
    case 'answer-sent':
      return progress({ ...task, lastAnswerId: event.messageId }, 'working', undefined, facts)
    case 'cancel':
      return cancel(task)
    case 'payment-changed':
      return paymentChanged(task, event.payment, facts)
    case 'payment-stopped': {
      const changed = paymentChanged(task, event.payment, facts)
      return isOpen(task.stage) ? changed : andThen(changed, (ended) => settle(ended, facts))
    }
    case 'payment-refused':
      return giveUp(task, 'failed', event.failure, facts)
    case 'refund-arrived':
      return refundArrived(task, event.amount)
    case 'chain-reset': {
      const error = 'The chain was reset. Whatever was paid for the task stayed on the old one.'
      const isAtStake = task.payment.state === 'executed' && task.refund.state !== 'received'
      return giveUp(
        isAtStake ? { ...task, refund: { state: 'void' } } : task,
        'failed',
        { code: 'payment_failed', error },
        facts,
      )
    }
    case 'time-up':
      return timeUp(task, facts)
  }
}

function reported(task: Purchase, report: TaskEvent, facts: Facts): Next {
  if (!isOpen(task.stage) && task.stage.name !== 'abandoned') return step(task)
  const { output, updates, status } = readEvent(task.output, report)
  const read = log({ ...task, stage: answered(task.stage), output }, updates)
  if (output.catchingUp && !task.output.catchingUp) read.effects.push({ type: 'ask-for-task' })
  return status ? andThen(read, (latest) => statusReported(latest, status, facts)) : read
}

function answered(stage: Stage): Stage {
  if (stage.name === 'requested') return { name: 'running', state: stage.state }
  return stage.name === 'canceling' ? { ...stage, answered: true } : stage
}

/** A restored agent may have paid for the task since its backup. The provider's status or receipt says so. */
function withLostPayment(task: Purchase, metadata: JsonObject | undefined, { wasRestored }: Facts): Purchase {
  if (!wasRestored || !task.terms || task.payment.state !== 'none') return task
  const receipts = metadata?.[PAYMENT.receipts]
  const signed = receiptSchema.safeParse(Array.isArray(receipts) ? receipts[0] : undefined).data?.amount
  if (signed === undefined && metadata?.[PAYMENT.status] !== 'payment-verified') return task
  const amount = baseUnitsSchema.safeParse(signed).data ?? task.terms.maxAmount
  return amount > task.terms.maxAmount ? task : { ...task, payment: { state: 'executed', amount } }
}

/** The payment that ended here was a repeat, if the provider has signed for one from before the restore. */
function withProvedPayment(task: Purchase, receipt: Receipt | undefined, { wasRestored }: Facts): Purchase {
  if (!wasRestored || !receipt || !(task.payment.state in PAYMENT_ENDS)) return task
  return { ...task, payment: { state: 'executed', amount: amountOf(task) } }
}

function statusReported(before: Purchase, { state, message }: Status, facts: Facts): Next {
  const task = withLostPayment(before, message?.metadata, facts)
  if (state === 'completed') {
    // Some HTTP agents put their whole answer in the last status.
    const isAnswer = message && task.remoteId !== undefined && task.output.artifacts.length === 0
    const done = isAnswer ? { ...task, output: withResult(task.output, message.parts) } : task
    const receipt = receiptFor(done, message?.metadata, facts)
    return end(offTab(withProvedPayment(done, receipt, facts), receipt), { name: 'completed', state, receipt }, facts)
  }
  if (task.stage.name === 'abandoned') {
    return step(isTerminal(state) ? { ...offTab(task), stage: { ...task.stage, name: 'unfulfilled' } } : task)
  }
  const text = textOf(message?.parts ?? []).slice(0, MAX_MESSAGE_CHARACTERS) || undefined
  if (isTerminal(state)) {
    const isTooDear = message?.metadata?.[PAYMENT.error] === 'PRICE_TOO_HIGH'
    const code = state === 'canceled' ? 'canceled' : isTooDear ? 'limit_exceeded' : 'skill_failed'
    return end(
      offTab(task),
      { name: 'unfulfilled', state, failure: { code, error: text ?? `The task was ${state}.` } },
      facts,
    )
  }
  const metadata = message?.metadata
  if (metadata?.[PAYMENT.status] === 'payment-required') return quoted(task, metadata, facts)
  return progress(task, state, text, facts)
}

/** The provider has ended the task. On a tab it costs what the receipt says, and without one nothing. */
function offTab(task: Purchase, receipt?: Receipt): Purchase {
  const { state } = task.payment
  if (state !== 'reserved') return task
  const amount = receipt ? BigInt(receipt.amount) : amountOf(task)
  return { ...task, payment: { state: receipt ? 'executed' : 'canceled', amount } }
}

function progress(task: Purchase, state: OpenState, message: string | undefined, { nowMs }: Facts): Next {
  const { stage } = task
  if (stage.name !== 'running' && stage.name !== 'canceling') return step(task)
  if (state === stage.state && message === stage.message) return step(task)
  const moved = step({ ...task, stage: { ...stage, state, message }, updatedAtMs: nowMs }, { type: 'announce', state })
  return andThen(moved, (latest) => log(latest, [{ type: 'status', state, message }]))
}

function log(task: Purchase, updates: Update[]): Next {
  if (updates.length === 0) return step(task)
  const output = { ...task.output, logged: task.output.logged + updates.length }
  return step({ ...task, output }, { type: 'log', updates })
}

/** Only the first quote is paid, and only if it is within what the caller agreed to. */
function quoted(task: Purchase, metadata: JsonObject, facts: Facts): Next {
  if (task.payment.state === 'reserved') {
    const error = 'The agent asked for a payment, though the task is on a tab. Nothing was paid.'
    return giveUp(task, 'failed', { code: 'conflict', error }, facts)
  }
  if (task.payment.state !== 'none' || !isWanted(task)) return step(task)
  const wanted = task.terms?.escrow ? ESCROW_SCHEME : task.asset ? schemeFor(task.asset) : SCHEME
  const option = quoteSchema
    .safeParse(metadata[PAYMENT.required])
    .data?.accepts.find(
      ({ scheme, network, asset }) => scheme === wanted && network === facts.network && asset === (task.asset ?? ASSET),
    )
  if (!option) {
    const error = 'The agent asked to be paid in a way that this one cannot pay.'
    return giveUp(task, 'failed', { code: 'unsupported', error }, facts)
  }
  const { terms } = task
  const amount = option.maxAmountRequired
  if (!terms || amount > terms.maxAmount) {
    const error = `The agent asked for ${formatFor(task, amount)}, and the most agreed was ${formatFor(task, terms?.maxAmount ?? 0n)}. Nothing was paid.`
    return giveUp(task, 'failed', { code: 'limit_exceeded', error }, facts)
  }
  const longestMs = terms.escrow ? task.deadlineMs - facts.nowMs : LONGEST_PAUSE_MS
  const expiresAtMs = Math.floor(facts.nowMs + Math.min(longestMs, option.maxTimeoutSeconds * SECOND_MS))
  const quote = signedQuoteSchema.safeParse(metadata[PAYMENT.quote]).data
  return step({ ...task, quote }, { type: 'pay', invoice: option.payTo, amount, terms, expiresAtMs })
}

function paymentChanged(task: Purchase, payment: Payment, facts: Facts): Next {
  // What is stopped here is a repeat: the receipt shows that the payment was made before the restore.
  if (facts.wasRestored && 'error' in payment && task.stage.name === 'completed' && task.stage.receipt) {
    return step({ ...task, payment: { state: 'executed', amount: payment.amount } })
  }
  const isSent = ({ state }: { state: string }): boolean => state === 'pending' || state === 'executed'
  const wasHeld = task.wasHeld || payment.state === 'held'
  const recorded = trackRefund({ ...withPause(task, payment.state === 'pending', facts), payment, wasHeld }, facts)
  if ('error' in payment) {
    const { state, code } = PAYMENT_ENDS[payment.state]
    return andThen(recorded, (latest) => giveUp(latest, state, { code, error: payment.error }, facts))
  }
  // The longer a provider has waited, the more rarely it looks at the chain. A short deadline is worth a second hint.
  const isTight =
    recorded.task.deadlineMs - facts.nowMs < Math.min(facts.nowMs - (task.pausedAtMs ?? Infinity), TIGHT_DEADLINE_MS)
  const isNews =
    (isSent(payment) && !isSent(task.payment)) ||
    (isTight && payment.state === 'executed' && task.stage.state === 'submitted')
  if (isNews && isOpen(task.stage) && !task.webTerms) {
    recorded.effects.push({ type: 'send-payment-submitted' })
  }
  return recorded
}

/** The deadline stands still while our own wallet has the payment, unless an escrow fixes it. */
function withPause(task: Purchase, isPaused: boolean, { nowMs }: Facts): Purchase {
  if (isPaused && !task.terms?.escrow) return { ...task, pausedAtMs: task.pausedAtMs ?? nowMs }
  return { ...task, deadlineMs: deadlineAt(task, nowMs), pausedAtMs: undefined }
}

function cancel(task: Purchase): Next {
  const { stage } = task
  if (task.refund.state === 'owed' || task.refund.state === 'overdue') return step(task, { type: 'send-record' })
  if (stage.name !== 'requested' && stage.name !== 'running') return step(task)
  const canceling: Stage = { ...stage, name: 'canceling', answered: stage.name === 'running' }
  const asked = step({ ...task, stage: canceling }, { type: 'send-cancel' })
  if (mayBeStopped(task)) asked.effects.push({ type: 'stop-payment' })
  return asked
}

function broken(task: Purchase, cause: Failure, facts: Facts): Next {
  const failure = { ...cause, error: cause.error.slice(0, MAX_MESSAGE_CHARACTERS) }
  if (task.stage.name === 'abandoned' && task.payment.state === 'reserved' && failure.code === 'not_found') {
    return step({ ...offTab(task), stage: { ...task.stage, name: 'unfulfilled' } })
  }
  if (!isUnanswered(task) || failure.rpcCode === undefined) return giveUp(task, 'failed', failure, facts)
  const rejected: Stage = { name: 'unfulfilled', state: 'rejected', failure }
  return andThen(step(offTab(task), { type: 'doubt-card' }), (refused) => end(refused, rejected, facts))
}

function timeUp(task: Purchase, facts: Facts): Next {
  if (task.refund.state === 'owed') {
    const unless = task.terms?.escrow ? ', unless as a public payment, which names no task: see `agent history`' : ''
    const what = `ended as ${task.stage.state}, and the ${formatFor(task, changeOf(task) || amountOf(task))} that is due has not come back${unless}`
    return step(
      { ...task, refund: { ...task.refund, state: 'overdue' } },
      { type: 'send-record' },
      { type: 'count', counter: 'refunds_overdue' },
      { type: 'tell-owner', kind: 'refund_overdue', what },
    )
  }
  const error = isUnanswered(task) ? 'The agent never answered.' : 'The task did not end by its deadline.'
  return giveUp(task, 'failed', { code: 'timeout', error }, facts)
}

/** Ends the task on our side, and tells the provider. An HTTP agent can be told only once it has named the task. */
function giveUp(task: Purchase, state: 'failed' | 'canceled', failure: Failure, facts: Facts): Next {
  if (!isOpen(task.stage)) return step(task)
  const mustTell = isWanted(task) && (looksLikeAddress(task.peer) || task.remoteId !== undefined)
  const told = mustTell ? step(task, { type: 'send-cancel' }) : step(task)
  return andThen(told, (latest) => end(latest, { name: 'abandoned', state, failure }, facts))
}

/** What an end means for the money is known only once the wallet has said whether it could stop the payment. */
function end(task: Purchase, stage: Stage, facts: Facts): Next {
  const ended = step(
    { ...task, stage, updatedAtMs: facts.nowMs },
    { type: 'announce', state: stage.state },
    { type: 'count', counter: `tasks_hired_${stage.state}` },
  )
  return andThen(ended, (latest) =>
    mayBeStopped(latest) ? step(latest, { type: 'stop-payment' }) : settle(latest, facts),
  )
}

function settle(ended: Purchase, facts: Facts): Next {
  const { task, effects } = trackRefund(ended, facts)
  const { stage } = task
  const hasCost = costOf(task) > 0n
  if (stage.name === 'completed' && !stage.receipt && hasCost && !task.webTerms) {
    effects.push({ type: 'tell-owner', kind: 'receipt_missing', what: 'was completed without a valid receipt' })
  }
  if (task.wasHeld && task.payment.state !== 'denied') {
    effects.push({ type: 'tell-owner', kind: 'task_ended', what: `ended as ${stage.state}` })
  }
  if (stage.name !== 'abandoned') return { task, effects }
  // The provider may have finished meanwhile, so if we paid we ask once more. A home that was lost may have paid too.
  if (hasCost || (facts.wasRestored && task.terms)) return step(task, ...effects, { type: 'ask-for-task' })
  return {
    task: stage.failure.code === 'timeout' ? task : { ...task, stage: { ...stage, name: 'unfulfilled' } },
    effects,
  }
}

/** A refund is owed for as long as the money has left and the task has ended without a result, or cost less. */
function trackRefund(task: Purchase, { nowMs }: Facts): Next {
  const { stage, payment, refund } = task
  if (refund.state === 'received' || refund.state === 'void' || isOpen(stage) || task.webTerms) return step(task)
  if (stage.name === 'completed' && changeOf(task) === 0n) {
    return step(refund.state === 'none' ? task : { ...task, refund: { state: 'none' } })
  }
  // The provider sends the change once it knows that we have the result.
  const word: PurchaseEffect[] = stage.name === 'completed' ? [{ type: 'send-record' }] : []
  if (payment.state !== 'executed' || refund.state !== 'none') return step(task, ...word)
  const dueAtMs = Math.max(nowMs, Number(task.terms?.escrow?.refundTo.deadlineMs ?? 0)) + REFUND_GRACE_MS
  return step({ ...task, refund: { state: 'owed', dueAtMs } }, { type: 'expect-refund' }, ...word)
}

function refundArrived(before: Purchase, amount: bigint): Next {
  const task: Purchase = { ...before, refund: { state: 'received', amount } }
  const isShort = task.stage.name === 'completed' ? amount < changeOf(task) : costOf(task) > 0n
  if (isShort) {
    const what = `was refunded ${formatFor(task, amount)} of the ${formatFor(task, amountOf(task))} paid`
    return step(task, { type: 'tell-owner', kind: 'refund_short', what })
  }
  if (before.refund.state !== 'overdue') return step(task)
  return step(task, { type: 'tell-owner', kind: 'refund_received', what: 'has now been refunded' })
}

function receiptFor(task: Purchase, metadata: JsonObject | undefined, { network, self }: Facts): Receipt | undefined {
  if (task.payment.state === 'none') return undefined
  return verifiedReceipt(metadata?.[PAYMENT.receipts], {
    buyer: self,
    provider: task.peer as Address,
    network,
    taskId: task.id,
    skill: task.skill,
    amount: task.payment.amount.toString(),
    ...(task.asset && { asset: task.asset }),
    result: resultOf(task.output),
  })
}

function mayBeStopped({ payment }: Purchase): boolean {
  return payment.state === 'held' || payment.state === 'pending'
}

function amountOf({ payment }: Purchase): bigint {
  return payment.state === 'none' ? 0n : payment.amount
}
