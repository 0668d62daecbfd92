import { expect, test } from 'vitest'
import { operator, withOwner } from '../../support/core.ts'
import { testMarket } from '../../support/market.ts'
import { testEconomy } from '../../support/money.ts'

test.each(['backup', 'phrase'])(
  'after a restore from the %s, a repeat needs no funds to be found paid',
  async (from) => {
    const market = testMarket()
    const [payer, payee] = [await market.buyer({ per_tx_limit: 80 }), await market.agent()]
    const restore = from === 'backup' ? payer.backUp() : () => payer.restoreFromPhrase({})
    const rent = { recipient: payee.address, amount: 80, idempotency_key: 'rent' }
    await payer.call('wallet.send', rent)
    const restored = await restore()
    const owner = withOwner(restored.core)
    const send = (params) => market.run(restored.core.gate.call(owner.caller, 'wallet.send', params))
    expect(await send(rent)).toMatchObject({ result: { status: 'paid_earlier' } })
    expect(await send({ ...rent, idempotency_key: 'new' })).toMatchObject({ error: expect.stringContaining('funds') })
    await market.balances([restored, 20], [payee, 80])
  },
)

test('a held call that is denied after a restore is not said to have done nothing', async () => {
  const market = testMarket()
  const [agent, payee] = [await market.buyer(), await market.agent()]
  const owner = withOwner(agent.core)
  const tainted = { kind: 'delegate', role: 'model', name: 'chat', grant: ['*'], tainted: true }
  const hold = async (caller, skill, params) =>
    (await market.run(agent.core.gate.call(caller, skill, params))).result.approval_id
  const payment = await hold(tainted, 'wallet.send', { recipient: payee.address, amount: 5 })
  const setting = await hold(operator, 'meta.configure', { key: 'per_tx_limit', value: 99 })
  const restore = agent.backUp()
  owner.approve(payment)
  await market.balances([payee, 5])
  const restored = await restore()
  const deny = async (job_id) => {
    restored.core.approvals.deny(job_id)
    return (await restored.call('meta.job', { job_id })).reply
  }
  expect(await deny(payment)).toMatchObject({ code: 'interrupted', error: expect.stringContaining('may have') })
  expect(await deny(setting)).toMatchObject({ code: 'denied' })
})

test.each([
  ['approves', 95],
  ['denies', 100],
])('a payment that a backup had queued waits for the owner, who %s it', async (verdict, left) => {
  const market = testMarket()
  const [agent, payee] = [await market.buyer(), await market.agent()]
  const owner = withOwner(agent.core)
  const { npk, vpk } = await payee.call('wallet.address')
  await agent.balance()
  const caller = new AbortController()
  agent.core.spendingHold.begin()
  const payment = { recipient: `${npk}:${vpk}`, amount: 5 }
  const paying = agent.core.gate.call(operator, 'wallet.send', payment, { signal: caller.signal })
  await market.until(async () => (await agent.begin('meta.status')).pending_payments === 1, 1)
  const restore = agent.backUp()
  caller.abort()
  expect(await market.run(paying)).toMatchObject({ code: 'canceled' })

  const restored = await restore()
  await market.until(() => restored.core.approvals.count() === 1)
  const [{ approval_id, reason }] = restored.core.approvals.pending()
  expect(reason).toContain('may since have been canceled')
  if (verdict === 'approves') owner.approve(approval_id, restored.core)
  else restored.core.approvals.deny(approval_id)
  await market.balances([restored, left], [payee, 100 - left])
})

test('a call to pay that was open in a backup goes on only when its caller repeats it', async () => {
  const market = testMarket()
  const [agent, away] = [await market.buyer(), await market.agent()]
  await away.stop()
  const pay = ({ core }, signal?) =>
    core.gate.call(operator, 'wallet.send', { recipient: away.address, amount: 5 }, { key: 'rent', signal })
  const caller = new AbortController()
  const paying = pay(agent, caller.signal)
  await market.pass(100)
  const restore = agent.backUp()
  caller.abort()
  expect(await market.run(paying)).toMatchObject({ code: 'canceled' })

  const [payee, restored] = [await away.restart(), await restore()]
  expect(restored.core.jobs.find('rent').reply).toMatchObject({ code: 'interrupted' })
  await market.balances([payee, 0])
  expect(await market.run(pay(restored))).toMatchObject({ result: { status: 'executed' } })
  await market.balances([payee, 5])
})

test('a payment that has begun waits for the owner, if a copy has used up the period meanwhile', async () => {
  const market = testMarket()
  const [agent, payee] = [await market.buyer({ per_period_limit: 50 }), await market.agent()]
  const { public_account, npk, vpk } = await payee.call('wallet.address')
  const onProgress = ({ stage }) => stage === 'waiting for a block' && agent.core.spendingHold.begin()
  void agent.core.gate.call(operator, 'wallet.send', { recipient: public_account, amount: 30 }, { onProgress })
  await market.pass(10_000)
  const copy = await agent.restoreFromPhrase({})
  const payment = { recipient: `${npk}:${vpk}`, amount: 40 }
  await market.run(copy.core.gate.call(withOwner(copy.core).caller, 'wallet.send', payment))
  await copy.stop()

  const original = await agent.restart()
  await market.until(() => original.core.approvals.count() > 0)
  await market.balances([payee, 40])
  expect(original.core.approvals.pending()).toMatchObject([{ terms: { amount: '30', limit: '50' } }])
})

test.each([
  ['is taken back if a copy has used up the period', 50, 40],
  ['is sent again if a copy has left room for it', 70, 70],
])('a payment that the chain has dropped %s', async (_, limit, received) => {
  const { agent, clock, watch } = testEconomy()
  const [payer, payee] = [await agent({ notes: [30, 40], limits: [50, limit], onDisk: true }), await agent()]
  const sent = watch((index) => ({ drop: index === 0 }))
  void payer.send(payee, 30).catch(() => {})
  while (sent.length === 0) await clock.advance(10)
  const original = await payer.restart({
    async meanwhile() {
      const copy = await agent({ identity: payer.core.identity, limits: [50, 500] })
      await clock.until(copy.send(payee, 40))
      await copy.core.background.stop()
    },
  })
  while ((await original.status()).pending_payments > 0) await clock.advance(1000)
  expect([await payee.balance(), await original.balance()]).toEqual([String(received), String(70 - received)])
})

test('a payment that was being proved in the backup is not called unpaid, when a copy has made it since', async () => {
  const { agent, clock, watch } = testEconomy()
  const [payer, payee] = [await agent({ notes: [35, 40], onDisk: true }), await agent()]
  const pay = (home) => home.send(payee, 30, { idempotency_key: 'rent' })
  const sent = watch((index) => ({ drop: index === 0 }))
  const backups = []
  payer.rail.events.on(({ stage }) => stage === 'proving' && backups.push(payer.backUp()))
  void pay(payer).catch(() => {})
  while (sent.length === 0) await clock.advance(10)
  const restored = await backups[0]({
    async meanwhile() {
      const copy = await agent({ identity: payer.core.identity, notes: [30] })
      await clock.until(pay(copy))
      await copy.core.background.stop()
    },
  })
  while ((await restored.status()).pending_payments > 0) await clock.advance(1000)
  expect(await clock.until(pay(restored))).toMatchObject({ result: { status: 'paid_earlier' } })
  expect(await payee.balance()).toBe('30')
})

test('a repeat whose payee is silent is not said to be unpaid', async () => {
  const market = testMarket()
  const [seller, lost] = [await market.seller('nap=5'), await market.buyer()]
  await lost.call('agent.task', { agent_address: seller.address, params: { ms: 10 } })
  const restore = lost.backUp()
  const calls = [
    ['tab.open', { agent_address: seller.address, amount: 20, idempotency_key: 'deposit' }],
    ['wallet.send', { recipient: seller.address, amount: 7, idempotency_key: 'rent' }],
  ]
  for (const call of calls) await lost.call(...call)
  await seller.stop()
  const buyer = await restore()
  const inDoubt = { code: 'interrupted', error: expect.stringContaining('may have paid this') }
  for (const call of calls) expect(await buyer.reply(...call)).toMatchObject(inDoubt)
})

test('a repeat that is turned away before the chain is asked is not said to be unpaid, and keeps its key', async () => {
  const market = testMarket()
  const [payer, payee] = [await market.buyer(), await market.agent()]
  const send = (from, amount) =>
    market.run(
      from.core.gate.call(
        withOwner(from.core).caller,
        'wallet.send',
        { recipient: payee.address, amount },
        { key: 'rent' },
      ),
    )
  await send(payer, 30)
  market.local.chain.isReachable = false
  const restored = await payer.restoreFromPhrase({})
  const error = expect.stringContaining('may have paid this before it was restored')
  expect(await send(restored, 30)).toMatchObject({ code: 'interrupted', error })
  expect(await send(restored, 31)).toMatchObject({ code: 'conflict', error })
  market.local.chain.isReachable = true
  expect(await send(restored, 30)).toMatchObject({ result: { status: 'paid_earlier' } })
  await market.balances([restored, 70], [payee, 30])
})

test('a restored agent that is paused does not let a repeat pass for unpaid', async () => {
  const market = testMarket()
  const [agent, payee] = [await market.buyer({ paused: true }), await market.agent()]
  const { npk, vpk } = await payee.call('wallet.address')
  const pay = () => agent.reply('wallet.send', { recipient: `${npk}:${vpk}`, amount: 5, idempotency_key: 'rent' })
  expect(await pay()).toMatchObject({ code: 'paused', error: expect.not.stringContaining('may have paid') })
  agent.core.restorations.note('copy')
  expect(await pay()).toMatchObject({ code: 'paused', error: expect.stringContaining('may have paid') })
})
