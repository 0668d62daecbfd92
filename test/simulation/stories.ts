// Situations that take too many steps in one order for chance to find. A story takes the place of a run's errands and
// faults. It only acts, and the invariants judge.
import { HOUR_MS, MINUTE_MS, SECOND_MS } from '../../src/base/async/clock.ts'
import { PAYMENT } from '../../src/features/tasks/protocol/payment-extension.ts'
import { RECORD_FRAME } from '../../src/features/tasks/protocol/trade-record.ts'
import { REQUEST_FRAME } from '../../src/features/tasks/protocol/wire.ts'
import { retypeCommand } from './command-stories.ts'
import { PERIOD_MS } from './homes.ts'
import { beginLie, forge, papersOf } from './lies.ts'
import { postAfterMissedRemoval, returnAfterCopy, returnAfterLongAbsence, retypePayment } from './message-stories.ts'
import {
  denyApprovedCall,
  denyRepeat,
  repeatKeyOnStandby,
  repeatLargePayment,
  restartBesideCopy,
  restoreCanceledPayment,
  resumeAfterCopyHasSpent,
  spendWhatWasTakenBack,
} from './restore-stories.ts'
import { loseSharedTransfer } from './shared-stories.ts'
import type { Stage } from './stage.ts'
import { checkRefunded } from './task-invariants.ts'
import { tillCall } from './till.ts'

export const STORIES = {
  'canceled-payment': repeatCanceledPayment,
  'second-refund': askForSecondRefund,
  'denied-result': denyResult,
  'spent-payment': repeatSpentTask,
  'old-quote': bringBackQuote,
  'strangers-address': nameStrangersAddress,
  'forgotten-task': waitForForgottenTask,
  'other-seller': repeatKeyWithOtherSeller,
  'repeated-delegation': repeatDelegation,
  'missed-removal': postAfterMissedRemoval,
  'long-absence': returnAfterLongAbsence,
  'retyped-payment': retypePayment,
  'shared-transfer': loseSharedTransfer,
  'returning-original': returnAfterCopy,
  'denied-repeat': denyRepeat,
  'denied-call': denyApprovedCall,
  'large-repeat': repeatLargePayment,
  'canceled-since': restoreCanceledPayment,
  'standby-repeat': repeatKeyOnStandby,
  'beside-a-copy': restartBesideCopy,
  'dropped-call': spendWhatWasTakenBack,
  'spent-meanwhile': resumeAfterCopyHasSpent,
  'both-forgot': forgetOnBothSides,
  'silent-sequencer': repeatCallWithoutSequencer,
  'retyped-command': retypeCommand,
}

/** A buyer looks for silent tasks every 15 minutes, so it may take two looks to find one. */
const REMINDED_WITHIN_MS = 35 * MINUTE_MS
/** One of the notes that each agent begins with. */
const NOTE = 45

const reversed = (text: string) => [...text].reverse().join('')

/** A public payment is canceled in its first proof, and the note that was made for it fits the next payment. */
async function repeatCanceledPayment(stage: Stage) {
  const { world, random, buyer: payer, seller: payee } = stage
  const amount = random.between(21, 29)
  const params = { amount, recipient: `Public/${world.profiles[payee.name].deposit}`, idempotency_key: 'canceled' }
  world.local.chain.proofMs = 3 * SECOND_MS
  await stage.settle()
  const image = await stage.save(payer)
  const spend = stage.expect(payer, payee, amount, { isPublic: true })
  const caller = new AbortController()
  world.timeline.after(random.between(500, 2500), () => caller.abort())
  await payer.call('wallet.send', params, undefined, caller.signal)
  await stage.settle()
  await stage.send(payer, payee, amount)
  await stage.restore(payer, image)
  // For one period, a restored agent holds every payment for its owner.
  await world.timeline.sleep(PERIOD_MS)
  spend.reply = await payer.call('wallet.send', params)
}

/** A buyer that has had its refund asks the restored seller for one to another address. */
async function askForSecondRefund(stage: Stage) {
  const { world, buyer, seller, trade } = stage
  // The change equals the price, so the refund may be paid from it and leave the buyer's payment whole.
  await stage.send(seller, buyer, NOTE - trade.price)
  const image = await stage.save(seller)
  const spend = await stage.hire('hang')
  const { taskId } = spend
  await buyer.ask('agent.cancel', { task_id: taskId })
  await stage.settle()
  await stage.restore(seller, image)
  const { request, refundTo } = papersOf(taskId)
  const newRefundTo = { ...refundTo, identifier: reversed(refundTo.identifier) }
  beginLie(world, taskId, { lie: { record: { quote: undefined, refunded: undefined, newRefundTo } }, trade })
  await forge(buyer, seller, REQUEST_FRAME, { ...request, id: 'again', method: 'CancelTask', params: { id: taskId } })
  await stage.settle()
  await stage.denyRefund(spend)
}

/** A buyer tells the restored seller that it has no result, when the seller has spent part of what it earned. */
async function denyResult(stage: Stage) {
  const { world, random, buyer, seller, trade } = stage
  const image = await stage.save(seller)
  const spend = await stage.hire('complete')
  const { taskId } = spend
  await stage.send(seller, buyer, random.between(8, 10))
  await stage.restore(seller, image)
  const { quote, refundTo } = papersOf(taskId)
  beginLie(world, taskId, { lie: { record: { outcome: 'withdrawn' } }, trade })
  await forge(buyer, seller, RECORD_FRAME, { taskId, outcome: 'withdrawn', quote, refundTo })
  await stage.settle()
  await stage.denyRefund(spend)
}

/** The seller has spent part of a payment. Both sides come back from their phrases, and the buyer repeats its key. */
async function repeatSpentTask(stage: Stage) {
  const { random, buyer, seller, trade } = stage
  await stage.hire('complete')
  await stage.send(seller, buyer, random.between(8, 10))
  for (const agent of [seller, buyer]) await stage.restore(agent, await stage.save(agent), 'phrase')
  const order = { agent_address: seller.address, skill: trade.skill, params: { course: 'complete', ms: 0 } }
  await buyer.ask('agent.task', { ...order, idempotency_key: trade.skill, wait: false })
  await stage.settle()
}

/** A buyer that has its result sends the restored seller its request again, as if the quote had been dropped. */
async function bringBackQuote(stage: Stage) {
  const { buyer, seller } = stage
  const image = await stage.save(seller)
  const { taskId } = await stage.hire('complete')
  await stage.restore(seller, image)
  const { request, quote } = papersOf(taskId)
  request.params.message.metadata[PAYMENT.quote] = quote
  await forge(buyer, seller, REQUEST_FRAME, request)
  await stage.settle()
}

/** While a refund is owed and its buyer is away, a third party names an address for it. */
async function nameStrangersAddress(stage: Stage) {
  const { world, buyer, seller, trade } = stage
  const { taskId } = await stage.hire('hang')
  beginLie(world, taskId, { lie: { usesUpRefundAddress: true }, trade })
  buyer.shutDown()
  await seller.ask('agent.cancel', { task_id: taskId })
  await stage.settle()
  const { refundTo } = papersOf(taskId)
  const newRefundTo = { ...refundTo, npk: reversed(refundTo.npk) }
  await forge(world.owner, seller, RECORD_FRAME, { taskId, outcome: 'withdrawn', refundTo, newRefundTo })
  await stage.settle()
  await buyer.restart()
}

/** A seller comes back from before a paid task, and nobody cancels it or asks about it. */
async function waitForForgottenTask(stage: Stage) {
  const { world, seller } = stage
  const image = await stage.save(seller)
  const spend = await stage.hire('hang')
  await stage.restore(seller, image)
  await world.timeline.sleep(REMINDED_WITHIN_MS)
  checkRefunded(world, spend)
}

/** Buyer and seller both come back from their phrases, and the buyer's owner asks what became of the task. */
async function forgetOnBothSides(stage: Stage) {
  const { world, buyer, seller } = stage
  const spend = await stage.hire('hang')
  for (const agent of [seller, buyer]) await stage.restore(agent, await stage.save(agent), 'phrase')
  await buyer.ask('agent.query', { agent_address: seller.address, method: 'GetTask', params: { id: spend.taskId } })
  await world.timeline.sleep(2 * HOUR_MS)
  await stage.owner.refundForgotten(spend)
  await stage.settle()
  checkRefunded(world, spend)
}

/** A program call is made, and repeated under its key while the sequencer does not answer. */
async function repeatCallWithoutSequencer(stage: Stage) {
  const { world, random, buyer: payer, seller: payee } = stage
  const { chain } = world.local
  const { sequencer } = chain
  const spend = stage.expect(payer, payee, random.between(12, 15))
  const call = { ...tillCall(spend.amount, world.profiles[payee.name].deposit, false), idempotency_key: 'till' }
  await payer.call('program.call', call)
  chain.sequencer = () => Promise.reject(new Error('The sequencer is down.'))
  spend.reply = await payer.call('program.call', call)
  chain.sequencer = sequencer
}

async function repeatKeyWithOtherSeller(stage: Stage) {
  const rival = await stage.addRival()
  await stage.hire('complete')
  await stage.hire('complete', rival)
}

/** Two sellers are hired in turn. The restored buyer has forgotten whose turn it is, and repeats the second key. */
async function repeatDelegation(stage: Stage) {
  const { buyer, seller, trade } = stage
  const sellers = [seller, await stage.addRival()]
  const image = await stage.save(buyer)
  const course = 'complete'
  const order = { skill: trade.skill, params: { course, ms: 0 }, strategy: 'round_robin' }
  for (const key of ['first', 'second']) {
    const { agent_address, task_id } = await buyer.ask('agent.delegate', { ...order, idempotency_key: key })
    const hired = sellers.find(({ address }) => address === agent_address)
    const sold = stage.tradeOf(hired)
    stage.expect(buyer, hired, sold.price, { trade: sold, course, key, taskId: task_id })
  }
  await stage.settle()
  await stage.restore(buyer, image)
  await buyer.ask('agent.discover')
  await buyer.ask('agent.delegate', { ...order, idempotency_key: 'second' })
}
