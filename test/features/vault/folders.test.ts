import { execFileSync, spawn, spawnSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import * as fs from 'node:fs'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { DAY_MS, HOUR_MS, systemClock } from '../../../src/base/async/clock.ts'
import { packagePath } from '../../../src/base/package.ts'
import { restoredCell } from '../../../src/base/store/restored.ts'
import { ageSecretKeyOf } from '../../../src/features/vault/age-keys.ts'
import { newIdentity, tempDir, withOwner } from '../../support/core.ts'
import { killAtCommit } from '../../support/kills.ts'
import { describeTree, readTree, writeTree } from '../../support/trees.ts'
import { flipLastByte, hasAgeTool, testVault } from '../../support/vaults.ts'

const MIB = 1024 * 1024
const hasZstdTool = spawnSync('zstd', ['--version']).status === 0
if (!hasZstdTool) console.warn('The zstd tool is not installed, so the test that runs it is skipped.')

const objectsOf = (vault) => fs.readdirSync(join(vault.core.home, 'vault')).filter((name) => name.startsWith('z'))

/** A vault whose clock can be moved, with a folder `work` in its files folder. */
async function withWork(files, options = {}) {
  const time = { aheadMs: 0 }
  const clock = Object.assign(Object.create(systemClock), { now: () => Date.now() + time.aheadMs })
  const vault = await testVault({ clock, ...options })
  return { ...helpersFor(vault), time, work: writeTree(join(vault.folder, 'work'), files) }
}

function helpersFor(vault) {
  return {
    vault,
    put: (params = {}) => vault.call('storage.upload', { path: 'work', label: 'work', ...params }),
    async get(params = {}) {
      const { path } = await vault.call('storage.download', {
        address: 'work',
        path: randomBytes(4).toString('hex'),
        ...params,
      })
      return readTree(path)
    },
  }
}

function addOddities(work) {
  const long = `${'d'.repeat(200)}/`.repeat(8)
  writeTree(work, {
    empty: '',
    'tab\there\n': 'x',
    'back\\0101slash': 'y',
    ' -é 日本 ': 'z',
    [`${long}${'n'.repeat(255)}`]: 'deep',
  })
  writeTree(work, {
    'big.bin': randomBytes(3 * MIB + 1),
    'a/twin': 'same',
    'a.twin': 'same',
    'fixed/in': 'ro',
    run: '#!',
  })
  fs.writeFileSync(Buffer.from(`${work}/caf\xe9\xff`, 'latin1'), 'not UTF-8')
  fs.mkdirSync(join(work, 'nothing'))
  fs.symlinkSync(Buffer.from('../gone\xff\n', 'latin1'), join(work, 'dangling'))
  fs.symlinkSync('-', join(work, 'dash'))
  fs.symlinkSync('a', join(work, 'to-folder'))
  fs.linkSync(join(work, 'big.bin'), join(work, 'a/hard'))
  fs.chmodSync(join(work, 'run'), 0o751)
  fs.chmodSync(join(work, 'fixed/in'), 0o400)
  fs.chmodSync(join(work, 'fixed'), 0o750)
  fs.utimesSync(join(work, 'run'), '-86400.5', '-86400.5')
}

describe('a snapshot', () => {
  test('comes back with its names, modes, times, links and empty folders', async () => {
    const { vault, work, put } = await withWork({})
    addOddities(work)
    expect(await put()).toMatchObject({ label: 'work', files: 12, unchanged: false, problems: 0 })
    const { path } = await vault.call('storage.download', { address: 'work/', path: 'new/copy' })
    expect(describeTree(path)).toEqual(describeTree(work))
    expect((await vault.call('storage.list')).objects).toMatchObject([{ label: 'work', files: 12 }])
  })

  test.skipIf(!hasAgeTool || !hasZstdTool)(
    "is recovered by the manual's script, with stock tools and the owner's key",
    async () => {
      const { vault, work, put } = await withWork({ old: 'first', gone: 'deleted later' })
      const owner = newIdentity()
      withOwner(vault.core, owner)
      await put()
      fs.rmSync(join(work, 'gone'))
      addOddities(work)
      const { address } = await put()
      const script = fs.readFileSync(packagePath('docs/guides/files.md'), 'utf8').match(/```bash\n(.*?)```/s)[1]
      const cwd = writeTree(tempDir(), { 'recover.sh': script, 'owner.key': ageSecretKeyOf(owner) })
      execFileSync('bash', ['recover.sh', 'owner.key', join(vault.core.home, 'vault'), address, 'restored'], { cwd })
      expect(describeTree(join(cwd, 'restored'))).toEqual(describeTree(work))
    },
  )

  test('stores content once, whether it is unchanged, copied, moved or partly rewritten', async () => {
    const big = randomBytes(4 * MIB)
    const { vault, work, put } = await withWork({ big, copy: big, text: 'words '.repeat(100_000) })
    const first = await put()
    expect(first.added_bytes).toBeLessThan(4.1 * MIB)
    expect(await put()).toMatchObject({ address: first.address, unchanged: true, added_bytes: 0 })
    fs.renameSync(join(work, 'copy'), join(work, 'moved'))
    fs.writeFileSync(join(work, 'big'), big.fill(1, MIB, MIB + 10))
    expect((await put()).added_bytes).toBeLessThan(1.1 * MIB)
    const { path } = await vault.call('storage.download', { address: 'work', path: 'copy' })
    expect(describeTree(path)).toEqual(describeTree(work))
  })

  test('sees a change that keeps the size and the time', async () => {
    const { work, put, get } = await withWork({ note: 'one' })
    fs.utimesSync(join(work, 'note'), 5, 5)
    await put()
    fs.writeFileSync(join(work, 'note'), 'two')
    fs.utimesSync(join(work, 'note'), 5, 5)
    await put()
    expect(await get()).toEqual({ note: 'two' })
  })

  test('leaves out what is excluded, and names special files, homes and what cannot be read', async () => {
    const home = { 'other/home.json': '{}', 'other/recovery-phrase': 'secret' }
    const { work, put, get } = await withWork({
      'a/x.log': '',
      'a/keep.log': 'k',
      'build/out': '',
      'b/build': 'f',
      'X.LOG': 'c',
      ...home,
    })
    execFileSync('mkfifo', [join(work, 'pipe')])
    // Not even root can name a path of this length.
    const deep = `${'d'.repeat(250)}/`.repeat(9)
    execFileSync('bash', ['-c', `mkdir -p ${deep} && cd ${deep} && mkdir -p ${deep}`], { cwd: work })
    const stored = await put({ exclude: ['*.log', '!keep.log', 'build/'] }).finally(() =>
      execFileSync('rm', ['-r', join(work, 'd'.repeat(250))]),
    )
    expect(stored.problems).toBe(1)
    expect(stored.remarks).toMatchObject([
      { reason: 'the name is too long', problem: true },
      { path: 'other' },
      { path: 'pipe' },
    ])
    expect(await get({ only: 'a' })).toEqual({ 'a/keep.log': 'k' })
    expect(stored.files).toBe(3)
  })

  test('names a file that changes while it is read, and keeps the rest', async () => {
    const { work, put, get } = await withWork({ growing: Buffer.alloc(40 * MIB), still: 'calm' })
    const writer = spawn('bash', ['-c', 'echo; while :; do echo >> growing; done'], { cwd: work })
    onTestFinished(() => void writer.kill())
    await once(writer.stdout, 'data')
    await expect.poll(async () => (await put()).remarks).toMatchObject([{ path: 'growing', problem: true }])
    writer.kill()
    expect(await get({ only: 'still' })).toEqual({ still: 'calm' })
  })

  test('that the quota has no room for leaves nothing behind, and uses none of it', async () => {
    const { vault } = await withWork({ big: randomBytes(2 * MIB) }, { quotaBytes: MIB })
    expect((await vault.reply('storage.upload', { path: 'work' })).code).toBe('limit_exceeded')
    expect([objectsOf(vault), (await vault.storage.space()).usedBytes]).toEqual([[], 0])
  })
})

describe('versions', () => {
  test('are found by date, by path and by a search, also for a file that has since been deleted', async () => {
    const { vault, work, time, put, get } = await withWork({ 'docs/Café.txt': 'monday', 'docs/plan': 'one' })
    const first = await put()
    time.aheadMs = 2 * DAY_MS
    fs.rmSync(join(work, 'docs/Café.txt'))
    writeTree(work, { 'docs/plan': 'two' })
    const second = await put()
    const at = new Date(Date.now() + HOUR_MS).toISOString()
    expect(await get({ at, only: './docs/plan' })).toEqual({ 'docs/plan': 'one' })
    expect((await vault.call('storage.read', { address: 'work', only: 'docs/plan' })).data).toBe('two')
    expect((await vault.reply('storage.read', { address: 'work', at: '2001-01-01' })).error).toContain('oldest version')
    expect((await vault.reply('storage.download', { address: 'work', path: 'x', only: 'doc' })).code).toBe('not_found')
    const search = async (text) => (await vault.call('storage.search', { text })).matches
    expect(await search('CAFE\u0301')).toMatchObject([{ address: first.address, path: 'docs/Café.txt', size: 6 }])
    expect(await search('plan')).toMatchObject([{ address: second.address, label: 'work' }])
    expect(await search('wor')).toMatchObject([{ address: second.address, type: 'folder' }])
  })

  test('a rule keeps the newest of each period, and a clock that is set back changes no order', async () => {
    const { vault, time } = await withWork({})
    const noon = Date.UTC(2040, 2, 1, 12) - Date.now()
    const putAt = async (hours, params = {}) => {
      time.aheadMs = noon + hours * HOUR_MS
      return vault.call('storage.upload', { data: `${hours}`, label: 'note', ...params })
    }
    for (const hours of [-24 * 40, -25, -24, 0, 1, 24, 25]) await putAt(hours)
    await putAt(-1000, { keep: '2, Daily = 2, 2 monthly' })
    const { objects } = await vault.call('storage.list', { label: 'note' })
    expect(await Promise.all(objects.map(({ address }) => vault.text(address)))).toEqual(['-1000', '25', '1', '-24'])
    for (const keep of [0, 'dayly=3', '', '-1']) {
      expect((await vault.reply('storage.remove', { address: 'note', keep })).code).toBe('invalid_argument')
    }
    expect((await vault.reply('storage.remove', { address: 'note' })).code).toBe('conflict')
    expect((await vault.call('storage.remove', { address: 'note', all: true })).removed).toHaveLength(4)
  })

  test('pruning frees what no version needs, and an emptied folder does not push out the last full one', async () => {
    const { vault, work, put, get } = await withWork({ big: randomBytes(3 * MIB), small: 'stays' })
    await put()
    fs.rmSync(join(work, 'big'))
    await put({ keep: 1 })
    const { address } = await put({ keep: 1 })
    expect((await vault.call('storage.list')).total).toBe(1)
    expect((await vault.storage.space()).usedBytes).toBeLessThan(MIB)
    fs.rmSync(join(work, 'small'))
    await put({ keep: 1 })
    expect(await get({ address })).toEqual({ small: 'stays' })
    await vault.call('storage.remove', { address: 'work', all: true })
    expect([objectsOf(vault), await vault.storage.list()]).toEqual([[], []])
  })

  test('the phrase and the node bring them back, and pruning then spares what is still needed', async () => {
    const { vault, work, put } = await withWork({ old: 'both' })
    await put()
    writeTree(work, { fresh: 'second' })
    const { address } = await put()
    const unaware = await testVault({ embedded: vault, identity: vault.core.identity })
    expect(await helpersFor(unaware).get({ address })).toEqual({ old: 'both', fresh: 'second' })
    const before = (core) => restoredCell(core.store).set({ id: 'a', atMs: 0, from: 'phrase' })
    const found = await testVault({ embedded: vault, identity: vault.core.identity, before })
    expect(await found.call('storage.list')).toEqual(await vault.call('storage.list'))
    await found.call('storage.remove', { address: 'work', keep: 1 })
    expect(await helpersFor(found).get()).toEqual({ old: 'both', fresh: 'second' })
    await found.call('storage.remove', { address: 'work' })
    expect(objectsOf(found)).toEqual([])
  })

  test('a damaged pack is mended from the node; a lost one costs only its files, and the next snapshot has them', async () => {
    const { vault, work, put, get } = await withWork({ one: 'first' })
    const { address } = await put()
    const pack = objectsOf(vault)
      .find((name) => !name.startsWith(address))
      .replace('.age', '')
    writeTree(work, { two: 'second' })
    await put()
    flipLastByte(vault.keptPath(pack))
    expect(await get()).toEqual({ one: 'first', two: 'second' })
    fs.rmSync(vault.keptPath(pack))
    await vault.storage.remove(pack)
    const reply = await vault.reply('storage.download', { address: 'work', path: 'rest' })
    expect(reply).toMatchObject({ code: 'damaged', error: expect.stringContaining('but these files: one.') })
    expect(readTree(join(vault.folder, 'rest'))).toEqual({ two: 'second' })
    await put()
    expect(await get()).toEqual({ one: 'first', two: 'second' })
  })
})

test('a restore adds to a folder, replaces only when told to, and never follows a link there', async () => {
  const { vault, put } = await withWork({ same: 'same', differs: 'new', 'sub/file': 'inside', added: 'added' })
  await put()
  const outside = writeTree(tempDir(), { file: 'outside' })
  const target = writeTree(join(vault.folder, 'target'), { same: 'same', differs: 'old', mine: 'mine' })
  fs.symlinkSync(outside, join(target, 'sub'))
  const refused = await vault.reply('storage.download', { address: 'work', path: 'target' })
  expect(refused).toMatchObject({ code: 'conflict', error: expect.stringContaining('names: differs, sub.') })
  expect(fs.readdirSync(target)).toEqual(['differs', 'mine', 'same', 'sub'])
  await vault.call('storage.download', { address: 'work', path: 'target', overwrite: true })
  expect(readTree(target)).toEqual({ same: 'same', differs: 'new', mine: 'mine', 'sub/file': 'inside', added: 'added' })
  expect(readTree(outside)).toEqual({ file: 'outside' })
  await vault.call('storage.download', { address: 'work', path: 'target' })
})

test('a kill at each commit of a snapshot and its pruning loses no version that the rule keeps', async () => {
  const { work, ...first } = await withWork({ stays: 'in all', changes: 'first' })
  let { vault, put, get } = first
  const contents = new Map([[(await put()).address, 'first']])
  let kills = 0
  for (let wasKilled = true; wasKilled; kills++) {
    writeTree(work, { changes: `before ${kills}` })
    const { address: before } = await put({ keep: 2 })
    contents.set(before, `before ${kills}`)
    writeTree(work, { changes: `during ${kills}` })
    const kill = killAtCommit(kills + 1)
    kill.watch(vault.core)
    await vault.reply('storage.upload', { path: 'work', label: 'work', keep: 2 })
    kill.cancel()
    wasKilled = kill.hasHappened()
    ;({ vault, put, get } = helpersFor(await vault.crashAndRestart(kill.rewind)))
    // The first restore also removes the packs that the kill left without a use.
    const listed = (await vault.call('storage.list')).objects.map(({ address }) => address)
    expect(listed).toContain(before)
    for (const address of listed) {
      if (!contents.has(address)) contents.set(address, `during ${kills}`)
      const changes = contents.get(address)
      expect(await get({ address, path: 'restored', overwrite: true })).toEqual({ stays: 'in all', changes })
    }
    expect(vault.core.counters.get('vault_copies_mended')).toBe(0)
  }
  expect(kills).toBeGreaterThan(5)
  await vault.call('storage.remove', { address: 'work', all: true })
  expect(vault.core.store.count('SELECT count(*) FROM vault_files')).toBe(0)
})

test('a restored folder is flushed to the disk before the restore is reported, and a failed flush is told', async () => {
  const { put, get, vault } = await withWork({ 'notes/a.txt': 'alpha' })
  await put()
  const programs = tempDir()
  const replaceSync = (script) => fs.writeFileSync(join(programs, 'sync'), `#!/bin/sh\n${script}\n`, { mode: 0o755 })
  vi.stubEnv('PATH', `${programs}:${process.env.PATH}`)
  onTestFinished(() => void vi.unstubAllEnvs())

  replaceSync(`cat "$2/again/notes/a.txt" > ${programs}/flushed`)
  await get({ path: 'again' })
  expect(fs.readFileSync(join(programs, 'flushed'), 'utf8')).toBe('alpha')
  replaceSync('echo "Input/output error" >&2; exit 1')
  const failing = vault.call('storage.download', { address: 'work', path: 'once more' })
  await expect(failing).rejects.toThrow('Input/output error')
})
