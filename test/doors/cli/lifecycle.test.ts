import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, mkdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { connect } from 'node:net'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import Database from 'better-sqlite3-multiple-ciphers'
import { describe, expect, it, onTestFinished } from 'vitest'
import { entryPath, packagePath } from '../../../src/base/package.ts'
import { FORMAT } from '../../../src/base/store/database.ts'
import { newIdentity, tempDir } from '../../support/core.ts'
import { testMachine } from '../../support/processes.ts'

/** Puts shell scripts in front of the real programs of the same names. */
function standIns(scripts) {
  const bin = tempDir()
  for (const [name, body] of Object.entries(scripts))
    writeFileSync(join(bin, name), `#!/bin/sh\n${body}\n`, { mode: 0o755 })
  return { PATH: `${bin}:${process.env.PATH}` }
}

function stopsAtEnd(machine, home) {
  onTestFinished(
    () => void execFileSync(process.execPath, [entryPath('agent'), 'down', '--home', home], { env: machine.env }),
  )
}

describe('agent up', () => {
  it('detaches, applies flags and variables, keeps them, and mints once', async () => {
    const machine = testMachine({ AGENT_PERIOD_SECONDS: ' 60 ' })
    const home = machine.home('deep/'.repeat(25))
    stopsAtEnd(machine, home.path)
    const flags = ['--fund', '100', '--spending-limit', '10.0', '--owner', newIdentity().address.toUpperCase()]
    const first = await home.json('up', '--detach', ...flags)
    expect(first).toMatchObject({ network: 'local', balance: '100', per_tx_limit: '10', period_seconds: 60 })
    expect(await home.json('up', '--detach', '--per-tx-limit', '20')).toMatchObject({
      pid: first.pid,
      per_tx_limit: '20',
    })
    expect(
      [home.path, join(home.path, 'agent.sock'), join(home.path, 'recovery-phrase')].map(
        (path) => statSync(path).mode & 0o777,
      ),
    ).toEqual([0o700, 0o600, 0o600])

    expect(await home.json('down')).toEqual({ stopped: true })
    expect(JSON.parse((await home.run(['status', '--json'])).stdout)).toMatchObject({ ok: false, code: 'not_running' })
    expect(await home.json('up', '--detach', '--fund', '100')).toMatchObject({
      address: first.address,
      balance: '100',
      per_tx_limit: '20',
    })
    expect((await home.run(['logs'])).stdout).toContain('agent started')
  })

  it.each([
    [['--per-tx-limit', '1.5'], 'not a whole'],
    [['--owner', 'logos1qqq'], 'checksum'],
    [['--network', 'main'], 'local or logos'],
    [['--offer', 'echo'], 'SKILL=PRICE'],
    [['--fund', 'lots'], 'not a whole'],
    [['--no-such-flag'], 'unknown option'],
  ])('refuses %j with one JSON value that names the cause', async (flags, cause) => {
    const { code, stdout } = await testMachine()
      .home('a')
      .run(['up', '--detach', '--json', ...flags])
    expect([code, JSON.parse(stdout)]).toEqual([
      1,
      { ok: false, code: 'invalid_argument', error: expect.stringContaining(cause) },
    ])
  })

  it('lets one of two agents have a home', async () => {
    const home = testMachine().home('a')
    const outcomes = await Promise.allSettled([home.up(), home.up()])
    expect(outcomes.map((outcome) => outcome.status).sort()).toEqual(['fulfilled', 'rejected'])
    expect(outcomes.find((outcome) => outcome.reason).reason.message).toMatch(
      /Another process holds|running in .* already/,
    )
    expect(await home.json('health')).toEqual({ ok: true })
  })

  it('keeps the phrase under a passphrase', async () => {
    const home = testMachine().home('a')
    const { address, kill } = await home.up([], { env: { AGENT_PASSPHRASE: 'open sesame' } })
    await kill()
    expect(readFileSync(join(home.path, 'recovery-phrase'), 'latin1')).toMatch(/^age-encryption/)
    await expect(home.up()).rejects.toThrow('AGENT_PASSPHRASE')
    expect((await home.up(['--passphrase', 'open sesame'])).address).toBe(address)
  })

  it('never starts over a home that it cannot read, and changes nothing in it', async () => {
    const home = testMachine().home('a')
    await (await home.up(['--fund', '5'])).kill('SIGTERM')
    await expect(home.up(['--network', 'logos', '--messaging-url', 'http://127.0.0.1:9'])).rejects.toThrow(
      'belongs to the local network',
    )
    const path = join(home.path, 'agent.db')
    const sound = readFileSync(path)
    const newer = new Database(path)
    newer.pragma(`user_version = ${FORMAT + 1}`)
    newer.close()
    for (const [content, problem] of [
      [readFileSync(path), `has format ${FORMAT + 1}`],
      [Buffer.alloc(0), 'agent restore'],
      [sound.subarray(0, sound.length / 2), 'agent restore'],
      [Buffer.from(sound).fill(7, 0, 100), 'agent restore'],
      [Buffer.from(sound).fill(7, sound.length - 8192), 'agent restore'],
    ]) {
      writeFileSync(path, content)
      await expect(home.up()).rejects.toThrow(problem)
      expect(readFileSync(path).equals(content)).toBe(true)
    }
  })

  it('writes a systemd unit that holds no flag and no secret', async () => {
    const machine = testMachine({ ...standIns({ systemctl: 'exit 1' }), XDG_CONFIG_HOME: '' })
    const home = machine.home('100% $mine')
    const { unit, started } = await home.json('up', '--service', '--per-tx-limit', '7')
    expect(started).toBe(false)
    expect(readFileSync(unit, 'utf8')).toContain(`"up" "--home" "${machine.dir}/100%% $$mine"\n`)
    expect((await home.up()).per_tx_limit).toBe('7')
  })

  it("deploys through the user's ssh, with flags as text and secrets off the command line", async () => {
    const remote = tempDir()
    const npm = execFileSync('sh', ['-c', 'command -v npm'], { encoding: 'utf8' }).trim()
    const machine = testMachine(
      standIns({
        ssh: `echo "$@" >> ${remote}/ssh.log; exec env -i PATH="$PATH" HOME=${remote} sh -c "$3"`,
        // Unpacks the package and borrows our SQLite, where the real one would compile it.
        npm: `[ "$1" = install ] || exec ${npm} "$@"
          cd "$3" && mkdir -p node_modules/.bin && tar xzf "$5" -C node_modules && ln -s ../package/dist/js/agent.js node_modules/.bin/agent
          ln -s ${packagePath('node_modules/better-sqlite3-multiple-ciphers')} node_modules/`,
      }),
    )
    const remoteHome = join(remote, '.logos-agent/agent')
    stopsAtEnd(machine, remoteHome)
    const name = `it's $(touch pwned)`
    const { stdout } = await machine.run(['up', '--ssh', 'me@box', '--name', name, '--passphrase', 'hunter2', '--json'])
    expect(JSON.parse(stdout)).toMatchObject({ name, pairing: { code: expect.any(String) } })
    expect(readFileSync(join(remote, 'ssh.log'), 'utf8')).not.toContain('hunter2')
    expect(readFileSync(join(remoteHome, 'recovery-phrase'), 'latin1')).toMatch(/^age-encryption/)
    expect(existsSync(join(machine.dir, 'pwned'))).toBe(false)
    expect((await machine.run(['up', '--ssh=-oProxyCommand=x'])).stderr).toContain('is no host')
  })
})

describe('a running agent', () => {
  it('serves calls, checks and completions, and only to those who can read its token', async () => {
    const machine = testMachine()
    const home = machine.home('a')
    await home.up(['--name', 'red\x1b[31m', '--fund', '5'])

    writeFileSync(join(machine.dir, 'saved.json'), '\ufeff{\r\n"key": "paused", "value": true}\r\n')
    expect(await home.json('call', 'meta.configure', '@saved.json')).toMatchObject({
      ok: true,
      result: { paused: true },
    })
    expect(await home.run(['call', 'meta.status', '{oops'])).toMatchObject({
      code: 1,
      stdout: '',
      stderr: expect.stringContaining('not valid JSON'),
    })
    const echo = (text) => home.run(['call', 'agent.echo', JSON.stringify({ text }), '--key', 'once'])
    expect([(await echo('a')).code, (await echo('b')).stderr]).toEqual([0, expect.stringContaining('with other terms')])
    expect((await home.run(['status'])).stdout).toContain('red\\u001b[31m')
    expect((await home.run(['metrics'])).stdout).toMatch(/^agent_balance 5\n[\s\S]*# EOF\n$/m)

    mkdirSync(join(home.path, 'skills'), { recursive: true })
    expect((await home.json('doctor')).findings.map((finding) => finding.check)).toEqual(
      expect.arrayContaining(['disk', 'clock', 'agent']),
    )

    const env = {
      ...machine.env,
      ...standIns({ agent: `exec ${process.execPath} ${entryPath('agent')} "$@"` }),
      AGENT_HOME: home.path,
    }
    const complete = (line) => {
      const script = `source <(agent completion bash); COMP_WORDS=(${line}); COMP_CWORD=$((\${#COMP_WORDS[@]} - 1)); _agent; echo \${COMPREPLY[@]}`
      return execFileSync('bash', ['-c', script], { env, encoding: 'utf8' }).trim()
    }
    expect(['agent doc', 'agent up --per-t', 'agent call meta.sta'].map(complete)).toEqual([
      'doctor',
      '--per-tx-limit',
      'meta.status',
    ])

    const socket = connect(join(home.path, 'agent.sock'))
    await once(socket, 'connect')
    socket.write(`${'0'.repeat(64)}\n{"id":1,"method":"stop","params":null}\n`)
    expect(await text(socket).catch(() => '')).toBe('')
    expect(await home.json('health')).toEqual({ ok: true })
  })
})
