import fc from 'fast-check'
import { describe, expect, it } from 'vitest'
import { AgentError } from '../../../src/base/values/errors.ts'
import { parsePayee } from '../../../src/networks/logos/wallet/rail/recipient.ts'
import { newIdentity } from '../../support/core.ts'
import { RELEASE_NAMES, testEconomy } from '../../support/money.ts'

describe.each(RELEASE_NAMES)('the wallet skills on lez_core %s', (release) => {
  it("pays an agent's address with one proof, and both sides see who it was", async () => {
    const { agent, clock, watch } = testEconomy({ release })
    const [payer, payee] = [await agent({ notes: [100] }), await agent()]
    const submitted = watch()
    const { result } = await clock.until(
      payer.reply('wallet.send', { to: ` ${payee.address.toUpperCase()} `, amount: '10.0' }),
      5,
    )
    expect(result).toMatchObject({ status: 'executed', amount: '10', to: payee.address, tx_hash: expect.any(String) })
    expect([await payer.balance(), await payee.balance(), submitted.length]).toEqual(['90', '10', 1])
    expect((await payer.history())[0]).toMatchObject({
      direction: 'out',
      state: 'executed',
      to: payee.address,
      amount: '10',
    })
    expect(await payee.history()).toMatchObject([{ direction: 'in', from: payer.address, amount: '10' }])
    expect(payer.notices.at(-1)).toMatchObject({
      kind: 'spend',
      text: `Paid 10 nanoLEZ to ${payee.address}: a direct payment.`,
    })
    expect(payee.notices).toMatchObject([{ kind: 'income', data: { amount: '10', from: payer.address } }])

    await payee.core.background.stop()
    expect(await payer.send(payee.address, 5)).toMatchObject({ result: { status: 'executed' } })
  })

  it('sends nothing to an address that does not answer, or to itself', async () => {
    const { agent, clock } = testEconomy({ release })
    const payer = await agent({ notes: [100] })
    expect(await clock.until(payer.send(newIdentity().address, 10), 1000)).toMatchObject({
      error: expect.stringContaining('this call sent nothing'),
    })
    const own = await payer.call('wallet.address')
    for (const self of [own.address, own.public_account, `${own.npk}:${own.vpk}`]) {
      expect(await payer.send(self, 1)).toMatchObject({ error: expect.stringContaining('own wallet') })
    }
    expect(await payer.history()).toHaveLength(1)
  })

  it('pays 35 from ten notes of 10, joining no more than it needs', async () => {
    const { agent, watch } = testEconomy({ release })
    const [payer, payee] = [await agent({ notes: Array(10).fill(10) }), await agent()]
    const submitted = watch()
    expect(await payer.send(payee, 35)).toMatchObject({ result: { status: 'executed' } })
    expect([await payer.balance(), await payee.balance(), submitted.length]).toEqual(['65', '35', 4])
    expect(await payer.history()).toHaveLength(11)
  })

  it('pays a public account, whose funds can then be spent', async () => {
    const { agent } = testEconomy({ release })
    const [payer, payee] = [await agent({ notes: [100] }), await agent()]
    const { public_account } = await payee.call('wallet.address')
    expect(await payer.send(public_account, 30)).toMatchObject({ result: { status: 'executed', to: public_account } })
    expect(await payee.send(payer, 20)).toMatchObject({ result: { status: 'executed' } })
    await payer.send(public_account, 5)
    expect(await payee.send(payer, 15)).toMatchObject({ result: { status: 'executed' } })
    expect([await payer.balance(), await payee.balance()]).toEqual(['100', '0'])
    expect((await payee.history()).map(({ direction, amount }) => direction + amount)).toEqual([
      'out15',
      'in5',
      'out20',
      'in30',
    ])
  })

  it('pays once for one idempotency key, and refuses other terms under it', async () => {
    const { agent } = testEconomy({ release })
    const [payer, payee, other] = [await agent({ notes: [100] }), await agent(), await agent()]
    const key = { idempotency_key: 'rent' }
    const replies = [
      ...(await Promise.all([payer.send(payee, 10, key), payer.send(payee, 10, key)])),
      await payer.send(payee, 10, key),
    ]
    expect(replies).toEqual(Array(3).fill(replies[0]))
    expect(await payer.send(payee, 11, key)).toMatchObject({ code: 'conflict' })
    expect(await payer.send(other, 10, key)).toMatchObject({ code: 'conflict' })
    expect(await payer.balance()).toBe('90')
  })

  it('never promises the same funds twice', async () => {
    const { agent } = testEconomy({ release })
    const [payer, payee] = [await agent({ notes: [100] }), await agent()]
    const replies = await Promise.all([40, 40, 40].map((amount) => payer.send(payee, amount)))
    expect(replies.map((reply) => reply.code ?? reply.result.status)).toEqual([
      'executed',
      'executed',
      'insufficient_funds',
    ])
    expect(await payer.send(payee, 0)).toMatchObject({ code: 'invalid_argument' })
  })

  it('lets a caller cancel a spend that waits, and reports one that was too far along as paid', async () => {
    const { agent, chain, clock } = testEconomy({ release })
    const [payer, payee] = [await agent({ notes: [100] }), await agent()]
    chain.proofMs = 60_000
    const canceling = new AbortController()
    const sends = [10, 20].map((amount) =>
      payer.reply('wallet.send', { to: payee.keys(), amount }, { signal: canceling.signal }),
    )
    await clock.advance(5000)
    canceling.abort()
    expect(await clock.until(Promise.all(sends), 5000)).toMatchObject([
      { result: { status: 'executed' } },
      { code: 'canceled' },
    ])
    expect(await payer.balance()).toBe('90')
  })

  it('answers at once while a 60 s proof is under way', async () => {
    const { agent, chain, clock } = testEconomy({ release })
    const [payer, payee] = [await agent({ notes: [100] }), await agent()]
    chain.proofMs = 60_000
    const stages = []
    const sending = payer.call(
      'wallet.send',
      { to: payee.keys(), amount: 10 },
      { onProgress: ({ stage }) => stages.push(stage) },
    )
    await expect.poll(() => stages).toContain('proving')

    // The clock stands still, so these would hang if they waited for anything.
    expect(await payer.call('wallet.balance')).toMatchObject({ balance: '100', available: '90', pending: '10' })
    expect(await payer.status()).toMatchObject({ balance: '100', pending_payments: 1, allowance_left: '490' })
    expect((await payer.history())[0]).toMatchObject({ state: 'sending' })
    expect(await payer.send(payee, 80)).toMatchObject({ result: { status: 'needs_owner_approval' } })
    expect(await payer.reply('program.query', { account: 'self' })).toMatchObject({ ok: true })
    expect(await clock.until(sending, 5000)).toMatchObject({ status: 'executed' })
  })
})

it('refuses an unregistered public account on 0.4, where the payment would be dropped', async () => {
  const payer = await testEconomy({ release: '0.4' }).agent({ notes: [100] })
  expect(await payer.send(`Public/${'11'.repeat(32)}`, 1)).toMatchObject({
    error: expect.stringContaining('not registered'),
  })
})

it('finds income by itself, and keeps the largest amounts exact', async () => {
  const { agent, clock } = testEconomy()
  const most = String(2n ** 128n - 1n)
  const [payer, payee] = [await agent({ notes: [most], limits: [most, most] }), await agent()]
  expect(await payer.reply('wallet.fund', { amount: 1 })).toMatchObject({ code: 'limit_exceeded' })
  await payer.send(payee, most)
  await clock.advance(60_000)
  expect(payee.notices).toMatchObject([{ kind: 'income', data: { amount: most } }])
})

it('mints the funds of `up --fund` once', async () => {
  const agent = await testEconomy().agent()
  for (const _ of [1, 2]) await agent.fund(100n)
  expect(await agent.balance()).toBe('100')
})

it('pages the history', async () => {
  const agent = await testEconomy().agent({ notes: [1, 2, 3, 4] })
  const first = await agent.call('wallet.history', { limit: 2 })
  const second = await agent.call('wallet.history', { limit: 2, before: first.next })
  expect([...first.transactions, ...second.transactions].map(({ amount }) => amount)).toEqual(['4', '3', '2', '1'])
  expect(second.next).toBeNull()
})

it('reads shielded keys as people paste them, and refuses anything else clearly', () => {
  const keys = { npk: 'ab'.repeat(32), vpk: 'cd'.repeat(1184) }
  const stock = JSON.stringify({ nullifier_public_key: keys.npk, viewing_public_key: keys.vpk })
  for (const given of [
    keys,
    `\uFEFF${stock}\r\n`,
    `${keys.npk}:${keys.vpk}`.toUpperCase(),
    `0x${keys.npk}\r\n0x${keys.vpk}\r\n`,
  ]) {
    expect(parsePayee(given)).toEqual({ name: `Shielded/${keys.npk}`, keys })
  }
  expect(() => parsePayee(`${keys.npk}:${keys.vpk.slice(2)}`)).toThrow(/Copy them again/)
  expect(() => parsePayee('Private/6iArKUXxhUJqS7kCaPNhwMWt3ro71PDyBj7jwAyE2VQV')).toThrow(/cannot be paid by its id/)
  fc.assert(
    fc.property(fc.jsonValue(), (junk) => void expect(() => parsePayee(junk)).toThrow(AgentError)),
    { seed: 1 },
  )
})
