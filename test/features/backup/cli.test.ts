import { randomBytes } from 'node:crypto'
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { foldersLeftOut } from '../../../src/features/backup/left-out.ts'
import { testCore } from '../../support/core.ts'
import { testMachine } from '../../support/processes.ts'

const PASSPHRASE = 'correct horse battery staple'

test('put, back up while running, lose the machine, restore, get', async () => {
  const machine = testMachine({ AGENT_BACKUP_PASSPHRASE: PASSPHRASE })
  const home = machine.home('agent')
  const inDir = (name) => join(machine.dir, name)
  const content = randomBytes(2_500_000)
  writeFileSync(inDir('photo.jpg'), content)
  const before = await home.up(['--name', 'keeper', '--per-tx-limit', '2 LEZ'])
  const address = (await home.run(['put', 'photo.jpg'])).stdout.trim()
  mkdirSync(join(home.path, 'files', 'deep'), { recursive: true })
  writeFileSync(join(home.path, 'files', 'deep', 'note.txt'), 'a working file')
  symlinkSync(inDir('photo.jpg'), join(home.path, 'files', 'link'))

  const report = await home.json('backup', 'agent.age')
  expect(report.warnings).toEqual(['files/link is a link or a special file, and was left out.'])
  expect(readFileSync(inDir('agent.age')).includes('a working file')).toBe(false)
  expect((await home.run(['restore', 'agent.age'])).stderr).toContain('overwrites nothing')

  await before.kill()
  rmSync(home.path, { recursive: true })
  rmSync(inDir('local/storage'), { recursive: true })
  writeFileSync(inDir('passphrase.txt'), `\ufeff${PASSPHRASE}\r\n`)
  const restored = await home.run(['restore', 'agent.age', '--passphrase-file', 'passphrase.txt'])
  expect(restored.stdout).toMatch(/as they were at the backup.*\nper.tx.limit +2 LEZ\n/)
  expect(statSync(home.path).mode & 0o777).toBe(0o700)
  expect(await home.up()).toMatchObject({ address: before.address, name: 'keeper' })
  expect((await home.run(['files'])).stdout).toMatch(new RegExp(`${address} +2.4 MiB .* photo.jpg`))
  await home.json('get', address, 'again.jpg')
  expect(readFileSync(inDir('again.jpg')).equals(content)).toBe(true)
  expect(readFileSync(join(home.path, 'files', 'deep', 'note.txt'), 'utf8')).toBe('a working file')
  const onNodes = () => readdirSync(inDir('local/storage'), { recursive: true })
  await expect.poll(onNodes).toContainEqual(expect.stringMatching(`^nodes/\\w+/content/${address}$`))
})

test('a backup names a files folder that it leaves out', async () => {
  const core = testCore()
  expect(foldersLeftOut(core.home, core.store)).toEqual([])
  core.config.filesDir.set(join(core.home, 'files', 'inner'))
  expect(foldersLeftOut(core.home, core.store)).toEqual([])
  core.config.filesDir.set('/srv/papers')
  expect(foldersLeftOut(core.home, core.store)).toEqual([expect.stringContaining('/srv/papers, is not in the backup')])
})

test('the phrase alone brings back the address, the funds and the vault', async () => {
  const home = testMachine().home('agent')
  const before = await home.up(['--fund', '100'])
  const { address } = await home.call('storage.upload', { data: 'still here', label: 'note' })
  const { phrase } = await home.json('backup', '--phrase')
  await before.kill()
  rmSync(home.path, { recursive: true })

  const written = phrase.split(' ').map((word, index) => `${index + 1}. ${word.toUpperCase()}\r\n`)
  expect((await home.run(['restore', '--phrase'], { input: written.slice(1).join('') })).stderr).toContain(
    'has 23 words',
  )
  expect((await home.run(['restore', '--phrase'], { input: written.join('') })).code).toBe(0)
  expect((await home.up()).address).toBe(before.address)
  expect((await home.json('files')).objects).toMatchObject([{ address, label: 'note' }])
  expect((await home.call('storage.download', { address })).data).toBe('still here')
  expect((await home.call('wallet.balance')).balance).toBe('100')
})

test('a stopped agent is backed up too, and a bad backup or passphrase restores nothing', async () => {
  const machine = testMachine()
  const [home, fresh] = [machine.home('agent'), machine.home('fresh')]
  const path = join(machine.dir, 'agent.age')
  const env = { AGENT_BACKUP_PASSPHRASE: PASSPHRASE }
  const errorOf = async (run) => (await run).stderr
  await (await home.up()).kill()
  expect(await errorOf(home.run(['backup', path]))).toContain('needs a passphrase')
  expect(await errorOf(home.run(['backup', join(home.path, 'b.age')], { env }))).toContain('would be lost with it')
  expect((await home.run(['backup', path], { env })).code).toBe(0)
  expect(await errorOf(home.run(['backup', path], { env }))).toContain('exists already')

  const wrong = { env: { AGENT_BACKUP_PASSPHRASE: 'wrong' } }
  expect(await errorOf(fresh.run(['restore', path], wrong))).toContain('passphrase does not open')
  writeFileSync(path, readFileSync(path).subarray(0, -1))
  expect(await errorOf(fresh.run(['restore', path], { env }))).toContain('cut short')
  expect(readdirSync(fresh.path)).toEqual([])
})
