import { randomBytes } from 'node:crypto'
import { readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import * as z from 'zod'
import { DAY_MS, HOUR_MS } from '../../../src/base/async/clock.ts'
import { heldFor, keeperNetwork } from '../../support/keepers.ts'
import { revealedIn } from '../../support/secrets.ts'
import { writeTree } from '../../support/trees.ts'
import { flipLastByte } from '../../support/vaults.ts'

const MIB = 2 ** 20

test('files are counted as on one machine until a keeper has proved that it has them, all in one request', async () => {
  const { agent, keeper, until } = keeperNetwork()
  const [ada, bob] = [await agent(), await keeper()]
  for (let count = 0; count < 12; count++) await ada.put(`file ${count}`)
  expect(await ada.status()).toMatchObject({ files: 12, single_copy: 12 })
  expect(await ada.findings()).toMatchObject([{ state: 'warning', detail: expect.stringContaining('12 of 12') }])

  await ada.call('meta.configure', { key: 'keepers', value: bob.address })
  await until(async () => (await ada.status()).single_copy === 0)
  // One asks what it holds. The other carries every file and the backup.
  expect(ada.core.counters.get('keeper_requests')).toBe(2)
  expect(heldFor(bob, ada)).toHaveLength(13)
  expect(await ada.findings()).toMatchObject([{ state: 'ok' }, { state: 'ok' }])

  await ada.call('storage.remove', { address: 'file 3' })
  expect(await ada.sync()).toEqual({ single_copy: 0, keepers: 1, up_to_date: 1 })
  expect(heldFor(bob, ada)).toHaveLength(12)
  await ada.call('meta.configure', { key: 'keepers', value: [] })
  await until(async () => (await ada.status()).single_copy === 11)
})

test('a keeper sees random names, sizes and times, and no label, path, content, setting or key', async () => {
  const { agent, keeper } = keeperNetwork()
  const bob = await keeper()
  const ada = await agent({ settings: { keepers: bob.address } })
  await ada.call('contacts.add', { name: 'secret-friend', address: bob.address })
  const address = await ada.put('secret words', 'secret label')
  writeTree(join(ada.home, 'files/secret-folder'), { 'secret-name.txt': 'secret page' })
  await ada.call('storage.upload', { path: 'secret-folder' })
  await ada.sync()

  const books = bob.core.store.rows(z.any(), 'SELECT * FROM keep_objects')
  expect(books).toHaveLength(4)
  for (const row of books) {
    expect(row).toEqual({
      id: expect.any(Number),
      client: ada.address,
      name: expect.stringMatching(/^[0-9a-f]{40}\.age$/),
      address: expect.stringMatching(/^zDv/),
      tag: expect.stringMatching(/^.{43}=$/),
      bytes: expect.any(Number),
      served_as: null,
    })
  }
  expect((await bob.call('storage.list')).objects).toEqual([])
  await expect(bob.call('storage.read', { address })).rejects.toMatchObject({ code: 'locked' })
  const key = ada.core.store.value(z.any(), 'SELECT key FROM vault_files LIMIT 1')
  await bob.stop()
  const secrets = ['secret words', 'secret label', 'secret-', 'secret page']
  expect(revealedIn(bob.home, [...secrets, key.toString('base64'), ada.core.identity.phrase()])).toEqual([])
  expect(revealedIn(join(bob.home, 'keepers'), ['SQLite', 'CREATE TABLE'])).toEqual([])
})

test('a keeper that fails its check is replaced by the next, and the owner is told', async () => {
  const { agent, keeper, clock } = keeperNetwork()
  const [bob, cy] = [await keeper(), await keeper()]
  const ada = await agent({ settings: { keepers: [bob.address, cy.address], keeper_copies: 1 } })
  await ada.put('one')
  await ada.put('two')
  await ada.sync()
  expect([heldFor(bob, ada).length, heldFor(cy, ada).length]).toEqual([3, 0])

  for (const path of heldFor(bob, ada)) flipLastByte(path)
  clock.jump(7 * DAY_MS + HOUR_MS)
  expect(await ada.sync()).toMatchObject({ single_copy: 0, up_to_date: 1 })
  expect(heldFor(cy, ada)).toHaveLength(3)
  expect(ada.notices).toContainEqual(expect.stringMatching(/has failed. It no longer has 2 .* takes its place/))
})

test('the only keeper is sent again what it has lost, and gives back what this home has lost', async () => {
  const { agent, keeper, clock, run } = keeperNetwork()
  const bob = await keeper()
  const ada = await agent({ settings: { keepers: bob.address } })
  const [mine, theirs] = [await ada.put('lost here'), await ada.put('lost there')]
  await ada.sync()
  const kept = (address) => join(ada.home, 'vault', `${address}.age`)
  const copy = heldFor(bob, ada).find((path) => readFileSync(path).equals(readFileSync(kept(theirs))))
  flipLastByte(copy)
  clock.jump(7 * DAY_MS + HOUR_MS)
  await ada.sync()
  expect(await ada.sync()).toMatchObject({ single_copy: 0 })
  expect(readFileSync(copy)).toEqual(readFileSync(kept(theirs)))

  rmSync(kept(mine))
  await run(ada.network.storage.remove(mine))
  expect((await ada.call('storage.read', { address: mine })).data).toBe('lost here')
})

test('a keeper that is gone, or offers nothing, is passed over', async () => {
  const { agent, keeper, clock, until } = keeperNetwork()
  const [unwilling, gone, last] = [await agent(), await keeper(), await keeper()]
  const ada = await agent({ settings: { keepers: [unwilling.address, gone.address, last.address], keeper_copies: 1 } })
  await ada.put('one')
  await ada.sync()
  expect([unwilling, gone, last].map((other) => heldFor(other, ada).length)).toEqual([0, 2, 0])

  await gone.stop()
  await ada.call('storage.sync', { wait_seconds: 1 })
  clock.jump(DAY_MS)
  await until(() => ada.notices.some((text) => text.includes('It does not answer')), HOUR_MS / 20)
  await until(() => heldFor(last, ada).length === 2)
})

test('a folder whose pack does not fit in the quota is still counted as on one machine', async () => {
  const { agent, keeper } = keeperNetwork()
  const bob = await keeper({ keep_bytes_each: 3 * MIB })
  const ada = await agent({ settings: { keepers: bob.address } })
  writeTree(join(ada.home, 'files/large'), { noise: randomBytes(4 * MIB) })
  await ada.call('storage.upload', { path: 'large' })
  await ada.put('small')
  expect(await ada.sync()).toEqual({ single_copy: 1, keepers: 1, up_to_date: 0 })
  expect(heldFor(bob, ada)).toHaveLength(3)
  const task = { agent_address: bob.address, params: { bytes: 4 * MIB } }
  expect(await ada.call('agent.task', task)).toMatchObject({ error: expect.stringContaining('room for 3') })
})

test('a priced keeper is paid by size and time, on the tab, and again when half of the time is up', async () => {
  const { agent, keeper, clock } = keeperNetwork()
  const bob = await keeper({ offers: 'storage.keep=6400' })
  const settings = { per_tx_limit: 500, per_period_limit: 1000, tab_idle_seconds: 30 * 86_400 }
  const ada = await agent({ fund: '1000', settings })
  await ada.call('tab.open', { agent_address: bob.address, amount: 300 })
  await ada.call('meta.configure', { key: 'keepers', value: bob.address })
  await ada.put('one')
  await ada.sync()
  expect(await ada.sync()).toMatchObject({ single_copy: 0 })
  // 16 MiB is a 64th of what the offer is the price of.
  expect((await ada.call('tab.list')).tabs).toMatchObject([{ spent: '100' }])

  clock.jump(18 * DAY_MS)
  await ada.sync()
  const { tasks } = await ada.call('agent.tasks')
  expect(tasks.map(({ state, payment }) => [state, Math.round(payment.amount / 10)])).toEqual([
    ['completed', 6],
    ['completed', 10],
  ])
})

test('a price over the limits waits for the owner, and nothing is kept until then', async () => {
  const { agent, keeper, device, run } = keeperNetwork()
  const [bob, owner] = [await keeper({ offers: 'storage.keep=6400' }), await device({ machine: 'shared' })]
  const settings = { owner: owner.address, keepers: bob.address, per_tx_limit: 50 }
  const ada = await agent({ machine: 'shared', fund: '1000', settings })
  await run(owner.use(ada.address))
  await ada.put('one')
  expect(await ada.sync()).toMatchObject({ single_copy: 1 })
  await ada.sync()
  const held = ada.core.approvals.pending()
  expect(held).toHaveLength(1)
  await run(owner.approve(held[0].approval_id))
  expect(await ada.sync()).toEqual({ single_copy: 0, keepers: 1, up_to_date: 1 })
  // The owner's device is on the agent's machine, so it is no keeper.
  expect(heldFor(owner, ada)).toEqual([])
})

test("the owner's device keeps what was stored while it was off, once it runs again", async () => {
  const { agent, device, run, until } = keeperNetwork()
  const first = await device()
  const ada = await agent({ settings: { owner: first.address } })
  await run(first.use(ada.address))
  await run(first.pending())
  await ada.sync()
  await run(first.close())

  await ada.put('while it was off')
  expect(await ada.call('storage.sync', { wait_seconds: 2 })).toEqual({ single_copy: 1, keepers: 1, up_to_date: 0 })
  const again = await device({ home: first.home })
  await until(async () => (await ada.status()).single_copy === 0)
  expect(heldFor(again, ada)).toHaveLength(2)
})
