import { expect, onTestFinished, test, vi } from 'vitest'
import { Provider } from '../../../src/features/tasks/selling/provider.ts'
import { testMarket } from '../../support/market.ts'

/** A buyer that is paying a quote, which the seller has dropped as it does when it needs the room. */
async function payingDroppedQuote(skill) {
  const market = testMarket({ chain: { proofMs: 5000 } })
  const [seller, buyer] = [await market.seller(`${skill}=5`), await market.buyer()]
  const accepted = vi.spyOn(Provider.prototype, 'accept')
  onTestFinished(() => accepted.mockRestore())
  const { task_id } = await buyer.call('agent.task', { agent_address: seller.address, wait: false })
  await market.until(async () => (await buyer.status(task_id)).payment)
  const [provider] = accepted.mock.contexts
  provider.displace(provider.tasks.find(task_id))
  expect((await seller.call('agent.tasks', { role: 'served' })).tasks).toEqual([])
  return { market, seller, buyer, task_id }
}

test('a quote that was dropped is honoured at its price when the buyer brings it back', async () => {
  const { market, seller, buyer, task_id } = await payingDroppedQuote('count')
  seller.core.config.offers.set(new Map([['count', 9n]]))
  expect(await buyer.call('agent.subscribe', { task_id })).toMatchObject({ state: 'completed', paid: '5' })
  await market.balances([buyer, 95], [seller, 5])
  expect((await seller.call('wallet.balance')).available).toBe('5')
  expect(seller.runs).toEqual({ count: 1 })
})

test('a task whose quote was dropped can be canceled, and is refunded', async () => {
  const { market, seller, buyer, task_id } = await payingDroppedQuote('hang')
  expect(await buyer.call('agent.cancel', { task_id })).toMatchObject({ state: 'canceled' })
  await market.pass(60_000)
  await market.balances([buyer, 100], [seller, 0])
})
