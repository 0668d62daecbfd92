import { describe, expect, test } from 'vitest'
import { HOUR_MS, MINUTE_MS } from '../../../src/base/async/clock.ts'
import { operator, withOwner } from '../../support/core.ts'
import { proofsOf, tabMarket } from '../../support/tabs.ts'

describe('a tab', () => {
  test('pays for many tasks with two proofs, and returns the rest', async () => {
    const { market, seller, buyer, open, hire, close } = await tabMarket()
    expect(await open(50)).toMatchObject({ state: 'open', deposited: '50', available: '50' })
    const tasks = await market.run(Promise.all(Array.from({ length: 6 }, () => hire.begin('agent.echo'))))
    expect(tasks.map(({ state, paid }) => `${state} ${paid}`)).toEqual(Array(6).fill('completed 5'))
    expect(tasks.map(({ receipt }) => Number(receipt.tab.total)).sort((a, b) => a - b)).toEqual([5, 10, 15, 20, 25, 30])
    expect(await seller.call('wallet.balance')).toMatchObject({ balance: '50', available: '0' })

    expect(await close()).toMatchObject({ state: 'closed', spent: '30', returned: '20', owed: '0' })
    await market.balances([buyer, 70], [seller, 30])
    expect(await seller.call('wallet.balance')).toMatchObject({ available: '30', set_aside: '0' })
    expect(proofsOf(buyer) + proofsOf(seller)).toBe(2)
  })

  test('takes no more network messages for its tasks than free ones do', async () => {
    const { market, buyer, seller, open } = await tabMarket()
    const free = await market.seller('agent.echo=0')
    await open(50)
    const seen = await market.local.delivery.capture()
    async function messagesFor({ address }, count) {
      const before = seen.length
      for (let n = 0; n < count; n++) await buyer.call('agent.task', { agent_address: address, skill: 'agent.echo' })
      await market.pass(20_000)
      return seen.length - before
    }
    for (const warmed of [free, seller]) await messagesFor(warmed, 1)
    const forFree = await messagesFor(free, 8)
    expect(forFree).toBeGreaterThanOrEqual(16)
    expect(await messagesFor(seller, 8)).toBeLessThanOrEqual(forFree)
  })

  test("counts each completed task in its contact's budget, and not the deposit too", async () => {
    const { market, buyer, seller, open, hire } = await tabMarket()
    const owner = withOwner(buyer.core)
    await buyer.call('meta.configure', { key: 'budgets', value: [{ contact: seller.address, amount: 12 }] })
    await open(12)
    await market.run(buyer.core.gate.call(owner.caller, 'tab.open', { agent_address: seller.address, amount: 30 }))
    for (const skill of ['agent.echo', 'fail', 'agent.echo']) expect((await hire(skill)).tab_id).toBeDefined()
    expect(await hire('agent.echo')).toMatchObject({ status: 'needs_owner_approval' })
  })

  test('gives each task a line in both histories, and counts only the deposit in the period', async () => {
    const { seller, buyer, open, hire } = await tabMarket()
    await open(50)
    const { task_id } = await hire('agent.echo')
    const lines = async (who) => (await who.call('wallet.history')).transactions
    expect((await lines(buyer)).slice(0, 2)).toMatchObject([
      { direction: 'out', state: 'on_tab', amount: '5', purpose: expect.stringContaining(task_id) },
      { direction: 'out', state: 'executed', amount: '50' },
    ])
    expect(await lines(seller)).toMatchObject([
      { direction: 'in', state: 'on_tab', amount: '5', from: buyer.address },
      { direction: 'in', state: 'executed', amount: '50', from: buyer.address },
    ])
    expect((await buyer.call('meta.status')).spent_in_period).toBe('50')
  })

  test("is as it was, with its task and the buyer's record, after work that is rolled back", async () => {
    const { market, buyer, seller, open, hire } = await tabMarket()
    await open(20)
    const { task_id } = await hire('hang', { wait: false })
    await market.pass(1000)
    const books = () =>
      Promise.all([
        seller.call('tab.list', { role: 'seller' }),
        seller.call('agent.task_status', { task_id }),
        seller.call('agent.records'),
      ])
    const before = await books()
    const cancelAndFail = () => {
      void seller.core.gate.invoke(operator, 'agent.cancel', { task_id })
      throw new Error('No.')
    }
    expect(() => seller.core.store.atomically(cancelAndFail)).toThrow('No.')
    expect(await books()).toEqual(before)
    expect(await buyer.call('agent.cancel', { task_id })).toMatchObject({ state: 'canceled' })
    expect(await books()).not.toEqual(before)
  })

  test('takes a failed, a canceled and a refused task off the total', async () => {
    const { market, buyer, seller, open, hire, close, tab } = await tabMarket()
    await open(20)
    const hanging = await hire('hang', { wait: false })
    expect(await hire('fail')).toMatchObject({ state: 'failed', paid: '0' })
    expect(await hire('nap', { params: { text: 1 } })).toMatchObject({ state: 'rejected', paid: '0' })
    expect(await hire('agent.echo')).toMatchObject({ state: 'completed' })
    expect(await tab()).toMatchObject({ spent: '5', reserved: '5', available: '10' })
    await buyer.call('agent.cancel', { task_id: hanging.task_id })
    expect(await close()).toMatchObject({ spent: '5', reserved: '0', returned: '15' })
    await market.balances([buyer, 95], [seller, 5])
  })

  test('frees the price of a task that a stopped seller never got', async () => {
    const { market, seller, open, hire, tab } = await tabMarket()
    await open(20)
    await seller.stop()
    expect(await hire('agent.echo', { timeout_seconds: 5 })).toMatchObject({ state: 'failed', code: 'timeout' })
    await market.pass(MINUTE_MS)
    await seller.restart()
    await market.until(async () => (await tab()).reserved === '0', 1000)
    expect(await hire('agent.echo')).toMatchObject({ state: 'completed', tab_id: (await tab()).tab_id })
  })

  test('closes only once its open tasks have ended', async () => {
    const { market, buyer, seller, open, hire, close } = await tabMarket()
    await open(20)
    const { task_id } = await hire('nap', { params: { ms: 20_000 }, wait: false })
    expect(await close()).toMatchObject({ state: 'closed', spent: '5', returned: '15' })
    expect(await buyer.status(task_id)).toMatchObject({ state: 'completed', paid: '5' })
    await market.balances([buyer, 95], [seller, 5])
    expect(buyer.notices.map(({ kind }) => kind)).not.toContain('tab_disputed')
  })

  test('is topped up, frees a deposit that is used up, and leaves a task that does not fit to its own payment', async () => {
    const { market, seller, buyer, open, hire, close } = await tabMarket()
    const { tab_id } = await open(7)
    expect((await hire('agent.echo')).tab_id).toBe(tab_id)
    expect(await hire('agent.echo')).not.toHaveProperty('tab_id', tab_id)
    expect(await open(10)).toMatchObject({ tab_id, deposited: '17', available: '12' })
    expect((await hire('agent.echo')).tab_id).toBe(tab_id)
    expect(await seller.call('wallet.balance')).toMatchObject({ available: '12', set_aside: '10' })
    expect(await close()).toMatchObject({ returned: '7' })
    await market.balances([buyer, 85], [seller, 15])
  })

  test('takes one deposit for one key', async () => {
    const { market, seller, buyer, open } = await tabMarket()
    await open(10, { idempotency_key: 'k' })
    expect(await open(10, { idempotency_key: 'k' })).toMatchObject({ deposited: '10' })
    await expect(open(11, { idempotency_key: 'k' })).rejects.toMatchObject({ code: 'conflict' })
    await market.balances([buyer, 90], [seller, 10])
  })

  test('holds a deposit over the limit, and gives no task more than the limit for one spend', async () => {
    const { market, buyer, open, hire, tab } = await tabMarket({ per_tx_limit: 4 })
    const owner = withOwner(buyer.core)
    const held = await open(50)
    expect(held).toMatchObject({ state: 'opening', status: 'needs_owner_approval' })
    owner.approve(held.approval_id)
    await market.until(async () => (await tab()).state === 'open')
    expect(await hire('agent.echo')).toMatchObject({ status: 'needs_owner_approval', paid: '0' })
    expect(await tab()).toMatchObject({ available: '50' })
  })

  test('pays for nothing while the agent is paused', async () => {
    const { buyer, open, hire } = await tabMarket()
    await open(50)
    await buyer.call('meta.configure', { key: 'paused', value: true })
    expect(await hire('agent.echo')).toMatchObject({ state: 'failed', code: 'paused' })
  })

  test('that is closed before its deposit lands returns all of it', async () => {
    const { market, seller, buyer, open, close } = await tabMarket()
    await open(50, { wait: false })
    await market.pass(500)
    expect(await close()).toMatchObject({ state: 'closed', returned: '50' })
    await market.balances([buyer, 100], [seller, 0])
  })

  test('closes by itself when it is idle, and when its seller says so', async () => {
    const { market, seller, buyer, open, hire, tab } = await tabMarket({ tab_idle_seconds: 600 })
    await open(50)
    await market.pass(8 * MINUTE_MS)
    await hire('agent.echo')
    await market.pass(6 * MINUTE_MS)
    expect(await tab()).toMatchObject({ state: 'open' })
    await market.pass(6 * MINUTE_MS)
    await market.balances([buyer, 95], [seller, 5])

    await open(50)
    await seller.call('tab.close', { agent_address: buyer.address, role: 'seller' })
    await market.balances([buyer, 95], [seller, 5])
    expect(await tab()).toMatchObject({ state: 'closed', returned: '50' })
  })

  test('shows the rest as owed, and tells the owner, when the seller is gone', async () => {
    const { market, seller, buyer, open, close } = await tabMarket()
    await open(50)
    await seller.stop()
    expect(await close({ wait: false })).toMatchObject({ state: 'closing', owed: '50' })
    await market.pass(3 * HOUR_MS)
    expect((await buyer.call('wallet.balance')).owed_to_us).toBe('50')
    expect(buyer.notices.filter(({ kind }) => kind === 'refund_overdue')).toHaveLength(1)
  })

  test('opens by itself within tab_budget, once the seller has a good record', async () => {
    const { market, buyer, hire, tab } = await tabMarket({ tab_budget: 30 })
    for (let n = 0; n < 3; n++) await hire('agent.echo')
    expect(await tab()).toBeUndefined()
    await hire('agent.echo')
    await market.until(async () => (await tab())?.state === 'open')
    expect(await tab()).toMatchObject({ deposited: '30' })
    for (let n = 0; n < 4; n++) expect((await hire('agent.echo')).tab_id).toBeDefined()
    await market.until(async () => (await tab()).deposited !== '30')
    expect(Number((await tab()).deposited) - Number((await tab()).spent)).toBeLessThanOrEqual(30)
    expect(buyer.core.approvals.pending()).toEqual([])
  })

  test('has a statement from either side that a stranger can check, and nobody can change', async () => {
    const { market, seller, buyer, open, hire } = await tabMarket()
    await open(50)
    await hire('agent.echo')
    await hire('agent.echo')
    const judge = await market.agent()
    const statements = [
      await buyer.call('tab.statement', { agent_address: seller.address }),
      await seller.call('tab.statement', { agent_address: buyer.address, role: 'seller' }),
    ]
    for (const statement of statements) {
      expect(await judge.call('tab.verify', { statement })).toMatchObject({
        buyer: buyer.address,
        seller: seller.address,
        buyer_signed: { total: '10', sequence: 2 },
        seller_signed: { deposited: '50', total: '10', closed: false },
      })
      const changes = [
        { voucher: { ...statement.voucher, total: '45' } },
        { balance: { ...statement.balance, deposited: '60' } },
        { receipt: { ...statement.receipt, tab: { ...statement.receipt.tab, total: '1' } } },
        { buyer: judge.address },
      ]
      for (const change of changes) {
        const reply = await judge.reply('tab.verify', { statement: { ...statement, ...change } })
        expect(reply).toMatchObject({ ok: false, code: 'forbidden' })
      }
    }
  })
})
