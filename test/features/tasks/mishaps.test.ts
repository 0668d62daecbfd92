import { cpSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { MINUTE_MS } from '../../../src/base/async/clock.ts'
import { homeFiles } from '../../../src/base/store/home.ts'
import { restoredCell } from '../../../src/base/store/restored.ts'
import { resultOf } from '../../../src/base/values/reply.ts'
import { tempDir, withOwner } from '../../support/core.ts'
import { testMarket } from '../../support/market.ts'

async function pair(offers, sellerSettings = {}) {
  const market = testMarket()
  const [seller, buyer] = [await market.seller(offers, sellerSettings), await market.buyer()]
  const order = (skill, more = {}) => ({ agent_address: seller.address, skill, wait: false, ...more })
  return { market, seller, buyer, order }
}

test("a former owner's max_price authorises no quote that comes after the handover", async () => {
  const { market, seller, buyer, order } = await pair('agent.echo=60')
  await buyer.call('agent.discover')
  market.local.delivery.blocks = (from) => from === seller.address
  const call = buyer.core.gate.call(withOwner(buyer.core).caller, 'agent.task', order('agent.echo', { max_price: 60 }))
  const { task_id } = resultOf(await market.run(call))
  withOwner(buyer.core)
  market.local.delivery.blocks = () => false
  await market.until(async () => (await buyer.status(task_id)).payment, 500)
  expect(await buyer.status(task_id)).toMatchObject({ status: 'needs_owner_approval' })
})

test('a result that Storage could not carry is asked for again, and never taken for an empty one', async () => {
  const { market, seller, buyer, order } = await pair('large=5')
  const mendedAtMs = market.clock.now() + 12 * MINUTE_MS
  seller.network.bus.intercept = ({ module }, proceed) =>
    module === 'storage_module' && market.clock.now() < mendedAtMs ? Promise.reject(new Error('down')) : proceed()
  const { task_id } = await buyer.call('agent.task', order('large', { params: { bytes: 200_000 } }))
  await market.until(async () => (await buyer.status(task_id)).state === 'completed', 5000)
  expect((await buyer.status(task_id)).result).toHaveLength(200_000)
})

test('a restored buyer learns how its open tasks ended, without waiting for their deadline', async () => {
  const { market, buyer, order } = await pair('nap=0')
  const { task_id } = await buyer.call('agent.task', order('nap', { params: { ms: 10_000 } }))
  await market.clock.advance(5000)
  const saved = join(tempDir(), 'saved')
  buyer.core.store.atomically(() => restoredCell(buyer.core.store).set({ id: 'one', atMs: 0, from: 'backup' }))
  buyer.core.store.snapshot(saved)
  await market.clock.advance(10_000)
  await buyer.stop()
  cpSync(saved, homeFiles(buyer.home).database)
  const restored = await buyer.restart()
  await market.clock.advance(10_000)
  expect(await restored.status(task_id)).toMatchObject({ state: 'completed', result: 'rested' })
})

test('free tasks leave room for a paid one', async () => {
  const { buyer, order } = await pair('hang=0,agent.echo=5', { task_concurrency: 4 })
  for (let n = 0; n < 4; n++) await buyer.call('agent.task', order('hang'))
  const paid = await buyer.call('agent.task', order('agent.echo', { wait: true, wait_seconds: 20 }))
  expect(paid).toMatchObject({ state: 'completed', paid: '5' })
})
