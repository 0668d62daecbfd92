import { randomBytes } from 'node:crypto'
import { existsSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import fc from 'fast-check'
import { expect, onTestFinished, test, vi } from 'vitest'
import * as z from 'zod'
import { LANE_BYTES, Lane } from '../../../src/core/channel/wire.ts'
import { daemonEnvironment } from '../../../src/doors/cli/logoscore/environment.ts'
import { readCall, wrapCall } from '../../../src/features/keepers/wire.ts'
import { TIMINGS } from '../../../src/networks/timings.ts'
import { newIdentity, tempDir } from '../../support/core.ts'
import { heldFor, keeperNetwork } from '../../support/keepers.ts'
import { revealedIn } from '../../support/secrets.ts'
import { readTree, writeTree } from '../../support/trees.ts'
import { flipLastByte } from '../../support/vaults.ts'

const MIB = 2 ** 20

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
  const { agent, device, run } = keeperNetwork()
  const owner = await device()
  const ada = await agent({ passphrase: 'forgotten', settings: { owner: owner.address, name: 'secret name' } })
  await run(owner.use(ada.address))
  await run(owner.pending())
  await ada.put('secret words', 'secret label')
  await ada.sync()
  expect(revealedIn(ada.home, ['secret '])).toEqual([])

  const settings = { owner: owner.address }
  const open = await agent({ phrase: await ada.lose(), settings })
  expect((await open.call('storage.read', { address: 'secret label' })).data).toBe('secret words')
  await run(owner.pending())
  expect(await open.sync()).toMatchObject({ up_to_date: 1 })

  const locked = await agent({ phrase: await open.lose(), passphrase: 'new', settings })
  expect([locked.setting('name'), locked.setting('owner')]).toEqual(['secret name', owner.address])
  expect((await locked.call('storage.read', { address: 'secret label' })).data).toBe('secret words')
  expect(revealedIn(locked.home, ['secret ', 'CREATE TABLE'])).toEqual([])
})

test("a backup is taken only once its owner is named, so a former owner's cannot take the agent back", async () => {
  const { agent, keeper, run } = keeperNetwork()
  const bob = await keeper()
  const [former, present] = [newIdentity().address, newIdentity().address]
  const ada = await agent({ settings: { keepers: bob.address, owner: former, per_tx_limit: 999 } })
  await ada.sync()
  const phrase = await ada.lose()

  const home = tempDir()
  await expect(agent({ phrase, home })).rejects.toThrow(`when the owner was ${former}. Start again with --owner`)
  const named = await agent({ home, settings: { owner: former } })
  expect(named.setting('per_tx_limit')).toBe('999')
  await named.lose()

  const back = await agent({ phrase, settings: { owner: present } })
  expect(['owner', 'per_tx_limit'].map(back.setting)).toEqual([present, '0'])
  expect((await back.findings()).at(-1).detail).toContain(`from when ${former} was the owner`)
  await run(back.core.gate.call({ kind: 'owner', address: present }, 'storage.restore', {}))
  const chosen = await back.restart()
  expect(['owner', 'per_tx_limit'].map(chosen.setting)).toEqual([present, '999'])
})

test('a start right after a refused one takes the backup, though the keeper answers no more calls for a while', async () => {
  const { ownerListenMs, queryAnswerGapMs } = TIMINGS.logos
  const paced = { ...TIMINGS.local, ownerListenMs, queryAnswerGapMs }
  const timings = vi.spyOn(TIMINGS, 'local', 'get').mockReturnValue(paced)
  onTestFinished(() => timings.mockRestore())
  const { agent, keeper } = keeperNetwork()
  const bob = await keeper()
  const owner = newIdentity().address
  const ada = await agent({ settings: { keepers: bob.address, owner, per_tx_limit: 9 } })
  await ada.sync()

  const home = tempDir()
  await expect(agent({ phrase: await ada.lose(), home })).rejects.toThrow('Start again with --owner')
  const back = await agent({ home, settings: { owner } })
  expect(back.setting('per_tx_limit')).toBe('9')
})

test('in Logos Core, where settings arrive after the start, the owner is named in time', async () => {
  const { agent, keeper } = keeperNetwork()
  const bob = await keeper()
  const owner = newIdentity().address
  const ada = await agent({ settings: { keepers: bob.address, owner, per_tx_limit: 9 } })
  await ada.sync()

  const { AGENT_COMING_OWNER } = daemonEnvironment(tempDir(), {
    connection: {},
    settings: {},
    typedSettings: { owner },
  })
  const back = await agent({ phrase: await ada.lose(), comingOwner: AGENT_COMING_OWNER })
  expect(['owner', 'per_tx_limit'].map(back.setting)).toEqual([owner, '9'])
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

test("the home's files and skills come back, are out of every caller's reach, and are sent only once", async () => {
  const { agent, keeper, until } = keeperNetwork()
  const bob = await keeper()
  const ada = await agent({ settings: { keepers: bob.address } })
  writeTree(ada.home, { 'files/noise': randomBytes(2 * MIB), 'files/note': 'one', 'skills/data/key.txt': 'secret' })
  await ada.sync()
  const large = () => heldFor(bob, ada).filter((path) => statSync(path).size > 2 * MIB)
  const sent = large()
  expect(sent).toHaveLength(1)
  writeTree(ada.home, { 'files/note': 'two' })
  await ada.sync()
  const contents = ({ home }) => ['files', 'skills'].map((name) => readTree(join(home, name)))
  const before = contents(ada)

  expect(await ada.call('storage.list')).toMatchObject({ objects: [], total: 0 })
  expect((await ada.call('storage.search', { text: 'key' })).matches).toEqual([])
  const hidden = ada.core.store.rows(z.any(), 'SELECT address, label FROM vault_files WHERE folder IS NOT NULL')
  expect(hidden).toHaveLength(2)
  for (const address of hidden.flatMap(Object.values)) {
    await expect(ada.call('storage.download', { address, path: 'out' })).rejects.toMatchObject({ code: 'not_found' })
  }
  // A folder that a caller stores by the same label must never become the agent's skills.
  writeTree(ada.home, { 'files/planted/evil.txt': 'planted' })
  await ada.call('storage.upload', { path: 'planted', label: 'skills first' })
  rmSync(join(ada.home, 'files/planted'), { recursive: true })
  await ada.sync()

  const back = await agent({ phrase: await ada.lose() })
  await until(() => existsSync(join(back.home, 'skills/data/key.txt')))
  expect(await back.sync()).toMatchObject({ up_to_date: 1 })
  expect(contents(back)).toEqual(before)
  expect(large()).toEqual(sent)
})

test('folders that come back late replace nothing, and are not lost', async () => {
  const { agent, keeper, until } = keeperNetwork()
  const bob = await keeper()
  const ada = await agent({ settings: { keepers: bob.address } })
  writeTree(ada.home, { 'files/note': 'old' })
  await ada.sync()
  const phrase = await ada.lose()
  await bob.stop()
  const fresh = await agent({ phrase })
  writeTree(fresh.home, { 'files/note': 'new' })
  await bob.restart()
  await until(() => fresh.notices.some((text) => text.includes('The folder files as it was on')), 100)
  expect(Object.entries(readTree(join(fresh.home, 'files')))).toEqual([
    ['note', 'new'],
    [expect.stringMatching(/^restored-2027-01-01-\w+\/files\/note$/), 'old'],
  ])
})

test('a backup that this home has not heard of is not replaced', async () => {
  const { agent, keeper } = keeperNetwork()
  const bob = await keeper()
  const ada = await agent({ settings: { keepers: bob.address } })
  await ada.sync()
  const backup = backupAt(bob, ada)
  const later = {
    name: basename(backup),
    key: '',
    size: 0,
    madeAtMs: 0,
    owner: null,
    line: 'another home',
    serial: 100,
  }
  const head = new Lane(ada.core.identity.derive('keepers/heads', LANE_BYTES)).wrap(Buffer.from(JSON.stringify(later)))
  bob.core.store.run('UPDATE keep_clients SET head = ?', head.toString('base64'))
  expect(await ada.sync()).toMatchObject({ up_to_date: 0 })
  expect(heldFor(bob, ada)).toEqual([backup])
  expect(ada.notices).toContainEqual(expect.stringContaining('that this home does not have'))
})
