import { describe, expect, test } from 'vitest'
import * as z from 'zod'
import { DAY_MS, HOUR_MS } from '../../../src/base/async/clock.ts'
import { resultOf } from '../../../src/base/values/reply.ts'
import { withOwner } from '../../support/core.ts'
import { testMarket } from '../../support/market.ts'

async function pair(offers, buyerSettings = {}, networkOptions = {}) {
  const market = testMarket(networkOptions)
  const seller = await market.seller(offers)
  const buyer = await market.buyer(buyerSettings)
  const hire = (skill, more = {}) => buyer.call('agent.task', { agent_address: seller.address, skill, ...more })
  const reaches = (task, state) => market.until(async () => (await buyer.status(task.task_id)).state === state)
  return { market, seller, buyer, hire, reaches }
}

describe('a free task', () => {
  test('needs only an address, and takes parameters as an object, as JSON text or as plain text', async () => {
    const { hire, seller, buyer } = await pair('agent.echo=0')
    const params = { text: 'héllo "x"\n', nested: { empty: {}, none: null } }
    const task = await hire('agent.echo', { params })
    expect(task).toMatchObject({ state: 'completed', result: params, paid: '0' })
    expect(await seller.status(task.task_id)).toMatchObject({
      role: 'served',
      state: 'completed',
      agent_address: buyer.address,
    })
    expect((await hire(' Agent.Echo ', { params: '\ufeff{"a":1}\r\n' })).result).toEqual({ a: 1 })
    expect((await hire(undefined, { params: 'plain' })).result).toEqual({ text: 'plain' })
  })

  test('is refused with the reason when it cannot be served', async () => {
    const { hire, buyer, market } = await pair('strict=5,fail=0')
    await expect(hire('wallet.send')).rejects.toThrow('does not offer "wallet.send". It offers: strict, fail.')
    await expect(hire(undefined)).rejects.toThrow('Name the skill')
    await expect(hire('strict', { max_price: 4 })).rejects.toThrow(
      'strict costs 5 nanoLEZ, which is over the max_price of 4 nanoLEZ.',
    )
    const invalid = await hire('strict', { params: { n: 'x' } })
    expect(invalid).toMatchObject({ state: 'rejected', code: 'invalid_argument', paid: '0', payment: undefined })
    expect(await hire('fail')).toMatchObject({ state: 'failed', error: 'The skill failed (internal).' })
    const call = (agent_address) => buyer.reply('agent.task', { agent_address, skill: 'x' })
    expect((await call(buyer.address)).error).toContain('cannot hire itself')
    expect((await call('logos1abc')).error).toContain('checksum')
    const idle = await market.agent()
    expect((await call(idle.address)).error).toContain('offers no skills')
    await idle.stop()
    expect(await call(idle.address)).toMatchObject({ code: 'timeout' })
  })

  test('asks questions and takes the answers, also across a restart of the provider', async () => {
    const { hire, buyer, seller } = await pair('greet=0')
    const { task_id, ...first } = await hire('greet', { context_id: 'session-1' })
    expect(first).toMatchObject({ state: 'input-required', question: 'Your name?', context_id: 'session-1' })
    expect(await buyer.call('agent.reply', { task_id, answer: 'Ada' })).toMatchObject({ question: 'Your surname?' })
    await seller.crash()
    await seller.restart()
    const done = await buyer.call('agent.reply', { task_id, answer: 'Lovelace' })
    expect(done).toMatchObject({ state: 'completed', result: 'Hello, Ada Lovelace' })
    expect(await buyer.reply('agent.reply', { task_id, answer: 'again' })).toMatchObject({ code: 'conflict' })
  })

  test('carries a large request and a result of up to 64 MiB through storage', async () => {
    const { hire, buyer, seller } = await pair('agent.echo=0,large=0')
    const text = 'é'.repeat(200_000)
    expect((await hire('agent.echo', { params: { text } })).result.text === text).toBe(true)
    const largest = 64 * 1024 * 1024 - '""'.length
    const order = (bytes) =>
      buyer.begin('agent.task', { agent_address: seller.address, skill: 'large', params: { bytes } })
    // No time passes here, so that no wait runs out while the bytes are copied.
    expect((await order(largest)).result).toHaveLength(largest)
    expect(await order(largest + 1)).toMatchObject({ state: 'failed', error: expect.stringContaining('cannot carry') })
  })

  test('hands file parts to a skill that takes files, and to no other', async () => {
    const { hire } = await pair('measure=0,agent.echo=0')
    const params = { a2a_parts: [{ raw: 'AAEC', filename: 'a.bin' }] }
    expect((await hire('measure', { params })).result).toEqual([3])
    expect(await hire('agent.echo', { params })).toMatchObject({
      state: 'rejected',
      error: 'The skill takes no files.',
    })
  })

  test('is listed in pages, last changed first', async () => {
    const { hire, buyer, seller } = await pair('agent.echo=0,fail=0')
    const ids = []
    for (const skill of ['agent.echo', 'fail', 'agent.echo']) ids.unshift((await hire(skill)).task_id)
    const first = await buyer.call('agent.tasks', { limit: 2 })
    const second = await buyer.call('agent.tasks', { limit: 2, cursor: first.next })
    expect([...first.tasks, ...second.tasks].map((task) => task.task_id)).toEqual(ids)
    expect(second.next).toBeUndefined()
    const failed = await seller.call('agent.tasks', { role: 'served', state: 'Failed' })
    expect(failed.tasks).toMatchObject([{ task_id: ids[1], error: 'a secret path' }])
    expect(await buyer.reply('agent.tasks', { cursor: 'x' })).toMatchObject({ code: 'invalid_argument' })
  })
})

describe('a stream', () => {
  const chunksOf = (updates) => updates.filter(({ type }) => type === 'chunk').map(({ chunk }) => chunk)
  const upTo = (n) => Array.from({ length: n }, (_, index) => index + 1)

  test('arrives in order, and resumes after a given update', async () => {
    const { hire, buyer, seller } = await pair('count=0')
    const { task_id } = await hire('count', { params: { to: 20, everyMs: 100 }, wait: false })
    const live = []
    const ids = { agent_address: seller.address, task_id }
    const all = await buyer.call('agent.subscribe', ids, { onChunk: (update) => live.push(update) })
    expect(all.updates).toEqual(live)
    expect(live.map(({ sequence }) => sequence)).toEqual([0, ...upTo(live.length - 1)])
    expect(live.filter(({ type }) => type === 'status').map(({ state }) => state)).toEqual([
      'submitted',
      'working',
      'completed',
    ])
    expect(chunksOf(live)).toEqual(upTo(20))
    expect((await buyer.call('agent.subscribe', { ...ids, after: 15 })).updates).toEqual(live.slice(16))
  })

  test('says so when a restarted provider begins it again', async () => {
    const { market, hire, buyer, seller } = await pair('count=0')
    const { task_id } = await hire('count', { params: { to: 20, everyMs: 100 }, wait: false })
    await market.until(async () => (await buyer.status(task_id)).chunks > 3)
    await seller.crash()
    await seller.restart()
    const { updates } = await buyer.call('agent.subscribe', { task_id })
    expect(chunksOf(updates.slice(updates.findIndex(({ type }) => type === 'restart')))).toEqual(upTo(20))
  })

  test("of 1,000 chunks over five minutes fits the public network's rate budget", async () => {
    const delivery = { rateLimit: { messages: 100, periodMs: 600_000 } }
    const { market, buyer, seller } = await pair('count=0', {}, { delivery })
    const seen = await market.local.delivery.capture()
    const chunks = []
    const order = { agent_address: seller.address, params: { to: 1000, everyMs: 300 } }
    const task = await market.run(buyer.begin('agent.task', order, { onChunk: (chunk) => chunks.push(chunk) }), 1000)
    expect(task.state).toBe('completed')
    expect(chunks).toEqual(upTo(1000))
    expect(seen.length).toBeLessThan(100)
  })
})

describe('a paid task', () => {
  test('settles with no owner involved, and ends with a signed receipt', async () => {
    const { market, hire, buyer, seller } = await pair('agent.echo=5')
    const task = await hire('agent.echo', { params: { text: 'lone \ud800 \\ud800' } })
    expect(task).toMatchObject({ state: 'completed', paid: '5', payment: { state: 'executed' } })
    expect(task.receipt).toMatchObject({
      taskId: task.task_id,
      provider: seller.address,
      buyer: buyer.address,
      amount: '5',
    })
    await market.balances([buyer, 95], [seller, 5])
    expect((await seller.call('wallet.balance')).available).toBe('5')
  })

  test.each([
    ['agent.task', { skill: 'agent.echo' }, { state: 'completed', paid: '5' }],
    ['tab.open', { amount: 5 }, { state: 'open' }],
  ])('%s can spend money that came while the wallet was idle', async (skill, params, expected) => {
    const market = testMarket()
    const seller = await market.seller('agent.echo=5')
    const buyer = await market.buyer({}, '0')
    const friend = await market.buyer()
    const { npk, vpk } = await buyer.call('wallet.address')
    await market.pass(HOUR_MS)
    await friend.call('wallet.send', { recipient: { npk, vpk }, amount: 5 })
    expect(await buyer.call(skill, { agent_address: seller.address, ...params })).toMatchObject(expected)
  })

  test('five at once at price 1 are each paid for', async () => {
    const { market, buyer, seller } = await pair('agent.echo=1')
    const order = { agent_address: seller.address }
    const tasks = await market.run(Promise.all([1, 2, 3, 4, 5].map(() => buyer.begin('agent.task', order))))
    expect(tasks.map(({ receipt }) => receipt.amount)).toEqual(['1', '1', '1', '1', '1'])
    await market.balances([buyer, 95], [seller, 5])
  })

  test('with one idempotency key is one task and one payment', async () => {
    const { market, hire, buyer, seller } = await pair('agent.echo=5')
    const order = { agent_address: seller.address, skill: 'agent.echo', idempotency_key: 'k' }
    const [a, b] = await market.run(Promise.all([buyer.begin('agent.task', order), buyer.begin('agent.task', order)]))
    expect([a.task_id, (await hire('agent.echo', order)).task_id]).toEqual([b.task_id, b.task_id])
    await expect(hire('agent.echo', { ...order, params: { other: 1 } })).rejects.toThrow(
      'already names another request',
    )
    await market.balances([buyer, 95], [seller, 5])
  })

  test.each([
    ['is canceled by the buyer', 'canceled', ({ buyer }, task_id) => buyer.call('agent.cancel', { task_id })],
    ['is canceled by the provider', 'canceled', ({ seller }, task_id) => seller.call('agent.cancel', { task_id })],
    ['runs out of time', 'failed', ({ market }) => market.clock.advance(HOUR_MS)],
    ['is cut short by a crash', 'failed', ({ seller }) => seller.crash().then(seller.restart)],
  ])('that %s is refunded once', async (_, state, disturb) => {
    const parties = await pair('hang-writing=5')
    const { market, hire, buyer, seller, reaches } = parties
    const task = await hire('hang-writing', { wait: false })
    await reaches(task, 'working')
    await market.balances([buyer, 95])
    const restarted = await disturb(parties, task.task_id)
    await market.balances([buyer, 100], [restarted?.begin ? restarted : seller, 0])
    expect(await buyer.status(task.task_id)).toMatchObject({
      state,
      paid: '5',
      refund: { state: 'received', amount: '5' },
    })
    expect(seller.runs['hang-writing']).toBe(1)
  })

  test('that fails is refunded', async () => {
    const { market, hire, buyer, seller } = await pair('fail=5')
    expect(await hire('fail')).toMatchObject({ state: 'failed' })
    await market.balances([buyer, 100], [seller, 0])
  })

  test('whose payment lands after the cancellation is refunded, and does no work', async () => {
    const { market, hire, buyer, seller } = await pair('hang=5')
    let submitted = false
    market.local.chain.fate = () => {
      submitted = true
      return { delayMs: 1000 }
    }
    const { task_id } = await hire('hang', { wait: false })
    await market.until(() => submitted)
    expect(await buyer.call('agent.cancel', { task_id })).toMatchObject({ state: 'canceled', paid: '0' })
    await market.until(async () => (await buyer.status(task_id)).refund?.state === 'received', 1000)
    await market.balances([buyer, 100], [seller, 0])
    expect(seller.runs).toEqual({})
  })

  test('tells the owner of a refund that never comes, and of one that comes late', async () => {
    const { market, hire, buyer, seller, reaches } = await pair('hang=5')
    const task = await hire('hang', { wait: false, timeout_seconds: 60 })
    await reaches(task, 'working')
    await seller.crash()
    await market.clock.advance(HOUR_MS + 120_000)
    expect(await buyer.status(task.task_id)).toMatchObject({
      state: 'failed',
      code: 'timeout',
      refund: { state: 'overdue' },
    })
    const kinds = () => buyer.notices.map(({ kind }) => kind).filter((kind) => kind.startsWith('refund'))
    expect(kinds()).toEqual(['refund_overdue'])
    await market.balances([buyer, 100], [await seller.restart(), 0])
    expect(kinds()).toEqual(['refund_overdue', 'refund_received'])
  })

  test('takes a result that comes after it gave up', async () => {
    const { market, hire, buyer, seller, reaches } = await pair('nap=5')
    const task = await hire('nap', { params: { ms: 5000 }, wait: false, timeout_seconds: 60 })
    await reaches(task, 'working')
    market.local.delivery.blocks = () => true
    await reaches(task, 'failed')
    market.local.delivery.blocks = () => false
    await reaches(task, 'completed')
    expect(await buyer.status(task.task_id)).toMatchObject({ result: 'rested', refund: undefined, error: undefined })
    await market.balances([buyer, 95], [seller, 5])
  })

  test('never pays more than the card said', async () => {
    const { market, hire, buyer, seller } = await pair('agent.echo=5')
    await hire('agent.echo')
    await seller.apply({ settings: { discovery_topics: [] } })
    await market.clock.advance(1000)
    await buyer.call('agent.card', { agent_address: seller.address })
    await seller.apply({ settings: { offers: 'agent.echo=6' } })
    expect(await hire('agent.echo')).toMatchObject({
      state: 'rejected',
      error: 'agent.echo now costs 6 nanoLEZ.',
      paid: '0',
    })
    expect(await hire('agent.echo')).toMatchObject({ state: 'completed', paid: '6' })
  })

  test('that the wallet cannot cover ends on both sides', async () => {
    const { market, hire, seller } = await pair('agent.echo=101', { per_tx_limit: 500 })
    const task = await hire('agent.echo')
    expect(task).toMatchObject({ state: 'failed', code: 'insufficient_funds', paid: '0' })
    await market.until(async () => (await seller.status(task.task_id)).state === 'canceled')
  })

  test('keeps its money record for good, and its content for 30 days', async () => {
    const { market, hire, buyer } = await pair('agent.echo=5,count=0')
    const [paid, free] = [await hire('agent.echo'), await hire('count', { params: { to: 2 } })]
    market.clock.jump(31 * DAY_MS)
    await market.clock.advance(120_000)
    expect((await buyer.status(paid.task_id)).result, 'a jump of the clock alone removes nothing').toEqual(paid.result)
    buyer.core.retention.now = market.clock.now
    await market.clock.advance(HOUR_MS)
    expect(await buyer.status(paid.task_id)).toMatchObject({ paid: '5', result: null, receipt: paid.receipt })
    await expect(buyer.status(free.task_id)).rejects.toThrow('There is no task')
    expect(buyer.core.store.rows(z.any(), 'SELECT * FROM a2a_hired_log WHERE task = ?', free.task_id)).toEqual([])
  })
})

describe('a price over the limit', () => {
  test('is held, and the task goes on by itself after a restart and the approval', async () => {
    const { market, hire, buyer, seller } = await pair('agent.echo=60')
    const owner = withOwner(buyer.core)
    const held = await hire('agent.echo')
    expect(held).toMatchObject({ status: 'needs_owner_approval', approval_id: expect.any(String), paid: '0' })
    expect(buyer.core.approvals.pending()).toMatchObject([{ terms: { amount: '60', recipient: seller.address } }])
    await buyer.crash()
    const back = await buyer.restart()
    owner.approve(held.approval_id, back.core)
    expect(await back.call('agent.subscribe', { task_id: held.task_id })).toMatchObject({
      state: 'completed',
      paid: '60',
    })
    await market.balances([back, 40], [seller, 60])
    expect(back.notices.map(({ kind }) => kind)).toContain('task_ended')
  })

  test('pays nothing when it is denied or canceled', async () => {
    const { market, hire, buyer, seller } = await pair('agent.echo=60')
    withOwner(buyer.core)
    const [denied, canceled] = [await hire('agent.echo'), await hire('agent.echo')]
    buyer.core.approvals.deny(denied.approval_id)
    expect(await buyer.status(denied.task_id)).toMatchObject({ state: 'canceled', code: 'denied' })
    expect(await buyer.call('agent.cancel', { task_id: canceled.task_id })).toMatchObject({ state: 'canceled' })
    expect(buyer.core.approvals.pending()).toEqual([])
    await market.balances([buyer, 100], [seller, 0])
    expect((await seller.call('meta.status')).tasks.served_open).toBe(0)
  })

  test('needs no approval from an owner who named it as max_price, and does if they did not', async () => {
    const { market, buyer, seller } = await pair('agent.echo=60')
    const { caller } = withOwner(buyer.core)
    const asOwner = async (more) =>
      resultOf(await market.run(buyer.core.gate.call(caller, 'agent.task', { agent_address: seller.address, ...more })))
    expect(await asOwner({})).toMatchObject({ status: 'needs_owner_approval' })
    expect(await buyer.call('agent.task', { agent_address: seller.address, max_price: 60 })).toMatchObject({
      paid: '0',
    })
    expect(await asOwner({ max_price: 60 })).toMatchObject({ state: 'completed', paid: '60' })
  })
})

test.each([
  ['a free task', 'agent.echo=0', 3],
  ['a paid task', 'agent.echo=5', 6],
])('on an established session, %s takes few network messages', async (_, offer, most) => {
  const { market, hire } = await pair(offer)
  await hire('agent.echo')
  await market.clock.advance(20_000)
  market.local.chain.proofMs = 30_000
  const seen = await market.local.delivery.capture()
  expect((await hire('agent.echo')).state).toBe('completed')
  await market.clock.advance(20_000)
  expect(seen.length).toBeLessThanOrEqual(most)
})
