// The rules for how a sale changes. Nothing here reads or writes anything: provider.ts carries out the effects.
//
//     pricing, if the skill names its own price -> quoted, if it needs a payment -> queued -> working <-> asking -> completed, which keeps the money
//     any before the last -> unfulfilled, which sends back all that has arrived, and all that arrives later

import { SECOND_MS } from '../../../base/async/clock.ts'
import type { Invoice } from '../../../core/payments/payments.ts'
import { ASSET, PAYMENT, SCHEME, schemeFor } from '../protocol/payment-extension.ts'
import { signQuote } from '../protocol/trade-record.ts'
import { isTerminal, type Message } from '../protocol/wire.ts'
import { andThen } from '../state-machine.ts'
import { formatFor } from '../task-record.ts'
import { type Income, incomeAwaitingWord, type Sale, type Subscriber, unearnedOf } from './sale.ts'
import { completed } from './sale-completion.ts'
import type { Ending, Facts, Next, SaleEffect, SaleEvent } from './sale-events.ts'
import { finish, isUnderWay, move, say, step, tell } from './sale-steps.ts'

const BUSY_WALLET_GRACE_MS = 30 * SECOND_MS
const MAX_SUBSCRIBERS = 16
const MAX_ERROR_CHARACTERS = 2000
const INTERRUPTED = 'The agent stopped while the skill ran, and the skill is not safe to run twice.'

export function nextSale(task: Sale, event: SaleEvent, facts: Facts): Next {
  switch (event.type) {
    case 'accepted':
      if (task.stage.name !== 'pricing') return accepted(task, event.invoice, facts)
      return step(
        { ...task, stage: { ...task.stage, payTo: event.invoice } },
        { type: 'tell-soon' },
        { type: 'ask-price' },
      )
    case 'priced':
      return priced(task, event.price, facts)
    case 'subscribed':
      return subscribed(task, event.subscriber)
    case 'answered':
      return answered(task, event.message, facts)
    case 'money-arrived':
      return moneyArrived(task, event.amount, facts)
    case 'refund-decided':
      return refundDecided(task, event, facts)
    case 'refund-failed':
      return task.payment.state === 'refunded' ? owe(task, task.payment, event.problem) : step(task)
    case 'escrow-ended':
      return escrowEnded(task, event.paidOut)
    case 'turn-came':
      return turnCame(task, event.repeatable, facts)
    case 'stream-begun':
      return step({ ...task, streams: task.streams + 1 })
    case 'asked':
      return asked(task, event.question, facts)
    case 'completed':
      return completed(task, event, facts)
    case 'end':
      return end(task, event.ending, facts)
    case 'restarted':
      return restarted(task, event.resumable)
    case 'telling-due':
      return tell(task, true)
    case 'time-up':
      return timeUp(task, event, facts)
  }
}

function accepted(task: Sale, payTo: Invoice | undefined, facts: Facts): Next {
  if (!('refundTo' in task.payment)) return queue(task, facts)
  const price = task.payment.price.toString()
  const option = {
    scheme: task.asset ? schemeFor(task.asset) : (payTo?.scheme ?? SCHEME),
    network: facts.network,
    asset: task.asset ?? ASSET,
    payTo,
    maxAmountRequired: price,
    maxTimeoutSeconds: Math.floor((task.deadlineMs - task.createdAtMs) / SECOND_MS),
  }
  const signed = signQuote(
    facts.identity,
    { taskId: task.id, buyer: task.peer, refundTo: task.payment.refundTo },
    { skill: task.skill, price, asset: task.asset, issuedAtMs: Math.floor(task.createdAtMs) },
  )
  const metadata = {
    [PAYMENT.status]: 'payment-required',
    [PAYMENT.required]: { accepts: [option] },
    [PAYMENT.quote]: signed,
  }
  const quote = say(task, `${task.skill} costs ${formatFor(task, price)}.`, facts, metadata)
  return tell(move(task, { name: 'quoted', state: 'input-required' }, facts, quote), true)
}

function priced(task: Sale, price: bigint, facts: Facts): Next {
  const { stage, payment } = task
  if (stage.name !== 'pricing' || (payment.state !== 'unpaid' && payment.state !== 'reserved')) return step(task)
  if (price > payment.price) {
    const reason = `This request costs ${formatFor(task, price)}, and the most for it is ${formatFor(task, payment.price)}. Nothing was paid.`
    return end(task, { state: 'rejected', reason, detail: reason, paymentError: 'PRICE_TOO_HIGH' }, facts)
  }
  const isFree = price === 0n && payment.state === 'unpaid'
  return accepted({ ...task, payment: isFree ? { state: 'free' } : { ...payment, price } }, stage.payTo, facts)
}

function queue(task: Sale, facts: Facts): Next {
  // A quote that outlasts the buyer's time-out has kept that from running.
  const pausedMs = task.deadlineMs > task.wantedByMs ? facts.nowMs - task.createdAtMs : 0
  const deadlineMs = Math.min(task.wantedByMs + pausedMs, facts.nowMs + facts.taskMs)
  const queued = move({ ...task, deadlineMs }, { name: 'queued', state: 'submitted' }, facts)
  return step(queued, { type: 'tell-soon' }, { type: 'queue-run' })
}

function moneyArrived(task: Sale, amount: bigint, facts: Facts): Next {
  const { stage, payment } = task
  if (payment.state !== 'unpaid') return step(task)
  const income: Income = { ...payment, state: 'received', amount }
  // After a restore, the buyer's word that it has the result can come before the wallet has seen the money.
  if (stage.name === 'completed')
    return step({ ...task, payment: { ...income, state: 'kept' } }, { type: 'keep-payment' })
  if (stage.name !== 'quoted') return step(task, { type: 'refund', income })
  if (amount >= payment.price) return queue({ ...task, payment: income }, facts)
  const reason = `${formatFor(task, amount)} arrived, and the price is ${formatFor(task, payment.price)}. It is on its way back.`
  return step(task, { type: 'refund', income, ending: { state: 'failed', reason, paymentError: 'INVALID_AMOUNT' } })
}

function turnCame(task: Sale, repeatable: boolean, facts: Facts): Next {
  if (!isUnderWay(task)) return step(task)
  if (task.begun)
    return end(task, { state: 'failed', reason: INTERRUPTED, detail: INTERRUPTED, isOwnFault: true }, facts)
  const begun = repeatable ? task : { ...task, begun: true }
  const effects: SaleEffect[] = task.streams > 0 ? [{ type: 'clear-stream' }] : []
  if (task.stage.name !== 'queued') return step(begun, ...effects, { type: 'start-run' })
  const verified =
    task.payment.state !== 'received'
      ? undefined
      : say(task, 'The payment has arrived.', facts, { [PAYMENT.status]: 'payment-verified' })
  const working = move(begun, { name: 'working', state: 'working' }, facts, verified)
  return step(working, ...effects, { type: 'tell-soon' }, { type: 'start-run' })
}

/** A skill that is run again after a restart asks again what it has asked already, which changes nothing. */
function asked(task: Sale, text: string, facts: Facts): Next {
  if (task.stage.name !== 'working') return step(task)
  const question = say(task, text, facts)
  const history = [...task.history, question]
  return tell(move({ ...task, history }, { name: 'asking', state: 'input-required' }, facts, question), true)
}

function answered(task: Sale, message: Message, facts: Facts): Next {
  if (task.stage.name !== 'asking') return step(task)
  const heard = { ...task, history: [...task.history, message], answers: [...task.answers, task.history.length] }
  const told = tell(move(heard, { name: 'working', state: 'working' }, facts), true)
  return andThen(told, (working) => step(working, { type: 'pass-answer' }))
}

/** A paid sale stays open until the wallet has recorded its refund, so that it never ends with the money forgotten. */
export function end(task: Sale, ending: Ending, facts: Facts): Next {
  if (isTerminal(task.stage.state)) return step(task)
  const { payment } = task
  if (payment.state === 'received') return step(task, { type: 'stop-run' }, { type: 'refund', income: payment, ending })
  if (payment.state === 'reserved') {
    const released = step({ ...task, payment: { ...payment, state: 'released' } }, { type: 'stop-run' })
    return andThen(released, (stopped) => unfulfilled(stopped, ending, facts))
  }
  // Anyone can ask for a quote, and its record must stay for a late payment, so it stays small.
  const kept = payment.state === 'unpaid' ? { ...task, history: [] } : task
  return andThen(step(kept, { type: 'stop-run' }), (stopped) => unfulfilled(stopped, ending, facts))
}

function refundDecided(before: Sale, event: Extract<SaleEvent, { type: 'refund-decided' }>, facts: Facts): Next {
  const { income, ending, problem } = event
  const decided =
    problem === undefined
      ? step({ ...before, payment: { ...income, state: 'refunded' } })
      : owe(before, income, problem)
  return ending ? andThen(decided, (task) => unfulfilled(task, ending, facts)) : decided
}

/** The money stays set aside until the buyer names an address that works. It is asked once for each that does not. */
function owe(task: Sale, income: Income, problem: string): Next {
  const owing = step({ ...task, payment: { ...income, state: 'owed' } }, { type: 'owe-payment' })
  if (task.payment.state === 'owed') return owing
  const text = `${formatFor(task, unearnedOf(income))} paid by ${task.peer} for the task ${task.id} is set aside until it can go back: ${problem}`
  owing.effects.push(
    { type: 'ask-buyer', unusable: income.refundTo },
    { type: 'tell-owner', kind: 'refund_failed', text },
  )
  return owing
}

/** What the buyer has taken back, or never released, is no income. */
function escrowEnded(task: Sale, paidOut: bigint): Next {
  const { payment } = task
  if (payment.state !== 'kept' || paidOut >= payment.amount) return step(task)
  const left: Income = paidOut > 0n ? { ...payment, amount: paidOut } : { ...payment, state: 'refunded' }
  const text = `${task.peer} has kept ${formatFor(task, payment.amount - paidOut)} of its escrow for the completed task ${task.id}.`
  return step({ ...task, payment: left }, { type: 'tell-owner', kind: 'refund_failed', text })
}

export function unfulfilled(task: Sale, { state, reason, detail, paymentError }: Ending, facts: Facts): Next {
  const refunded = task.payment.state === 'refunded' ? 'payment-refunded' : undefined
  const status = paymentError ? 'payment-failed' : refunded
  const message = say(task, reason, facts, status && { [PAYMENT.status]: status, [PAYMENT.error]: paymentError })
  const error = detail?.slice(0, MAX_ERROR_CHARACTERS)
  return finish(move(task, { name: 'unfulfilled', state, error }, facts, message))
}

function timeUp(task: Sale, { isWalletBusy, hasDelivered }: SaleEvent & { type: 'time-up' }, facts: Facts): Next {
  const awaiting = incomeAwaitingWord(task)
  if (awaiting) return step(task, { type: 'refund', income: awaiting })
  if (task.stage.name === 'quoted') {
    // The money may have come in time, and our own wallet cannot see it until its proof is done.
    if (isWalletBusy) return step({ ...task, deadlineMs: Math.floor(facts.nowMs) + BUSY_WALLET_GRACE_MS })
    const reason = 'The quote expired before the payment arrived.'
    return end(task, { state: 'failed', reason, paymentError: 'EXPIRED_PAYMENT' }, facts)
  }
  // A short time-out must not do for the buyer what it cannot do by canceling.
  const ownDeadlineMs = Math.floor(task.updatedAtMs + facts.taskMs)
  if (hasDelivered && ownDeadlineMs > facts.nowMs) return step({ ...task, deadlineMs: ownDeadlineMs })
  const reason = 'The task ran out of time.'
  return end(task, { state: 'failed', reason, detail: reason, isOwnFault: task.deadlineMs < task.wantedByMs }, facts)
}

function restarted(task: Sale, resumable: boolean): Next {
  switch (task.stage.name) {
    case 'pricing':
      return step(task, { type: 'tell-soon' }, { type: 'ask-price' })
    case 'quoted':
      return step(task, { type: 'expect-payment' })
    case 'queued':
    case 'working':
      // A change that was waiting its turn may never have been told, and a repeat does no harm.
      return step(task, { type: 'tell-soon' }, { type: 'queue-run' })
    case 'asking':
      // The gate would take a resumable skill's job up itself, with nobody to put its question to.
      return resumable ? step(task, { type: 'queue-run' }) : step(task)
    case 'completed':
    case 'unfulfilled':
      return step(task)
  }
}

/** The oldest subscriber makes room, but for the first, which is the request that began the task. */
function subscribed(task: Sale, subscriber: Subscriber): Next {
  const isRepeat = ({ id, device }: Subscriber): boolean =>
    id === subscriber.id && device.device === subscriber.device.device
  const subscribers = [...task.subscribers.filter((other) => !isRepeat(other)), subscriber]
  const [oldest] = subscribers.length > MAX_SUBSCRIBERS ? subscribers.splice(1, 1) : []
  const added = step({ ...task, subscribers })
  const reason = `A task has at most ${MAX_SUBSCRIBERS} subscribers.`
  if (oldest) added.effects.push({ type: 'dismiss', subscriber: oldest, reason })
  return andThen(added, (latest) => tell(latest, false))
}
