import { createHash, randomBytes } from 'node:crypto'
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import fc from 'fast-check'
import { expect, test, vi } from 'vitest'
import * as z from 'zod'
import { canonicalJson } from '../../../src/base/values/canonical.ts'
import { plainName } from '../../../src/features/tasks/files/names.ts'
import { partOf } from '../../../src/features/tasks/files/stored-file.ts'
import { Transit } from '../../../src/features/vault/transit.ts'
import { testNetwork } from '../../support/agents.ts'
import { tempDir } from '../../support/core.ts'
import { breakSandbox, needsSandbox, script, writeFiles } from '../../support/skills.ts'

const sha256 = (bytes) => createHash('sha256').update(bytes).digest('hex')
const filesUnder = (folder) =>
  existsSync(folder) ? readdirSync(folder, { recursive: true, withFileTypes: true }).filter((e) => e.isFile()) : []

/** The library skill `copy` gives each file back, under the name `as` if there is one, and costs 1 for each 1,000 bytes. */
async function trade({ offers = 'copy=500', skills = {}, settings = {}, ...sellerOptions } = {}) {
  const seen = { runs: 0, priced: [] }
  const copy = {
    name: 'copy',
    description: 'A test.',
    takesFiles: true,
    givesFiles: true,
    price(_, { files }) {
      seen.priced.push(files)
      return Math.ceil(files.reduce((sum, { size }) => sum + size, 0) / 1000)
    },
    async run({ as, fail }, { files, outputFolder }) {
      seen.runs++
      for (const { name, path } of files) writeFileSync(join(outputFolder, as ?? name), readFileSync(path))
      await seen.midway?.()
      if (fail) throw new Error('It failed.')
      return { count: files.length }
    },
  }
  // Every agent's storage is watched through the one class that moves its files.
  const [sends, fetches] = [vi.spyOn(Transit.prototype, 'send'), vi.spyOn(Transit.prototype, 'receive')]
  for (const spy of [sends, fetches]) spy.mockReset()
  const network = testNetwork()
  const skills_dir = writeFiles(tempDir(), skills)
  const seller = await network.agent({
    settings: { offers, skills_dir, ...settings },
    skills: [copy],
    ...sellerOptions,
  })
  const folder = tempDir()
  const buyerSettings = { per_tx_limit: 500, per_period_limit: 5000, files_dir: folder }
  const buyer = await network.agent({ fund: '1000', settings: buyerSettings })
  writeFiles(folder, { 'a.txt': 'pear\n', 'b.txt': 'apple\n' })
  const order = (more) => ({ agent_address: seller.address, skill: 'copy', files: ['a.txt'], output: 'out', ...more })
  /** The uploads that some node still has. */
  async function stored() {
    const nodes = new Set([...sends.mock.contexts, ...fetches.mock.contexts].map(({ storage }) => storage))
    const lists = await Promise.all([...nodes].slice(-4).map((node) => node.list().catch(() => [])))
    return [...new Set(lists.flat().map(({ cid }) => cid))].sort()
  }
  const hire = (more = {}) => buyer.call('agent.task', order(more))
  return { network, seller, buyer, folder, seen, sends, fetches, order, hire, stored }
}

test('files are priced by size, reach the skill, and come back under the receipt, leaving only the result', async () => {
  const { seller, folder, seen, hire, stored } = await trade()
  const large = randomBytes(200_000)
  writeFileSync(join(folder, 'large.bin'), large)
  writeFileSync(join(folder, 'empty'), '')
  const task = await hire({ files: ['large.bin', 'empty'] })
  expect(task).toMatchObject({ state: 'completed', paid: '200', result: { count: 2 }, receipt: { amount: '200' } })
  expect(seen.priced).toEqual([
    [
      { name: 'large.bin', size: 200_000 },
      { name: 'empty', size: 0 },
    ],
  ])
  expect(task.saved.map(({ path }) => sha256(readFileSync(path)))).toEqual([sha256(''), sha256(large)])
  expect(task.files.map((file) => file.sha256)).toEqual([sha256(''), sha256(large)])
  expect(task.receipt.resultDigest).toBe(sha256(canonicalJson([{ data: task.result }, ...task.files.map(partOf)])))
  await expect.poll(stored).toEqual(task.files.map(({ cid }) => cid).sort())
  expect(filesUnder(join(seller.home, 'task-files'))).toEqual([])
})

test('a download that fails is tried again for nothing, after both sides have restarted', async () => {
  const { seller, buyer, folder, seen, fetches, hire, order } = await trade()
  seen.midway = () => fetches.mockRejectedValueOnce(new Error('The node is away.'))
  const task = await hire({ idempotency_key: 'k' })
  expect(task).toMatchObject({ state: 'completed', download_error: expect.stringContaining('agent task fetch') })
  expect(readdirSync(join(folder, 'out'))).toEqual([])
  await Promise.all([seller.crash(), buyer.crash()])
  const [, again] = await Promise.all([seller.restart(), buyer.restart()])
  const { saved } = await again.call('agent.fetch', { task_id: task.task_id, output: 'out' })
  expect(readFileSync(saved[0].path, 'utf8')).toBe('pear\n')
  expect(await again.call('agent.task', order({ idempotency_key: 'k' }))).toMatchObject({
    task_id: task.task_id,
    saved,
  })
  writeFiles(folder, { 'a.txt': 'plum\n' })
  expect((await again.reply('agent.task', order({ idempotency_key: 'k' }))).code).toBe('conflict')
  expect([seen.runs, (await again.call('wallet.balance')).balance]).toEqual([1, '999'])
})

test("a peer's names stay inside the output folder, and replace nothing", async () => {
  const extend = (core) =>
    core.skills.add({
      name: 'give',
      description: 'A test.',
      effect: 'read',
      input: z.any(),
      run: ({ parts }) => ({ a2a_parts: parts }),
    })
  const { folder, hire } = await trade({ offers: 'give=0', extend })
  const out = writeFiles(join(folder, 'out'), { 'mine.txt': 'mine' })
  symlinkSync(join(folder, 'elsewhere'), join(out, 'link'))
  const names = ['../a.txt', '/b.txt', '..', '.profile', 'mine.txt', 'mine.txt', 'link', '']
  const parts = names.map((filename, index) => ({ filename, raw: btoa(`file ${index}`) }))
  const { saved } = await hire({ skill: 'give', files: undefined, params: { parts } })
  const expected = ['a.txt', 'b.txt', '_.', '_profile', 'mine-2.txt', 'mine-3.txt', 'link-2', 'file']
  expect(saved.map(({ path }) => path)).toEqual(expected.map((name) => join(out, name)))
  expect(readdirSync(folder).sort()).toEqual(['a.txt', 'b.txt', 'out'])
  expect([join(out, 'mine.txt'), join(folder, 'a.txt')].map((path) => readFileSync(path, 'utf8'))).toEqual([
    'mine',
    'pear\n',
  ])
})

test('any text becomes one plain name', () => {
  const piece = fc.oneof(
    fc.constantFrom('/', '\\', '.', '..', '\0', ' ', '-', '\u202e', 'é'.repeat(150)),
    fc.string({ unit: 'binary' }),
  )
  const isPlain = (pieces) => {
    const name = plainName(pieces.join(''))
    expect(basename(name)).toBe(name)
    expect(name).toMatch(/^[^.\s\p{Cc}-][^\p{Cc}\u202e]*$/u)
    expect(Buffer.byteLength(name)).toBeLessThan(240)
  }
  fc.assert(fc.property(fc.array(piece), isPlain), { seed: 1 })
})

test('wrong paths, missing files and a price that is too high cost nothing, and nothing is fetched', async () => {
  const { buyer, fetches, order, hire, stored } = await trade()
  const code = async (more) => (await buyer.reply('agent.task', order(more))).code
  expect(await code({ files: [join(buyer.home, 'recovery-phrase')] })).toBe('forbidden')
  expect(await code({ output: '../out' })).toBe('forbidden')
  expect(await code({ output: 'a.txt' })).toBe('invalid_argument')
  expect(await code({ files: ['a.txt', 'absent'] })).toBe('not_found')
  expect(await hire({ files: [] })).toMatchObject({ paid: '0', error: expect.stringContaining('needs a file') })
  expect(await hire({ files: [], params: { files: ['a.txt'] } })).toMatchObject({ state: 'failed', paid: '0' })
  expect(await hire({ max_price: 0 })).toMatchObject({ state: 'rejected', paid: '0' })
  expect(fetches).not.toHaveBeenCalled()
  await expect.poll(stored).toEqual([])
})

test('a file that is not what was stated never reaches the skill', async () => {
  const { seen, sends, hire } = await trade()
  const { files } = await hire()
  expect(sends).toHaveBeenCalledTimes(2)
  for (const lie of [{ size: 1 }, { size: 900 }, { sha256: sha256('') }]) {
    const task = await hire({ files: [], params: { a2a_parts: [partOf({ ...files[0], ...lie })] } })
    expect(task).toMatchObject({ state: 'failed', error: expect.stringContaining('stated size') })
  }
  expect(seen.runs).toBe(1)
})

test('a free task gets no more fetched than the setting says, and takes raw parts too', async () => {
  const { fetches, hire } = await trade({ offers: 'copy=0', settings: { task_free_file_bytes: 10 } })
  expect((await hire({ files: ['a.txt', 'b.txt'] })).error).toContain('for a free task')
  expect(fetches).not.toHaveBeenCalled()
  expect((await hire()).saved).toMatchObject([{ name: 'a.txt' }])
  const part = { raw: 'AAEC', filename: 'c.bin' }
  expect((await hire({ files: [], params: { a2a_parts: [part] } })).result).toEqual({
    a2a_parts: [{ data: { count: 1 } }, part],
  })
})

test('nothing is left of a task that fails, or whose seller is killed', async () => {
  const { seller, buyer, seen, hire, stored } = await trade()
  expect((await hire({ params: { fail: true } })).state).toBe('failed')
  const killed = Promise.withResolvers()
  seen.midway = () => killed.resolve(seller.crash())
  const hiring = hire()
  await killed.promise
  mkdirSync(join(seller.home, 'task-files'), { recursive: true })
  writeFiles(join(seller.home, 'task-files', 'left'), { 'a.txt': 'pear\n' })
  await seller.restart()
  expect((await hiring).state).toBe('failed')
  await expect.poll(stored).toEqual([])
  expect(filesUnder(join(seller.home, 'task-files'))).toEqual([])
  await expect.poll(async () => (await buyer.call('wallet.balance')).balance).toBe('1000')
})

const FILES = 'takesFiles: true, givesFiles: true,'
const LOOK = `const fs = await import('node:fs')
  const can = (act) => { try { act(); return true } catch { return false } }
  const [{ path }] = context.files
  if (params.link) fs.symlinkSync(params.link, context.outputFolder + '/link')
  fs.writeFileSync(context.outputFolder + '/up.txt', fs.readFileSync(path, 'utf8').toUpperCase())
  return { writesInput: can(() => fs.writeFileSync(path, '')), reads: params.paths.map((p) => can(() => fs.readFileSync(p))) }`

test.for(['in bubblewrap', 'with a passphrase', 'without bubblewrap'])(
  "%s, a script sees its own call's files and no other's",
  async (how, context) => {
    if (how === 'without bubblewrap') breakSandbox()
    else needsSandbox(context)
    const hasPassphrase = how === 'with a passphrase'
    const skills = { 'look.mjs': script('look', LOOK, FILES) }
    const passphrase = hasPassphrase ? 'a long enough passphrase' : undefined
    const { seller, seen, hire } = await trade({ offers: 'copy=0,look=0', skills, passphrase })
    const record = join(seller.home, 'home.json')
    const midway = { looked: undefined, inHome: [] }
    seen.midway = async () => {
      const paths = filesUnder(seller.core.workFolder('task-files')).map((e) => join(e.parentPath, e.name))
      midway.inHome = filesUnder(seller.home).filter((e) => readFileSync(join(e.parentPath, e.name)).includes('pear\n'))
      midway.looked = await hire({ skill: 'look', files: ['b.txt'], params: { paths: [...paths, record] } })
    }
    await hire()
    const { looked, inHome } = midway
    expect(looked.result).toEqual({ writesInput: false, reads: [false, false, false] })
    expect(readFileSync(looked.saved[0].path, 'utf8')).toBe('APPLE\n')
    expect(inHome.length).toBe(hasPassphrase ? 0 : 2)
    expect((await hire({ skill: 'look', params: { paths: [], link: record } })).state).toBe('failed')
  },
)

test('a wrapped command reads files and writes one, priced and metered by their sizes', async () => {
  const wrapped = { description: 'A test.', stdin: 'files' }
  const sort = { ...wrapped, name: 'sort', command: ['sort', '-u'], output: 'file', filename: 'sorted.txt' }
  const skills = {
    'sort.json': { ...sort, price: { each: 1, bytes: 1, of: 'files' }, meter: { each: 1, bytes: 1 } },
    'head.json': { ...wrapped, name: 'head', command: ['head', '-c', '2'] },
    'own.mjs': script('own', 'return params.files', `input: { type: 'object', properties: { files: {} } },`),
  }
  const { folder, hire } = await trade({
    offers: 'sort=50,head=0,own=5',
    skills,
    settings: { trusted_commands: 'sort,head' },
  })
  const task = await hire({ skill: 'sort', files: ['a.txt', 'b.txt', 'a.txt'] })
  expect(task).toMatchObject({ paid: '16', receipt: { amount: '11' } })
  expect(readFileSync(join(folder, 'out/sorted.txt'), 'utf8')).toBe('apple\npear\n')
  writeFiles(folder, { long: 'x'.repeat(2_000_000) })
  expect((await hire({ skill: 'head', files: ['long'] })).result).toEqual({ output: 'xx' })

  // A skill with a parameter `files` of its own gets the parts as they are, and cannot use a stored file.
  const parts = [{ raw: 'AAEC', filename: 'c.bin' }, { url: 'https://example.invalid/d' }]
  expect((await hire({ skill: 'own', files: [], params: { a2a_parts: parts } })).result).toEqual(parts)
  expect(await hire({ skill: 'own' })).toMatchObject({ paid: '0', error: expect.stringContaining('raw parts') })
})

test('a file is sent straight from the vault, and only by a caller that may share it', async () => {
  const { buyer, folder, order, hire } = await trade()
  await buyer.call('storage.upload', { label: 'letters/plum.txt', data: 'plum\n' })
  const files = [{ vault: 'letters/plum.txt' }]
  expect(await hire({ files })).toMatchObject({ state: 'completed', files: [{ name: 'plum.txt' }] })
  expect(readFileSync(join(folder, 'out/plum.txt'), 'utf8')).toBe('plum\n')
  const skill = { kind: 'delegate', role: 'skill', name: 'hirer', grant: ['agent.task'], tainted: false }
  expect(await buyer.core.gate.call(skill, 'agent.task', order({ files }))).toMatchObject({ code: 'forbidden' })
})
