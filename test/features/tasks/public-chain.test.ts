// Whole agents on the embedded LEZ v0.4, where each payment is public and has a fee.
import { expect, test } from 'vitest'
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
