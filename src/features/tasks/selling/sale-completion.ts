// The rules for a sale whose skill has given its result: what is kept, what goes back, and the receipt.
import { DAY_MS, isoTime } from '../../../base/async/clock.ts'
import { least } from '../../../base/values/amount.ts'
import { isEscrow } from '../escrow/terms.ts'
import { type Deal, PAYMENT, signReceipt, termsSchema } from '../protocol/payment-extension.ts'
import { type Message, type Part, RESULT_ARTIFACT } from '../protocol/wire.ts'
import { andThen } from '../state-machine.ts'
import type { Income, Sale, Stage, TabPayment } from './sale.ts'
import type { Facts, Next, SaleEvent } from './sale-events.ts'
import { finish, isUnderWay, move, say, step } from './sale-steps.ts'

/** A buyer that has lost its record of the task, or keeps none, never says that it has the result. */
const CHANGE_WAIT_MS = DAY_MS

export function completed(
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

/**
 * The change uses up the refund address. If we were lost before the result arrived, the rest could not follow it, so it
 * waits for the buyer's word. A buyer that does not know of change gets it too, but takes only a receipt for what it paid.
 */
function completedForLess(task: Sale, income: Income, result: Part[], facts: Facts): Next {
  const takesChange = termsSchema.safeParse(task.history[0]?.metadata?.[PAYMENT.terms]).data?.takesChange
  const done = sayDone(task, { amount: String(takesChange ? income.earned : income.amount), result }, facts)
  const waiting = { ...task, payment: income, deadlineMs: Math.floor(facts.nowMs) + CHANGE_WAIT_MS }
  return finish(move(waiting, { name: 'completed', state: 'completed' }, facts, done))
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
