import { expect, onTestFinished, test, vi } from 'vitest'
import { HOUR_MS, MINUTE_MS } from '../../../src/base/async/clock.ts'
import { Outbox } from '../../../src/core/channel/outbox.ts'
import { RATE_WITHOUT_RECORD } from '../../../src/features/tasks/buying/record-keeper.ts'
import {
  NEW_ADDRESS_RATE,
  RECORD_FRAME,
  RECORD_REQUEST_FRAME,
  recordSchema,
} from '../../../src/features/tasks/protocol/trade-record.ts'
import { withOwner } from '../../support/core.ts'
import { testMarket } from '../../support/market.ts'

const LIMITS = { per_tx_limit: 50, per_period_limit: 10_000 }

test('a restored seller that finds a payment spent from asks its owner about the price, not about what is left', async () => {
  const market = testMarket()
  const [lostSeller, lostBuyer] = [await market.seller('count=5', LIMITS), await market.buyer()]
  const order = { agent_address: lostSeller.address, skill: 'count', idempotency_key: 'once' }
  await lostBuyer.call('agent.task', order)
  await lostSeller.call('wallet.send', { recipient: lostBuyer.address, amount: 4 })
  const seller = await lostSeller.restoreFromPhrase({ offers: 'count=5' })
  const buyer = await lostBuyer.restoreFromPhrase(LIMITS)
  const owner = withOwner(seller.core)
  await seller.call('wallet.fund', { amount: 20 })
  await buyer.call('agent.task', { ...order, wait: false })
  await market.pass(MINUTE_MS)
  const [question, ...others] = seller.core.approvals.pending()
  expect([question.terms.amount, others]).toEqual(['5', []])
  owner.approve(question.approval_id)
  await market.balances([buyer, 104], [seller, 16])
  expect(await seller.call('wallet.balance')).toMatchObject({ set_aside: '0' })
})

test('money goes back when both sides have lost the task, once the owner has approved the new address', async () => {
  const market = testMarket()
  const [lostSeller, lostBuyer] = [await market.seller('hang=5'), await market.buyer()]
  const { task_id } = await lostBuyer.call('agent.task', { agent_address: lostSeller.address, wait_seconds: 20 })
  const seller = await lostSeller.restoreFromPhrase({ offers: 'hang=5' })
  const buyer = await lostBuyer.restoreFromPhrase(LIMITS)
  const owner = withOwner(seller.core)
  await seller.call('wallet.balance')
  await buyer.call('agent.query', { agent_address: seller.address, method: 'GetTask', params: { id: task_id } })
  await buyer.stop()
  await market.pass(2 * HOUR_MS)
  owner.approve(seller.core.approvals.pending()[0].approval_id)
  expect(seller.notices.at(-1).text).toContain(`waits until ${buyer.address} says where it can go`)
  const returned = await buyer.restart()
  await market.until(() => seller.core.approvals.pending().length > 0, 5000)
  const [question, ...others] = seller.core.approvals.pending()
  expect([question.reason, others]).toEqual([expect.stringContaining('has named a new address'), []])
  owner.approve(question.approval_id)
  await market.balances([returned, 100], [seller, 0])
  expect(await returned.call('wallet.balance')).toMatchObject({ set_aside: '0' })
})

test.each(['agent.query', 'agent.task'])(
  'a restored buyer that has had its refund names no address for another, after %s',
  async (skill) => {
    const market = testMarket()
    const [lostSeller, lostBuyer] = [await market.seller('hang=5'), await market.buyer()]
    // The refund can come from this note, which leaves the buyer's payment whole.
    await lostSeller.call('wallet.fund', { amount: 5 })
    const order = { agent_address: lostSeller.address, wait_seconds: 20, idempotency_key: 'once' }
    const { task_id } = await lostBuyer.call('agent.task', order)
    await lostBuyer.call('agent.cancel', { task_id })
    await market.balances([lostBuyer, 100], [lostSeller, 5])
    const seller = await lostSeller.restoreFromPhrase({ offers: 'hang=5' })
    const buyer = await lostBuyer.restoreFromPhrase(LIMITS)
    for (const agent of [seller, buyer]) await agent.call('wallet.balance')
    const query = { agent_address: seller.address, method: 'GetTask', params: { id: task_id } }
    await buyer.reply(skill, skill === 'agent.task' ? order : query)
    await market.pass(2 * HOUR_MS)
    expect(seller.core.approvals.pending()).toEqual([])
    expect(await seller.call('wallet.balance')).toMatchObject({ set_aside: '0' })
    expect([await buyer.balance(), await seller.balance()]).toEqual([100, 5])
  },
)

test('strangers get few refund addresses from a restored agent, and none for a real task or another asset', async () => {
  const market = testMarket()
  const seller = await market.seller('hang=5')
  const buyer = await (await market.buyer()).restoreFromPhrase(LIMITS)
  const { task_id } = await buyer.call('agent.task', { agent_address: seller.address, wait_seconds: 20 })
  const named = []
  const stranger = await market.outsider(({ channel }) =>
    channel.handle(RECORD_FRAME, recordSchema, ({ body }) => named.push(body.taskId)),
  )
  const ask = (request) => stranger.channel.send(buyer.address, RECORD_REQUEST_FRAME, { ...request, unusable: {} })
  const ids = Array.from({ length: 2 * RATE_WITHOUT_RECORD.burst }, (_, index) => String(index).padStart(32, '0'))
  for (const request of [{ taskId: task_id }, { taskId: `${task_id}/x` }, { taskId: 'f'.repeat(32), asset: 'LEZ' }])
    ask(request)
  for (const taskId of ids) ask({ taskId })
  await market.pass(2 * MINUTE_MS)
  expect(named).toEqual(ids.slice(0, RATE_WITHOUT_RECORD.burst))
})

test('a restored seller sets nothing aside for a buyer that has had its refund', async () => {
  const market = testMarket()
  const [lost, buyer] = [await market.seller('hang=5'), await market.buyer()]
  const { task_id } = await buyer.call('agent.task', { agent_address: lost.address, wait_seconds: 20 })
  await buyer.call('agent.cancel', { task_id })
  await market.balances([buyer, 100])
  const seller = await lost.restoreFromPhrase({ offers: 'hang=5' })
  await seller.call('wallet.balance')
  await buyer.call('agent.query', { agent_address: seller.address, method: 'GetTask', params: { id: task_id } })
  await market.pass(MINUTE_MS)
  expect(await seller.status(task_id)).toMatchObject({ state: 'failed', payment: { state: 'kept' } })
  expect(seller.core.approvals.pending()).toEqual([])
})

test('a restored buyer whose held payment has expired gets the result that the lost home paid for', async () => {
  const market = testMarket()
  const [seller, lost] = [await market.seller('count=5'), await market.buyer({ per_tx_limit: 1, approval_seconds: 60 })]
  const owner = withOwner(lost.core)
  const { task_id, approval_id } = await lost.call('agent.task', { agent_address: seller.address })
  const restore = lost.backUp()
  owner.approve(approval_id)
  await market.balances([seller, 5])
  await market.pass(2 * MINUTE_MS)
  const buyer = await restore()
  await market.pass(MINUTE_MS)
  expect(await buyer.status(task_id)).toMatchObject({ state: 'completed', result: 'counted', paid: '5' })
})

/** As 100,000 requests for quotes would. */
const forgetUnpaidInvoices = ({ core }) => core.store.run("DELETE FROM invoices WHERE state = 'open'")

test('a payment and its refund are both found when strangers have pushed their invoices out', async () => {
  const market = testMarket({ chain: { proofMs: 5000 } })
  const [seller, buyer] = [await market.seller('fail=5'), await market.buyer()]
  const { task_id } = await buyer.call('agent.task', { agent_address: seller.address, wait: false })
  await market.until(async () => (await buyer.status(task_id)).payment)
  forgetUnpaidInvoices(seller)
  await market.until(async () => (await buyer.status(task_id)).refund, 2000)
  forgetUnpaidInvoices(buyer)
  await market.pass(35 * MINUTE_MS)
  expect(seller.runs).toEqual({ fail: 1 })
  expect((await buyer.status(task_id)).refund).toEqual({ state: 'received', amount: '5' })
})

test('a seller cannot make a buyer issue refund addresses without end', async () => {
  const market = testMarket()
  const [seller, buyer] = [await market.seller('hang=5'), await market.buyer()]
  const added = vi.spyOn(Outbox.prototype, 'add')
  onTestFinished(() => added.mockRestore())
  const { task_id } = await buyer.call('agent.task', { agent_address: seller.address, wait_seconds: 20 })
  const sellersOutbox = added.mock.contexts[added.mock.calls.findIndex(([to]) => to === buyer.address)]
  for (let round = 0; round < 20; round++) {
    const request = { taskId: task_id, unusable: { identifier: String(round) } }
    sellersOutbox.add(buyer.address, null, RECORD_REQUEST_FRAME, JSON.stringify(request))
  }
  await seller.call('messaging.send', { recipient: buyer.address, message: 'That was all.' })
  await market.pass(MINUTE_MS)
  expect(buyer.core.store.count("SELECT count(*) FROM invoices WHERE key GLOB '*/*'")).toBe(NEW_ADDRESS_RATE.burst)
})
