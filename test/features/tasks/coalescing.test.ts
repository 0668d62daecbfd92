import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { HOUR_MS, MINUTE_MS } from '../../../src/base/async/clock.ts'
import { Outbox } from '../../../src/core/channel/outbox.ts'
import { isSignedAgreement, signRequest } from '../../../src/core/payments/coalescing/agreement.ts'
import { COALESCE_FRAMES } from '../../../src/core/payments/coalescing/coalescing.ts'
import { PAYMENT } from '../../../src/features/tasks/protocol/payment-extension.ts'
import { withOwner } from '../../support/core.ts'
import { testMarket } from '../../support/market.ts'

/** A seller and a buyer on a chain with proofs of 2 s and blocks of 1 s. `sums` are the transfers between wallets. */
async function trade(offers, { fund = '100', ...settings } = {}) {
  const market = testMarket()
  const seller = await market.seller(offers, { task_seconds: 86_400 })
  const buyer = await market.buyer(settings, fund)
  await buyer.call('agent.discover')
  const { chain } = market.local
  const sums = []
  Object.assign(chain, { proofMs: 2000, blockMs: 1000 })
  chain.fate = ({ amount }) => sums.push(Number(amount)) && {}
  const order = (skill, idempotency_key?) => ({ agent_address: seller.address, skill, idempotency_key, wait: false })

  /** Hires while the wallet is busy with a payment of 1, and returns once all the tasks wait for it. */
  async function queue(...skills) {
    const { npk, vpk } = await seller.call('wallet.address')
    buyer.begin('wallet.send', { recipient: { npk, vpk }, amount: 1 }).catch(() => {})
    await market.until(() => market.run(isSending(buyer), 10), 10)
    const hired = skills.map((skill, index) => buyer.begin('agent.task', order(skill, `job-${index}`)))
    const ids = (await market.run(Promise.all(hired), 10)).map(({ task_id }) => task_id)
    await market.until(async () => (await views(buyer, ids)).every(({ payment }) => payment), 10)
    return ids
  }
  const reach = (agent, ids, state) =>
    market.until(async () => (await views(agent, ids)).every((task) => task.state === state), 200)
  return { market, chain, seller, buyer, sums, order, queue, reach }
}

const views = (agent, ids) => Promise.all(ids.map((id) => agent.status(id)))
const linesOf = async (agent, direction) =>
  (await agent.call('wallet.history', { limit: 1000 })).transactions.filter(
    (line) => line.direction === direction && line.purpose.includes('task'),
  )

/** Changes what agents send in frames of one kind. With no body, the frame is lost. */
function tamper(kind, change) {
  const { add } = Outbox.prototype
  const spy = vi.spyOn(Outbox.prototype, 'add').mockImplementation(function (to, device, sent, body, expiresAtMs) {
    const changed = sent === kind ? JSON.stringify(change(JSON.parse(body))) : body
    return add.call(this, to, device, changed ? sent : 'lost', changed ?? '{}', expiresAtMs)
  })
  onTestFinished(() => spy.mockRestore())
}

const isSending = async (agent) =>
  (await agent.begin('wallet.history')).transactions.some(({ state }) => state === 'sending')

test('200 tasks that start at once take at most 3 proofs, and each has its own line and receipt', async () => {
  const { market, seller, buyer, sums, order } = await trade('agent.echo=5', { fund: '1000' })
  const hired = Array.from({ length: 200 }, () =>
    buyer.begin('agent.task', { ...order('agent.echo'), params: { text: 'hi' }, wait: true }),
  )
  const tasks = await market.run(Promise.all(hired), 100)
  expect(tasks.filter(({ state, receipt }) => state === 'completed' && receipt.amount === '5')).toHaveLength(200)
  expect(sums.length).toBeLessThanOrEqual(3)
  for (const lines of [await linesOf(buyer, 'out'), await linesOf(seller, 'in')]) {
    expect(new Set(lines.filter(({ amount }) => amount === '5').map(({ purpose }) => purpose)).size).toBe(200)
  }
  expect(await seller.call('wallet.balance')).toMatchObject({ balance: '1000', available: '1000' })
  expect(await buyer.call('meta.status')).toMatchObject({ spent_in_period: '1000' })
})

test('a task that is canceled while it waits, or is over a limit, is left out', async () => {
  const { buyer, sums, queue, reach } = await trade('hang=5,greet=60', { fund: '200' })
  const [first, canceled, held, last] = await queue('hang', 'hang', 'greet', 'hang')
  expect((await buyer.status(last)).payment.queue).toEqual({ place: 2 })
  void buyer.begin('agent.cancel', { task_id: canceled })
  await reach(buyer, [first, last], 'working')
  expect(sums).toEqual([1, 10])
  expect(await views(buyer, [canceled, held])).toMatchObject([{ state: 'canceled' }, { payment: { state: 'held' } }])
})

test('refunds out of a shared note go in one transfer, and leave the rest set aside', async () => {
  const { market, seller, buyer, sums, queue, reach } = await trade('hang=5,fail=7')
  const [running, ...failing] = await queue('hang', 'fail', 'fail', 'fail')
  await reach(buyer, failing, 'failed')
  await market.balances([buyer, 94], [seller, 6])
  expect(sums.length).toBeLessThanOrEqual(4)
  for (const { refund } of await views(buyer, failing)) expect(refund).toEqual({ state: 'received', amount: '7' })
  expect(await seller.call('wallet.balance')).toMatchObject({ available: '1', set_aside: '5' })
  await buyer.call('agent.cancel', { task_id: running })
  await market.balances([buyer, 99], [seller, 1])
})

describe('a seller is paid one by one', () => {
  const withoutOffer = (body) =>
    JSON.parse(JSON.stringify(body, (key, value) => (key === 'coalesce' ? undefined : value)))
  const forged = (answer) => ({ ...answer, agreement: { ...answer.agreement, issuedAtMs: 1 } })
  test.each([
    ['whose invoices know only the base scheme', 'a2a.response', withoutOffer],
    ['whose answer is lost', COALESCE_FRAMES.answer, () => undefined],
    ['whose agreement is not what it signed', COALESCE_FRAMES.answer, forged],
  ])('%s', async (_, kind, change) => {
    const { buyer, sums, queue, reach } = await trade('hang=5')
    tamper(kind, change)
    await reach(buyer, await queue('hang', 'hang'), 'working')
    expect(sums).toEqual([1, 5, 5])
  })
})

test("a buyer gets no more than it pays for, and cannot name another's tasks", async () => {
  const { market, seller, buyer, queue } = await trade('hang=5')
  const [others] = await queue('hang')
  const cheat = await market.outsider()
  const answers = []
  tamper(COALESCE_FRAMES.answer, (answer) => void answers.push(answer))
  const ids = []
  for (const messageId of ['a', 'b', 'c']) {
    const refundTo = cheat.payments.invoicing.invoice(messageId, seller.address, 'a refund')
    const metadata = { 'logos.payment.terms': { network: 'local', maxAmount: '5', refundTo } }
    const message = { messageId, role: 'ROLE_USER', parts: [{ data: {} }], metadata }
    ids.push((await cheat.request(seller, 'SendMessage', { message })).result.task.id)
  }
  async function ask(taskIds) {
    const shares = taskIds.map((id) => ({ name: `task:${id}`, amount: '5' }))
    const request = signRequest(cheat.core.identity, seller.address, { id: taskIds[0], shares })
    cheat.channel.send(seller.address, COALESCE_FRAMES.request, request)
    await market.until(() => answers.length > 0, 10)
    return answers.pop()
  }
  const refusal = await ask([others, ids[0]])
  expect([refusal.refused, refusal.agreement]).toEqual([[`task:${others}`], undefined])

  const { agreement } = await ask(ids)
  expect(isSignedAgreement({ payer: cheat.address, payee: seller.address }, agreement)).toBe(true)
  expect(isSignedAgreement({ payer: buyer.address, payee: seller.address }, agreement)).toBe(false)
  const payment = { invoice: agreement.invoice, amount: 7n, recipient: 'the seller', purpose: 'too little' }
  cheat.payments.pay({ ...payment, key: 'short', caller: { kind: 'operator', door: 'library' }, authorised: true })
  await market.balances([cheat, 95], [seller, 11])
  expect(await views(seller, ids)).toMatchObject([
    { state: 'working', paid: '5' },
    { state: 'failed', paid: '2', payment: { state: 'refunded' } },
    { state: 'input-required', paid: '0' },
  ])
})

describe('a task that is paid twice, as by two copies of its buyer', () => {
  /** Each of `ways` is a transfer: for the tasks with those numbers together, or for one under its own invoice. */
  async function payIn(ways: (number | number[])[]) {
    const market = testMarket()
    const seller = await market.seller('hang=5', { task_seconds: 86_400 })
    const buyer = await market.outsider()
    const tasks = []
    for (const messageId of ['a', 'b', 'c']) {
      const refundTo = buyer.payments.invoicing.invoice(messageId, seller.address, 'a refund')
      const metadata = { 'logos.payment.terms': { network: 'local', maxAmount: '5', refundTo } }
      const message = { messageId, role: 'ROLE_USER', parts: [{ data: {} }], metadata }
      tasks.push((await buyer.request(seller, 'SendMessage', { message })).result.task)
    }
    const answers = []
    tamper(COALESCE_FRAMES.answer, (answer) => void answers.push(answer))
    const { npk, vpk } = await buyer.begin('wallet.address')
    const transfers = []
    for (const way of ways) {
      if (typeof way === 'number') {
        const [{ payTo }] = tasks[way].status.message.metadata[PAYMENT.required].accepts
        transfers.push({ invoice: payTo, amount: 5n })
        continue
      }
      const shares = way.map((index) => ({ name: `task:${tasks[index].id}`, amount: '5' }))
      const terms = { id: String(way), shares, returnTo: { npk, vpk } }
      buyer.channel.send(
        seller.address,
        COALESCE_FRAMES.request,
        signRequest(buyer.core.identity, seller.address, terms),
      )
      await market.until(() => answers.length > 0, 10)
      transfers.push({ invoice: answers.pop().agreement.invoice, amount: BigInt(5 * way.length) })
    }
    const restore = seller.backUp()
    for (const [index, transfer] of transfers.entries()) {
      const caller = { kind: 'operator', door: 'library' }
      buyer.payments.pay({
        ...transfer,
        key: `${index}`,
        recipient: 'the seller',
        purpose: 'tasks',
        caller,
        authorised: true,
      })
      await market.pass(MINUTE_MS)
    }
    return { market, seller, buyer, restore, ids: tasks.map(({ id }) => id) }
  }

  test.each([
    ['alone, and then with others', [0, [0, 1, 2]]],
    ['with others, and then alone', [[0, 1, 2], 0]],
    [
      'in two groups',
      [
        [0, 1],
        [0, 2],
      ],
    ],
  ])('costs its price once, and can still be refunded: %s', async (_, ways) => {
    const { market, seller, buyer, ids } = await payIn(ways)
    await market.balances([buyer, 85], [seller, 15])
    expect(await seller.call('wallet.balance')).toMatchObject({ available: '0', set_aside: '15' })
    await seller.call('agent.cancel', { task_id: ids[0] })
    await market.balances([buyer, 90], [seller, 10])
  })

  test('is not sent back again by a restored seller', async () => {
    const { market, seller, buyer, restore } = await payIn([[0, 1, 2], 0])
    await seller.call('wallet.fund', { amount: 50 })
    const back = await restore()
    await market.pass(10 * MINUTE_MS)
    await market.balances([buyer, 85], [back, 65])
  })
})

test('both sides may be killed during the proof', async () => {
  const { market, seller, buyer, sums, queue, reach } = await trade('hang=5')
  const ids = await queue('hang', 'hang', 'hang')
  await market.until(async () => (await buyer.status(ids[0])).payment.queue?.place === 1)
  await market.pass(1000)
  await buyer.crash()
  await seller.crash()
  const [sellerAgain, buyerAgain] = [await seller.restart(), await buyer.restart()]
  await reach(buyerAgain, ids, 'working')
  await market.balances([buyerAgain, 84], [sellerAgain, 16])
  expect(new Set(sums)).toEqual(new Set([1, 15]))
})

describe('a buyer that is restored from before it paid', () => {
  async function restored(lie?) {
    const { market, seller, buyer, queue, reach } = await trade('hang=5')
    const ids = await queue('hang', 'hang', 'hang')
    const restore = buyer.backUp()
    await reach(buyer, ids, 'working')
    if (lie) tamper(COALESCE_FRAMES.answer, lie)
    const back = await restore()
    await market.pass(MINUTE_MS)
    await market.balances([back, 84], [seller, 16])
    return { back, states: (await views(back, ids)).map(({ payment }) => payment.state) }
  }

  test('learns of the payment from the agreement that it signed', async () => {
    const { back, states } = await restored()
    expect(states).toEqual(['executed', 'executed', 'executed'])
    expect((await back.call('wallet.history')).transactions.map(({ amount }) => amount)).toEqual([
      '5',
      '5',
      '5',
      '1',
      '100',
    ])
  })

  test('asks the owner if the seller hides that', async () => {
    const { back, states } = await restored((answer) => ({ ...answer, earlier: [] }))
    expect(states).toEqual(['held', 'held', 'held'])
    expect(back.core.approvals.pending()[0].reason).toContain('may have been paid together with others')
  })

  test('waits if the seller is silent', async () => {
    expect((await restored(() => undefined)).states).toEqual(['pending', 'pending', 'pending'])
  })
})

test('a buyer that has only its phrase does not pay again while the lost transfer is on its way', async () => {
  const { market, chain, seller, buyer, sums, order, queue } = await trade('hang=5')
  await queue('hang', 'hang')
  chain.fate = ({ amount }) => sums.push(Number(amount)) && (Number(amount) === 10 ? { delayMs: 60_000 } : {})
  await market.until(() => sums.includes(10))
  const back = await buyer.restoreFromPhrase({ per_tx_limit: 50 })
  const owner = withOwner(back.core)
  await back.call('agent.task', order('hang', 'job-1'))
  await market.pass(5000)
  owner.approve(back.core.approvals.pending()[0].approval_id)
  await market.pass(2 * MINUTE_MS)
  expect(sums).toEqual([1, 10])
  await market.balances([back, 89], [seller, 11])
})

describe('a restored seller', () => {
  test('does not refund a note that others were merged into, and asks its owner about the price', async () => {
    const { market, seller, buyer, sums, order, reach } = await trade('nap=20')
    const { task_id } = await buyer.call('agent.task', { ...order('nap'), params: { ms: 5000 }, timeout_seconds: 7200 })
    await reach(buyer, [task_id], 'working')
    const restoreBuyer = buyer.backUp()
    for (let note = 0; note < 8; note++) await seller.call('wallet.fund', { amount: 2 })
    await market.pass(5 * MINUTE_MS)
    expect(sums).toEqual([20, ...Array(8).fill(2)])
    const back = await seller.restoreFromPhrase({ offers: 'nap=20' })
    withOwner(back.core)
    const withoutResult = await restoreBuyer()
    await market.pass(20 * MINUTE_MS)
    await market.balances([withoutResult, 80], [back, 36])
    expect(back.core.approvals.pending()).toMatchObject([{ terms: { task_id, amount: '20' } }])
  })

  test('that has only its phrase is shown the agreement, and refunds each share', async () => {
    const { market, seller, buyer, queue, reach } = await trade('hang=5')
    const ids = await queue('hang', 'hang')
    await reach(buyer, ids, 'working')
    const back = await seller.restoreFromPhrase({ offers: 'hang=5' })
    await market.pass(45 * MINUTE_MS)
    await market.balances([buyer, 99], [back, 1])
    for (const { refund } of await views(buyer, ids)) expect(refund).toEqual({ state: 'received', amount: '5' })
  })

  test.each([
    ['at once', false],
    ['after the question has expired', true],
  ])('refunds what is left of a shared note when its owner agrees %s', async (_, isLate) => {
    const { market, seller, buyer, queue, reach } = await trade('hang=11,hang-writing=13')
    await seller.call('meta.configure', { key: 'approval_seconds', value: 3600 })
    const owner = withOwner(seller.core)
    const restore = seller.backUp()
    const [open, canceled] = await queue('hang', 'hang-writing')
    await reach(buyer, [open, canceled], 'working')
    await buyer.call('agent.cancel', { task_id: canceled })
    await market.balances([buyer, 88], [seller, 12])
    const back = await restore()
    const pending = () => back.core.approvals.pending()
    await market.pass(45 * MINUTE_MS)
    // Other notes may have been merged into this one, so its balance does not show which shares went back.
    expect(pending()).toMatchObject([{ terms: { amount: '11', doubt: expect.any(String) } }])
    if (isLate) {
      await market.pass(3 * HOUR_MS)
      expect(pending()).toEqual([])
      expect(await back.call('wallet.balance')).toMatchObject({ balance: '12', set_aside: '11' })
      await back.reply('agent.cancel', { task_id: open })
      expect(pending()).toMatchObject([{ terms: { task_id: open, amount: '11' } }])
    }
    owner.approve(pending()[0].approval_id, back.core)
    await market.balances([buyer, 99], [back, 1])
    expect(await back.call('wallet.balance')).toMatchObject({ available: '1', set_aside: '0' })
    expect((await buyer.status(open)).refund).toEqual({ state: 'received', amount: '11' })
  })

  test.each([
    ['shows the agreement', (answer) => answer, 0],
    ['hides the agreement', (answer) => ({ ...answer, earlier: [] }), 2],
  ])('makes no refund twice to a buyer that %s', async (_, change, questions) => {
    const { market, seller, buyer, sums, queue, reach } = await trade('hang=5')
    await seller.call('wallet.fund', { amount: 50 })
    const ids = await queue('hang', 'hang')
    await reach(buyer, ids, 'working')
    const restore = seller.backUp()
    await market.run(Promise.all(ids.map((task_id) => seller.begin('agent.cancel', { task_id }))))
    await market.balances([buyer, 99], [seller, 51])
    expect(sums.slice(-2)).toEqual([10, 10])
    tamper(COALESCE_FRAMES.answer, change)
    const back = await restore()
    await market.pass(HOUR_MS)
    await market.balances([buyer, 99], [back, 51])
    expect(back.core.approvals.pending()).toHaveLength(questions)
  })
})

test('ten delegations at once all complete, though the wallet takes longer than their time-out', async () => {
  const { market, buyer } = await trade('agent.echo=5', { coalesce_payments: false })
  const delegation = { skill: 'agent.echo', params: { text: 'hi' }, timeout_seconds: 12 }
  const results = await market.run(
    Promise.all(Array.from({ length: 10 }, () => buyer.begin('agent.delegate', delegation))),
  )
  expect(results.map(({ state }) => state)).toEqual(Array(10).fill('completed'))
})

test("a task's time-out runs from its payment, and the wait is shown meanwhile", async () => {
  const { market, chain, buyer, order } = await trade('hang=5')
  chain.proofMs = 100_000
  const hire = async () => (await buyer.call('agent.task', { ...order('hang'), timeout_seconds: 30 })).task_id
  const first = await hire()
  await market.pass(120_000)
  expect(await buyer.status(first)).toMatchObject({ state: 'working', paid: '5' })
  const second = await hire()
  await market.pass(21_000)
  expect(await buyer.status(first)).toMatchObject({ state: 'failed' })
  expect((await buyer.status(second)).payment.queue).toEqual({ place: 1, expected_seconds: expect.closeTo(80, -1) })
})
