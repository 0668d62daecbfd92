import { randomBytes } from 'node:crypto'
import * as fs from 'node:fs'
import { join } from 'node:path'
import { buffer } from 'node:stream/consumers'
import { expect, test } from 'vitest'
import { ageSecretKeyOf } from '../../../src/features/vault/age-keys.ts'
import { LARGE_FILE_BYTES } from '../../../src/features/vault/large-files.ts'
import { TreeHasher } from '../../../src/networks/embedded/storage/cid.ts'
import { hashFile } from '../../../src/networks/embedded/storage/file-hash.ts'
import { newIdentity, tempDir, withOwner } from '../../support/core.ts'
import { ownerNetwork } from '../../support/owners.ts'
import { testMachine } from '../../support/processes.ts'
import { revealedIn } from '../../support/secrets.ts'
import { readTree, writeTree } from '../../support/trees.ts'
import { ageToolDecrypt, flipLastByte, hasAgeTool, testVault } from '../../support/vaults.ts'

test('put, get, files and rm work as Unix tools do, and a home with a passphrase shows nothing of it', async () => {
  const machine = testMachine({ AGENT_PASSPHRASE: 'open sesame' })
  const home = machine.home('agent')
  const at = (path) => join(machine.dir, path)
  await home.up()
  writeTree(machine.dir, {
    'a.txt': 'first',
    'tree/secret-name': 'secret words',
    'tree/x.tmp': '',
    rules: '\ufeff*.bak\r*.tmp\r\n',
    'into/a.txt': 'mine',
  })

  const several = await home.run(['put', 'a.txt', 'missing', 'tree/', '--exclude-from', 'rules'])
  expect(several).toMatchObject({ code: 1, stdout: expect.stringMatching(/^z\w+\nz\w+\n$/) })
  expect(several.stderr).toMatch(/missing: there is no such file[\s\S]*tree: 1 file/)
  const piped = Buffer.concat([Buffer.from('piped words'), randomBytes(3_000_000)])
  expect((await home.run(['put', '-', '--label', 'dump'], { input: piped })).code).toBe(0)
  const { child } = machine.start(['get', 'dump', '-', '--home', home.path])
  expect((await buffer(child.stdout)).equals(piped)).toBe(true)
  expect((await home.run(['get', 'tree', '-', '--path', 'secret-name'])).stdout).toBe('secret words')

  const refused = await home.run(['get', 'a.txt', 'tree', 'into'])
  expect(refused).toMatchObject({ code: 1, stderr: expect.stringContaining('a.txt is there already') })
  expect(readTree(at('into'))).toEqual({ 'a.txt': 'mine', 'tree/secret-name': 'secret words' })
  fs.chmodSync(at('into/a.txt'), 0o640)
  fs.symlinkSync('into/a.txt', at('link'))
  await home.json('get', 'a.txt', 'link')
  expect([fs.readFileSync(at('into/a.txt'), 'utf8'), fs.statSync(at('into/a.txt')).mode & 0o777]).toEqual([
    'first',
    0o640,
  ])

  const cut = machine.start(['put', '-', '--label', 'cut', '--home', home.path])
  await new Promise((resolve) => cut.child.stdin.write(piped, resolve))
  await cut.kill()
  expect((await home.run(['files', '--search', 'SECRET'])).stdout).toMatch(/tree +secret-name/)
  expect(revealedIn(home.path, ['secret-name', 'secret words', 'piped words'])).toEqual([])
  await home.json('rm', 'tree', 'dump')
  expect((await home.json('files')).objects).toMatchObject([{ label: 'a.txt' }])
})

test('a schedule backs up the folder that the owner named, and the owner hears when that fails', async () => {
  const network = ownerNetwork()
  const owner = await network.device()
  const agent = await network.agent({ settings: { owner: owner.address } })
  await owner.use(agent.address)
  const path = writeTree(tempDir(), { note: 'nightly' })
  const naming = { key: 'backup_folders', value: { work: { path, keep: 3 } } }
  expect(await agent.call('meta.configure', naming)).toMatchObject({ status: 'needs_owner_approval' })
  await owner.call('meta.configure', naming)
  const notices = []
  agent.core.notices.on(({ text }) => notices.push(text))
  const run = (name) =>
    agent.call('schedule.add', {
      name,
      at: new Date(Date.now() + 300).toISOString(),
      skill: 'storage.backup',
      params: { label: 'work' },
    })

  await run('first')
  await expect.poll(async () => (await agent.call('storage.list')).total).toBe(1)
  const copy = join(tempDir(), 'copy')
  await owner.get('work', copy)
  expect(readTree(copy)).toEqual({ note: 'nightly' })
  fs.rmSync(join(path, 'note'))
  await run('second')
  await expect.poll(() => notices.join()).toMatch(/second: It failed.*Is its disk mounted/)
})

test('a large file, which threads convert, is an ordinary age file with the usual address', async () => {
  const vault = await testVault()
  const owner = newIdentity()
  withOwner(vault.core, owner)
  const content = Buffer.alloc(LARGE_FILE_BYTES, randomBytes(999))
  writeTree(vault.folder, { large: content })
  const { address } = await vault.call('storage.upload', { path: 'large' })
  const kept = vault.keptPath(address)
  const { path } = await vault.call('storage.download', { address, path: 'copy' })
  expect(fs.readFileSync(path).equals(content)).toBe(true)
  expect(!hasAgeTool || ageToolDecrypt(ageSecretKeyOf(owner), kept).equals(content)).toBe(true)
  expect(await hashFile(kept, 65_536, {})).toEqual(new TreeHasher(65_536).update(fs.readFileSync(kept)).digest())
  flipLastByte(kept)
  await vault.storage.remove(address)
  expect((await vault.reply('storage.download', { address, path: 'bad' })).code).toBe('damaged')
  expect(fs.readdirSync(vault.folder)).toEqual(['copy', 'large'])
})
