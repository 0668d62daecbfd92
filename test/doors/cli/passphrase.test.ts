import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { describe, expect, onTestFinished, test } from 'vitest'
import { entryPath, packagePath, VERSION } from '../../../src/base/package.ts'
import { memoryPathOf } from '../../../src/base/store/memory-folder.ts'
import { tempDir } from '../../support/core.ts'
import { testMachine } from '../../support/processes.ts'
import { connectTo } from '../../support/running.ts'
import { revealedIn } from '../../support/secrets.ts'
import { writeFiles } from '../../support/skills.ts'

const withPassphrase = (AGENT_PASSPHRASE, more = {}) => ({ env: { AGENT_PASSPHRASE, ...more } })

/** Runs the command at a terminal, which `script` gives it, and answers its questions. Returns what it printed. */
async function atTerminal(machine, args: string, answers: string[]) {
  const command = `'${process.execPath}' '${entryPath('agent')}' ${args}`
  const shell = spawn('script', ['-qec', command, '/dev/null'], { cwd: machine.dir, env: machine.env })
  onTestFinished(() => void shell.kill())
  let printed = ''
  shell.stdout.on('data', (part) => {
    printed += part
    if (/(passphrase.*|Once more): $/i.test(printed)) shell.stdin.write(`${answers.shift()}\n`)
  })
  await once(shell, 'close')
  return printed
}

test('with a passphrase, neither a killed nor a stopped home reveals anything', async () => {
  const machine = testMachine()
  const [home, other] = ['agent', 'other'].map(machine.home)
  const options = withPassphrase('open sesame', { AGENT_MODEL_KEY: 'sk-the-key' })
  const flags = ['--fund', '100', '--per-tx-limit', '50', '--sequencer', 'http://me:rpc-password@127.0.0.1:9/rpc-token']
  const [first, { address: recipient }] = await Promise.all([home.up(flags, options), other.up()])
  const { call } = await connectTo(home.path)
  await call('storage.upload', { label: 'tax return', data: 'the content' })
  await call('messaging.send', { recipient, message: 'meet at noon' })
  await call('wallet.send', { recipient, amount: 10 })
  const memory = memoryPathOf(home.path)
  expect(statSync(memory).mode & 0o777).toBe(0o700)
  const wallet = readFileSync(join(memory, 'wallet/storage-1.json'), 'latin1').slice(0, 80)
  const { phrase } = JSON.parse((await home.run(['backup', '--phrase', '--json'], options)).stdout)
  const texts = [
    'sk-the-key',
    'tax return',
    'the content',
    'meet at noon',
    'rpc-password',
    'rpc-token',
    'agent started',
  ]
  const secrets = [...texts, wallet, phrase, recipient, 'CREATE TABLE']

  await first.kill()
  expect(statSync(join(home.path, 'agent.db-wal')).size).toBeGreaterThan(0)
  expect(revealedIn(home.path, secrets)).toEqual([])
  await expect.poll(() => existsSync(memory)).toBe(false)

  const second = await home.up([], options)
  expect(second).toMatchObject({ address: first.address, balance: '90' })
  await (await connectTo(home.path)).call('wallet.send', { recipient, amount: 20 })
  await second.kill('SIGTERM')
  expect(revealedIn(home.path, secrets)).toEqual([])
  expect(existsSync(memory)).toBe(false)
  expect((await home.run(['logs'])).stderr).toContain('AGENT_PASSPHRASE')
  expect((await home.run(['logs'], options)).stdout).toMatch(/agent started[\s\S]*agent started[\s\S]*agent stopping/)
})

test("a home's passphrase and a backup's each take 2^18 rounds of scrypt to guess", async () => {
  const machine = testMachine({ NODE_OPTIONS: '', AGENT_PASSPHRASE: 'sesame', AGENT_BACKUP_PASSPHRASE: 'other' })
  const home = machine.home('agent')
  await home.up()
  await home.json('backup', 'agent.age')
  for (const path of [join(home.path, 'recovery-phrase'), join(machine.dir, 'agent.age')])
    expect(readFileSync(path, 'latin1')).toMatch(/^-> scrypt \S+ 18$/m)
})

test('a passphrase is set on a home, changed, and removed', async () => {
  const machine = testMachine()
  const home = machine.home('agent')
  const running = await home.up(['--fund', '100', '--name', 'Scout', '--sequencer', 'http://me:pw@127.0.0.1:9'])
  const errorOf = async (...args) => (await home.run(...args)).stderr
  expect(await errorOf(['passphrase'])).toContain('is in use')
  expect(await errorOf(['up', '--detach'], withPassphrase('first'))).toContain('cannot be encrypted')
  await running.kill()
  const revealed = () => revealedIn(home.path, ['Scout', 'agent started', 'me:pw']).sort()

  expect(await errorOf(['passphrase'])).toContain('The new passphrase is empty')
  writeFileSync(join(machine.dir, 'new.txt'), Buffer.from('Grüße', 'latin1'))
  expect(await errorOf(['passphrase', '--new-passphrase-file', 'new.txt'])).toContain('Windows-1252')
  writeFileSync(join(machine.dir, 'new.txt'), '\ufeffGrüße\r\n')
  expect(await home.json('passphrase', '--new-passphrase-file', 'new.txt')).toMatchObject({ encrypted: true })
  expect(revealed()).toEqual([])

  expect(await atTerminal(machine, 'passphrase --home agent', ['Grüße', 'second', 'second'])).toContain('is changed')
  expect(await errorOf(['passphrase', '--remove'], withPassphrase('Grüße'))).toContain('The passphrase is wrong')
  expect(await errorOf(['passphrase', '--remove'], withPassphrase('second'))).toBe('')
  expect(revealed()).toEqual(['agent.db', 'agent.log', 'home.json'])
  expect(await home.up()).toMatchObject({ address: running.address, name: 'Scout', balance: '100' })
})

test('on the logos network, `agent up` asks for a passphrase at a terminal', async () => {
  const machine = testMachine()
  const home = machine.home('agent')
  onTestFinished(() => home.run(['down']))
  const nodes = '--messaging-url http://127.0.0.1:9 --storage-url http://127.0.0.1:9 --sequencer http://127.0.0.1:9'
  const up = `up --detach --home agent --network logos ${nodes}`
  expect(await atTerminal(machine, up, ['one', 'another'])).toContain('The two passphrases differ')
  expect(existsSync(home.path)).toBe(false)
  expect(await atTerminal(machine, up, ['sesame', 'sesame'])).toContain('running in the background')
  await home.json('down')
  await expect(home.up()).rejects.toThrow('A passphrase protects')
  const printed = await atTerminal(machine, 'up --detach --home agent', ['sesame'])
  expect(printed).toContain('running in the background')
  expect(printed).not.toContain('sesame')
})

describe('`agent up --ssh`', () => {
  /** Its stand-in for the remote `agent` notes each command with its passphrase, and accepts only "sesame". */
  function withRemote() {
    const [remote, bin] = [tempDir(), tempDir()]
    const programs = {
      [join(bin, 'ssh')]: `exec env -i PATH="$PATH" HOME=${remote} sh -c "$3"`,
      [join(bin, 'npm')]: `[ "$1" = install ] || touch "$4/logos-agent-${VERSION}.tgz"`,
      [join(remote, '.logos-agent/app/node_modules/.bin/agent')]: `echo "$1 $AGENT_PASSPHRASE" >> ${remote}/ran
        [ "$1" != backup ] || [ "$AGENT_PASSPHRASE" = sesame ] || { echo The passphrase is wrong. >&2; exit 1; }`,
    }
    for (const [path, body] of Object.entries(programs)) {
      mkdirSync(dirname(path), { recursive: true })
      writeFileSync(path, `#!/bin/sh\n${body}\n`, { mode: 0o700 })
    }
    const ran = () => readFileSync(join(remote, 'ran'), { encoding: 'utf8', flag: 'a+' })
    return { machine: testMachine({ PATH: `${bin}:${process.env.PATH}` }), remote, ran }
  }

  test('offers a passphrase on the logos network, and takes spaces for none', async () => {
    const { machine, ran } = withRemote()
    const up = 'up --ssh me@box --network logos'
    expect(await atTerminal(machine, up, ['sesame', 'sesame'])).not.toContain('sesame')
    await atTerminal(machine, up, [' '])
    expect(ran()).toBe('down sesame\nup sesame\ndown \nup \n')
  })

  test('asks for the passphrase of the home there, and stops no agent that it could not start again', async () => {
    const { machine, remote, ran } = withRemote()
    writeFiles(join(remote, '.logos-agent/agent'), { 'recovery-phrase': 'age-encryption.org/v1\n' })
    expect((await machine.run(['up', '--ssh', 'me@box'])).stderr).toContain('A passphrase protects the home on me@box')
    expect(await atTerminal(machine, 'up --ssh me@box', ['guess'])).toContain('The passphrase is wrong')
    await atTerminal(machine, 'up --ssh me@box', ['sesame'])
    expect(ran()).toBe('backup guess\nbackup sesame\ndown sesame\nup sesame\n')
  })
})

test('a service gets its passphrase from outside the home', async () => {
  const [runtime, bin] = [tempDir(), tempDir()]
  writeFileSync(join(bin, 'systemctl'), '#!/bin/sh\nexit 1\n', { mode: 0o700 })
  const machine = testMachine({ XDG_RUNTIME_DIR: runtime, XDG_CONFIG_HOME: '', PATH: `${bin}:${process.env.PATH}` })
  const { unit } = await machine.home('agent').json('up', '--service', '--passphrase', 'say "$esame"')
  const [, name] = /^EnvironmentFile=-%t\/(.*)$/m.exec(readFileSync(unit, 'utf8'))
  expect(readFileSync(join(runtime, name), 'utf8')).toBe('AGENT_PASSPHRASE="say \\"\\$esame\\""\n')
  expect(revealedIn(machine.dir, ['esame'])).toEqual([])
})

test.each(['running', 'killed'])('a home with a passphrase is backed up while %s, and restored', async (state) => {
  const machine = testMachine({ AGENT_BACKUP_PASSPHRASE: 'of the backup' })
  const [home, fresh] = ['agent', 'fresh'].map(machine.home)
  const options = withPassphrase('of the home')
  const running = await home.up(['--fund', '100', '--name', 'Scout'], options)
  if (state === 'killed') {
    await running.kill()
    expect((await home.run(['backup', 'agent.age'])).stderr).toContain('a backup needs the passphrase of')
  }
  expect((await home.run(['backup', 'agent.age'], state === 'killed' ? options : {})).code).toBe(0)
  await running.kill()
  expect((await fresh.run(['restore', 'agent.age'], options)).code).toBe(0)
  expect(revealedIn(fresh.path, ['Scout'])).toEqual([])
  expect(await fresh.up([], options)).toMatchObject({ address: running.address, name: 'Scout', balance: '100' })
})

test("release 0.1.0's backup of a home with a passphrase needs both, and restores encrypted", async () => {
  const home = testMachine({ AGENT_BACKUP_PASSPHRASE: 'of the backup' }).home('agent')
  const restore = ['restore', packagePath('test/features/backup/fixtures/backup-format-1-protected.age')]
  expect((await home.run(restore)).stderr).toContain('has a passphrase of its own')
  expect((await home.run([...restore, '--passphrase', 'of the home'])).code).toBe(0)
  expect(revealedIn(home.path, ['keeper', 'sealed note'])).toEqual([])
  expect(await home.up([], withPassphrase('of the home'))).toMatchObject({ name: 'keeper', per_tx_limit: '50' })
  const [{ address }] = (await home.json('files')).objects
  expect(await home.call('storage.read', { address })).toMatchObject({ data: 'kept since format 1' })
})
