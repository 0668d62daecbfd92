// The rules for a sale whose end the agent does not know, and for money that is owed. Like those of
// sale-transition.ts, which get every other event, they read and write nothing.
//
// A restored agent may have worked on a paid task, completed it or refunded it, so it never works on one again. It asks
// the buyer. If the buyer has the result, the money is earned. If not, it goes to the refund address of the quote, which
// the chain lets be paid only once. If the buyer is silent, the money stays owed and the owner decides.
import { HOUR_MS } from '../../../base/async/clock.ts'
import type { Invoice } from '../../../core/payments/payments.ts'
import { PAYMENT, termsSchema } from '../protocol/payment-extension.ts'
import type { TradeRecord } from '../protocol/trade-record.ts'
import { isTerminal } from '../protocol/wire.ts'
import { andThen } from '../state-machine.ts'
import { type Income, incomeAwaitingWord, isAddressLost, type Sale } from './sale.ts'
import type { Ending, Facts, Next, SaleEvent } from './sale-events.ts'
import { finish, move, step } from './sale-steps.ts'
import { end, nextSale, unfulfilled } from './sale-transition.ts'

/** `quoted` holds the terms of a quote that has our own signature. */
type BuyersWord = Pick<TradeRecord, 'outcome' | 'newRefundTo' | 'refunded' | 'charged'> & {
  type: 'buyer-said'
  quoted?: { price: bigint; refundTo: Invoice }
}

export type RecoveryEvent =
  | { type: 'restored'; repeatable: boolean }
  | BuyersWord
  /** What was paid for it, or would have been, is on a chain that no longer exists. */
  | { type: 'chain-reset' }
  /** `owner-wanted` is the operator's request to have the question put to the owner again. */
  | { type: 'owner-wanted' }
  | { type: 'owner-asked'; approvalId: string }
  | { type: 'owner-decided'; approvalId: string; verdict: 'refund' | 'keep' | 'none' }

/** `restoredAtMs` is when the home was last found to be behind. */
export type RecoveryFacts = Facts & { restoredAtMs?: number }

const BUYERS_WORD_WAIT_MS = HOUR_MS
export const SPENT =
  'The agent spent from this payment before it was restored, so it cannot tell how much came, or whether it was earned or refunded. This sum is the price.'
export const LOST: Ending = {
  state: 'failed',
  reason: 'The agent lost its record of the task. What was paid for it goes back.',
  isOwnFault: true,
}

export function nextSaleOrRecovery(task: Sale, event: SaleEvent | RecoveryEvent, facts: RecoveryFacts): Next {
  const { payment } = task
  switch (event.type) {
    case 'restored':
      return restored(task, event.repeatable, facts)
    case 'chain-reset':
      return chainReset(task, facts)
    case 'buyer-said':
      return buyerSaid(task, event, facts)
    case 'owner-wanted':
      return payment.state === 'owed' ? askOwner(task, payment, 'The money is still owed.', facts) : step(task)
    case 'owner-asked':
      return step({ ...task, approvalId: event.approvalId })
    case 'owner-decided': {
      // A question that was withdrawn may have been replaced by another, which is still open.
      if (event.verdict === 'none' && event.approvalId !== task.approvalId) return step(task)
      const asked = { ...task, approvalId: undefined }
      if (payment.state !== 'owed' || event.verdict === 'none') return step(asked)
      const decided = { ...asked, unsure: undefined }
      if (event.verdict === 'keep') return keep(decided)
      if (isAddressLost(payment.refundTo)) return askForAddress(decided, payment)
      return step(decided, { type: 'refund', income: debtOf(task, payment, facts) })
    }
    default:
      return task.unsure ? whileUnsure(task, event, facts) : nextSale(task, event, facts)
  }
}

function restored(task: Sale, repeatable: boolean, facts: Facts): Next {
  // The result is in the backup, but the buyer's word that it has it may have gone to the lost home.
  if (incomeAwaitingWord(task)) return step(task, { type: 'ask-buyer' })
  // If it was completed since the backup, it is in the total that the buyer signs for the tab.
  if ('tabId' in task.payment) return end(task, LOST, facts)
  if (task.payment.state === 'free') return step(repeatable ? task : { ...task, begun: true })
  const unsure: Sale = { ...task, unsure: true, deadlineMs: facts.nowMs + BUYERS_WORD_WAIT_MS }
  return step(unsure, { type: 'stop-run' }, { type: 'ask-buyer' }, { type: 'expect-payment' })
}

function whileUnsure(task: Sale, event: SaleEvent, facts: RecoveryFacts): Next {
  const { payment } = task
  switch (event.type) {
    case 'money-arrived': {
      if (payment.state !== 'unpaid') return step(task)
      const paid: Sale = { ...task, payment: { ...payment, state: 'received', amount: event.amount } }
      return isTerminal(task.stage.state) ? leaveToOwner(paid, facts) : step(paid, { type: 'ask-buyer' })
    }
    case 'time-up':
      return leaveToOwner(task, facts)
    // Only a buyer that has no result yet cancels, or answers a question.
    case 'end':
      // Only the buyer's record, which is on its way, can name the sum of a payment that has been spent.
      if (isTerminal(task.stage.state) || (isSpent(task) && 'price' in payment && payment.price === 0n))
        return step(task)
      // The result may have crossed the cancellation on its way. The buyer's record tells.
      if (event.ending.state === 'canceled' && payment.state === 'received' && buyerKeepsRecord(task))
        return andThen(unfulfilled(task, event.ending, facts), (ended) => leaveToOwner(ended, facts))
      return withoutResult(task, event.ending, facts)
    case 'answered':
      return withoutResult(task, LOST, facts)
    case 'subscribed':
    case 'telling-due':
      return nextSale(task, event, facts)
    default:
      return step(task)
  }
}

function buyerSaid(before: Sale, word: BuyersWord, facts: RecoveryFacts): Next {
  const { payment } = before
  const awaiting = incomeAwaitingWord(before)
  if (awaiting && word.outcome === 'completed') return step(before, { type: 'refund', income: awaiting })
  if (!('refundTo' in payment) || (!before.unsure && payment.state !== 'owed')) return step(before)
  const learned = isAddressLost(payment.refundTo) ? word.quoted : undefined
  // A backup may be from before the skill had named its price.
  const price = word.quoted?.price ?? payment.price
  const task: Sale = { ...before, payment: { ...payment, ...learned, price } }
  // The change cannot be worked out before the wallet has seen the payment. The buyer is then asked again.
  if (payment.state === 'unpaid' && word.charged !== undefined && !word.refunded) return step(task)
  if (task.unsure && word.outcome === 'completed') return earned(task, word.charged, facts)
  if (word.outcome === 'completed' && task.stage.name === 'unfulfilled') return earned(task, word.charged, facts)
  // The lost home may have made the refund from other money. A buyer gains nothing by saying so falsely.
  if (word.refunded && (isSpent(task) || (payment.state === 'owed' && predatesRestore(task, facts)))) {
    return andThen(closeQuestion(task), (sure) => andThen(endAsLost(sure, facts), keep))
  }
  // Such a buyer names no new address, so it is not asked for one.
  if (word.refunded && payment.state === 'owed') return step(task)
  const hasUntriedAddress = learned !== undefined || (task.unsure && !isAddressLost(payment.refundTo))
  if (payment.state !== 'owed' || hasUntriedAddress) return withoutResult(task, LOST, facts)
  if (!word.newRefundTo) return step(task, { type: 'ask-buyer', unusable: payment.refundTo })
  const income = { ...payment, refundTo: word.newRefundTo }
  // The chain keeps a second refund from landing only if it goes to the same address as the first.
  if (predatesRestore(task, facts)) return askAboutNewAddress(task, income, facts)
  return andThen(closeQuestion(task), (closed) => step(closed, { type: 'refund', income }))
}

/** The owner wants the money sent back, and the agent does not know where to. */
function askForAddress(task: Sale, { refundTo }: Income): Next {
  const text = `The refund for the task ${task.id} waits until ${task.peer} says where it can go. You will then be asked once more.`
  return step(task, { type: 'ask-buyer', unusable: refundTo }, { type: 'tell-owner', kind: 'refund_failed', text })
}

/** The sale stops being unsure, or the buyer's next word would have the new address taken for that of the quote. */
function askAboutNewAddress(task: Sale, income: Income, facts: RecoveryFacts): Next {
  const hasBeenShown = task.approvalId && 'refundTo' in task.payment && !isAddressLost(task.payment.refundTo)
  if (hasBeenShown) return step(task)
  const reason =
    'The buyer has named a new address, and before it was restored the agent may have refunded it, or completed the task.'
  return andThen(closeQuestion(task), (closed) => askOwner({ ...closed, payment: income }, income, reason, facts))
}

function buyerKeepsRecord({ history }: Sale): boolean {
  // A sale that was rebuilt has lost the order that would say.
  if (history.length === 0) return true
  return termsSchema.safeParse(history[0]?.metadata?.[PAYMENT.terms]).data?.keepsQuote === true
}

function predatesRestore({ createdAtMs }: Sale, { restoredAtMs = -1 }: RecoveryFacts): boolean {
  return createdAtMs <= restoredAtMs
}

/** The wallet first saw the payment after it had been spent from, which hides how much it was. */
function isSpent({ payment }: Sale): boolean {
  return 'amount' in payment && payment.amount === 0n
}

/** What the owner is asked to send back. A spent payment may have paid for something else while its refund was queued. */
function debtOf(task: Sale, income: Income, facts: RecoveryFacts): Income {
  return isSpent(task) && predatesRestore(task, facts) ? { ...income, amount: income.price } : income
}

function earned(task: Sale, charged: string | undefined, facts: Facts): Next {
  const { payment } = task
  // Change that was sent before the restore went to the same address, which the chain lets be paid only once.
  const isWhole = (payment.state === 'received' || payment.state === 'owed') && payment.amount === payment.price
  if (isWhole && charged !== undefined && BigInt(charged) < payment.amount) {
    const income: Income = { ...payment, earned: BigInt(charged) }
    const done = andThen(closeQuestion(task), (sure) =>
      finish(move(sure, { name: 'completed', state: 'completed' }, facts)),
    )
    return andThen(done, (latest) => step(latest, { type: 'refund', income }))
  }
  const kept = andThen(closeQuestion(task), keep)
  return andThen(kept, (paid) => finish(move(paid, { name: 'completed', state: 'completed' }, facts)))
}

function withoutResult(task: Sale, ending: Ending, facts: RecoveryFacts): Next {
  const { payment } = task
  // Money that is set aside is never spent nor added to, so a payment that has changed was earned or refunded before.
  const hasChanged =
    'amount' in payment && (payment.amount === 0n || (payment.price > 0n && payment.amount !== payment.price))
  if (hasChanged && predatesRestore(task, facts)) return leaveToOwner(task, facts)
  return andThen(closeQuestion(task), (sure) => {
    if (!isTerminal(sure.stage.state)) return end(sure, ending, facts)
    return payment.state === 'owed' ? step(sure, { type: 'refund', income: payment }) : step(sure)
  })
}

function endAsLost(task: Sale, facts: Facts): Next {
  const ending: Ending = {
    state: 'failed',
    reason: 'The agent lost its record of the task, and does not know how it ended.',
  }
  return isTerminal(task.stage.state) ? step(task) : unfulfilled(task, ending, facts)
}

/** Ends the task without a decision about its money. The buyer's word is still taken if it comes before the owner's. */
function leaveToOwner(task: Sale, facts: RecoveryFacts): Next {
  const ended = endAsLost(task, facts)
  const { payment } = task
  if (payment.state !== 'received' && payment.state !== 'owed') return ended
  if (debtOf(task, payment, facts).amount === 0n) {
    const text = `${task.peer} has no result for the task ${task.id}. Its payment was refunded or spent before the restore.`
    ended.effects.push({ type: 'tell-owner', kind: 'refund_failed', text })
    return andThen(ended, (spent) => keep({ ...spent, unsure: undefined }))
  }
  const income: Income = { ...payment, state: 'owed' }
  const owing = andThen(ended, (latest) => step({ ...latest, payment: income }, { type: 'owe-payment' }))
  if (payment.state === 'received' && isAddressLost(payment.refundTo)) {
    owing.effects.push({ type: 'ask-buyer', unusable: payment.refundTo })
  }
  const reason = isSpent(task)
    ? SPENT
    : 'The agent lost its record of the task, and could not learn whether it had completed it.'
  return andThen(owing, (latest) => askOwner(latest, income, reason, facts))
}

function askOwner(task: Sale, income: Income, reason: string, facts: RecoveryFacts): Next {
  return task.approvalId ? step(task) : step(task, { type: 'ask-owner', income: debtOf(task, income, facts), reason })
}

function closeQuestion(task: Sale): Next {
  const { approvalId } = task
  const closed = { ...task, unsure: undefined, approvalId: undefined }
  return approvalId ? step(closed, { type: 'withdraw-question', approvalId }) : step(closed)
}

function keep(task: Sale): Next {
  const { payment } = task
  if (!('amount' in payment) || payment.state === 'charged') return step(task)
  return step({ ...task, payment: { ...payment, state: 'kept' } }, { type: 'keep-payment' })
}

function chainReset(before: Sale, facts: Facts): Next {
  const { payment, approvalId } = before
  const isUnsettled = payment.state === 'received' || payment.state === 'owed' || payment.state === 'refunded'
  const task: Sale = {
    ...before,
    unsure: undefined,
    approvalId: undefined,
    payment: isUnsettled ? { ...payment, state: 'void' } : payment,
  }
  const reason = 'The chain was reset. Whatever was paid for the task stayed on the old one.'
  const voided = approvalId ? step(task, { type: 'withdraw-question', approvalId }) : step(task)
  return andThen(voided, (latest) => end(latest, { state: 'failed', reason, detail: reason }, facts))
}
