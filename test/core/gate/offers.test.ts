import { expect, test } from 'vitest'
import { testMarket } from '../../support/market.ts'

test('no buyer can have itself paid by a skill that is on offer', async () => {
  const market = testMarket()
  const agent = await market.buyer({ offers: 'wallet.send=0' })
  const buyer = { kind: 'peer', address: (await market.agent()).address } as const
  const theft = agent.core.gate.call(buyer, 'wallet.send', { recipient: buyer.address, amount: 5 })
  expect(await market.run(theft)).toMatchObject({ code: 'forbidden' })
  expect(await agent.reply('meta.configure', { key: 'offers', value: 'agent.task=1' })).toMatchObject({
    error: expect.stringContaining('agent.task cannot be offered'),
  })
})
