import { expect, test } from 'vitest'
import { testNetwork } from '../../support/agents.ts'
import { operator } from '../../support/core.ts'
import { ownerNetwork } from '../../support/owners.ts'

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

test('a file shared with a group reaches its members', async () => {
  const { agent } = testNetwork()
  const [alice, ...members] = [await agent(), await agent(), await agent()]
  const { group_id } = await alice.call('messaging.create_group', { members: members.map(({ address }) => address) })
  for (const member of members) await member.call('messaging.join', { group_id })
  const { address } = await alice.call('storage.upload', { data: 'for the team' })
  await alice.call('storage.share', { address, recipient: ` ${group_id.toUpperCase()}` })
  for (const member of members) {
    await expect.poll(async () => (await member.call('storage.list')).total).toBe(1)
    expect((await member.call('storage.download', { address })).data).toBe('for the team')
  }
})

test("a file shared with a person can be fetched on the person's device", async () => {
  const network = ownerNetwork()
  const [agent, person] = await Promise.all([network.agent(), network.device()])
  const { address } = await agent.call('storage.upload', { data: 'for you' })
  await agent.call('storage.share', { address, recipient: person.address })
  await expect
    .poll(() => person.core.gate.call(operator, 'storage.read', { address }))
    .toMatchObject({ result: { data: 'for you' } })
})
