// Every rule for how a sale changes. Nothing here reads or writes anything: provider.ts carries out the effects.
//
//     pricing, if the skill names its own price -> quoted, if it needs a payment -> queued -> working <-> asking -> completed, which keeps the money
//     any before the last -> unfulfilled, which sends back all that has arrived, and all that arrives later

import { isoTime, SECOND_MS } from '../../../base/async/clock.ts'
import type { Identity } from '../../../base/identity/identity.ts'
import { least } from '../../../base/values/amount.ts'
import type { JsonObject } from '../../../base/values/json.ts'
import type { Invoice } from '../../../core/payments/payments.ts'
import { isEscrow } from '../escrow/terms.ts'
import {
  ASSET,
  type Deal,
  EVM_SCHEME,
  PAYMENT,
  type PaymentError,
  SCHEME,
  signReceipt,
  termsSchema,
} from '../protocol/payment-extension.ts'
import { signQuote } from '../protocol/trade-record.ts'
import { isInterrupted, isTerminal, type Message, type Part, RESULT_ARTIFACT } from '../protocol/wire.ts'
import { andThen, type Step } from '../state-machine.ts'
import { formatFor } from '../task-record.ts'
import { type Income, type Sale, type Stage, type Subscriber, type TabPayment, unearnedOf } from './sale.ts'

/** Why a sale ends without a result. `reason` is for the buyer, and `detail` for the operator. */
export type Ending = {
  state: 'failed' | 'canceled' | 'rejected'
  reason: string
  detail?: string
  paymentError?: PaymentError
}

export type SaleEvent =
  /** From the buyer. A priced task is accepted with its invoice. */
  | { type: 'accepted'; invoice?: Invoice }
  | { type: 'subscribed'; subscriber: Subscriber }
  | { type: 'answered'; message: Message }
  /** From our wallet. `refund-decided` answers the effect `refund`, with a `problem` if the money cannot go back. */
  | { type: 'money-arrived'; amount: bigint }
  | { type: 'refund-decided'; income: Income; ending?: Ending; problem?: string }
  | { type: 'refund-failed'; problem: string }
  /** From the runner. `repeatable` says that the skill does no harm if it runs twice. */
  | { type: 'turn-came'; repeatable: boolean }
  | { type: 'priced'; price: bigint }
  | { type: 'stream-begun' }
  | { type: 'asked'; question: string }
  | { type: 'completed'; parts: Part[]; directMessage?: string; charge?: bigint }
  /** From the buyer, the runner or the operator. */
  | { type: 'end'; ending: Ending }
  | { type: 'restarted'; resumable: boolean }
  /** Follows the effect `tell-soon`. */
  | { type: 'telling-due' }
  | { type: 'time-up'; isWalletBusy?: boolean }

export type SaleEffect =
  | { type: 'expect-payment' | 'keep-payment' | 'owe-payment' }
  /** Asks for the buyer's record of the task, and for another refund address if one is `unusable`. */
  | { type: 'ask-buyer'; unusable?: Invoice }
  | { type: 'ask-owner'; income: Income; reason: string }
  | { type: 'withdraw-question'; approvalId: string }
  | { type: 'refund'; income: Income; ending?: Ending }
  | { type: 'ask-price' | 'queue-run' | 'start-run' | 'pass-answer' | 'stop-run' | 'clear-stream' }
  /** Tells these subscribers where the task stands: all of them if it `changed`, or else those that have heard nothing. */
  | { type: 'tell'; subscribers: Subscriber[]; changed: boolean }
  /** For a change that can wait a turn. A quick task ends first, and so takes one answer and one write. */
  | { type: 'tell-soon' }
  | { type: 'dismiss'; subscriber: Subscriber; reason: string }
  | { type: 'count'; counter: string }
  | { type: 'tell-owner'; kind: string; text: string }

/** All that a transition knows besides the sale and the event. `messageId` is for the message that it may write. */
export type Facts = {
  nowMs: number
  network: string
  identity: Identity
  taskMs: number
  messageId: string
  /** What had been earned on a tab before this step. */
  totalOnTab(tabId: string): bigint
}

export type Next = Step<Sale, SaleEffect>

const BUSY_WALLET_GRACE_MS = 30 * SECOND_MS
const MAX_SUBSCRIBERS = 16
const MAX_ERROR_CHARACTERS = 2000
const INTERRUPTED = 'The agent stopped while the skill ran, and the skill is not safe to run twice.'

export const step = (task: Sale, ...effects: SaleEffect[]): Next => ({ task, effects })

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
      return timeUp(task, event.isWalletBusy ?? false, facts)
  }
}

function accepted(task: Sale, payTo: Invoice | undefined, facts: Facts): Next {
  if (!('refundTo' in task.payment)) return queue(task, facts)
  const price = task.payment.price.toString()
  const option = {
    scheme: task.asset ? EVM_SCHEME : (payTo?.scheme ?? SCHEME),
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
  if (task.begun) return end(task, { state: 'failed', reason: INTERRUPTED, detail: INTERRUPTED }, facts)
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

function completed(
  before: Sale,
  { parts, directMessage, charge }: SaleEvent & { type: 'completed' },
  facts: Facts,
): Next {
  if (!isUnderWay(before)) return step(before)
  const task = { ...before, artifacts: parts.length > 0 ? [{ artifactId: RESULT_ARTIFACT, parts }] : [] }
  const stage: Stage = { name: 'completed', state: 'completed' }
  const { payment } = task
  if (payment.state === 'reserved')
    return completedOnTab(task, payment, least(payment.price, charge ?? payment.price), parts, facts)
  if (payment.state !== 'received') {
    const isDirect = directMessage !== undefined && task.history.length === 1 && task.streams === 0
    if (!isDirect) return finish(move(task, stage, facts))
    return finish(move(task, { ...stage, direct: true }, facts, say(task, directMessage, facts)))
  }
  // An escrow pays out whole, so there is no change from one. A skill charges in LEZ, so other prices are flat.
  if (charge !== undefined && charge < payment.amount && !isEscrow(payment.refundTo) && !task.asset) {
    return completedForLess(task, { ...payment, earned: charge }, parts, facts)
  }
  const done = sayDone(task, { amount: String(payment.amount), result: parts }, facts)
  const kept = step({ ...task, payment: { ...payment, state: 'kept' } }, { type: 'keep-payment' })
  return andThen(kept, (paid) => finish(move(paid, stage, facts, done)))
}

/** A buyer that does not know of change gets it all the same, but takes only a receipt for what it paid. */
function completedForLess(task: Sale, income: Income, result: Part[], facts: Facts): Next {
  const takesChange = termsSchema.safeParse(task.history[0]?.metadata?.[PAYMENT.terms]).data?.takesChange
  const done = sayDone(task, { amount: String(takesChange ? income.earned : income.amount), result }, facts)
  const ended = finish(move({ ...task, payment: income }, { name: 'completed', state: 'completed' }, facts, done))
  return andThen(ended, (latest) => step(latest, { type: 'refund', income }))
}

function completedOnTab(task: Sale, { tabId, price }: TabPayment, amount: bigint, result: Part[], facts: Facts): Next {
  const tab = { id: tabId, total: String(facts.totalOnTab(tabId) + amount) }
  const done = sayDone(task, { amount: String(amount), result, tab }, facts)
  const charged: Sale = { ...task, payment: { state: 'charged', tabId, price, amount } }
  return finish(move(charged, { name: 'completed', state: 'completed' }, facts, done))
}

function sayDone(task: Sale, sold: Pick<Deal, 'amount' | 'result' | 'tab'>, facts: Facts): Message {
  const { identity, network, nowMs } = facts
  const deal = { buyer: task.peer, provider: identity.address, network, taskId: task.id, skill: task.skill, ...sold }
  const receipts = [signReceipt(identity, { ...deal, ...(task.asset && { asset: task.asset }) }, isoTime(nowMs))]
  return say(task, 'Done.', facts, { [PAYMENT.status]: 'payment-completed', [PAYMENT.receipts]: receipts })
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

export function unfulfilled(task: Sale, { state, reason, detail, paymentError }: Ending, facts: Facts): Next {
  const refunded = task.payment.state === 'refunded' ? 'payment-refunded' : undefined
  const status = paymentError ? 'payment-failed' : refunded
  const message = say(task, reason, facts, status && { [PAYMENT.status]: status, [PAYMENT.error]: paymentError })
  const error = detail?.slice(0, MAX_ERROR_CHARACTERS)
  return finish(move(task, { name: 'unfulfilled', state, error }, facts, message))
}

function timeUp(task: Sale, isWalletBusy: boolean, facts: Facts): Next {
  if (task.stage.name === 'quoted') {
    // The money may have come in time, and our own wallet cannot see it until its proof is done.
    if (isWalletBusy) return step({ ...task, deadlineMs: Math.floor(facts.nowMs) + BUSY_WALLET_GRACE_MS })
    const reason = 'The quote expired before the payment arrived.'
    return end(task, { state: 'failed', reason, paymentError: 'EXPIRED_PAYMENT' }, facts)
  }
  const reason = 'The task ran out of time.'
  return end(task, { state: 'failed', reason, detail: reason }, facts)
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

/** A blocking request is owed one answer, when the task ends or asks. A stream is owed every change until the end. */
function tell(task: Sale, changed: boolean): Next {
  const { state } = task.stage
  const waitsOn = ({ mode }: Subscriber): boolean => mode === 'blocking' && !isTerminal(state) && !isInterrupted(state)
  const subscribers = task.subscribers.flatMap((subscriber): Subscriber[] => {
    if (waitsOn(subscriber)) return [subscriber]
    return subscriber.mode === 'blocking' || isTerminal(state) ? [] : [{ ...subscriber, mode: 'streaming' }]
  })
  const due = task.subscribers.filter((subscriber) => !waitsOn(subscriber))
  return step({ ...task, subscribers }, { type: 'tell', subscribers: due, changed })
}

export function finish(task: Sale): Next {
  return andThen(tell(task, true), (told) => step(told, { type: 'count', counter: `tasks_served_${told.stage.state}` }))
}

/** Paid for or free, and not yet ended. */
function isUnderWay({ stage }: Sale): boolean {
  return stage.name === 'queued' || stage.name === 'working' || stage.name === 'asking'
}

export function move(task: Sale, stage: Stage, { nowMs }: Facts, statusMessage?: Message): Sale {
  return { ...task, stage, statusMessage, updatedAtMs: nowMs }
}

function say({ id, contextId }: Sale, text: string, { messageId }: Facts, metadata?: JsonObject): Message {
  return { messageId, role: 'ROLE_AGENT', taskId: id, contextId, parts: [{ text }], metadata }
}
