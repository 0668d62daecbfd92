import { describe, expect, test } from 'vitest'
import { HOUR_MS, MINUTE_MS } from '../../../src/base/async/clock.ts'
import { withOwner } from '../../support/core.ts'
import { testMarket } from '../../support/market.ts'

const STEPS = ['before the request', 'quoted', 'paid', 'asking', 'answered once', 'ended'] as const

/** Takes a task of the skill `greet` through its life, as far as `lastStep`, and backs one side up at `backupStep`. */
async function trade(side, backupStep, lastStep, ending = 'completed') {
  const market = testMarket({ chain: { proofMs: 2000 } })
  const agents = { seller: await market.seller('greet=5'), buyer: await market.buyer() }
  const { seller, buyer } = agents
  const order = { agent_address: seller.address, skill: 'greet', idempotency_key: 'once', wait: false }
  const reaches = (wanted) => market.until(async () => wanted(await buyer.status(task_id)))
  let task_id = ''
  const steps = {
    'before the request': () => buyer.call('agent.discover'),
    async quoted() {
      task_id = (await buyer.call('agent.task', order)).task_id
      await reaches(({ payment }) => payment)
    },
    paid: () => reaches(({ paid }) => paid === '5'),
    asking: () => reaches(({ question }) => question === 'Your name?'),
    'answered once': () => buyer.call('agent.reply', { task_id, answer: 'Ada' }),
    async ended() {
      if (ending === 'completed') await buyer.call('agent.reply', { task_id, answer: 'Byron' })
      else await buyer.call('agent.cancel', { task_id })
      await market.balances([buyer, ending === 'completed' ? 95 : 100])
    },
  }
  let restore = async () => agents[side]
  for (const step of STEPS.slice(0, STEPS.indexOf(lastStep) + 1)) {
    await steps[step]()
    if (step === backupStep) restore = agents[side].backUp()
  }
  agents[side] = await restore()
  const settle = (ms = 20 * MINUTE_MS) => market.pass(ms)
  return { market, ...agents, order, task_id, settle }
}

describe('a restored seller', () => {
  test('refunds a buyer that paid after the backup and then cancels', async () => {
    const { market, seller, buyer, task_id } = await trade('seller', 'before the request', 'asking')
    await market.pass(10_000)
    expect(await buyer.call('agent.cancel', { task_id })).toMatchObject({ state: 'canceled' })
    await market.balances([buyer, 100], [seller, 0])
    expect((await buyer.status(task_id)).refund).toEqual({ state: 'received', amount: '5' })
  })

  test.each(STEPS.slice(0, -1))(
    'from %s refunds a buyer that is still waiting, and does not work again',
    async (step) => {
      const { market, seller, buyer, task_id, settle } = await trade('seller', step, 'answered once')
      await settle(35 * MINUTE_MS)
      await market.balances([buyer, 100], [seller, 0])
      expect(await buyer.status(task_id)).toMatchObject({ state: 'failed', refund: { state: 'received' } })
      expect(seller.runs).toEqual({ greet: 1 })
    },
  )

  test.each(['backup', 'phrase'])(
    'from the %s keeps the price of a result that crossed a cancellation',
    async (from) => {
      const market = testMarket()
      const [lost, buyer] = [await market.seller('nap=5'), await market.buyer()]
      const order = { agent_address: lost.address, params: { ms: 5000 }, wait_seconds: 2 }
      const { task_id } = await buyer.call('agent.task', order)
      const restore = from === 'backup' ? lost.backUp() : () => lost.restoreFromPhrase({ offers: 'nap=5' })
      market.local.delivery.blocks = (sender) => sender === buyer.address
      expect(await buyer.call('agent.cancel', { task_id })).toMatchObject({ state: 'completed' })
      const seller = await restore()
      market.local.delivery.blocks = () => false
      await market.pass(35 * MINUTE_MS)
      await market.balances([buyer, 95], [seller, 5])
      expect([(await seller.call('wallet.balance')).available, seller.core.approvals.count()]).toEqual(['5', 0])
    },
  )

  test('that has only its phrase refunds a buyer that is still waiting', async () => {
    const market = testMarket()
    const [lost, buyer] = [await market.seller('hang=5'), await market.buyer()]
    const { task_id } = await buyer.call('agent.task', { agent_address: lost.address, wait_seconds: 20 })
    const seller = await lost.restoreFromPhrase({ offers: 'hang=5' })
    await market.pass(35 * MINUTE_MS)
    await market.balances([buyer, 100], [seller, 0])
    expect(await buyer.status(task_id)).toMatchObject({ state: 'failed', refund: { state: 'received' } })
    expect(seller.runs).toEqual({ hang: 1 })
  })

  describe.each([
    ['completed', 5],
    ['canceled', 0],
  ])('whose task was %s since', (ending, earned) => {
    test.each(STEPS)('leaves the money where it is, from %s', async (step) => {
      const { market, seller, buyer, settle } = await trade('seller', step, 'ended', ending)
      await seller.call('wallet.fund', { amount: 20 })
      await settle(2 * HOUR_MS)
      await market.balances([buyer, 100 - earned], [seller, 20 + earned])
      expect((await seller.call('wallet.balance')).available).toBe(String(20 + earned))
      expect((await seller.call('meta.status')).tasks.served_open).toBe(0)
      expect(seller.core.approvals.pending()).toEqual([])
      expect(seller.runs).toEqual({ greet: 1 })
    })
  })

  test.each([
    ['approved', 100, '0'],
    ['denied', 95, '5'],
  ])('asks the owner when the buyer is silent, and follows a refund that is %s', async (verdict, left, available) => {
    const market = testMarket()
    const [seller, buyer] = [await market.seller('hang=5', { task_seconds: 86_400 }), await market.buyer()]
    const { task_id } = await buyer.call('agent.task', { agent_address: seller.address, wait_seconds: 20 })
    const owner = withOwner(seller.core)
    await buyer.stop()
    seller.core.restorations.note('copy')
    await market.pass(HOUR_MS + MINUTE_MS)
    expect(await seller.status(task_id)).toMatchObject({ state: 'failed', payment: { state: 'owed' } })
    expect(await seller.call('wallet.balance')).toMatchObject({ balance: '5', available: '0' })
    seller.core.approvals.withdraw(seller.core.approvals.pending()[0].approval_id)
    await seller.call('agent.cancel', { task_id })
    const [question] = seller.core.approvals.pending()
    if (verdict === 'approved') owner.approve(question.approval_id)
    else seller.core.approvals.deny(question.approval_id)
    await market.pass(MINUTE_MS)
    expect((await seller.call('wallet.balance')).available).toBe(available)
    await market.balances([await buyer.restart(), left])
  })
})

describe.each([
  ['completed', 5],
  ['canceled', 0],
])('a restored buyer whose task was %s since', (ending, spent) => {
  test.each(STEPS)('learns that and pays nothing more, from %s', async (step) => {
    const { market, seller, buyer, order, task_id, settle } = await trade('buyer', step, 'ended', ending)
    await buyer.call('agent.task', order)
    await settle()
    await market.balances([buyer, 100 - spent], [seller, spent])
    const task = await buyer.status(task_id)
    expect(task.state).toBe(ending)
    if (spent) expect(task).toMatchObject({ result: 'Hello, Ada Byron', paid: '5', receipt: { amount: '5' } })
    else expect(task.refund?.state ?? 'received').toBe('received')
    expect(seller.runs).toEqual({ greet: 1 })
  })
})

test('a buyer that has only its phrase gets the first result for a key, and pays nothing more', async () => {
  const market = testMarket()
  const [seller, lost] = [await market.seller('count=5'), await market.buyer()]
  const order = { agent_address: seller.address, idempotency_key: 'once' }
  const { task_id } = await lost.call('agent.task', order)
  const buyer = await lost.restoreFromPhrase({ per_tx_limit: 50, per_period_limit: 10_000 })
  expect(await buyer.call('agent.task', order)).toMatchObject({ task_id, result: 'counted', paid: '5' })
  await market.balances([buyer, 95], [seller, 5])
  expect(seller.runs).toEqual({ count: 1 })
})
