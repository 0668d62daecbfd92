import fc from 'fast-check'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import * as z from 'zod'
import { HOUR_MS, MINUTE_MS } from '../../../src/base/async/clock.ts'
import { Outbox } from '../../../src/core/channel/outbox.ts'
import { PAYMENT } from '../../../src/features/tasks/protocol/payment-extension.ts'
import * as wire from '../../../src/features/tasks/protocol/tab-extension.ts'
import { taskIdOf } from '../../../src/features/tasks/protocol/wire.ts'
import { restsOf } from '../../../src/features/tasks/tabs/tab.ts'
import { withOwner } from '../../support/core.ts'
import { testMarket } from '../../support/market.ts'
import { TAB_OFFERS, tabMarket } from '../../support/tabs.ts'

const STEPS = ['nothing', 'depositing', 'open', 'used', 'topped up', 'busy', 'closed'] as const

/** Takes a tab through its life as far as `lastStep`, on which two tasks of 5 complete, and calls `at` after each step. */
async function live(lastStep, at) {
  const world = await tabMarket()
  const { market, open, hire, close, tab } = world
  const steps = {
    nothing: () => world.buyer.call('agent.discover'),
    depositing: () => open(8, { wait: false }),
    open: () => market.until(async () => (await tab()).state === 'open', 500),
    used: () => hire('agent.echo'),
    'topped up': () => open(30).then(() => hire('agent.echo')),
    busy: () => hire('hang', { wait_seconds: 2, timeout_seconds: 1800 }),
    async closed() {
      const [{ task_id }] = (await world.agents.buyer.call('agent.tasks', { limit: 1 })).tasks
      await world.agents.buyer.call('agent.cancel', { task_id })
      await close()
    },
  }
  for (const step of STEPS.slice(0, STEPS.indexOf(lastStep) + 1)) {
    await steps[step]()
    await at(step, world)
  }
  return world
}

async function expectSettled({ market, agents: { buyer, seller } }) {
  await market.balances([buyer, 90], [seller, 10])
  expect(await seller.call('wallet.balance')).toMatchObject({ available: '10' })
  expect(await buyer.call('wallet.balance')).toMatchObject({ available: '90', owed_to_us: '0' })
  expect(seller.core.approvals.pending()).toEqual([])
  expect(buyer.notices.map(({ kind }) => kind)).not.toContain('tab_disputed')
  expect((await buyer.call('meta.status')).tasks.hired_open).toBe(0)
}

test('a rest that a lost seller made too small is made up once its owner agrees', async () => {
  const world = await live('used', () => {})
  const { market, agents, hire } = world
  const owner = withOwner(agents.seller.core)
  await world.open(30)
  await hire('agent.echo')
  const restore = agents.seller.backUp()
  market.local.delivery.blocks = (from) => from === agents.seller.address
  await hire('agent.echo', { wait_seconds: 5 })
  await agents.seller.call('tab.close', { agent_address: agents.buyer.address, role: 'seller', wait: false })
  await market.balances([agents.buyer, 85])
  await agents.seller.stop()
  market.local.delivery.blocks = () => false
  agents.seller = await restore()

  await market.pass(2 * MINUTE_MS)
  const [{ approval_id, terms }] = agents.seller.core.approvals.pending()
  expect(terms.amount).toBe('5')
  owner.approve(approval_id, agents.seller.core)
  await expectSettled(world)
})

test.each(['buyer', 'seller'])('a tab loses nothing when its %s is killed after each step', async (side) => {
  const world = await live('closed', async (_, { agents }) => {
    await agents[side].crash()
    agents[side] = await agents[side].restart()
  })
  await expectSettled(world)
})

describe('after a restore from a backup, a tab closes at what was really spent', () => {
  test.each([
    ['seller', 'nothing', 'busy'],
    ['seller', 'depositing', 'busy'],
    ['seller', 'used', 'busy'],
    ['seller', 'busy', 'busy'],
    ['seller', 'depositing', 'closed'],
    ['seller', 'busy', 'closed'],
    ['buyer', 'depositing', 'topped up'],
    ['buyer', 'used', 'topped up'],
    ['buyer', 'busy', 'closed'],
    ['buyer', 'open', 'closed'],
  ])('the %s, from "%s" after "%s"', async (side, backupStep, lastStep) => {
    let restore = async () => undefined
    const world = await live(lastStep, (step, { agents }) => {
      if (step === backupStep) restore = agents[side].backUp()
    })
    world.agents[side] = await restore()
    await world.market.pass(25 * MINUTE_MS)
    await expectSettled(world)
    expect(await world.tab()).toMatchObject({ state: 'closed', spent: '10' })
    const lines = (await world.agents.buyer.call('wallet.history')).transactions.filter(
      ({ state }) => state === 'on_tab',
    )
    expect(lines.reduce((sum, { amount }) => sum + Number(amount), 0)).toBe(10)
    expect(world.seller.runs.hang ?? 1).toBe(1)
  })
})

describe('after a restore from the phrase', () => {
  test('a seller refuses the next task, and returns the rest', async () => {
    const world = await live('topped up', () => {})
    world.agents.seller = await world.seller.restoreFromPhrase({ offers: TAB_OFFERS })
    await world.market.pass(MINUTE_MS)
    expect(await world.hire('agent.echo')).toMatchObject({ state: 'rejected', paid: '0' })
    await expectSettled(world)
  })

  test('a buyer gets the rest of a tab that it has forgotten', async () => {
    const world = await live('topped up', () => {})
    world.agents.buyer = await world.buyer.restoreFromPhrase({})
    await expect(world.close()).rejects.toThrow('has asked the seller to close')
    await expectSettled(world)
  })
})

test('a restored buyer that has spent from the rest of a forgotten deposit is owed nothing', async () => {
  const { market, agents, seller, open, close, tab } = await tabMarket({ per_tx_limit: 100 })
  await open(10)
  const restore = agents.buyer.backUp()
  await open(80)
  await close()
  await agents.buyer.call('wallet.send', { recipient: seller.address, amount: 50 })
  agents.buyer = await restore()
  await market.pass(MINUTE_MS)
  expect(await tab()).toMatchObject({ state: 'closed', deposited: '90', returned: '90', owed: '0' })
  expect(await agents.buyer.call('wallet.balance')).toMatchObject({ owed_to_us: '0' })
})

test('a restored buyer that repeats a key pays for neither the deposit nor the task again', async () => {
  const { market, agents, seller, open, hire, close } = await tabMarket()
  const restore = agents.buyer.backUp()
  await open(20, { idempotency_key: 'deposit' })
  await hire('agent.echo', { idempotency_key: 'task' })
  agents.buyer = await restore()
  await expect(open(20, { idempotency_key: 'deposit' })).rejects.toThrow('has been paid that deposit already')
  await open(20)
  expect(await hire('agent.echo', { idempotency_key: 'task' })).toMatchObject({ state: 'completed' })
  expect(await close()).toMatchObject({ spent: '0', returned: '20' })
  await market.balances([agents.buyer, 95], [seller, 5])
})

test.each([
  ['approve', 95, '5'],
  ['deny', 80, '20'],
])('a restored seller whose buyer is silent leaves the rest to its owner, who may %s', async (verdict, left, free) => {
  const { market, agents, buyer, open, hire } = await tabMarket()
  await open(20)
  await hire('agent.echo')
  await buyer.stop()
  const seller = await agents.seller.backUp()()
  const owner = withOwner(seller.core)
  await market.pass(1.1 * HOUR_MS)
  const [{ approval_id, terms }] = seller.core.approvals.pending()
  expect(terms).toMatchObject({ amount: '15', recipient: buyer.address })
  expect(await seller.call('wallet.balance')).toMatchObject({ available: '0' })
  if (verdict === 'approve') owner.approve(approval_id)
  else seller.core.approvals.deny(approval_id)
  await market.balances([seller, 100 - left])
  expect(await seller.call('wallet.balance')).toMatchObject({ available: free })
})

describe('a peer that lies', () => {
  test('as a buyer gets no work beyond its deposit, and no more back than it left', async () => {
    const market = testMarket()
    const seller = await market.seller(TAB_OFFERS)
    const heard = { invoices: [], balances: [] }
    const liar = await market.outsider(({ channel }) => {
      channel.handle(wire.DEPOSIT_INVOICE_FRAME, z.any(), ({ body }) => heard.invoices.push(body))
      channel.handle(wire.TAB_BALANCE_FRAME, z.any(), ({ body }) => heard.balances.push(body.balance))
    })
    const refundTo = liar.payments.invoicing.invoice('back', seller.address, 'the rest')
    const request = { nonce: 'a'.repeat(32), network: 'local', asset: 'LEZ', amount: '1000', refundTo }
    liar.channel.send(seller.address, wire.DEPOSIT_REQUEST_FRAME, request)
    await market.until(() => heard.invoices.length > 0)
    const [{ payTo, slip }] = heard.invoices
    const tabId = slip.depositId
    const parties = { tabId, buyer: liar.address, provider: seller.address, network: 'local', asset: 'LEZ' }
    const sign = (fields) => wire.signOnTab(liar.core.identity, 'voucher', parties, fields)
    let count = 0
    const hire = async (sequence, total, change = {}) => {
      const messageId = `m${++count}`
      const taskId = taskIdOf(liar.address, seller.address, messageId)
      const voucher = { ...sign({ sequence, taskId, amount: '5', total }), tabId, ...change }
      const metadata = { skill: 'agent.echo', [PAYMENT.voucher]: voucher }
      const message = { messageId, role: 'ROLE_USER', parts: [{ text: 'hi' }], metadata }
      const { result, error } = await liar.request(seller, 'SendMessage', { message })
      return error?.code ?? result.task.status.state
    }
    expect(await hire(1, '5')).toBe(wire.TAB_REFUSED_CODE)
    const caller = { kind: 'operator', door: 'cli' }
    const payment = { key: 'short', invoice: payTo, amount: 12n, recipient: seller.address, purpose: 'a deposit' }
    liar.payments.pay({ ...payment, caller, authorised: true })
    await market.until(() => heard.balances.length > 0, 1000)
    expect(heard.balances).toMatchObject([{ deposited: '12' }])

    expect(await hire(1, '5')).toBe('TASK_STATE_COMPLETED')
    for (const lie of [
      [1, '10'],
      [2, '5'],
      [2, '15'],
      [2, '11', { total: '10' }],
    ]) {
      expect(await hire(...lie)).toBe(wire.TAB_REFUSED_CODE)
    }
    const spent = sign({ sequence: 1, amount: '0', total: '0' })
    const record = { tabId, asset: 'LEZ', close: true, spent, deposits: [{ slip, refundTo }] }
    for (let n = 0; n < 2; n++) liar.channel.send(seller.address, wire.TAB_RECORD_FRAME, record)
    await market.balances([seller, 5])
    expect(liar.payments.invoicing.received('back')).toBe(7n)
    expect(await hire(2, '10')).toBe(wire.TAB_REFUSED_CODE)
  })

  test('as a seller is shown to owe what it kept beyond the total that the buyer signed', async () => {
    const { market, seller, buyer, open, hire, tab } = await tabMarket()
    const { tab_id: tabId } = await open(50)
    await hire('agent.echo')
    const parties = { tabId, buyer: buyer.address, provider: seller.address, network: 'local', asset: 'LEZ' }
    const forged = wire.signOnTab(seller.core.identity, 'voucher', parties, { sequence: 9, amount: '5', total: '50' })
    const cook = "UPDATE a2a_tabs_given SET record = json_set(record, '$.total', '50', '$.voucher', json(?))"
    seller.core.store.run(cook, JSON.stringify(forged))
    await seller.stop()
    await (await seller.restart()).call('tab.close', { agent_address: buyer.address, role: 'seller' })
    await market.until(async () => (await tab()).state !== 'open')
    expect(await tab()).toMatchObject({ state: 'closing', spent: '5', owed: '45' })
    expect(buyer.notices.map(({ kind }) => kind)).toContain('tab_disputed')
  })

  test('as a seller is not owed for a task that was open at the close, and did not complete', async () => {
    const { market, seller, buyer, open, hire, tab } = await tabMarket()
    const { tab_id: tabId } = await open(20)
    const { task_id } = await hire('hang', { wait: false })
    const parties = { tabId, buyer: buyer.address, provider: seller.address, network: 'local', asset: 'LEZ' }
    const terms = { deposited: '30', total: '5', isClosed: true }
    const lie = JSON.stringify({ tabId, balance: wire.signOnTab(seller.core.identity, 'balance', parties, terms) })
    const { add } = Outbox.prototype
    const spy = vi.spyOn(Outbox.prototype, 'add').mockImplementation(function (to, device, kind, body, expiresAtMs) {
      return add.call(this, to, device, kind, kind === wire.TAB_BALANCE_FRAME ? lie : body, expiresAtMs)
    })
    onTestFinished(() => spy.mockRestore())
    await open(10)
    await market.until(async () => (await tab()).state === 'closing')
    expect(await tab()).toMatchObject({ spent: '5', owed: '25' })
    await buyer.call('agent.cancel', { task_id })
    expect(await tab()).toMatchObject({ spent: '0', owed: '30' })
  })
})

test('the rests of the deposits add up to what was neither spent nor kept for fees', () => {
  const amount = fc.bigInt(0n, 1000n)
  const property = fc.property(fc.array(fc.tuple(amount, amount)), amount, (pairs, total) => {
    const unspent = pairs.reduce((sum, [worth]) => sum + worth, 0n) - total
    const rests = restsOf(
      pairs.map(([worth, fee]) => ({ amount: worth + fee, slip: { fee: String(fee) } })),
      total,
    )
    expect(rests.reduce((sum, { rest }) => sum + rest, 0n)).toBe(unspent > 0n ? unspent : 0n)
  })
  fc.assert(property, { seed: 1 })
})
