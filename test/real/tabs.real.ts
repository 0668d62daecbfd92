import { expect, test } from 'vitest'
import { realStage } from './stage/stage.ts'

test('a tab is opened, used, topped up and closed on the real chain', async () => {
  const stage = await realStage()
  const [seller, buyer] = await Promise.all([
    stage.agent('seller', 0, { offers: 'agent.echo=2' }),
    stage.agent('buyer', 100, { per_tx_limit: 50, per_period_limit: 100 }),
  ])
  const agent_address = seller.address
  const tab = async (...args) => (await buyer.cli('tab', ...args)).result
  const hire = () => buyer.call('agent.task', { agent_address, skill: 'agent.echo', params: { text: 'hi' } })

  const { tab_id, state } = await tab('open', agent_address, '20')
  expect(state).toBe('open')
  const tasks = await Promise.all(Array.from({ length: 10 }, hire))
  expect(await tab('open', agent_address, '30')).toMatchObject({ tab_id, available: '30' })
  tasks.push(await hire())
  for (const task of tasks) expect(task).toMatchObject({ state: 'completed', paid: '2', tab_id })

  expect(await tab('close', agent_address)).toMatchObject({ state: 'closed', spent: '22', returned: '28' })
  expect(await buyer.call('wallet.balance')).toMatchObject({ balance: '78', owed_to_us: '0' })
  await expect.poll(() => seller.call('wallet.balance')).toMatchObject({ balance: '22', available: '22' })
  const statement = await buyer.cli('tab', 'statement', agent_address)
  expect((await seller.call('tab.verify', { statement })).seller_signed).toMatchObject({ total: '22', closed: true })
})
