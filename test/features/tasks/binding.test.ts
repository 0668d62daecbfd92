import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import * as z from 'zod'
import { DAY_MS } from '../../../src/base/async/clock.ts'
import { signCard } from '../../../src/features/tasks/protocol/card.ts'
import { PAYMENT } from '../../../src/features/tasks/protocol/payment-extension.ts'
import { RECORD_FRAME, RECORD_REQUEST_FRAME } from '../../../src/features/tasks/protocol/trade-record.ts'
import { REQUEST_FRAME, RESPONSE_FRAME, taskIdOf } from '../../../src/features/tasks/protocol/wire.ts'
import {
  MAX_OPEN_TASKS,
  MAX_OPEN_TASKS_A_PEER,
  MAX_READ_BYTES_A_MINUTE,
} from '../../../src/features/tasks/selling/admission.ts'
import { defineTaskSettings } from '../../../src/features/tasks/settings.ts'
import { operator, withOwner } from '../../support/core.ts'
import { addTestSkills, testMarket } from '../../support/market.ts'

const message = (messageId, skill, more = {}) => ({
  message: { messageId, role: 'ROLE_USER', parts: [{ data: {} }], metadata: { skill }, ...more },
})

async function withSeller(offers, settings = {}) {
  const market = testMarket()
  const seller = await market.seller(offers, settings)
  const asked = []
  const client = await market.outsider(({ channel }) =>
    channel.handle(RECORD_REQUEST_FRAME, z.any(), ({ body }) => asked.push(body)),
  )
  const request = (...args) => client.request(seller, ...args)
  /** Asks for a priced skill. */
  async function quote(messageId, skill, refundKey = messageId) {
    const refundTo = client.payments.invoicing.invoice(`refund-${refundKey}`, seller.address, 'a refund')
    const metadata = { skill, [PAYMENT.terms]: { network: 'local', maxAmount: '5', refundTo } }
    const { task } = (await request('SendMessage', message(messageId, skill, { metadata }))).result
    const invoice = task.status.message.metadata[PAYMENT.required].accepts[0].payTo
    const claim = () => {
      const claimed = { taskId: task.id, metadata: { [PAYMENT.status]: 'payment-submitted' } }
      return request('SendMessage', {
        ...message(`${messageId}-paid`, skill, claimed),
        configuration: { returnImmediately: true },
      })
    }
    const pay = (amount) => {
      const terms = { recipient: seller.address, purpose: 'a task', caller: operator, authorised: true }
      client.payments.pay({ key: messageId, invoice, amount, ...terms })
      return claim()
    }
    const status = async () => (await request('GetTask', { id: task.id })).result.status
    const reaches = (state) => market.until(async () => (await status()).state === state, 500)
    return { id: task.id, task, refundTo, pay, claim, status, reaches }
  }
  return { market, seller, client, request, quote, asked }
}

describe('the provider', () => {
  test('answers all eleven operations', async () => {
    const { market, seller, client, request } = await withSeller('agent.echo=0,count=0,hang=0')
    const { task } = (await request('SendMessage', message('m1', 'agent.echo', { parts: [{ text: 'hi' }] }))).result
    expect(task).toMatchObject({
      id: taskIdOf(client.address, seller.address, 'm1'),
      status: { state: 'TASK_STATE_COMPLETED' },
      artifacts: [{ parts: [{ data: { text: 'hi' } }] }],
      history: [{ messageId: 'm1' }],
    })
    expect((await request('GetTask', { id: task.id })).result).toEqual(task)

    const stream = client.send(seller, 'SendStreamingMessage', message('m2', 'count', { parts: [{ data: { to: 2 } }] }))
    await market.until(() => stream().some(({ more }) => !more))
    const kinds = stream().map(({ result }) => Object.keys(result)[0])
    expect(kinds).toEqual(['task', 'artifactUpdate', 'artifactUpdate', 'artifactUpdate', 'statusUpdate'])

    const { id } = (
      await request('SendMessage', { ...message('m3', 'hang'), configuration: { returnImmediately: true } })
    ).result.task
    const watching = client.send(seller, 'SubscribeToTask', { id })
    expect((await request('CancelTask', { id })).result.status.state).toBe('TASK_STATE_CANCELED')
    expect(watching().map(({ result }) => (result.task ?? result.statusUpdate).status.state)).toEqual([
      'TASK_STATE_WORKING',
      'TASK_STATE_CANCELED',
    ])

    const page = (await request('ListTasks', { pageSize: 1, status: 'TASK_STATE_COMPLETED' })).result
    expect(page).toMatchObject({ totalSize: 2, pageSize: 1, tasks: [{}] })
    const rest = (await request('ListTasks', { pageToken: page.nextPageToken, status: 'TASK_STATE_COMPLETED' })).result
    expect(rest).toMatchObject({ nextPageToken: '', tasks: [{ id: task.id }] })

    const refusals = [
      [-32002, 'CancelTask', { id: task.id }],
      [-32004, 'SubscribeToTask', { id: task.id }],
      [-32004, 'SendMessage', message('m4', 'hang', { taskId: task.id })],
      [-32004, 'GetExtendedAgentCard', {}],
      ...['Create', 'Get', 'Delete'].map((verb) => [-32003, `${verb}TaskPushNotificationConfig`, {}]),
      [-32003, 'ListTaskPushNotificationConfigs', {}],
      [-32001, 'GetTask', { id: 'none' }],
      [-32005, 'SendMessage', message('m5', 'hang', { parts: [{ url: 'https://example.invalid/a' }] })],
      [-32009, 'GetTask', { id: task.id }, { serviceParameters: {} }],
      [-32601, 'Other', {}],
      [-32602, 'SendMessage', message('m6', 'hang', { parts: [] })],
      [-32602, 'SendMessage', message('m7', 'meta.status')],
    ]
    for (const [code, ...call] of refusals) expect((await request(...call)).error?.code, call[0]).toBe(code)
  })

  test('shows a caller only its own tasks', async () => {
    const { market, seller, request } = await withSeller('greet=0')
    const { id } = (await request('SendMessage', message('m', 'greet'))).result.task
    const other = await market.outsider()
    for (const method of ['GetTask', 'CancelTask', 'SubscribeToTask']) {
      expect((await other.request(seller, method, { id })).error.code).toBe(-32001)
    }
    expect((await other.request(seller, 'SendMessage', message('a', 'greet', { taskId: id }))).error.code).toBe(-32001)
    expect((await other.request(seller, 'ListTasks', {})).result.tasks).toEqual([])
  })

  test('makes one task of a message id that arrives twice, with a restart between', async () => {
    const { seller, request } = await withSeller('count=0')
    const first = await request('SendMessage', message('same', 'count'))
    await seller.crash()
    await seller.restart()
    expect((await request('SendMessage', message('same', 'count'))).result).toEqual(first.result)
    expect(seller.runs).toEqual({ count: 1 })
  })

  test('works on a bounded number at once, and refuses a caller past its share of the queue', async () => {
    const { market, seller, client, request } = await withSeller('hang=0,agent.echo=0', { task_concurrency: 3 })
    for (let n = 1; n < MAX_OPEN_TASKS_A_PEER; n++) client.send(seller, 'SendMessage', message(`m${n}`, 'hang'))
    const immediate = (id) => ({ ...message(id, 'hang'), configuration: { returnImmediately: true } })
    expect((await request('SendMessage', immediate('last'))).result.task.status.state).toBe('TASK_STATE_SUBMITTED')
    expect((await request('SendMessage', immediate('over'))).error).toMatchObject({ code: -32000, message: /busy/ })
    expect(seller.runs).toEqual({ hang: 3 })
    const other = await market.outsider()
    expect((await other.request(seller, 'SendMessage', immediate('other'))).result).toBeDefined()
    await request('CancelTask', { id: taskIdOf(client.address, seller.address, 'm1') })
    expect(seller.runs).toEqual({ hang: 4 })
  })

  test('with a full queue turns free work away, and makes room for a paying caller', async () => {
    const { market, seller, request, quote } = await withSeller('hang=0,count=5')
    for (let open = 0; open < MAX_OPEN_TASKS; open += MAX_OPEN_TASKS_A_PEER) {
      const other = await market.outsider()
      for (let n = 0; n < MAX_OPEN_TASKS_A_PEER; n++) other.send(seller, 'SendMessage', message(`m${n}`, 'hang'))
    }
    await market.until(async () => (await seller.begin('meta.status')).tasks.served_open === MAX_OPEN_TASKS)
    expect((await request('SendMessage', message('free', 'hang'))).error.code).toBe(-32000)
    const task = await quote('priced', 'count')
    await task.pay(5n)
    await task.reaches('TASK_STATE_COMPLETED')
    expect((await seller.call('meta.status')).tasks.served_open).toBe(MAX_OPEN_TASKS - 1)
  })

  test('serves a funded newcomer while empty wallets hold every place with quotes', async () => {
    const { market, seller } = await withSeller('count=5')
    for (let open = 0; open <= MAX_OPEN_TASKS; open += MAX_OPEN_TASKS_A_PEER) {
      const stranger = await market.outsider()
      const refundTo = stranger.payments.invoicing.invoice('refund', seller.address, 'a refund')
      const metadata = { [PAYMENT.terms]: { network: 'local', maxAmount: '5', refundTo } }
      const order = (n) => message(`m${n}`, 'count', { metadata })
      const count = open < MAX_OPEN_TASKS ? MAX_OPEN_TASKS_A_PEER : 50
      for (let n = 1; n < count; n++) stranger.send(seller, 'SendMessage', order(n), { id: undefined })
      expect((await stranger.request(seller, 'SendMessage', order(0))).result).toBeDefined()
    }
    expect((await seller.call('meta.status')).tasks.served_open).toBe(MAX_OPEN_TASKS)
    const newcomer = await market.buyer()
    expect(await newcomer.call('agent.task', { agent_address: seller.address })).toMatchObject({ state: 'completed' })
  })

  test('refuses a message id that comes again with other content', async () => {
    const { request } = await withSeller('agent.echo=0')
    await request('SendMessage', message('m', 'agent.echo', { parts: [{ text: 'one' }] }))
    expect((await request('SendMessage', message('m', 'agent.echo', { parts: [{ text: 'two' }] }))).error.code).toBe(
      -32099,
    )
  })

  test('lets a caller have its tasks read only so often, since a short request can name a large task', async () => {
    const { market, seller, client, request } = await withSeller('large=0')
    // Fifteen reads are within the limit, and the sixteenth goes over it by more than a moment gives back.
    const parts = [{ data: { bytes: Math.floor(MAX_READ_BYTES_A_MINUTE / 15.1) } }]
    client.send(seller, 'SendMessage', message('m1', 'large', { parts }), { id: undefined })
    await market.until(() => seller.core.counters.get('tasks_served_completed') === 1)
    const id = taskIdOf(client.address, seller.address, 'm1')
    for (let n = 0; n < 14; n++) client.send(seller, 'GetTask', { id }, { id: undefined })
    expect((await request('CancelTask', { id })).error.code).toBe(-32002)
    expect((await request('ListTasks', {})).result.totalSize).toBe(1)
    expect((await request('CancelTask', { id })).error.code).toBe(-32000)
    expect((await request('ListTasks', {})).error.code).toBe(-32000)
    await market.clock.advance(60_000)
    expect((await request('CancelTask', { id })).error.code).toBe(-32002)
  })

  test('answers any parameters with a result or a stated error', async () => {
    const { market, seller, client } = await withSeller('agent.echo=0')
    const json = fc.jsonValue({ maxDepth: 3 })
    const part = fc.record({ text: json, data: json, url: json, metadata: json }, { requiredKeys: [] })
    const sent = fc.record(
      {
        messageId: fc.string(),
        role: fc.constant('ROLE_USER'),
        parts: fc.array(part, { maxLength: 2 }),
        metadata: json,
        taskId: json,
      },
      { requiredKeys: ['messageId', 'role', 'parts'] },
    )
    const params = fc.oneof(
      json,
      fc.record({ message: sent, id: json, pageToken: json, pageSize: json }, { requiredKeys: ['message'] }),
    )
    const method = fc.constantFrom('SendMessage', 'SendStreamingMessage', 'GetTask', 'ListTasks', 'CancelTask')
    const heard = fc
      .sample(fc.tuple(method, params), { seed: 1, numRuns: 400 })
      .map((call) => client.send(seller, ...call))
    await market.until(() => heard.every((answers) => answers().length > 0))
    expect(heard.map((answers) => answers()[0].error?.code)).not.toContain(-32603)
  })
})

describe('payment', () => {
  test('is required by name, with a refund address that can be paid', async () => {
    const { request } = await withSeller('hang=5')
    const plain = { serviceParameters: { 'a2a-VERSION': '1.0' } }
    expect((await request('SendMessage', message('a', 'hang'), plain)).error.code).toBe(-32008)
    const terms = { network: 'local', maxAmount: '5', refundTo: { npk: '00', vpk: '00', identifier: '00' } }
    const malformed = message('b', 'hang', { metadata: { [PAYMENT.terms]: terms } })
    expect((await request('SendMessage', malformed)).error.message).toContain('refundTo is malformed')
  })

  test('for one task does nothing for another, with a restart between', async () => {
    const { market, seller, client, quote } = await withSeller('count=5')
    const [first, second] = [await quote('a', 'count'), await quote('b', 'count')]
    await first.pay(5n)
    await first.reaches('TASK_STATE_COMPLETED')
    await seller.crash()
    const back = await seller.restart()
    await second.claim()
    await market.balances([client, 95], [back, 5])
    expect((await second.status()).state).toBe('TASK_STATE_INPUT_REQUIRED')
    expect(seller.runs).toEqual({ count: 1 })
  })

  test('that never came is not refunded on cancel, and buys no work when claimed', async () => {
    const { market, seller, client, request, quote } = await withSeller('count=5')
    await seller.call('wallet.fund', { amount: 20 })
    const { id, claim } = await quote('a', 'count')
    await claim()
    await market.clock.advance(60_000)
    expect((await request('CancelTask', { id })).result).toMatchObject({
      status: { state: 'TASK_STATE_CANCELED' },
      artifacts: [],
    })
    await market.balances([client, 100], [seller, 20])
    expect(seller.runs).toEqual({})
  })

  test('that is short buys no work, and goes back', async () => {
    const { market, seller, client, quote } = await withSeller('count=5')
    const task = await quote('a', 'count')
    await task.pay(4n)
    await task.reaches('TASK_STATE_FAILED')
    expect((await task.status()).message.metadata[PAYMENT.error]).toBe('INVALID_AMOUNT')
    await market.balances([client, 100], [seller, 0])
    expect(seller.runs).toEqual({})
  })

  test('is refunded once after a restart during input-required, a subscription and two cancels', async () => {
    const { market, seller, client, request, quote } = await withSeller('greet=5')
    const { id, pay, status } = await quote('a', 'greet')
    await pay(5n)
    await market.until(async () => (await status()).message?.parts[0].text === 'Your name?')
    await seller.crash()
    const back = await seller.restart()
    expect((await request('SubscribeToTask', { id })).result.task).toMatchObject({
      id,
      status: { state: 'TASK_STATE_INPUT_REQUIRED' },
    })
    await request('CancelTask', { id })
    await request('CancelTask', { id })
    await market.balances([client, 100], [back, 0])
  })

  test("is not refunded to another of the provider's invoices, which would make it pay itself in circles", async () => {
    const { request, quote } = await withSeller('fail=5')
    const refundTo = (await quote('a', 'fail')).task.status.message.metadata[PAYMENT.required].accepts[0].payTo
    const metadata = { skill: 'fail', [PAYMENT.terms]: { network: 'local', maxAmount: '5', refundTo } }
    expect((await request('SendMessage', message('b', 'fail', { metadata }))).error?.code).toBe(-32602)
  })

  test('that is refused leaves no invoice, since a flood of them would push out those that are being paid', async () => {
    const { seller, client, request } = await withSeller('fail=5')
    const good = client.payments.invoicing.invoice('refund', seller.address, 'a refund')
    for (const flaw of [{ npk: '00' }, { vpk: 'f'.repeat(good.vpk.length) }]) {
      const terms = { network: 'local', maxAmount: '5', refundTo: { ...good, ...flaw } }
      const metadata = { skill: 'fail', [PAYMENT.terms]: terms }
      expect((await request('SendMessage', message('a', 'fail', { metadata }))).error.code).toBe(-32602)
    }
    expect(seller.core.store.rows(z.any(), 'SELECT key FROM invoices')).toEqual([])
  })

  test('with a refund address that was used already stays owed, until the buyer names another', async () => {
    const { market, seller, client, quote, asked } = await withSeller('fail=5')
    for (const id of ['a', 'b']) {
      const task = await quote(id, 'fail', 'shared')
      await task.pay(5n)
      await task.reaches('TASK_STATE_FAILED')
    }
    await market.balances([client, 95], [seller, 5])
    expect(seller.notices.map(({ kind }) => kind)).toContain('refund_failed')
    const [{ taskId, unusable }] = asked
    expect((await seller.status(taskId)).payment).toEqual({ state: 'owed' })
    expect((await seller.call('wallet.balance')).available).toBe('0')

    const record = (from) => {
      const newRefundTo = from.payments.invoicing.invoice('another', seller.address, 'a refund')
      from.channel.send(seller.address, RECORD_FRAME, { taskId, outcome: 'withdrawn', refundTo: unusable, newRefundTo })
    }
    record(await market.outsider())
    await market.balances([seller, 5])
    record(client)
    await market.balances([client, 100], [seller, 0])
  })

  test('whose refund the chain refuses stays owed, and goes to the next address', async () => {
    const { market, seller, client, quote, asked } = await withSeller('fail=5')
    const task = await quote('a', 'fail')
    client.payments.rail.mint(task.refundTo, 1n)
    await task.pay(5n)
    await market.until(() => asked.length > 0, 2000)
    expect(await seller.call('wallet.balance')).toMatchObject({ balance: '5', available: '0' })
    const newRefundTo = client.payments.invoicing.invoice('another', seller.address, 'a refund')
    const record = { taskId: task.id, outcome: 'withdrawn', refundTo: task.refundTo, newRefundTo }
    client.channel.send(seller.address, RECORD_FRAME, record)
    await market.balances([client, 101], [seller, 0])
  })

  test('that comes 40 days late goes back', async () => {
    const { market, seller, client, quote } = await withSeller('count=5')
    const task = await quote('a', 'count')
    await seller.stop()
    await market.clock.advance(DAY_MS + 1000)
    await (await seller.restart()).stop()
    await market.clock.sleepThrough(39 * DAY_MS)
    const back = await seller.restart()
    await task.pay(5n)
    await market.until(async () => (await back.status(task.id)).payment.state === 'refunded', 2000)
    await market.balances([client, 100], [back, 0])
  })

  test('for a task that a restore lost is owed to a buyer that keeps no quote, and a new address needs the owner', async () => {
    const { market, seller, client, request, quote } = await withSeller('hang=5')
    const restore = seller.backUp()
    const task = await quote('a', 'hang')
    await task.pay(5n)
    await task.reaches('TASK_STATE_WORKING')
    const back = await restore()
    await market.pass(10_000)
    expect((await request('CancelTask', { id: task.id })).result.status.state).toBe('TASK_STATE_CANCELED')
    expect((await back.status(task.id)).payment).toEqual({ state: 'owed' })
    const { refundTo } = task
    const forged = { ...task.task.status.message.metadata[PAYMENT.quote], price: '1' }
    const record = { taskId: task.id, outcome: 'withdrawn', quote: forged, refundTo, newRefundTo: refundTo }
    client.channel.send(seller.address, RECORD_FRAME, record)
    await market.balances([client, 95], [back, 5])
    withOwner(back.core).approve(back.core.approvals.pending()[0].approval_id)
    await market.balances([client, 100], [back, 0])
  })
})

describe('the buyer, with a provider that misbehaves', () => {
  /** `script` is given each request, and a function that answers the task's stream. */
  async function hiring(price, script) {
    const market = testMarket()
    const provider = await market.outsider(({ core, channel, payments }) => {
      const settings = defineTaskSettings(core.settings)
      addTestSkills(core)
      core.config.offers.set(new Map([['count', price]]))
      channel.handle('a2a.card-request', z.any(), ({ from }) => {
        void signCard(core, settings).then((card) => channel.send(from, 'a2a.card', { card }))
      })
      channel.handle(REQUEST_FRAME, z.any(), ({ from, body }) => {
        const answer = (result) => channel.send(from, RESPONSE_FRAME, { jsonrpc: '2.0', id: body.id, result })
        const quote = (amount, key = 'q') => {
          const accepts = [
            {
              scheme: 'lez-shielded',
              network: 'local',
              asset: 'LEZ',
              maxAmountRequired: amount,
              maxTimeoutSeconds: 600,
              payTo: payments.invoicing.invoice(key, from.address, 'x'),
            },
          ]
          const metadata = { [PAYMENT.status]: 'payment-required', [PAYMENT.required]: { accepts } }
          answer({ statusUpdate: { status: { state: 'TASK_STATE_INPUT_REQUIRED', message: { metadata } } } })
        }
        if (body.id !== undefined) script({ method: body.method, answer, quote, payments })
      })
    })
    const buyer = await market.buyer()
    const task = await buyer.call('agent.task', { agent_address: provider.address })
    return { market, buyer, task }
  }
  const completed = { state: 'TASK_STATE_COMPLETED' }

  test.each([
    [5n, '6'],
    [0n, '1'],
  ])('pays nothing when the card says %s and the quote says %s', async (price, asked) => {
    const { market, buyer, task } = await hiring(price, ({ quote }) => quote(asked))
    expect(task).toMatchObject({ state: 'failed', code: 'limit_exceeded' })
    await market.balances([buyer, 100])
  })

  test('pays one quote of two, and reports a receipt that is missing', async () => {
    const { market, buyer, task } = await hiring(5n, ({ quote, answer, payments }) => {
      quote('5', 'first')
      quote('5', 'second')
      payments.invoicing.expect('first')
      payments.invoicing.arrived.on(() => answer({ statusUpdate: { status: completed } }))
    })
    expect(task).toMatchObject({ state: 'completed', paid: '5', receipt: undefined })
    expect(buyer.notices.map(({ kind }) => kind)).toContain('receipt_missing')
    await market.balances([buyer, 95])
  })

  test('fills a gap in a stream from the whole task', async () => {
    const artifact = (...numbers) => ({ artifactId: 'stream-1', parts: numbers.map((data) => ({ data })) })
    const { buyer, task } = await hiring(0n, ({ method, answer }) => {
      if (method === 'GetTask') return answer({ id: 'x', status: completed, artifacts: [artifact(1, 2, 3)] })
      answer({ artifactUpdate: { artifact: artifact(1), metadata: { index: 0 } } })
      answer({ artifactUpdate: { artifact: artifact(3), metadata: { index: 2 } } })
    })
    const { updates } = await buyer.call('agent.subscribe', { task_id: task.task_id })
    expect(updates.flatMap(({ chunk }) => chunk ?? [])).toEqual([1, 2, 3])
  })

  test('ends a task whose updates make no sense', async () => {
    const { task } = await hiring(0n, ({ answer }) => answer({ task: { status: 7 } }))
    expect(task).toMatchObject({ state: 'failed', code: 'damaged' })
  })
})
