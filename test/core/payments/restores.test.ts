import { describe, expect, it } from 'vitest'
import { RELEASE_NAMES, testEconomy } from '../../support/money.ts'

const EXECUTED = { ok: true, result: { status: 'executed' } }

const sumOf = (history) =>
  history
    .filter(({ state }) => state === 'executed')
    .reduce((sum, { direction, amount }) => sum + (direction === 'in' ? 1 : -1) * Number(amount), 0)

describe.each(RELEASE_NAMES)('a restored wallet on lez_core %s', (release) => {
  it('marks its balance as behind until it has read the chain', async () => {
    const { agent, clock, newBus } = testEconomy({ release })
    const [payer, payee] = [await agent({ notes: [100] }), await agent()]
    const restore = payer.backUp()
    await clock.until(payer.send(payee, 30))
    const slowBus = newBus()
    const call = slowBus.call.bind(slowBus)
    const synced = Promise.withResolvers<void>()
    slowBus.call = (...args) => synced.promise.then(() => call(...args))
    const restored = await restore({ bus: slowBus })

    const early = await clock.until(restored.call('wallet.balance'))
    expect(early).toMatchObject({ balance: '100', warning: expect.stringContaining('still reading the chain') })
    expect((await restored.status()).wallet).toBe('opening')
    synced.resolve()
    await expect.poll(async () => (await restored.status()).wallet).toBe('ready')
    const late = await clock.until(restored.call('wallet.balance'))
    expect([late.balance, late.warning]).toEqual(['70', undefined])
  })

  it.each(['backup', 'phrase'])('counts a repeated payment once, after a restore from the %s', async (from) => {
    const { agent, clock } = testEconomy({ release })
    const [payer, payee] = [await agent({ notes: [100] }), await agent()]
    const restore = from === 'backup' ? payer.backUp() : () => payer.fromPhrase({})
    const pay = (from, amount) =>
      clock.until(
        from.reply('wallet.send', { recipient: payee.keys(), amount, idempotency_key: amount }, {}, from.owner.caller),
      )
    for (const amount of [10, 20]) await pay(payer, amount)
    const restored = await restore()
    for (const amount of [20, 10]) {
      expect(await pay(restored, amount)).toMatchObject({ result: { status: 'paid_earlier' } })
      expect([sumOf(await restored.history()), await restored.balance()]).toEqual([70, '70'])
    }
    const spent = (await restored.history()).filter(({ direction }) => direction === 'out')
    expect(spent.filter(({ to }) => to !== null)).toMatchObject([
      { state: 'paid_earlier', amount: '0' },
      { state: 'paid_earlier', amount: '0' },
    ])
  })

  it.each([
    ['shielded keys', 'backup', 5],
    ['shielded keys', 'phrase', 45],
    ['a public account', 'backup', 45],
    ['a public account', 'phrase', 5],
  ])('never says that it paid another sum under a key for %s, after a restore from the %s', async (to, from, other) => {
    const { agent, clock } = testEconomy({ release })
    const [payer, payee] = [await agent({ notes: [100] }), await agent()]
    const { public_account } = await clock.until(payee.call('wallet.address'))
    await clock.advance(10_000)
    const recipient = to === 'shielded keys' ? payee.keys() : public_account
    const pay = (home, amount) =>
      clock.until(home.reply('wallet.send', { recipient, amount, idempotency_key: 'rent' }, {}, home.owner.caller))
    const restore = from === 'backup' ? payer.backUp() : () => payer.fromPhrase({})
    await pay(payer, 30)
    const restored = await restore()

    const { result } = await pay(restored, other)
    expect(result).toMatchObject({ status: 'paid_earlier', note: expect.stringContaining('nothing was paid now') })
    expect(result).not.toHaveProperty('amount')
    const history = await restored.history()
    expect(history.map(({ amount }) => amount)).not.toContain(String(other))
    expect(restored.notices.filter(({ text }) => text.startsWith('Paid'))).toEqual([])
    expect([sumOf(history), await restored.balance(), await payee.balance()]).toEqual([70, '70', '30'])
  })

  it('never says that nothing was spent of a repeat that the owner denies', async () => {
    const { agent, clock } = testEconomy({ release })
    const [payer, payee] = [await agent({ notes: [100] }), await agent()]
    const payment = { recipient: payee.keys(), amount: 10, idempotency_key: 'once' }
    await clock.until(payer.reply('wallet.send', payment, {}, payer.owner.caller))
    const restored = await payer.fromPhrase({})
    const { approval_id } = await clock.until(restored.call('wallet.send', payment))
    restored.core.approvals.deny(approval_id)
    expect(await clock.until(restored.reply('wallet.send', payment))).toMatchObject({
      code: 'interrupted',
      error: expect.stringContaining('may have paid it before it was restored'),
    })
  })

  it.each([
    ['before the restore', 0],
    ['between two restores', 1],
  ])('never reports a canceled public payment as made, when its sum was spent %s', async (_, restoresFirst) => {
    const { agent, clock } = testEconomy({ release, proofMs: 2000 })
    const [first, payee, other] = [await agent({ notes: [100] }), await agent(), await agent()]
    const { public_account } = await clock.until(payee.call('wallet.address'))
    await clock.advance(10_000)
    const restores = [first.backUp(), first.backUp()]
    const canceled = { recipient: public_account, amount: 30, idempotency_key: 'public' }
    const stop = new AbortController()
    const onProgress = ({ stage }) => stage.startsWith('proving') && stop.abort()
    const reply = await clock.until(first.reply('wallet.send', canceled, { signal: stop.signal, onProgress }))
    expect(reply).toMatchObject({ code: 'canceled' })
    await clock.advance(10_000)

    const payer = restoresFirst ? await restores.pop()() : first
    const sameSum = { recipient: other.keys(), amount: 30 }
    expect(await clock.until(payer.reply('wallet.send', sameSum, {}, payer.owner.caller))).toMatchObject(EXECUTED)
    if (payer !== first) await payer.core.background.stop()
    const restored = await restores.pop()()
    expect(await clock.until(restored.reply('wallet.send', canceled, {}, restored.owner.caller))).toMatchObject({
      code: 'payment_failed',
      error: expect.stringContaining('given up. Nothing was paid'),
    })
    expect([await restored.balance(), await payee.balance(), await other.balance()]).toEqual(['70', '0', '30'])
  })
})
