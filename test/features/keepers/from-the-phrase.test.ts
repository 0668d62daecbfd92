import { randomBytes } from 'node:crypto'
import { readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import * as z from 'zod'
import { LANE_BYTES, Lane } from '../../../src/core/channel/wire.ts'
import { readCall, wrapCall } from '../../../src/features/keepers/wire.ts'
import { heldFor, keeperNetwork } from '../../support/keepers.ts'
import { useQuickScrypt } from '../../support/quick-scrypt.ts'
import { revealedIn } from '../../support/secrets.ts'
import { readTree, writeTree } from '../../support/trees.ts'
import { flipLastByte } from '../../support/vaults.ts'

const backupAt = (keeper, { address }) =>
  join(keeper.home, 'keepers', address, keeper.core.store.value(z.string(), 'SELECT backup FROM keep_clients'))

test('with the phrase and one keeper, every file and folder, the settings, the contacts and the history come back', async () => {
  const { agent, keeper, until } = keeperNetwork()
  const bob = await keeper()
  const ada = await agent({ fund: '100', settings: { keepers: bob.address, name: 'Ada', per_tx_limit: 9 } })
  await ada.call('contacts.add', { name: 'Bob', address: bob.address })
  await ada.call('wallet.send', { recipient: 'Bob', amount: 7, memo: 'for the shelf' })
  const files = { 'notes/a.txt': 'alpha', 'noise.bin': randomBytes(1_500_000), empty: '' }
  const tree = readTree(writeTree(join(ada.home, 'files/work'), files))
  await ada.call('storage.upload', { path: 'work' })
  await ada.put('the deed', 'deed')
  await ada.sync()
  const { objects } = await ada.call('storage.list')

  const told = []
  const extend = (core) => core.notices.on(({ text }) => told.push(text))
  const back = await agent({ phrase: await ada.lose(), extend })
  expect(told).toContainEqual(expect.stringContaining("restored from a keeper's backup of 2027-01-01"))
  expect(back.core.restorations.latest().from).toBe('backup')
  expect(['name', 'per_tx_limit', 'keepers'].map(back.setting)).toEqual(['Ada', '9', [bob.address]])
  expect((await back.call('contacts.list')).contacts).toMatchObject([{ name: 'Bob' }])
  expect((await back.call('wallet.history')).transactions).toContainEqual(
    expect.objectContaining({ memo: 'for the shelf' }),
  )
  expect((await back.call('storage.read', { address: 'deed' })).data).toBe('the deed')
  await back.call('storage.download', { address: 'work', path: 'again' })
  expect(readTree(join(back.home, 'files/again'))).toEqual(tree)
  expect((await back.call('storage.list')).objects).toEqual(objects)

  await until(async () => (await back.status()).single_copy === 0)
  expect(await back.sync()).toMatchObject({ up_to_date: 1 })
  expect(await back.findings()).toMatchObject([{ state: 'ok' }, { state: 'ok' }])
})

test("the owner's device alone is enough, and a passphrase is neither needed nor undone", async () => {
  useQuickScrypt()
  const { agent, device, run } = keeperNetwork()
  const owner = await device()
  const ada = await agent({ passphrase: 'forgotten', settings: { owner: owner.address, name: 'secret name' } })
  await run(owner.use(ada.address))
  await run(owner.pending())
  await ada.put('secret words', 'secret label')
  await ada.sync()
  expect(revealedIn(ada.home, ['secret '])).toEqual([])

  const open = await agent({ phrase: await ada.lose() })
  expect((await open.call('storage.read', { address: 'secret label' })).data).toBe('secret words')
  await run(owner.pending())
  expect(await open.sync()).toMatchObject({ up_to_date: 1 })

  const locked = await agent({ phrase: await open.lose(), passphrase: 'new' })
  expect([locked.setting('name'), locked.setting('owner')]).toEqual(['secret name', owner.address])
  expect((await locked.call('storage.read', { address: 'secret label' })).data).toBe('secret words')
  expect(revealedIn(locked.home, ['secret ', 'CREATE TABLE'])).toEqual([])
})

test('an empty home of the same phrase replaces and removes nothing, and takes the backup when asked', async () => {
  const { agent, keeper, until } = keeperNetwork()
  let bob = await keeper()
  const ada = await agent({ settings: { keepers: bob.address, name: 'Ada', per_tx_limit: 9 } })
  await ada.put('old')
  await ada.put('removed by mistake')
  await ada.sync()
  const held = heldFor(bob, ada).map((path) => [path, readFileSync(path)])
  const phrase = await ada.lose()
  await bob.stop()

  const fresh = await agent({ phrase, settings: { keepers: bob.address, per_tx_limit: 2 } })
  await fresh.put('new')
  bob = await bob.restart()
  await until(async () => (await fresh.status()).files === 3, 100)
  await fresh.call('storage.remove', { address: 'removed by mistake' })
  expect(await fresh.sync()).toMatchObject({ single_copy: 0, up_to_date: 0 })
  for (const [path, content] of held) expect(readFileSync(path).equals(content)).toBe(true)
  expect(fresh.notices).toContainEqual(expect.stringContaining('that this home does not have'))

  expect(await fresh.call('storage.restore')).toMatchObject({ status: 'fetched' })
  const back = await fresh.restart()
  expect(['name', 'per_tx_limit'].map(back.setting)).toEqual(['Ada', '2'])
  for (const text of ['old', 'new', 'removed by mistake']) {
    expect((await back.call('storage.read', { address: text })).data).toBe(text)
  }
})

test('of two backups the newer is taken, and one that turns up later is noticed', async () => {
  const { agent, keeper, until } = keeperNetwork()
  let [behind, current] = [await keeper(), await keeper()]
  const ada = await agent({ settings: { keepers: [behind.address, current.address], name: 'older' } })
  await ada.sync()
  await ada.call('meta.configure', { key: 'keepers', value: current.address })
  await ada.call('meta.configure', { key: 'name', value: 'newer' })
  await ada.put('late')
  await ada.sync()
  const phrase = await ada.lose()

  await current.stop()
  const old = await agent({ phrase })
  expect(old.setting('name')).toBe('older')
  current = await current.restart()
  const newest = backupAt(current, ada)
  await until(() => old.notices.some((text) => text.includes(`${current.address} holds a backup`)), 100)
  await old.sync()
  expect((await old.call('storage.read', { address: 'late' })).data).toBe('late')
  expect(heldFor(current, ada)).toContain(newest)

  expect(await old.call('storage.restore', { discard: true })).toMatchObject({ status: 'discarded' })
  await behind.stop()
  await old.call('meta.configure', { key: 'name', value: 'newest' })
  await old.call('storage.sync', { wait_seconds: 1 })
  await until(() => !heldFor(current, ada).includes(newest))
  await old.lose()
  behind = await behind.restart()
  expect((await agent({ phrase })).setting('name')).toBe('newest')
})

test('a keeper cannot pass off an altered backup, or one file as another', async () => {
  const { agent, keeper, until } = keeperNetwork()
  const bob = await keeper()
  const ada = await agent({ settings: { keepers: bob.address, name: 'Ada' } })
  await ada.put('first')
  await ada.put('other')
  await ada.sync()
  const phrase = await ada.lose()
  const [one, other] = heldFor(bob, ada).filter((path) => path !== backupAt(bob, ada))
  flipLastByte(backupAt(bob, ada))
  rmSync(one)
  writeFileSync(one, readFileSync(other))

  const back = await agent({ phrase })
  expect(back.setting('name')).not.toBe('Ada')
  await until(async () => (await back.status()).files > 0)
  await back.sync()
  expect(await back.status()).toMatchObject({ files: 1, recovering: true })
  await expect(back.call('storage.restore')).rejects.toThrow('No backup could be fetched')
})

test('a call is read only on its own lane, and unaltered', () => {
  const [lane, other] = [new Lane(randomBytes(LANE_BYTES)), new Lane(randomBytes(LANE_BYTES))]
  const property = fc.property(fc.nat(), fc.uint8Array(), fc.nat(), (calledAtMs, noise, at) => {
    const call = wrapCall(lane, { calledAtMs })
    expect(readCall(lane, call)).toEqual({ calledAtMs })
    const misread = [readCall(other, call), readCall(lane, noise), readCall(lane, lane.wrap(noise))]
    call[at % call.length] ^= 1
    expect([...misread, readCall(lane, call)]).toEqual([undefined, undefined, undefined, undefined])
  })
  fc.assert(property, { seed: 17, numRuns: 50 })
})
