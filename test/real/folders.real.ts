import { randomBytes } from 'node:crypto'
import { rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { systemClock } from '../../src/base/async/clock.ts'
import { restoredCell } from '../../src/base/store/restored.ts'
import { RestStorage } from '../../src/networks/logos/storage/rest-storage.ts'
import { describeTree, writeTree } from '../support/trees.ts'
import { testVault } from '../support/vaults.ts'
import { startStorageNode } from './stage/nodes.ts'

const MIB = 1024 * 1024

test('folders on the real storage node: versions come back from the phrase, and a full quota is not used up', async () => {
  const { url } = await startStorageNode({ 'storage-quota': 12 * MIB })
  const storage = new RestStorage(url, systemClock)
  const vault = await testVault({ storage })
  const work = writeTree(join(vault.folder, 'work'), { big: randomBytes(5 * MIB), 'notes/a': 'first' })
  await vault.call('storage.upload', { path: 'work' })
  writeTree(work, { 'notes/a': 'second', huge: randomBytes(20 * MIB) })
  const { usedBytes } = await storage.space()
  expect((await vault.reply('storage.upload', { path: 'work' })).code).toBe('limit_exceeded')
  expect((await storage.space()).usedBytes).toBe(usedBytes)
  rmSync(join(work, 'huge'))
  await vault.call('storage.upload', { path: 'work', label: 'work', keep: 1 })

  const before = (core) => restoredCell(core.store).set({ id: 'a', atMs: 0, from: 'phrase' })
  const found = await testVault({ storage, identity: vault.core.identity, before })
  await found.call('storage.recover')
  const { path } = await found.call('storage.download', { address: 'work', path: 'copy' })
  expect(describeTree(path)).toEqual(describeTree(work))
})
