import { expect, test } from 'vitest'
import { HOUR_MS, MINUTE_MS } from '../../../src/base/async/clock.ts'
import { REFILL_REQUEST } from '../../../src/features/wallet/refill-frames.ts'
import { withOwner } from '../../support/core.ts'
import { testMarket } from '../../support/market.ts'

async function withTreasury(treasurySettings = {}, { isListed = true } = {}) {
  const market = testMarket()
  const treasury = await market.agent({ per_tx_limit: 100, per_period_limit: 150, ...treasurySettings }, '1000')
  const hot = await market.agent({ per_tx_limit: 20, per_period_limit: 1000 })
  if (isListed) await treasury.apply({ settings: { refills: hot.address } })
  const start = () => hot.apply({ settings: { refill_from: treasury.address } })
  return { market, treasury, hot, start }
}

test("an agent tops itself up whenever it is low, until the treasury's own limit holds a refill", async () => {
  const { market, treasury, hot, start } = await withTreasury()
  const owner = withOwner(treasury.core)
  const shop = await market.agent()
  await start()
  await market.balances([hot, 100], [treasury, 900])
  expect((await hot.call('wallet.history')).transactions).toMatchObject([
    { from: treasury.address, purpose: 'a refill' },
  ])

  for (const amount of [20, 20, 20, 20]) await hot.call('wallet.send', { recipient: shop.address, amount })
  await market.balances([hot, 20], [treasury, 900])
  await hot.call('wallet.send', { recipient: shop.address, amount: 5 })
  await market.pass(HOUR_MS)
  const held = treasury.core.approvals.pending()
  expect(held).toMatchObject([{ terms: { amount: '85', recipient: hot.address, purpose: 'a refill' } }])
  owner.approve(held[0].approval_id)
  await market.balances([hot, 100], [treasury, 815])
})

test('one refill is paid once, though both are killed and the treasury is restored from before it', async () => {
  let { market, treasury, hot, start } = await withTreasury({ per_period_limit: 1000 })
  const restore = treasury.backUp()
  await start()
  await market.until(() => treasury.core.store.has("SELECT 1 FROM cells WHERE name LIKE 'wallet.last_refill.%'"))
  await hot.crash()
  await market.balances([treasury, 900])
  treasury = await restore()
  hot = await hot.restart()
  await market.pass(30 * MINUTE_MS)
  await market.balances([hot, 100], [treasury, 900])
})

test('an agent that is not listed gets nothing, its owner hears why, and it asks again later', async () => {
  const { market, treasury, hot, start } = await withTreasury({}, { isListed: false })
  await start()
  await market.until(() => hot.notices.some(({ kind }) => kind === 'refill_refused'))
  expect(hot.notices.at(-1).text).toContain('`refills` does not list this agent')
  expect(JSON.stringify(await hot.call('meta.doctor'))).toContain('refused the last request')
  await treasury.apply({ settings: { refills: hot.address } })
  await market.balances([hot, 0], [treasury, 1000])
  await market.pass(HOUR_MS)
  await market.balances([hot, 100], [treasury, 900])
})

test('a stolen agent has one request open at a time', async () => {
  const { market, treasury } = await withTreasury()
  withOwner(treasury.core)
  const thief = await market.outsider()
  await treasury.apply({ settings: { refills: thief.address } })
  for (const amount of ['5000', '500', '500', '1']) {
    const id = crypto.randomUUID()
    const invoice = thief.payments.invoicing.invoice(id, treasury.address, 'a refill')
    thief.channel.send(treasury.address, REFILL_REQUEST, { id, amount, invoice })
  }
  await market.until(() => treasury.core.approvals.count() > 0)
  await market.pass(MINUTE_MS)
  expect(treasury.core.approvals.pending()).toMatchObject([{ terms: { amount: '500' } }])
  await market.balances([thief, 100], [treasury, 1000])
})
