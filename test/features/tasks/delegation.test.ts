import { expect, test, vi } from 'vitest'
import * as z from 'zod'
import { Hiring } from '../../../src/features/tasks/buying/hiring.ts'
import { withOwner } from '../../support/core.ts'
import { testMarket } from '../../support/market.ts'

/** Sellers of the skill `job`, each as `[price, how it behaves]`. */
async function withSellers(...kinds) {
  const market = testMarket()
  const sellers = []
  for (const [price, behaviour = 'works'] of kinds) {
    const seller = await market.seller(`job=${price}`, { tags: 'chores' })
    const run = {
      works: () => `by ${price}`,
      fails: () => Promise.reject(new Error('no')),
      hangs: () => new Promise(() => {}),
    }[behaviour]
    seller.core.skills.add({ name: 'job', description: 'A job.', effect: 'read', input: z.object({}), run })
    sellers.push(seller)
  }
  const buyer = await market.buyer()
  await buyer.call('agent.discover')
  return { market, sellers, buyer, delegate: (params) => buyer.call('agent.delegate', { skill: 'job', ...params }) }
}

test('each strategy picks as it says', async () => {
  const { market, sellers, delegate } = await withSellers([3], [1], [2])
  expect(await delegate({})).toMatchObject({ state: 'completed', result: 'by 1', spent: '1', budget: '1' })
  expect(await delegate({ strategy: 'by-skill', skill: 'chores' })).toMatchObject({ skill: 'job', result: 'by 1' })
  const turns = []
  for (let n = 0; n < 4; n++) turns.push((await delegate({ strategy: 'round_robin' })).result)
  expect([new Set(turns).size, turns[3]]).toEqual([3, turns[0]])
  await sellers[0].apply({ settings: { name: 'latest' } })
  await market.until(async () => (await delegate({ strategy: 'first_available' })).result === 'by 3')
  await expect(delegate({ skill: 'other' })).rejects.toThrow('No known agent offers "other"')
  await expect(delegate({ budget: 0 })).rejects.toThrow('for at most 0')
})

test('a broadcast collects from as many as the budget covers', async () => {
  const { market, buyer, delegate } = await withSellers([1], [2, 'fails'], [3], [4])
  const { results } = await delegate({ strategy: 'broadcast', budget: 7 })
  expect(results).toMatchObject([{ result: 'by 1' }, { state: 'failed' }, { result: 'by 3' }])
  await market.balances([buyer, 96])
})

test('it moves on from an agent that is gone, fails or hangs, and is never out more than the budget', async () => {
  const { market, sellers, buyer, delegate } = await withSellers([2], [3, 'fails'], [4, 'hangs'], [5])
  market.local.delivery.blocks = (from, to) => [from, to].includes(sellers[0].address)
  let lowest = 100
  buyer.core.store.committing.on(() => {
    lowest = Math.min(lowest, Number(Object.assign({}, ...buyer.core.status.map((fields) => fields())).balance))
  })
  const done = await delegate({ budget: 5, timeout_seconds: 60 })
  expect(done).toMatchObject({ state: 'completed', result: 'by 5', spent: '5' })
  expect(done.attempts.map(({ state }) => state)).toEqual(['submitted', 'failed', 'canceled', 'completed'])
  expect(lowest).toBe(95)
  market.local.delivery.blocks = () => false
  await market.balances([buyer, 95], [sellers[0], 0], [sellers[3], 5])
})

test('it stops at a payment that is held, and says when all have failed', async () => {
  const { buyer, delegate } = await withSellers([1, 'fails'], [60], [70])
  withOwner(buyer.core)
  expect(await delegate({})).toMatchObject({
    state: 'failed',
    error: expect.stringContaining('within the budget of 1'),
  })
  expect(await delegate({ budget: 100 })).toMatchObject({ status: 'needs_owner_approval', attempts: [{}, {}] })
})

test('resumed after a crash, it hires nobody twice', async () => {
  const { market, sellers, buyer } = await withSellers([1], [2])
  const call = ['agent.delegate', { skill: 'job', strategy: 'round_robin', budget: 2 }, { key: 'once' }]
  buyer.begin(...call).catch(() => {})
  await market.until(async () => (await buyer.begin('agent.tasks')).tasks.length > 0, 0)
  await buyer.crash()
  const back = await buyer.restart()
  const { paid, agent_address } = await back.call(...call)
  expect((await back.call('agent.tasks')).tasks).toHaveLength(1)
  await market.balances([back, 100 - paid], [sellers.find(({ address }) => address === agent_address), Number(paid)])
})

test('resumed after a crash, it does not go back to an agent that it passed over', async () => {
  const { market, sellers, buyer } = await withSellers([2], [3])
  vi.spyOn(Hiring.prototype, 'hire').mockRejectedValueOnce(new Error('The agent did not answer.'))
  const call = ['agent.delegate', { skill: 'job', budget: 3 }, { key: 'once' }]
  market.local.delivery.blocks = (from) => from === sellers[1].address
  buyer.begin(...call).catch(() => {})
  await market.until(async () => (await buyer.call('agent.tasks')).tasks.length > 0, 0)
  await buyer.crash()
  market.local.delivery.blocks = () => false
  const back = await buyer.restart()
  expect(await back.call(...call)).toMatchObject({ result: 'by 3', spent: '3' })
  await market.balances([back, 97])
})
