import { expect, test } from 'vitest'
import { realStage } from './stage/stage.ts'

test('a tab is opened and closed by public transfers, with no proof', async ({ task }) => {
  const stage = await realStage()
  const { sequencer } = stage.chain
  const [buyer, seller] = await Promise.all([
    stage.agent('buyer', 0, { public_payments: true, per_tx_limit: 50, per_period_limit: 100 }),
    stage.agent('seller', 0, { public_payments: true, offers: 'agent.echo=5' }),
  ])
  const { public_purse } = await buyer.call('wallet.address')
  // The purse must be registered before it can be paid.
  await stage.chain.blocks(3)
  await stage.chain.pay(public_purse, 100)
  const balanceOf = async (agent) => (await agent.call('wallet.balance')).available
  await expect.poll(() => balanceOf(buyer)).toBe('100')

  const peer = { agent_address: seller.address }
  await buyer.call('tab.open', { ...peer, amount: 40 })
  expect(await buyer.call('agent.task', { ...peer, skill: 'agent.echo', params: { text: 'hi' } })).toMatchObject({
    state: 'completed',
  })
  await buyer.call('tab.close', peer)
  await expect.poll(() => Promise.all([buyer, seller].map(balanceOf))).toEqual(['95', '5'])

  // All the money is in the purses, where no private transaction would have left it.
  const purses = [public_purse, (await seller.call('wallet.address')).public_purse]
  const inPurse = async (account) => (await buyer.call('program.query', { account })).state.balance
  await expect.poll(() => Promise.all(purses.map(inPurse))).toEqual(['95', '5'])
  const { tx_hash } = (await buyer.call('wallet.history')).transactions.find(({ amount }) => amount === '40')
  expect(await sequencer.isIncluded(tx_hash)).toBe(true)
  Object.assign(task.meta, await stage.record())
})
