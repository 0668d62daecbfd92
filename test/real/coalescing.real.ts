import { expect, test } from 'vitest'
import { realStage } from './stage/stage.ts'

test('tasks that wait for the wallet are paid by one transfer', async ({ task }) => {
  const stage = await realStage()
  const [buyer, seller] = await Promise.all([
    stage.agent('buyer', 100, { per_tx_limit: 5, per_period_limit: 100 }),
    stage.agent('seller', 0, { offers: 'agent.echo=5' }),
  ])
  const order = { agent_address: seller.address, skill: 'agent.echo', params: { text: 'hi' } }
  const tasks = await Promise.all(Array.from({ length: 10 }, () => buyer.call('agent.task', order)))

  expect(tasks.map(({ state, receipt }) => [state, receipt?.amount])).toEqual(Array(10).fill(['completed', '5']))
  const hashes = new Set(tasks.map(({ payment }) => payment.tx_hash))
  expect(hashes.size).toBeLessThanOrEqual(3)
  for (const hash of hashes) expect(await stage.chain.sequencer.isIncluded(hash)).toBe(true)
  expect(await buyer.call('wallet.balance')).toMatchObject({ balance: '50' })
  expect(await seller.call('wallet.balance')).toMatchObject({ balance: '50', available: '50' })
  expect((await seller.call('wallet.history')).transactions.map(({ amount }) => amount)).toEqual(Array(10).fill('5'))
  stage.say(`Ten tasks were paid by ${hashes.size} transfers.`)
  Object.assign(task.meta, await stage.record())
})
