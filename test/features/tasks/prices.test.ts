import { describe, expect, test } from 'vitest'
import { DAY_MS, HOUR_MS, MINUTE_MS } from '../../../src/base/async/clock.ts'
import { PAYMENT } from '../../../src/features/tasks/protocol/payment-extension.ts'
import { testNetwork } from '../../support/agents.ts'
import { tempDir } from '../../support/core.ts'
import { testMarket } from '../../support/market.ts'
import { script, writeFiles } from '../../support/skills.ts'

/** The seller's skill `priced` costs `price`, at most 20, and reports `used`. */
async function trade(hasTab, offers = 'priced=20') {
  const market = testMarket({ chain: { proofMs: 2000 } })
  const [seller, buyer] = [await market.seller(offers), await market.buyer()]
  const agent_address = seller.address
  if (hasTab) await buyer.call('tab.open', { agent_address, amount: 50 })
  const hire = (params, more = {}) => buyer.call('agent.task', { agent_address, params, ...more })
  async function expectCost(cost, payee = seller) {
    if (hasTab) expect(await buyer.call('tab.close', { agent_address })).toMatchObject({ spent: String(cost) })
    await market.balances([buyer, 100 - cost], [payee, cost])
    expect((await payee.call('wallet.balance')).available).toBe(String(cost))
    expect(buyer.notices.filter(({ kind }) => /refund|receipt|disputed/.test(kind))).toEqual([])
  }
  return { market, seller, buyer, hire, expectCost }
}

describe.each([
  ['on a tab', true],
  ['with a payment for each task', false],
])('%s', (_, hasTab) => {
  test('a task costs its quote, or what its meter says if that is less, and never more than max_price', async () => {
    const { seller, hire, expectCost } = await trade(hasTab)
    const cost = async (...order) => (await hire(...order)).receipt.amount
    expect(await cost({ price: 7 })).toBe('7')
    expect(await cost({ price: 7 }, { max_price: 7 })).toBe('7')
    expect(await cost({ price: 9, used: 4 })).toBe('4')
    expect(await cost({ price: 3, used: 400 })).toBe('3')
    expect(await cost({ price: 3, used: 0 })).toBe('0')
    expect(await hire({ price: 0 })).toMatchObject({ state: 'completed', paid: '0' })
    const refused = { state: 'rejected', code: 'limit_exceeded', paid: '0', error: expect.stringContaining('costs') }
    expect(await hire({ price: 8 }, { max_price: 7 })).toMatchObject(refused)
    expect(await hire({ price: 21 }, { max_price: 40 })).toMatchObject(refused)
    expect(seller.runs.priced).toBe(6)
    await expectCost(21)
  })

  test('a stream that has been charged for is not taken for free by a cancellation or a time-out', async () => {
    const { market, buyer, hire, expectCost } = await trade(hasTab, 'count=20')
    const stream = { to: 3, everyMs: 20_000 }
    async function cancelAfterAChunk(params) {
      const { task_id } = await hire(params, { wait: false })
      await market.until(async () => (await buyer.status(task_id)).chunks > 0, 500)
      await market.run(buyer.begin('agent.cancel', { task_id }), 500)
      return task_id
    }
    const ids = [
      await cancelAfterAChunk(stream),
      await cancelAfterAChunk({ ...stream, each: 2 }),
      (await hire({ ...stream, each: 1 }, { timeout_seconds: 30, wait: false })).task_id,
    ]
    await market.pass(2 * MINUTE_MS)
    expect(await Promise.all(ids.map((id) => buyer.status(id)))).toMatchObject([
      { state: 'canceled' },
      { state: 'completed', result: 'counted', receipt: { amount: '6' } },
      { state: 'completed', result: 'counted', receipt: { amount: '3' } },
    ])
    await expectCost(9)
  })

  test('a seller that is killed while it works out a price does so again', async () => {
    const { market, seller, buyer, hire, expectCost } = await trade(hasTab)
    const { task_id } = await hire({ price: 6, priceMs: 10_000 }, { wait_seconds: 5 })
    await seller.crash()
    const restarted = await seller.restart()
    await market.until(async () => (await buyer.status(task_id)).state === 'completed', 500)
    await expectCost(6, restarted)
  })
})

describe('the change from a metered task', () => {
  test('is owed until it arrives, and is sent once by a seller that is restored in between', async () => {
    const { market, seller, buyer, hire, expectCost } = await trade(false)
    const restore = seller.backUp()
    await seller.call('meta.configure', { key: 'paused', value: true })
    const task = await hire({ price: 9, used: 4 })
    await market.pass(5000)
    expect(await buyer.status(task.task_id)).toMatchObject({ paid: '9', refund: { state: 'owed', amount: '5' } })
    const restored = await restore()
    await market.pass(35 * MINUTE_MS)
    await expectCost(4, restored)
    expect((await buyer.status(task.task_id)).refund).toEqual({ state: 'received', amount: '5' })
  })

  /** The seller completes a task that costs 4 of the 9 paid, and nothing that it says from then on arrives. */
  async function completeUnheard({ market, seller, buyer, hire }) {
    const { task_id } = await hire({ price: 9, used: 4 }, { wait: false })
    await market.until(async () => (await buyer.status(task_id)).payment?.state === 'pending')
    market.local.delivery.blocks = (from) => from === seller.address
    await market.pass(MINUTE_MS)
    expect(await seller.status(task_id)).toMatchObject({ state: 'completed' })
    return task_id
  }

  test('waits for the result to arrive, so a seller that is lost before then refunds the whole price', async () => {
    const parties = await trade(false)
    const { market, seller, buyer, expectCost } = parties
    const restore = seller.backUp()
    const id = await completeUnheard(parties)
    const restored = await restore()
    market.local.delivery.blocks = () => false
    await market.pass(35 * MINUTE_MS)
    expect(await buyer.status(id)).toMatchObject({ state: 'failed', refund: { state: 'received', amount: '9' } })
    await expectCost(0, restored)
  })

  test('follows the result when both sides were killed before that arrived', async () => {
    const parties = await trade(false)
    const { market, seller, buyer } = parties
    const id = await completeUnheard(parties)
    await seller.crash()
    await buyer.crash()
    market.local.delivery.blocks = () => false
    const [payee, payer] = [await seller.restart(), await buyer.restart()]
    await market.pass(35 * MINUTE_MS)
    expect(await payer.status(id)).toMatchObject({ state: 'completed', refund: { state: 'received', amount: '5' } })
    await market.balances([payer, 96], [payee, 4])
  })

  test('is sent once by a seller that is restored to when it was waiting', async () => {
    const parties = await trade(false)
    const { market, seller, expectCost } = parties
    await completeUnheard(parties)
    const restore = seller.backUp()
    market.local.delivery.blocks = () => false
    await market.pass(35 * MINUTE_MS)
    await expectCost(4)
    const restored = await restore()
    await market.pass(MINUTE_MS)
    await expectCost(4, restored)
    expect((await restored.call('meta.status')).tasks.served_open).toBe(0)
  })

  test('is sent by a seller that is restored to before it had named its price', async () => {
    const { market, seller, buyer, hire, expectCost } = await trade(false)
    const { task_id } = await hire({ price: 9, used: 4, priceMs: 5000 }, { wait_seconds: 2 })
    const restore = seller.backUp()
    await seller.call('meta.configure', { key: 'paused', value: true })
    await market.until(async () => (await buyer.status(task_id)).state === 'completed', 500)
    await expectCost(4, await restore())
  })

  test("is sent by a restored seller that hears the buyer's word before its wallet sees the payment", async () => {
    const { market, seller, buyer, hire, expectCost } = await trade(false)
    const { task_id } = await hire({ price: 9, used: 4 }, { wait: false })
    await market.until(async () => (await buyer.status(task_id)).payment?.state === 'pending')
    const restore = seller.backUp()
    await seller.call('meta.configure', { key: 'paused', value: true })
    await market.until(async () => (await buyer.status(task_id)).state === 'completed', 500)
    market.local.chain.isReachable = false
    const restored = await restore()
    await market.pass(10_000)
    market.local.chain.isReachable = true
    await expectCost(4, restored)
  })

  test('is sent by a seller that comes back with only its phrase when it is long overdue', async () => {
    const { market, seller, buyer, hire } = await trade(false)
    await seller.call('meta.configure', { key: 'paused', value: true })
    const { task_id } = await hire({ price: 9, used: 4 })
    await market.pass(2 * HOUR_MS)
    expect((await buyer.status(task_id)).refund.state).toBe('overdue')
    const restored = await seller.restoreFromPhrase({ offers: 'priced=20' })
    await market.pass(5 * HOUR_MS)
    await market.balances([buyer, 96], [restored, 4])
  })

  test('comes back in full when the payments were made together', async () => {
    const { market, seller, buyer, expectCost } = await trade(false)
    const hire = (used) => buyer.begin('agent.task', { agent_address: seller.address, params: { price: 9, used } })
    await market.run(Promise.all([1, 2, 3, 4, 9].map(hire)))
    await expectCost(19)
    expect(buyer.core.counters.get('wallet_transactions')).toBeLessThan(5)
  })

  test('reaches a buyer that knows of none after a day, with a receipt for what it paid', async () => {
    const market = testMarket()
    const [seller, plain] = [await market.seller('priced=20'), await market.outsider()]
    const refundTo = plain.payments.invoicing.invoice('back', seller.address, 'a refund')
    const metadata = { [PAYMENT.terms]: { network: 'local', maxAmount: '20', refundTo } }
    const message = { messageId: 'm', role: 'ROLE_USER', parts: [{ data: { price: 9, used: 4 } }], metadata }
    const { task } = (await plain.request(seller, 'SendMessage', { message })).result
    const [{ payTo, maxAmountRequired }] = task.status.message.metadata[PAYMENT.required].accepts
    const { npk, vpk, identifier } = payTo
    const payment = { key: 'k', amount: BigInt(maxAmountRequired), recipient: seller.address, purpose: 'a task' }
    const caller = { kind: 'operator', door: 'cli' }
    plain.payments.pay({ ...payment, invoice: { npk, vpk, identifier }, caller, authorised: true })
    await market.balances([seller, 9])
    await seller.stop()
    await market.clock.advance(DAY_MS)
    await market.balances([await seller.restart(), 4])
    const { status } = (await plain.request(seller, 'GetTask', { id: task.id })).result
    expect(status.message.metadata[PAYMENT.receipts]).toMatchObject([{ amount: '9' }])
  })
})

test('a script, a wrapped command and a skill of the library each name a price and report their use', async () => {
  const input = { type: 'object', properties: { text: { type: 'string' } } }
  const wrapped = { description: 'A test.', input, stdin: 'text' }
  const price = "price({ text }, { badInput }) { if (!text) throw badInput('It is empty.'); return text.length },"
  const skills_dir = writeFiles(tempDir(), {
    'script.mjs': script('script', 'context.charge(params.text.length - 1); return 1', price),
    'wrong.mjs': script('wrong', 'return 1', 'price: () => 0.5,'),
    'sized.json': { ...wrapped, name: 'sized', command: ['cat'], price: { base: 1, each: 2, bytes: 4, of: 'text' } },
    'output.json': { ...wrapped, name: 'output', command: ['head', '-c', '3'], meter: { each: 1, bytes: 1 } },
    'field.json': { ...wrapped, name: 'field', command: ['cat'], output: 'json', meter: { field: 'cost' } },
  })
  const library = {
    name: 'library',
    description: 'A test.',
    price: async () => 9n,
    run: (_, context) => context.charge('8'),
  }
  const names = ['script', 'wrong', 'sized', 'output', 'field', 'library']
  const network = testNetwork()
  const offers = names.map((name) => `${name}=20`).join()
  const settings = { skills_dir, offers, trusted_commands: 'sized,output,field' }
  const seller = await network.agent({ settings, skills: [library] })
  const buyer = await network.agent({ fund: '100', settings: { per_tx_limit: 100 } })
  await buyer.call('tab.open', { agent_address: seller.address, amount: 100 })
  const hire = (skill, text) => buyer.call('agent.task', { agent_address: seller.address, skill, params: { text } })

  expect(await hire('script', 'hello')).toMatchObject({ paid: '4' })
  expect(await hire('script', '')).toMatchObject({ state: 'failed', error: expect.stringContaining('It is empty.') })
  expect(await hire('wrong', 'hello')).toMatchObject({ state: 'failed', paid: '0' })
  expect(await hire('sized', 'héllo')).toMatchObject({ paid: '5' })
  expect(await hire('output', 'hello')).toMatchObject({ paid: '3' })
  expect(await hire('field', '{"cost":6}')).toMatchObject({ paid: '6' })
  expect(await hire('library', 'hello')).toMatchObject({ paid: '8' })
})
