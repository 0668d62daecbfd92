import { randomBytes } from 'node:crypto'
import { chmodSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { testNetwork } from '../../support/agents.ts'
import { operator, tempDir } from '../../support/core.ts'
import { ownerNetwork } from '../../support/owners.ts'
import { describeTree, writeTree } from '../../support/trees.ts'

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

test("an owner's folder is stored as the agent's own, and only what has changed is sent again", async () => {
  const { owner, agent } = await ownerNetwork().owned()
  const work = writeTree(join(tempDir(), 'work'), { noise: randomBytes(2 ** 20), 'notes/a': 'one', 'x.log': '' })
  chmodSync(join(work, 'notes/a'), 0o666)
  symlinkSync('notes', join(work, 'link'))
  const first = await owner.put(work, { exclude: ['*.log'] })
  expect(first).toMatchObject({ label: 'work', files: 2, unchanged: false, problems: 0 })
  expect(await owner.put(work, { exclude: ['*.log'] })).toMatchObject({ address: first.address, unchanged: true })

  writeTree(work, { 'notes/a': 'two' })
  await expect(owner.put(work, { keep: 1 })).rejects.toThrow('give the label too')
  const second = await owner.put(work, { label: 'work', keep: 1 })
  expect(second.removed).toEqual([first.address])
  expect(second.added_bytes).toBeLessThan(2000)
  const { path } = await agent.call('storage.download', { address: 'work', path: 'copy' })
  expect(describeTree(path)).toEqual(describeTree(work))
  // Two packs and a manifest: nothing that travelled is left on the agent's node, and the device keeps no copy.
  expect(await agent.network.storage.list()).toHaveLength(3)
  expect(owner.core.store.count('SELECT count(*) FROM vault_files')).toBe(0)
  await expect(owner.put(owner.home)).rejects.toThrow("is an agent's home")
})
