import { describe, expect, it } from 'vitest'
import { DAY_MS, HOUR_MS } from '../../../src/base/async/clock.ts'
import { MAX_QUEUED } from '../../../src/core/payments/spending.ts'
import { operator } from '../../support/core.ts'
import { RELEASE_NAMES, testEconomy } from '../../support/money.ts'

const HELD = { result: { status: 'needs_owner_approval' } }
const EXECUTED = { result: { status: 'executed' } }

describe.each(RELEASE_NAMES)('the limits on lez_core %s', (release) => {
  async function pair(options) {
    const economy = testEconomy({ release })
    return { ...economy, payer: await economy.agent({ notes: [1000], ...options }), payee: await economy.agent() }
  }

  it('holds every spend until a limit is set, and takes an unset period limit to be the other one', async () => {
    const { payer, payee } = await pair({ limits: null })
    expect(await payer.send(payee, 1)).toMatchObject({ result: { ...HELD.result, limit: '0' } })
    payer.core.settings.apply({ per_tx_limit: '10.0' })
    expect(await payer.send(payee, 11)).toMatchObject(HELD)
    expect(await payer.send(payee, 10)).toMatchObject(EXECUTED)
    expect(await payer.send(payee, 1)).toMatchObject(HELD)
    expect(await payer.status()).toMatchObject({ per_period_limit: '10', spent_in_period: '10', allowance_left: '0' })
  })

  it('keeps a held spend through a kill, pays it once when approved, and counts it', async () => {
    const { payer, payee } = await pair({ onDisk: true })
    const { approval_id } = (await payer.send(payee, 80)).result
    const again = await payer.restart()
    expect(again.core.approvals.pending()).toMatchObject([{ kind: 'spend', terms: { amount: '80' } }])
    again.owner.approve(approval_id)
    expect(await again.outcome(approval_id)).toMatchObject(EXECUTED)
    expect(() => again.owner.approve(approval_id)).toThrow(/already/)
    expect(await again.status()).toMatchObject({ balance: '920', allowance_left: '420' })
  })

  it('moves nothing on a denial or an expiry', async () => {
    const { payer, payee, clock } = await pair({ settings: { approval_seconds: 60 } })
    const [denied, expired] = [await payer.send(payee, 80), await payer.send(payee, 81)].map(
      ({ result }) => result.approval_id,
    )
    payer.core.approvals.deny(denied)
    await clock.advance(60_000)
    expect([await payer.outcome(denied), await payer.outcome(expired)]).toMatchObject([
      { code: 'denied' },
      { code: 'expired' },
    ])
    expect(await payer.status()).toMatchObject({ balance: '1000', allowance_left: '500' })
  })

  it('slides: 50 just before midnight and 50 just after are one period', async () => {
    const { payer, payee, clock } = await pair({ limits: [50, 50] })
    await clock.advance(DAY_MS - 1000)
    expect(await payer.send(payee, 50)).toMatchObject(EXECUTED)
    await clock.advance(2000)
    expect(await payer.send(payee, 50)).toMatchObject(HELD)
    await clock.advance(DAY_MS - 2001)
    expect((await payer.status()).allowance_left).toBe('0')
    await clock.advance(1)
    expect(await payer.send(payee, 50)).toMatchObject(EXECUTED)
  })

  it.each([-DAY_MS, 2 * DAY_MS])(
    'gives no allowance for a clock that is moved by %d ms, with or without a restart',
    async (jumpMs) => {
      const { payer, payee, clock } = await pair({ limits: [50, 50], onDisk: true })
      await payer.send(payee, 50)
      clock.jump(jumpMs)
      expect(await payer.send(payee, 1)).toMatchObject(HELD)
      expect(await (await payer.restart()).send(payee, 1)).toMatchObject(HELD)
    },
  )

  it('counts the time while it was down, once the chain confirms it', async () => {
    const { payer, payee, clock } = await pair({ limits: [50, 50], settings: { period_seconds: 3600 }, onDisk: true })
    await payer.send(payee, 50)
    const again = await payer.restart({ meanwhile: () => clock.advance(HOUR_MS) })
    expect(await again.send(payee, 50)).toMatchObject(EXECUTED)
  })

  it('counts spends that are still on their way', async () => {
    const { payer, payee } = await pair({ limits: [50, 100] })
    const replies = await Promise.all([1, 2, 3].map(() => payer.send(payee, 50)))
    expect(replies).toMatchObject([EXECUTED, EXECUTED, HELD])
  })

  it("needs no approval for the owner's own spend, and counts it", async () => {
    const { payer, payee } = await pair()
    expect(await payer.reply('wallet.send', { to: payee.keys(), amount: 480 }, {}, payer.owner.caller)).toMatchObject(
      EXECUTED,
    )
    expect(await payer.send(payee, 21)).toMatchObject(HELD)
  })

  it('spends nothing while paused, not even what is approved', async () => {
    const { payer, payee, clock } = await pair()
    const { approval_id } = (await payer.send(payee, 80)).result
    await payer.call('meta.configure', { key: 'paused', value: true })
    payer.owner.approve(approval_id)
    expect(await payer.send(payee, 1)).toMatchObject({ code: 'paused' })
    await clock.advance(60_000)
    expect(await payee.balance()).toBe('0')
    payer.core.config.paused.set(false)
    expect(await payer.outcome(approval_id)).toMatchObject(EXECUTED)
  })
})

it.each([
  ['per_tx_limit', 49, 51],
  ['per_period_limit', 499, 501],
  ['period_seconds', 86_401, 86_399],
])('lets an operator tighten %s, and holds a loosening', async (key, tighter, looser) => {
  const agent = await testEconomy().agent()
  expect(await agent.reply('meta.configure', { key, value: looser })).toMatchObject(HELD)
  expect(await agent.call('meta.configure', { key, value: tighter })).toMatchObject({ status: 'configured' })
})

it('queues 1,000 spends, and refuses one more', async () => {
  const { agent } = testEconomy()
  const [payer, payee] = [await agent({ notes: [2000], limits: [1, 2000] }), await agent()]
  const pay = (index) => {
    const invoice = { ...payee.keys(), identifier: String(index).padStart(64, '0') }
    return payer.payments.pay({ key: `p${index}`, invoice, amount: 1n, recipient: 'x', purpose: 'y', caller: operator })
  }
  for (let index = 1; index <= MAX_QUEUED; index++) pay(index)
  expect(() => pay(0)).toThrow(/1000 spends are queued/)
  payer.core.config.paused.set(true)
})
