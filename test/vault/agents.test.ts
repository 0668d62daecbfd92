import { expect, test } from 'vitest'
import { testNetwork } from '../support/agents.ts'

test('a file shared with an agent can be downloaded there, and nowhere else', async () => {
  const { agent } = testNetwork()
  const [alice, bob, carol] = [await agent(), await agent(), await agent()]
  const { address } = await alice.call('storage.upload', { data: 'for Bob', label: 'gift' })
  const other = await alice.call('storage.upload', { data: 'not shared' })
  expect(await alice.call('storage.share', { address, recipient: bob.address })).toMatchObject({ status: 'shared' })
  await expect
    .poll(async () => (await bob.call('storage.list')).objects)
    .toMatchObject([{ address, label: 'gift', from: alice.address }])
  expect((await bob.call('storage.download', { address })).data).toBe('for Bob')
  expect((await bob.reply('storage.download', { address: other.address })).code).toBe('locked')
  expect((await carol.reply('storage.download', { address })).code).toBe('locked')
})
