import { mkdirSync, readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { packagePath } from '../../../src/base/package.ts'
import { tempDir } from '../../support/core.ts'
import { testMachine } from '../../support/processes.ts'

/** A user who leaves the local network in its default folder. */
const newUser = (passphrase = 'pass') => testMachine({ AGENT_LOCAL_DIR: '', AGENT_BACKUP_PASSPHRASE: passphrase })

test("under another user, the owner reaches a restored agent, and its folders are that user's", async () => {
  const [alice, bob] = [newUser(), newUser()]
  const [backup, sharedSkills] = [join(tempDir(), 'agent.age'), tempDir()]
  const owner = await alice.home('owner').json('owner', 'init')
  const { phrase } = await alice.home('owner').json('owner', 'phrase')
  mkdirSync(join(alice.dir, 'documents'))
  const before = await alice
    .home('agent')
    .up(['--owner', owner.address, '--files-dir', 'documents', '--skills-dir', sharedSkills])
  await before.kill('SIGTERM')
  await alice.home('agent').json('backup', backup)
  rmSync(join(alice.dir, 'documents'), { recursive: true })

  expect((await bob.home('agent').json('restore', backup)).moved).toEqual([
    { name: '--local-dir', from: join(alice.dir, '.logos-agent/local'), to: join(bob.dir, '.logos-agent/local') },
    { name: 'files_dir', from: join(alice.dir, 'documents'), to: join(bob.dir, 'documents') },
  ])
  await bob.home('agent').up()
  await bob.home('owner').run(['owner', 'init', '--restore', '--agent', before.address], { input: phrase })
  expect(await bob.home('owner').json('owner', 'status')).toMatchObject({ address: before.address })
  const { address } = await bob.home('agent').call('storage.upload', { data: 'hello' })
  await bob.home('agent').call('storage.download', { address, path: 'hello.txt' })
  expect(readFileSync(join(bob.dir, 'documents/hello.txt'), 'utf8')).toBe('hello')
})

test('a backup of format 1 moves to the new user too', async () => {
  const bob = newUser('format one')
  await bob.home('agent').json('restore', packagePath('test/features/backup/fixtures/backup-format-1.age'))
  const { connection } = JSON.parse(readFileSync(join(bob.dir, 'agent/home.json'), 'utf8'))
  expect(connection).toEqual({ localDir: join(bob.dir, '.logos-agent/local') })
})
