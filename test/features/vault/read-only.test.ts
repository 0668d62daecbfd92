import { readdirSync, renameSync, rmSync } from 'node:fs'
import { basename, dirname, join } from 'node:path'
import { expect, onTestFinished, test, vi } from 'vitest'
import { testVault } from '../../support/vaults.ts'

// Permissions do not bind root, so the refusal of a read-only folder is played here.
vi.mock('node:fs', async (original) => {
  const fs = await original()
  return { ...fs, renameSync: vi.fn(fs.renameSync) }
})

function makeVaultReadOnly() {
  const rename = renameSync.getMockImplementation()
  renameSync.mockImplementation((from, to) => {
    if (basename(dirname(to)) !== 'vault') return rename(from, to)
    throw Object.assign(new Error('EACCES: permission denied, rename'), { code: 'EACCES' })
  })
  const makeWritable = () => void renameSync.mockImplementation(rename)
  onTestFinished(makeWritable)
  return makeWritable
}

test('a file that a read-only vault refused is not listed, now or after a recovery or a restart', async () => {
  const vault = await testVault()
  const makeWritable = makeVaultReadOnly()
  expect(await vault.reply('storage.upload', { data: 'refused' })).toMatchObject({ ok: false, code: 'forbidden' })
  expect(await vault.call('storage.list')).toMatchObject({ objects: [], total: 0 })
  expect(await vault.storage.list()).toEqual([])
  expect(readdirSync(join(vault.core.home, 'vault'), { recursive: true })).toEqual(['staging'])

  makeWritable()
  const restarted = await vault.crashAndRestart()
  expect(await restarted.call('storage.recover')).toEqual({ recovered: 0, failed: 0 })
  expect((await restarted.call('storage.list')).objects).toEqual([])
})

test('a recovery into a read-only vault lists nothing, and leaves the only copy on the node', async () => {
  const lost = await testVault()
  const address = await lost.put('the only copy')
  rmSync(lost.keptPath(address))
  const vault = await testVault({ embedded: lost, identity: lost.core.identity })
  const makeWritable = makeVaultReadOnly()
  expect(await vault.call('storage.recover')).toEqual({ recovered: 0, failed: 1 })
  expect((await vault.call('storage.list')).objects).toEqual([])

  makeWritable()
  expect(await vault.call('storage.recover')).toEqual({ recovered: 1, failed: 0 })
  expect(await vault.text(address)).toBe('the only copy')
})
