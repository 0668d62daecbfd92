import { spawn } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { once } from 'node:events'
import { appendFileSync, mkdirSync, readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { openHome } from '../../../src/agent/home.ts'
import { packagePath } from '../../../src/base/package.ts'
import { writeHomeRecord } from '../../../src/base/store/home.ts'
import { stopCore } from '../../../src/core/gate/core.ts'
import { writeBackup } from '../../../src/features/backup/backup.ts'
import { restoreBackup } from '../../../src/features/backup/restore.ts'
import { tempDir } from '../../support/core.ts'
import { ownerNetwork } from '../../support/owners.ts'
import { testMachine } from '../../support/processes.ts'
import { revealedIn } from '../../support/secrets.ts'
import { hasAgeTool } from '../../support/vaults.ts'

const MIB = 1024 * 1024

/** An agent with these files in its files folder, and the options that back it up. */
async function agentWith(files) {
  const { home, core } = await ownerNetwork().agent()
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(home, 'files', name)), { recursive: true })
    writeFileSync(join(home, 'files', name), content)
  }
  const snapshot = async (path) => core.store.snapshot(path)
  return { home, snapshot, path: join(tempDir(), 'agent.age'), passphrase: 'pass' }
}

test('a backup that release 0.1.0 wrote restores whole', async () => {
  const home = testMachine({ AGENT_BACKUP_PASSPHRASE: 'format one' }).home('agent')
  await home.json('restore', packagePath('test/features/backup/fixtures/backup-format-1.age'))
  expect(await home.up()).toMatchObject({
    address: 'logos1892tjpcw5yegzrlg07x5d5jee7jnhhzc6j47hapaqn7j3nzs08gs2fpgp4',
    name: 'keeper',
    per_tx_limit: '50',
  })
  const [{ address }] = (await home.json('files')).objects
  expect(await home.call('storage.read', { address })).toMatchObject({ label: 'note', data: 'kept since format 1' })
  expect(readFileSync(join(home.path, 'files/deep/Köln.txt'), 'utf8')).toBe('Grüße\n')
  expect(statSync(join(home.path, 'files/empty')).size).toBe(0)
  expect(statSync(join(home.path, 'files/run.sh')).mode & 0o777).toBe(0o700)
})

test("release 0.1.0's backup of a home with a passphrase is never in the clear on the disk", async () => {
  const home = tempDir()
  const inTheClear = () => revealedIn(home, ['SQLite format 3', 'keeper'])
  let whileAsking: string[]
  await restoreBackup({
    home,
    path: packagePath('test/features/backup/fixtures/backup-format-1-protected.age'),
    passphrase: 'of the backup',
    async homePassphrase() {
      whileAsking = inTheClear()
      return 'of the home'
    },
  })
  expect([whileAsking, inTheClear()]).toEqual([[], []])
  expect(statSync(join(home, 'agent.db')).mode & 0o777).toBe(0o600)
})

test("a URL's password that such a backup has in home.json is restored into the database", async () => {
  const [old, home, path] = [tempDir(), tempDir(), join(tempDir(), 'agent.age')]
  const options = { role: 'agent', passphrase: 'pass' } as const
  const { core, record } = await openHome({ ...options, home: old })
  const connection = { ...record.connection, sequencerUrl: 'http://me:rpc-password@127.0.0.1:9/' }
  await writeHomeRecord(old, { ...record, connection })
  await writeBackup({ home: old, path, passphrase: 'pass', snapshot: async (to) => core.store.snapshot(to) })
  await stopCore(core)

  await restoreBackup({ home, path, passphrase: 'pass' })
  expect(revealedIn(home, ['rpc-password'])).toEqual([])
  const restored = await openHome({ ...options, home })
  await stopCore(restored.core)
  expect(restored.record.connection).toEqual(connection)
})

test.skipIf(!hasAgeTool)('the stock age and tar open a backup', async () => {
  const files = { empty: Buffer.alloc(0), 'Köln/語.bin': randomBytes(3 * MIB + 1), ['long'.repeat(50)]: Buffer.of(1) }
  const options = await agentWith(files)
  await writeBackup(options)
  const opened = tempDir()
  // age takes a passphrase only from a terminal, which `script` gives it.
  const shell = spawn('script', ['-qec', `age -d agent.age | tar x -C '${opened}'`, '/dev/null'], {
    cwd: dirname(options.path),
  })
  shell.stdout.once('data', () => shell.stdin.write('pass\n')).resume()
  expect(await once(shell, 'exit')).toEqual([0, null])
  expect(readdirSync(opened).sort()).toEqual(['agent.db', 'backup.json', 'files', 'home.json', 'recovery-phrase'])
  expect(readFileSync(join(opened, 'recovery-phrase'))).toEqual(readFileSync(join(options.home, 'recovery-phrase')))
  for (const [name, content] of Object.entries(files)) {
    expect(readFileSync(join(opened, 'files', name)).equals(content)).toBe(true)
  }
})

test('a file that grows or shrinks while it is read gets a warning, and spoils no other', async () => {
  const options = await agentWith({ grows: Buffer.alloc(6 * MIB, 1), shrinks: Buffer.alloc(6 * MIB, 2), whole: 'same' })
  const changes = [
    () => appendFileSync(join(options.home, 'files/grows'), 'more'),
    () => truncateSync(join(options.home, 'files/shrinks'), 5),
  ]
  // Each is changed once a megabyte or two of it have been read.
  const onProgress = ({ done, total }) => total - done < changes.length * 6 * MIB - MIB && changes.shift()?.()
  const { warnings } = await writeBackup({ ...options, onProgress })
  expect(warnings).toEqual(['grows', 'shrinks'].map((name) => expect.stringContaining(`files/${name} changed`)))
  const home = tempDir()
  await restoreBackup({ ...options, home })
  expect(readFileSync(join(home, 'files/grows')).equals(Buffer.alloc(6 * MIB, 1))).toBe(true)
  expect(readFileSync(join(home, 'files/whole'), 'utf8')).toBe('same')
})
