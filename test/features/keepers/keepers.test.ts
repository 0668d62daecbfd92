import { randomBytes } from 'node:crypto'
import { readFileSync, rmSync, utimesSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test, vi } from 'vitest'
import * as z from 'zod'
import { DAY_MS, HOUR_MS, MINUTE_MS, SECOND_MS } from '../../../src/base/async/clock.ts'
import { newIdentity, tempDir } from '../../support/core.ts'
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

test('a new file is not put off as missing while its commit is under way', async () => {
  const { agent, keeper, clock, until } = keeperNetwork()
  const bob = await keeper()
  const ada = await agent({ settings: { keepers: bob.address } })
  // These use up the hour's backups, for making one would end the commit.
  for (let count = 0; count < 6; count++) await ada.sync()

  const heldBack = []
  const isListed = () => ada.core.store.has('SELECT 1 FROM vault_files')
  const soon = vi.spyOn(clock, 'soon')
  soon.mockImplementation((action) => setImmediate(() => (isListed() ? heldBack.push(action) : action())))
  const storing = ada.put('the deed')
  await until(isListed)
  const listedAtMs = clock.elapsedMs()
  await until(() => clock.elapsedMs() > listedAtMs + 5 * SECOND_MS)
  soon.mockRestore()
  for (const action of heldBack) action()
  await storing

  await until(async () => (await ada.status()).single_copy === 0, SECOND_MS)
  expect(clock.elapsedMs() - listedAtMs).toBeLessThan(HOUR_MS / 2)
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
  // The file, the backup, and a manifest and a pack each for the folder and for the home's `files`.
  expect(books).toHaveLength(6)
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
  rmSync(join(ada.home, 'files/large'), { recursive: true })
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
  // The need grows while the first order waits, which must not bring a second.
  writeTree(join(ada.home, 'files'), { large: Buffer.alloc(17 * MIB) })
  await ada.call('storage.upload', { path: 'large' })
  rmSync(join(ada.home, 'files/large'))
  await ada.sync()
  await ada.call('storage.remove', { address: 'large' })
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

test('a keeper that cannot take a new version keeps the old one, stays in trouble, and is replaced', async () => {
  const { agent, keeper, clock } = keeperNetwork()
  const [bob, cy] = [await keeper(), await keeper()]
  const ada = await agent({ settings: { keepers: [bob.address, cy.address], keeper_copies: 1 } })
  const old = readFileSync(join(ada.home, 'vault', `${await ada.put('old', 'note')}.age`))
  await ada.sync()
  const { storage } = bob.network
  const download = storage.download.bind(storage)
  // It still takes backups, which are far larger than these files.
  storage.download = (cid, path, options) =>
    options.maxBytes < 10_000 ? Promise.reject(new Error('No such block.')) : download(cid, path, options)
  await ada.call('storage.upload', { data: 'new', label: 'note', keep: 1 })
  expect(await ada.sync()).toMatchObject({ single_copy: 1 })
  await clock.advance(5 * MINUTE_MS)
  await ada.sync()
  expect(heldFor(bob, ada).some((path) => readFileSync(path).equals(old))).toBe(true)
  clock.jump(DAY_MS)
  await ada.sync()
  expect(await ada.sync()).toMatchObject({ single_copy: 0 })
  expect(heldFor(cy, ada)).toHaveLength(2)
})

test('a keeper is paid for no room twice, and no more than its first price until it is named anew', async () => {
  const { agent, keeper, clock } = keeperNetwork()
  const bob = await keeper({ offers: 'storage.keep=100', keep_bytes_each: 8 * MIB })
  const ada = await agent({
    fund: '1000',
    settings: { keepers: bob.address, per_tx_limit: 500, per_period_limit: 1000 },
  })
  const paid = async () => {
    await ada.sync()
    const { tasks } = await ada.call('agent.tasks')
    return tasks.filter(({ state }) => state === 'completed').map(({ payment }) => Number(payment.amount))
  }
  const set = (key, value) => bob.core.settings.get(key).set(bob.core.settings.get(key).parse(value))
  expect(await paid()).toEqual([100])

  // It claims a little more room, and prices it as if nothing had been paid.
  clock.jump(DAY_MS)
  set('keep_bytes_each', 8 * MIB + 1)
  const { until } = bob.core.store.row(z.any(), 'SELECT until FROM keep_clients')
  const skill = bob.core.skills.get('storage.keep')
  const price = vi.spyOn(skill, 'price').mockReturnValue(100n)
  await paid()
  expect(await paid()).toEqual([100])
  expect(bob.core.store.count('SELECT until FROM keep_clients')).toBe(until)
  price.mockRestore()

  set('offers', 'storage.keep=400')
  await paid()
  clock.jump(16 * DAY_MS)
  expect(await paid()).toEqual([100])
  expect(ada.notices.filter((text) => text.includes('has failed'))).toHaveLength(1)
  expect((await ada.findings())[1].detail).toContain('It has raised its price')
  for (const value of [[], bob.address]) await ada.call('meta.configure', { key: 'keepers', value })
  expect(await paid()).toHaveLength(2)
})

test('a stranger is not told which machine a keeper is on', async () => {
  const { agent, keeper } = keeperNetwork()
  const [unwilling, willing] = [await agent({ machine: 'one' }), await keeper()]
  const ada = await agent({ machine: 'one', settings: { keepers: [unwilling.address, willing.address] } })
  await ada.sync()
  const told = ada.core.store.rows(z.any(), `SELECT id, state ->> 'isOnThisMachine' AS same FROM keepers`)
  expect(Object.fromEntries(told.map(({ id, same }) => [id, same]))).toEqual({
    [unwilling.address]: null,
    [willing.address]: 0,
  })
})

test("a former owner's device is told to delete the backup that names that owner", async () => {
  const { agent, device, run, until } = keeperNetwork()
  const owner = await device()
  const ada = await agent({ settings: { owner: owner.address } })
  await run(owner.pending({ agent: ada.address }))
  await run(owner.use(ada.address))
  await ada.sync()
  expect(heldFor(owner, ada)).toHaveLength(1)
  ada.core.config.owner.set(newIdentity().address)
  await until(() => heldFor(owner, ada).length === 0)
  expect(owner.core.store.count('SELECT count(head) FROM keep_clients')).toBe(0)
})

test('content that several snapshots share is renewed once, and is held and checked once', async () => {
  const { agent, keeper, clock, until } = keeperNetwork()
  const bob = await keeper()
  const ada = await agent({ settings: { keepers: bob.address, files_dir: tempDir() } })
  const work = writeTree(join(ada.setting('files_dir'), 'work'), { noise: randomBytes(MIB) })
  for (const seconds of [1, 2, 3]) {
    utimesSync(join(work, 'noise'), seconds, seconds)
    await ada.call('storage.upload', { path: 'work' })
  }
  await ada.sync()
  clock.jump(11 * DAY_MS)
  const { core } = await ada.restart()
  await until(() => core.store.count('SELECT min(renew_at) FROM vault_files') > clock.now())
  // Three manifests and one pack.
  expect(core.counters.get('vault_renewals')).toBe(4)
  expect(core.store.count('SELECT count(*) FROM keeper_copies')).toBe(4)
})
