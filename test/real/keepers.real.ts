import { execFileSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { entryPath } from '../../src/base/package.ts'
import { readTree, writeTree } from '../support/trees.ts'
import { startStorageNode } from './stage/nodes.ts'
import { realStage } from './stage/stage.ts'

test('an agent loses its home and its storage node, and gets all back from the phrase and a keeper', async ({
  task,
}) => {
  const stage = await realStage()
  const { dir, say } = stage
  const joining = { 'bootstrap-node': stage.storage.peerRecord }
  const lostNode = await startStorageNode(joining)
  const keeper = await stage.agent('keeper', 0, { offers: 'storage.keep=0' }, { hasOwner: false })
  const settings = { keepers: keeper.address, per_tx_limit: 9 }
  const lost = await stage.agent('lost', 0, settings, { connection: { storageUrl: lostNode.url } })

  const deed = randomBytes(1_000_000)
  writeFileSync(join(dir, 'deed'), deed)
  const work = writeTree(join(dir, 'work'), { 'notes/a.txt': 'alpha', 'noise.bin': randomBytes(3_000_000), empty: '' })
  await lost.call('contacts.add', { name: 'Bob', address: keeper.address })
  await lost.cli('put', join(dir, 'deed'), work)
  expect(await lost.call('storage.sync')).toEqual({ single_copy: 0, keepers: 1, up_to_date: 1 })
  const { objects } = await lost.call('storage.list')
  say("A file, a folder and a backup went to a keeper's storage node.")

  const { phrase } = await lost.cli('backup', '--phrase')
  await lost.cli('down')
  await lostNode.stop()
  rmSync(lost.home, { recursive: true })
  const emptyNode = await startStorageNode(joining)
  const restore = [entryPath('agent'), 'restore', '--phrase', '--network=logos', `--home=${join(dir, 'back')}`]
  execFileSync(process.execPath, restore, { input: String(phrase) })
  const start = (hasOwner) => stage.agent('back', 0, {}, { hasOwner, connection: { storageUrl: emptyNode.url } })
  await expect(start(false)).rejects.toThrow(`when the owner was ${stage.owner.address}`)
  const back = await start(true)
  expect(back.address).toBe(lost.address)
  expect((await back.call('contacts.list')).contacts).toMatchObject([{ name: 'Bob' }])
  expect(await back.call('meta.status')).toMatchObject({ owner: stage.owner.address })
  await back.cli('get', 'deed', join(dir, 'deed again'))
  await back.cli('get', 'work', join(dir, 'work again'))
  expect(readFileSync(join(dir, 'deed again')).equals(deed)).toBe(true)
  expect(readTree(join(dir, 'work again'))).toEqual(readTree(work))
  expect((await back.call('storage.list')).objects).toEqual(objects)
  say('From the phrase alone, on an empty node, all came back.')

  expect(await back.call('storage.sync')).toEqual({ single_copy: 0, keepers: 1, up_to_date: 1 })
  expect(await back.call('wallet.balance')).toMatchObject({ balance: '0' })
  Object.assign(task.meta, await stage.record())
})
