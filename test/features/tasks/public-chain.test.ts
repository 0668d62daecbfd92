// Whole agents on the embedded LEZ v0.4, where each payment is public and has a fee.
import { expect, test } from 'vitest'
import { HOUR_MS } from '../../../src/base/async/clock.ts'
import { testMarket } from '../../support/market.ts'

const FUNDS = 1_000_000
const SETTINGS = { public_payments: true, per_tx_limit: FUNDS, per_period_limit: FUNDS }
const OFFERS = { 'agent.echo': 5000, fail: 7000 }
/** An account's first transaction also shows its initial key. */
const [FIRST_FEE, FEE] = [8 * 751, 8 * 718]

async function trade({ sellerFunds = FUNDS, seller: ofSeller = {}, buyer: ofBuyer = {} } = {}) {
  const market = testMarket({ chain: { release: '0.6', baseFee: 8n } })
  const seller = await market.agent({ ...SETTINGS, offers: OFFERS, ...ofSeller }, String(sellerFunds))
  const buyer = await market.agent({ ...SETTINGS, ...ofBuyer }, String(FUNDS))
  const peer = { agent_address: seller.address }
  const hire = (skill) => buyer.reply('agent.task', { ...peer, skill, params: { text: 'hi' } })
  return { market, seller, buyer, peer, hire }
}

test('a task is paid for, and one that fails is refunded whole', async () => {
  const { market, seller, buyer, hire } = await trade()
  expect(await hire('agent.echo')).toMatchObject({ result: { state: 'completed' } })
  await hire('fail')
  await market.balances([buyer, FUNDS - 5000 - FIRST_FEE - FEE], [seller, FUNDS + 5000 - FIRST_FEE])
  expect(seller.runs.fail).toBe(1)
  expect(await seller.call('meta.status')).toMatchObject({ spent_in_period: String(FIRST_FEE) })
})

test('a tab takes one payment each way, and the seller keeps from the deposit what the way back may cost', async () => {
  const { market, seller, buyer, peer, hire } = await trade()
  await buyer.call('tab.open', { ...peer, amount: 40_000 })
  for (let task = 0; task < 3; task++)
    expect(await hire('agent.echo')).toMatchObject({ result: { state: 'completed' } })
  await buyer.call('tab.close', peer)
  const kept = 15_000 + 8 * 1024
  await market.balances([buyer, FUNDS - kept - FIRST_FEE], [seller, FUNDS + kept - FIRST_FEE])
})

test.each([
  ['the buyer has not opted in', { buyer: { public_payments: false } }, 'public_payments'],
  ['the seller has not opted in', { seller: { public_payments: false } }, 'public_payments'],
  ['the seller could not pay for a refund', { sellerFunds: 1 }, 'unavailable'],
])('nothing is paid if %s', async (_, options, why) => {
  const { market, buyer, peer, hire } = await trade(options)
  expect(JSON.stringify(await hire('agent.echo'))).toContain(why)
  expect(await buyer.reply('tab.open', { ...peer, amount: 40_000 })).toMatchObject({ ok: false })
  await market.balances([buyer, FUNDS])
})

/** The seller's fees for its first `count` transactions. */
const feesOf = (count) => FIRST_FEE + (count - 1) * FEE

async function cancelOften(times) {
  const traded = await trade({ seller: { refunds_per_day: 2, offers: { ...OFFERS, hang: 100 } } })
  const { market, seller, buyer, peer } = traded
  for (let time = 1; time <= times; time++) {
    const { task_id } = await buyer.call('agent.task', { ...peer, skill: 'hang', params: {}, wait: false })
    await market.until(() => seller.runs.hang === time)
    await buyer.call('agent.cancel', { task_id })
  }
  return traded
}

test("a buyer who keeps canceling costs the seller only the day's fees, and has all its money in the end", async () => {
  const { market, seller, buyer } = await cancelOften(5)
  await market.balances([seller, FUNDS + 300 - feesOf(2)])
  expect(await seller.call('wallet.balance')).toMatchObject({ set_aside: '300', pending: '0' })
  expect(seller.notices.filter(({ text }) => text.includes('refunds_per_day'))).toHaveLength(1)

  await seller.stop()
  const restarted = await seller.restart()
  await market.pass(23 * HOUR_MS)
  await market.balances([restarted, FUNDS + 300 - feesOf(2)])
  await market.pass(2 * HOUR_MS)
  await market.balances([restarted, FUNDS + 100 - feesOf(4)])
  restarted.core.settings.apply({ refunds_per_day: 3 })
  await market.balances([restarted, FUNDS - feesOf(5)], [buyer, FUNDS - feesOf(5)])
})

test("refunds for the seller's failures are not delayed by cancellations, and have a bound of their own", async () => {
  const { market, seller, hire } = await cancelOften(3)
  await hire('fail')
  await market.balances([seller, FUNDS + 100 - feesOf(3)])
  await hire('fail')
  await hire('fail')
  await market.balances([seller, FUNDS + 100 + 7000 - feesOf(4)])
})

test('change waits its turn only if what the seller has earned does not cover the fee', async () => {
  const { market, seller, buyer, peer } = await trade({ seller: { refunds_per_day: 1, offers: { priced: 50_000 } } })
  for (const used of [1, 1, 20_000])
    await buyer.call('agent.task', { ...peer, skill: 'priced', params: { price: 50_000, used } })
  await market.balances([seller, FUNDS + 1 + 50_000 + 20_000 - feesOf(2)])
})
