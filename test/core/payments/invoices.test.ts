import { describe, expect, it } from 'vitest'
import { MINUTE_MS } from '../../../src/base/async/clock.ts'
import { MAX_QUEUED } from '../../../src/core/payments/spending.ts'
import { NOTES_A_KEY } from '../../../src/networks/logos/wallet/key-spread.ts'
import { RECENT_BLOCKS } from '../../../src/networks/logos/wallet/rail/sender.ts'
import { operator } from '../../support/core.ts'
import { RELEASE_NAMES, testEconomy } from '../../support/money.ts'

describe.each(RELEASE_NAMES)('invoices on lez_core %s', (release) => {
  async function market() {
    const economy = testEconomy({ release })
    const [buyer, seller] = [await economy.agent({ notes: [100] }), await economy.agent({ limits: null })]
    const invoice = (key) => seller.payments.invoicing.invoice(key, buyer.address, 'a task')
    const pay = (key, amount, more = {}) =>
      buyer.payments.pay({
        key,
        amount,
        invoice: invoice(key),
        recipient: seller.address,
        purpose: 'a task',
        caller: operator,
        ...more,
      })
    const refund = (key) =>
      seller.payments.invoicing.refund(key, buyer.payments.invoicing.invoice(`back/${key}`, seller.address, 'a refund'))
    const balances = async () => [await buyer.balance(), await seller.balance()]
    return { ...economy, buyer, seller, invoice, pay, refund, balances }
  }

  it('finds the payment of a forgotten invoice that the grown wallet has issued anew under other keys', async () => {
    const { clock, seller, invoice, pay } = await market()
    const first = invoice('a')
    for (let note = 0; note < NOTES_A_KEY; note++) await clock.until(seller.call('wallet.fund', { amount: 1 }))
    seller.core.store.run('DELETE FROM invoices')
    expect(invoice('a').npk).not.toBe(first.npk)
    pay('a', 7n, { invoice: first })
    await clock.advance(MINUTE_MS)
    seller.payments.invoicing.matchEarlierPayment('a')
    expect(seller.payments.invoicing.received('a')).toBe(7n)
  })

  it('matches five payments at once to five invoices, and sets them aside until they are kept', async () => {
    const { clock, buyer, seller, pay } = await market()
    const arrivals = []
    seller.payments.invoicing.arrived.on((arrival) => arrivals.push(arrival))
    for (const key of 'abcde') pay(key, 1n)
    await clock.advance(10_000)
    expect(arrivals).toEqual([...'abcde'].map((key) => ({ key, amount: 1n })))
    expect(await seller.call('wallet.balance')).toMatchObject({ balance: '5', available: '0', set_aside: '5' })
    expect(await seller.send(buyer, 1)).toMatchObject({ code: 'insufficient_funds' })
    seller.payments.invoicing.keep('a')
    expect(await seller.call('wallet.balance')).toMatchObject({ available: '1' })
  })

  it('refunds what arrived, once, outside the limits, however long the chain drops it', async () => {
    const { clock, watch, seller, pay, refund, invoice, balances } = await market()
    invoice('unpaid')
    pay('a', 5n)
    await clock.advance(10_000)
    expect(() => refund('unpaid')).toThrow(/no payment arrived/)
    watch((index) => ({ drop: index < 3 }))
    expect([refund('a'), refund('a')]).toMatchObject([{ key: 'refund:a', amount: 5n }, { state: 'pending' }])
    await clock.advance(600_000)
    expect(refund('a').state).toBe('executed')
    expect(await balances()).toEqual(['100', '0'])
    expect((await seller.status()).spent_in_period).toBe('0')
  })

  it('refuses a second payment of an invoice, and one whose identifier has the wrong width', async () => {
    const { pay, invoice } = await market()
    pay('a', 5n)
    expect(() => pay('b', 5n, { invoice: invoice('a') })).toThrow(/has a payment already/)
    expect(() => pay('b', 5n, { invoice: { ...invoice('b'), identifier: '00'.repeat(24) } })).toThrow(/malformed/)
    expect(() => pay('a', 6n)).toThrow(/Use a new one/)
  })

  it("takes a peer's invoice only in lower-case hex, and ignores fields that it does not know", async () => {
    const { pay, invoice } = await market()
    const { npk, ...withoutKey } = invoice('a')
    expect(() => pay('a', 5n, { invoice: withoutKey })).toThrow('invoice: npk: Required.')
    expect(() => pay('a', 5n, { invoice: { ...withoutKey, npk: npk.toUpperCase() } })).toThrow(/lower-case hex/)
    pay('a', 5n, { invoice: { memo: 'x', ...withoutKey, npk } })
    expect(pay('a', 5n)).toMatchObject({ state: 'pending' })
  })

  it('fails a payment whose identifier somebody else has used up', async () => {
    const { clock, chain, buyer, seller, pay, invoice } = await market()
    chain.mint(invoice('a'), 1n)
    pay('a', 5n)
    await clock.advance(10_000)
    expect(buyer.payments.find('a')).toMatchObject({ state: 'failed', error: expect.stringContaining('used up') })
    expect([await buyer.balance(), seller.payments.invoicing.received('a')]).toEqual(['100', 1n])
  })

  it('cancels or expires only what the wallet has not been asked for', async () => {
    const { clock, chain, buyer, pay, balances } = await market()
    chain.proofMs = 60_000
    for (const key of ['proving', 'queued']) pay(key, 5n)
    pay('held', 51n)
    pay('late', 5n, { expiresAtMs: clock.now() + 30_000 })
    await clock.advance(1000)
    expect(['proving', 'queued', 'held'].map((key) => buyer.payments.cancel(key).state)).toEqual([
      'pending',
      'canceled',
      'canceled',
    ])
    await clock.advance(180_000)
    expect(buyer.payments.find('late').state).toBe('expired')
    expect([await balances(), buyer.core.approvals.count()]).toEqual([['95', '5'], 0])
  })

  it('goes on when a listener throws', async () => {
    const { clock, seller, pay } = await market()
    seller.payments.invoicing.arrived.on(() => JSON.parse(''))
    pay('a', 5n)
    await clock.advance(10_000)
    expect(seller.payments.invoicing.received('a')).toBe(5n)
  })
})

it('does not try for ever to refund to an invoice that was used up long ago', async () => {
  const { agent, chain, clock } = testEconomy()
  const [buyer, seller] = [await agent(), await agent()]
  const used = buyer.payments.invoicing.invoice('old', seller.address, 'anything')
  chain.mint(used, 1n)
  for (let block = 0; block <= RECENT_BLOCKS; block++) chain.mint('11'.repeat(32), 1n)
  chain.mint(seller.payments.invoicing.invoice('a', buyer.address, 'a task'), 5n)
  await seller.payments.queue.refresh()
  seller.payments.invoicing.refund('a', used)
  await clock.advance(600_000)
  expect(seller.payments.find('refund:a')).toMatchObject({ state: 'failed', error: expect.stringContaining('used up') })
})

it("takes the agent's own spends before a full queue of refunds, which strangers can cause", async () => {
  const { agent, chain, clock, watch } = testEconomy()
  const [buyer, seller] = [await agent(), await agent({ notes: [100] })]
  const keys = Array.from({ length: MAX_QUEUED }, (_, index) => String(index))
  for (const key of keys) chain.mint(seller.payments.invoicing.invoice(key, buyer.address, 'a task'), 1n)
  await seller.payments.queue.refresh()
  chain.proofMs = 60_000
  const submitted = watch()
  for (const key of keys) seller.payments.invoicing.refund(key, buyer.rail.invoice(key))
  expect(await clock.until(seller.send(buyer, 10), 20_000)).toMatchObject({ result: { status: 'executed' } })
  expect(submitted.length).toBeLessThan(4)
})
