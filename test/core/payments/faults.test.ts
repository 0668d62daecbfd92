import { describe, expect, it } from 'vitest'
import { HOUR_MS } from '../../../src/base/async/clock.ts'
import { RELEASE_NAMES, testEconomy } from '../../support/money.ts'

const EXECUTED = { result: { status: 'executed' } }
const PAID_EARLIER = { result: { status: 'paid_earlier' } }

describe.each(RELEASE_NAMES.flatMap((release) => ['shielded', 'public'].map((route) => ({ release, route }))))(
  'a $route payment on lez_core $release',
  ({ release, route }) => {
    /** The number of the transaction that pays. A payment to a public account is staged first. */
    const paying = route === 'public' ? 1 : 0

    async function pair() {
      const economy = testEconomy({ release })
      const [payer, payee] = [await economy.agent({ notes: [100], onDisk: true }), await economy.agent()]
      const to = route === 'public' ? (await payee.call('wallet.address')).public_account : payee.keys()
      const send = (from = payer) => from.reply('wallet.send', { to, amount: 10 }, { key: 'job' })
      async function expectPaidOnce(from = payer) {
        await economy.clock.advance(60_000)
        expect([await from.balance(), await payee.balance()]).toEqual(['90', '10'])
        expect(await from.history()).toMatchObject([
          { direction: 'out', state: 'executed', amount: '10' },
          { amount: '100' },
        ])
        expect((await from.status()).allowance_left).toBe('490')
      }
      return { ...economy, payer, payee, to, send, expectPaidOnce }
    }

    it.each([{ drop: true }, { loseReply: true }, { loseReply: true, delayMs: 2500 }, { delayMs: 30_000 }])(
      'is made once after %j',
      async (fate) => {
        const { clock, watch, send, expectPaidOnce } = await pair()
        watch((index) => (index === paying ? fate : undefined))
        expect(await clock.until(send(), 500)).toMatchObject(EXECUTED)
        await expectPaidOnce()
      },
    )

    it('is never executed while it is not included, and stays reserved until it cannot land', async () => {
      const { clock, watch, send, payer, payee } = await pair()
      watch((index) => (index < paying ? undefined : index === paying ? { delayMs: HOUR_MS } : { drop: true }))
      const sending = send()
      await clock.advance(600_000)
      expect(await payer.status()).toMatchObject({ pending_payments: 1, available: '90', allowance_left: '490' })

      watch()
      expect(await clock.until(sending, 5000)).toMatchObject({
        code: 'payment_failed',
        error: expect.stringContaining('never included'),
      })
      await clock.advance(HOUR_MS)
      expect([await payer.balance(), await payee.balance()]).toEqual(['100', '0'])
      expect(await payer.status()).toMatchObject({ available: '100', allowance_left: '500' })
      expect(await payer.history()).toMatchObject([{ state: 'failed' }, { amount: '100' }])
    })

    it('is executed if it lands while it is being taken back', async () => {
      const { clock, watch, send, expectPaidOnce } = await pair()
      watch((index) => (index < paying ? undefined : { delayMs: 30_000 }))
      expect(await clock.until(send(), 1000)).toMatchObject(EXECUTED)
      await expectPaidOnce()
    })

    it.each(['before', 'after'])('is made once when the agent is killed just %s the transfer', async (when) => {
      const { clock, payer, send, expectPaidOnce } = await pair()
      const reached = Promise.withResolvers()
      let transfers = 0
      payer.bus.intercept = async ({ method }, proceed) => {
        if (!method.startsWith('transfer') || transfers++ !== paying) return proceed()
        if (when === 'after') await proceed()
        return new Promise(reached.resolve)
      }
      void send()
      await reached.promise
      const again = await payer.restart()
      expect(await clock.until(send(again), 500)).toMatchObject(EXECUTED)
      await expectPaidOnce(again)
    })

    it('is made once when the wallet commits it and then hangs', async () => {
      const { clock, payer, send, expectPaidOnce } = await pair()
      payer.bus.intercept = ({ method }, proceed) =>
        method.startsWith('transfer') ? proceed().then(() => new Promise(() => {})) : proceed()
      expect(await clock.until(send(), 600_000)).toMatchObject(EXECUTED)
      const again = await payer.restart()
      expect(await send(again)).toMatchObject(EXECUTED)
      await expectPaidOnce(again)
    })

    it('is not repeated, and frees no allowance, after a restore from before it', async () => {
      const { clock, payer, payee, to } = await pair()
      const { approval_id } = (await payer.send(to, 60)).result
      const restore = payer.backUp()
      payer.owner.approve(approval_id)
      await payer.outcome(approval_id)
      await payer.send(to, 10, { idempotency_key: 'k' })

      const restored = await restore()
      expect(await restored.balance()).toBe('30')
      expect(Number((await restored.status()).allowance_left)).toBeLessThanOrEqual(430)
      restored.owner.approve(approval_id)
      expect(await clock.until(restored.outcome(approval_id))).toMatchObject(PAID_EARLIER)
      const repeat = { to, amount: 10, idempotency_key: 'k' }
      expect(await restored.reply('wallet.send', repeat, {}, restored.owner.caller)).toMatchObject(PAID_EARLIER)
      expect([await restored.balance(), await payee.balance()]).toEqual(['30', '70'])
    })

    it('is not repeated after a restore from the phrase alone, which leaves no allowance for one period', async () => {
      const { clock, payer, payee, to } = await pair()
      await payer.send(to, 10, { idempotency_key: 'k' })
      const restored = await payer.fromPhrase({ per_tx_limit: 50, period_seconds: 600 })
      expect(await restored.balance()).toBe('90')
      expect(await restored.send(to, 1)).toMatchObject({ result: { reason: expect.stringContaining('restored') } })
      await clock.advance(600_000)
      expect(await restored.send(to, 10, { idempotency_key: 'k' })).toMatchObject(PAID_EARLIER)
      expect(await payee.balance()).toBe('10')
      expect(await restored.send(to, 5)).toMatchObject(EXECUTED)
      expect(await payee.balance()).toBe('15')
    })
  },
)

describe.each(RELEASE_NAMES)('on lez_core %s', (release) => {
  it('keeps its allowance after a restore that missed only income', async () => {
    const { agent } = testEconomy({ release })
    const [payer, payee] = [await agent({ notes: [100] }), await agent()]
    await payer.send(payee, 10)
    const restore = payer.backUp()
    await payer.fund(5n)
    const restored = await restore()
    expect(await restored.balance()).toBe('95')
    expect((await restored.status()).allowance_left).toBe('490')
  })

  it.each([0, 20])(
    'stops spending after a chain reset, with the new chain %d blocks long, until a rescan',
    async (blocks) => {
      const { agent, chain } = testEconomy({ release })
      const [payer, payee] = [await agent({ notes: [100] }), await agent()]
      chain.reset()
      for (let block = 0; block < blocks; block++) chain.mint('11'.repeat(32), 1n)
      expect(await payer.send(payee, 10)).toMatchObject({ ok: false, error: expect.stringContaining('chain reset') })
      expect(await payer.call('wallet.rescan')).toMatchObject({ status: 'needs_owner_approval' })
      expect(await payer.call('wallet.rescan', {}, {}, payer.owner.caller)).toMatchObject({ balance: '0' })
      await payer.fund(20n)
      expect(await payer.send(payee, 10)).toMatchObject(EXECUTED)
    },
  )

  it('lets only the owner start over, also before it has noticed the reset', async () => {
    const { agent, chain } = testEconomy({ release })
    const payer = await agent({ notes: [100] })
    chain.reset()
    expect(await payer.call('wallet.rescan')).toMatchObject({ status: 'needs_owner_approval' })
    expect(await payer.balance()).toBe('100')
  })

  it('does not call a payment failed when another module syncs the wallet ahead of it', async () => {
    const { agent, chain, clock, watch } = testEconomy({ release })
    const [payer, payee] = [await agent({ notes: [100] }), await agent()]
    const submitted = watch(() => ({ delayMs: 1000, loseReply: true }))
    const sending = payer.send(payee, 10)
    await expect.poll(() => submitted.length).toBe(1)
    const ask = (method, ...args) => payer.bus.call('lez_core', method, args)
    payer.bus.intercept = async ({ method }, proceed) => {
      if (method !== 'list_accounts') return proceed()
      payer.bus.intercept = (_, next) => next()
      await clock.advance(1000)
      await ask('sync_to_block', await ask('get_current_block_height'))
      return proceed()
    }
    chain.mint('11'.repeat(32), 1n)
    await payer.payments.queue.refresh()
    expect(await clock.until(sending)).toMatchObject(EXECUTED)
    expect([await payer.balance(), await payee.balance()]).toEqual(['90', '10'])
  })

  it('does not take a spend by another user of its keys for its own', async () => {
    const { agent, clock, watch } = testEconomy({ release })
    const [payer, payee] = [await agent({ notes: [100] }), await agent()]
    const twin = await agent({ identity: payer.core.identity })
    const submitted = watch((index) => ({ drop: index === 0 }))
    const sending = payer.send(payee, 10)
    await expect.poll(() => submitted.length).toBe(1)
    await twin.send(payee, 10)
    expect(await clock.until(sending)).toMatchObject({ code: 'payment_failed' })
    expect(await payer.status()).toMatchObject({ balance: '90', allowance_left: '490' })
    expect(payer.notices.at(-1).text).toMatch(/^10 nanoLEZ left the wallet unrecorded/)
  })

  it('keeps from the wallet a viewing key that would crash it', async () => {
    const { agent, clock } = testEconomy({ release })
    const [payer, payee] = [await agent({ notes: [100] }), await agent()]
    const calls = []
    payer.bus.intercept = ({ method }, proceed) => calls.push(method) && proceed()
    const sent = await clock.until(payer.send({ ...payee.keys(), vpk: 'ff'.repeat(1184) }, 10), 1000)
    expect(sent).toMatchObject({ code: 'invalid_argument' })
    expect(calls).not.toContain('transfer_private')
  })

  it('takes back a payment that ends the module each time, and goes on to the next', async () => {
    const { agent, clock } = testEconomy({ release })
    const [payer, cursed, payee] = [await agent({ notes: [100] }), await agent(), await agent()]
    payer.bus.intercept = ({ args }, proceed) =>
      String(args[1]).includes(cursed.keys().npk) ? Promise.reject(new Error('The module has gone.')) : proceed()
    expect(await clock.until(payer.send(cursed, 10), 1000)).toMatchObject({ code: 'payment_failed' })
    expect(await payer.status()).toMatchObject({ pending_payments: 0, available: '100' })
    expect(await payer.send(payee, 10)).toMatchObject(EXECUTED)
  })

  it('fails at once, and frees the funds, when the wallet refuses before it submits', async () => {
    const { agent } = testEconomy({ release })
    const [payer, payee] = [await agent({ notes: [100] }), await agent()]
    const refusal = JSON.stringify({ success: false, tx_hash: '', error: 'transfer_private: wallet FFI error 16' })
    payer.bus.intercept = async ({ method }, proceed) => (method === 'transfer_private' ? refusal : proceed())
    expect(await payer.send(payee, 10)).toMatchObject({
      code: 'payment_failed',
      error: expect.stringContaining('viewing key'),
    })
    expect(await payer.status()).toMatchObject({ available: '100', allowance_left: '500' })
  })
})
