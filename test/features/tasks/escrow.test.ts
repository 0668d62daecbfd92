import { randomUUID } from 'node:crypto'
import { describe, expect, it } from 'vitest'
import { MINUTE_MS } from '../../../src/base/async/clock.ts'
import { depositNameOf } from '../../../src/features/tasks/escrow/terms.ts'
import { PAYMENT } from '../../../src/features/tasks/protocol/payment-extension.ts'
import { ESCROW_PROGRAM } from '../../../src/networks/embedded/chain/escrow-program.ts'
import { parseId } from '../../../src/networks/logos/wallet/ids.ts'
import { encodeCall } from '../../../src/networks/logos/wallet/programs/escrow-layout.ts'
import { operator } from '../../support/core.ts'
import { testMarket } from '../../support/market.ts'

const OFFERS = { 'agent.echo': 20, fail: 20, hang: 20, nap: 20, count: 20 }
const SELLING = { accept_escrow: true }
const PAST_THE_DEADLINE_MS = 15 * MINUTE_MS

async function trade(chain = {}) {
  const market = testMarket({ chain })
  const [seller, buyer] = [await market.seller(OFFERS, SELLING), await market.buyer()]
  const hire = (skill, more = {}) =>
    buyer.call('agent.task', { agent_address: seller.address, skill, escrow: true, timeout_seconds: 120, ...more })
  /** Resolves once the seller is at work. */
  async function begin(skill, params = {}) {
    const { task_id } = await hire(skill, { params, wait: false })
    await market.until(() => seller.runs[skill] === 1)
    return task_id
  }
  return { market, seller, buyer, hire, begin }
}

/** Hires as a buyer with none of our escrow code, which makes the program's calls itself and never has the result. */
async function depositByHand(market, seller, { skill, price, change = {}, maxFee = 0n }) {
  const buyer = await market.outsider()
  await market.run(buyer.begin('wallet.fund', { amount: String(price + 10n * maxFee) }))
  const { signer, public_account } = await market.run(buyer.begin('wallet.address'))
  const deadlineMs = Math.floor(market.clock.now()) + 60 * MINUTE_MS
  const refundTo = {
    scheme: 'lez-escrow',
    program: ESCROW_PROGRAM,
    buyer: parseId(signer),
    account: parseId(public_account),
    deadlineMs: String(deadlineMs),
  } as const
  const metadata = { skill, [PAYMENT.terms]: { network: 'local', maxAmount: String(price), refundTo } }
  const { result } = await buyer.request(seller, 'SendMessage', {
    message: { messageId: 'm', role: 'ROLE_USER', parts: [{ data: {} }], metadata },
  })
  const { id, status } = result.task
  const { provider, account } = status.message.metadata[PAYMENT.required].accepts[0].payTo
  const terms = { provider, payTo: account, refundTo: refundTo.account, amount: price, deadlineMs, ...change }

  async function submit(call, amount, rewrite = (instruction) => instruction) {
    const { accounts, instruction } = encodeCall(depositNameOf(id, refundTo), call)
    const key = randomUUID()
    const action = { kind: 'call', program: ESCROW_PROGRAM, accounts, instruction: rewrite(instruction) }
    const order = { key, action, amount, maxFee, recipient: '', purpose: '', skill: '' }
    buyer.payments.submit({ ...order, caller: operator, allowedBy: 'owner' })
    await market.until(() => buyer.payments.find(key).state !== 'pending')
    expect(buyer.payments.find(key)).toMatchObject({ state: 'executed' })
  }
  const withController = (instruction) => `${instruction.slice(0, -2)}01${terms.controller}`
  await submit({ name: 'open', terms }, terms.amount, terms.controller && withController)
  return { id, release: (amount) => submit({ name: 'release', deposit: { amount, released: 0n } }, 0n) }
}

describe('a task with escrow', () => {
  it('pays the seller once the buyer has the result, and gives a failed task back at once', async () => {
    const { market, seller, buyer, hire } = await trade()
    const task = await hire('agent.echo', { params: { text: 'hi' } })
    expect(task).toMatchObject({ state: 'completed', paid: '20', receipt: { amount: '20' } })
    await market.balances([buyer, 80], [seller, 20])
    const { task_id, state } = await hire('fail')
    await market.balances([buyer, 80], [seller, 20])
    expect([state, (await buyer.status(task_id)).refund]).toEqual(['failed', { state: 'received', amount: '20' }])
    expect(market.clock.elapsedMs()).toBeLessThan(2 * MINUTE_MS)
  })

  it('costs the buyer only fees if the seller vanishes for good, and counts them in the limits', async () => {
    const market = testMarket({ chain: { baseFee: 1n } })
    const limits = { per_tx_limit: 50_000_000, per_period_limit: 50_000_000 }
    const seller = await market.agent({ offers: { hang: 9_000_000, nap: 5 }, ...SELLING, ...limits }, '5000000')
    const buyer = await market.buyer(limits, '20000000')
    const order = { agent_address: seller.address, escrow: true, timeout_seconds: 60 }
    expect((await buyer.call('agent.task', { ...order, skill: 'nap' })).error).toMatch(/only from a price of/)
    const { task_id } = await buyer.call('agent.task', { ...order, skill: 'hang', wait: false })
    await market.until(() => seller.runs.hang === 1)
    await seller.crash()
    await market.pass(PAST_THE_DEADLINE_MS)
    const fees = (await buyer.call('wallet.history')).transactions.map(({ fee }) => Number(fee ?? 0)).filter(Boolean)
    expect(fees).toHaveLength(2)
    await market.balances([buyer, 20_000_000 - fees[0] - fees[1]])
    expect(await buyer.status(task_id)).toMatchObject({ state: 'failed', refund: { state: 'received' } })
    expect(JSON.stringify(await buyer.call('meta.status'))).toContain(
      `"spent_in_period":"${9_000_000 + fees[0] + fees[1]}"`,
    )
  })

  it('is not taken on before the seller has been able to read the fees', async () => {
    const market = testMarket({ chain: { baseFee: 1n } })
    const { chain } = market.local
    const sequencer = chain.sequencer.bind(chain)
    let isDown = false
    chain.sequencer = (body) => (isDown ? Promise.reject(new Error('down')) : sequencer(body))
    const [seller, buyer] = [await market.seller({ nap: 5 }), await market.buyer()]
    await seller.balance()
    isDown = true
    seller.core.settings.apply(SELLING)
    await market.pass(100)
    isDown = false
    await market.pass(5000)
    const task = await buyer.call('agent.task', { agent_address: seller.address, skill: 'nap', escrow: true })
    expect(task.error).toMatch(/only from a price of/)
  })

  it('is refused, with nothing paid, by a seller that has not opted in, by another program and on LEZ v0.2', async () => {
    const { market, seller, buyer, hire } = await trade()
    await buyer.call('meta.configure', { key: 'escrow_program', value: '11'.repeat(32) })
    expect((await hire('nap')).error).toMatch(/uses the escrow program/)
    await seller.call('meta.configure', { key: 'accept_escrow', value: false })
    expect((await hire('nap')).error).toMatch(/takes no escrow/)
    await market.balances([buyer, 100])
    await expect((await trade({ release: '0.4' })).hire('nap')).rejects.toThrow(/needs LEZ v0.3/)
  })

  it('holds a deposit over the limit for the owner', async () => {
    const { market, buyer, hire } = await trade()
    await buyer.call('meta.configure', { key: 'per_tx_limit', value: 19 })
    expect(await hire('nap')).toMatchObject({ status: 'needs_owner_approval' })
    await market.balances([buyer, 100])
  })

  it('pays a seller that delivered its result and was away until after the deadline', async () => {
    const { market, seller, buyer, begin } = await trade({ blockMs: 100 })
    const id = await begin('nap', { ms: 1000 })
    await seller.call('meta.configure', { key: 'paused', value: true })
    await market.pass(PAST_THE_DEADLINE_MS)
    await seller.call('meta.configure', { key: 'paused', value: false })
    await market.pass(10 * MINUTE_MS)
    await market.balances([buyer, 80], [seller, 20])
    expect((await buyer.status(id)).state).toBe('completed')
  })

  it('is delivered by a seller that was paused until just before the deadline, which says so once', async () => {
    const { market, seller, buyer, begin } = await trade({ blockMs: 100 })
    await begin('nap', { ms: 5000 })
    await buyer.crash()
    await seller.call('meta.configure', { key: 'paused', value: true })
    await market.pass(10 * MINUTE_MS)
    await seller.call('meta.configure', { key: 'paused', value: false })
    await market.pass(PAST_THE_DEADLINE_MS)
    await market.balances([seller, 20])
    expect(seller.notices.filter(({ kind }) => kind === 'spend_failed')).toHaveLength(1)
  })

  it('is no income once the buyer has taken it back', async () => {
    const { market, seller, buyer, begin } = await trade({ blockMs: 100 })
    const id = await begin('nap', { ms: 5000 })
    await seller.call('meta.configure', { key: 'paused', value: true })
    await buyer.crash()
    await market.pass(PAST_THE_DEADLINE_MS)
    await seller.stop()
    const restored = await buyer.restoreFromPhrase({})
    await market.pass(PAST_THE_DEADLINE_MS)
    const back = await seller.restart()
    await market.pass(MINUTE_MS)
    await market.balances([restored, 100], [back, 0])
    expect(await back.status(id)).toMatchObject({ state: 'completed', payment: { state: 'refunded' } })
    expect((await back.call('agent.accounts', { role: 'served' })).totals).toEqual([])
  })

  it('pays for a stream that outlasts the deadline, and gives the price back if that fails', async () => {
    const { market, seller, buyer, begin } = await trade()
    await begin('count', { to: 14, everyMs: MINUTE_MS, each: 1 })
    await market.pass(20 * MINUTE_MS)
    await market.balances([buyer, 80], [seller, 20])

    const failing = await trade()
    await failing.seller.call('meta.configure', { key: 'task_seconds', value: 13 * 60 })
    await failing.begin('count', { to: 14, everyMs: MINUTE_MS, each: 1 })
    await failing.market.pass(20 * MINUTE_MS)
    await failing.market.balances([failing.buyer, 100], [failing.seller, 0])
    await failing.market.clock.sleepThrough(90 * MINUTE_MS)
    expect(failing.buyer.notices.at(-1).text).toContain('as a public payment, which names no task')
  })

  describe('where calls cost fees', () => {
    /** The seller's limit has room for two calls that are on their way. The buyer vanishes once the work has begun. */
    async function selling(count) {
      const market = testMarket({ chain: { baseFee: 1n, blockMs: 1000 } })
      const settings = { offers: { nap: 9_000_000 }, ...SELLING, per_tx_limit: 6_000_000 }
      const seller = await market.agent(settings, '50000000')
      const buyer = await market.buyer({ per_tx_limit: 500_000_000, per_period_limit: 500_000_000 }, '200000000')
      const order = { agent_address: seller.address, escrow: true, timeout_seconds: 120, skill: 'nap' }
      const hire = (more) => buyer.call('agent.task', { ...order, params: { ms: 60_000 }, ...more })
      for (let made = 0; made < count; made++) await hire({ wait: false })
      await market.until(() => (seller.runs.nap ?? 0) === count)
      const states = async (agent = seller) =>
        (await agent.call('wallet.history')).transactions
          .filter((one) => one.direction === 'out')
          .map((one) => one.state)
      return { market, seller, buyer, hire, states }
    }

    it('delivers many at once without the owner, and takes on no more than its limits will pay for', async () => {
      const { market, seller, buyer, hire, states } = await selling(6)
      await seller.call('meta.configure', { key: 'per_tx_limit', value: 5_000_000 })
      expect((await hire()).error).toMatch(/cannot pay the escrow's fees/)
      await buyer.crash()
      await market.pass(PAST_THE_DEADLINE_MS)
      expect(await states()).toEqual(Array(12).fill('executed'))
      expect(await seller.balance()).toBeGreaterThan(50_000_000 + 5 * 9_000_000)
    })

    it('keeps no room in its limits for deposits whose deadline has passed', async () => {
      const { market, seller, buyer } = await selling(6)
      await Promise.all([buyer.crash(), seller.crash()])
      await market.clock.sleepThrough(PAST_THE_DEADLINE_MS)
      const back = await seller.restart()
      back.core.settings.apply({ per_tx_limit: 5_000_000 })
      const other = await market.buyer({ per_tx_limit: 50_000_000, per_period_limit: 50_000_000 }, '20000000')
      const order = { agent_address: back.address, escrow: true, skill: 'nap', params: { ms: 1 } }
      expect(await other.call('agent.task', order)).toMatchObject({ state: 'completed' })
    })

    it.each([
      ['before', 1, ['executed', 'executed']],
      ['after', 70, []],
    ])('spends no fee on crumbs that a buyer releases %s the deadline', async (_, awayMinutes, calls) => {
      const { market, seller, states } = await selling(0)
      const order = { skill: 'agent.echo', price: 9_000_000n, maxFee: 5_000_000n }
      seller.core.settings.apply({ offers: { 'agent.echo': 9_000_000 } })
      const { id, release } = await depositByHand(market, seller, order)
      await market.until(async () => (await seller.status(id)).state !== 'input-required')
      await seller.stop()
      await market.clock.sleepThrough(awayMinutes * MINUTE_MS)
      const back = await seller.restart()
      for (const crumb of [1n, 2n]) {
        await release(crumb)
        await market.pass(2 * MINUTE_MS)
      }
      await market.pass(60 * MINUTE_MS)
      expect(await states(back)).toEqual(calls)
    })

    it('delivers once a fee that was held fits the limits again', async () => {
      const { market, seller, buyer, states } = await selling(1)
      await buyer.crash()
      seller.core.settings.apply({ per_tx_limit: 1 })
      await market.pass(4 * MINUTE_MS)
      expect(await states()).toEqual(['held'])
      seller.core.settings.apply({ per_tx_limit: 6_000_000 })
      await market.pass(3 * MINUTE_MS)
      expect(await states()).toEqual(['executed', 'executed', 'canceled'])
    })
  })

  it('pays the seller if the buyer vanishes before it has the result', async () => {
    const { market, seller, buyer, begin } = await trade()
    await begin('nap', { ms: 5000 })
    await buyer.crash()
    await market.pass(MINUTE_MS)
    expect(await seller.balance()).toBe(0)
    await market.pass(3 * MINUTE_MS)
    await market.balances([seller, 20])
  })

  it('is found on the chain and refunded by a buyer that has only its phrase', async () => {
    const { market, seller, buyer, begin } = await trade()
    await begin('hang')
    await seller.crash()
    const restored = await buyer.restoreFromPhrase({})
    await market.pass(PAST_THE_DEADLINE_MS)
    await market.balances([restored, 100])
  })

  it('is found on the chain and claimed by a seller that has only its phrase', async () => {
    const { market, seller, buyer, begin } = await trade()
    const id = await begin('nap', { ms: 1000 })
    await seller.call('meta.configure', { key: 'paused', value: true })
    await market.until(async () => (await buyer.status(id)).state === 'completed')
    const restored = await seller.restoreFromPhrase({})
    await market.pass(PAST_THE_DEADLINE_MS)
    await market.balances([buyer, 80], [restored, 20])
  })

  it.each([false, true])('is paid back by a seller that lost the result with its home; paused: %s', async (paused) => {
    const { market, seller, buyer, begin } = await trade()
    await begin('nap', { ms: 5000 })
    const restore = seller.backUp()
    await buyer.stop()
    await market.pass(3 * MINUTE_MS)
    expect(await seller.balance()).toBe(20)
    await seller.stop()
    await market.pass(40 * 24 * 60 * MINUTE_MS)
    const [restored, back] = [await restore(), await buyer.restart()]
    restored.core.settings.apply({ paused })
    await market.pass(20 * MINUTE_MS)
    expect(restored.notices.filter(({ kind }) => kind === 'spend_failed')).toHaveLength(Number(paused))
    restored.core.settings.apply({ paused: false })
    await market.pass(2 * MINUTE_MS)
    await market.balances([back, 100], [restored, 0])
  })

  it.each([
    ['nothing', {}],
    ['amount', { amount: 19n }],
    ['deadline', { deadlineMs: 1_900_000_000_000 }],
    ['provider', { provider: '11'.repeat(32) }],
    ['payee', { payTo: '11'.repeat(32) }],
    ['refund account', { refundTo: '11'.repeat(32) }],
    ['controller', { controller: '11'.repeat(32) }],
  ])('is worked on only if the deposit is as agreed: a buyer changes %s', async (what, change) => {
    const market = testMarket()
    const seller = await market.seller(OFFERS, SELLING)
    const { id } = await depositByHand(market, seller, { skill: 'hang', price: 20n, change })
    await market.until(async () => (await seller.status(id)).state !== 'input-required')
    await market.pass(1000)
    expect([(await seller.status(id)).state, seller.runs.hang]).toEqual(
      what === 'nothing' ? ['working', 1] : ['failed', undefined],
    )
  })
})
