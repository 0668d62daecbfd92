// `agent up --network logos`, under each of Logos Core's programs, with test modules in the place of the stock ones.
import { execFileSync, spawn } from 'node:child_process'
import { existsSync, mkdirSync, readFileSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { beforeAll, describe, expect, it, onTestFinished } from 'vitest'
import { packagePath } from '../../../src/base/package.ts'
import { downLogoscore } from '../../../src/doors/cli/logoscore/daemon.ts'
import { daemonFiles, findDaemon, findSupervisor } from '../../../src/doors/cli/logoscore/logoscore.ts'
import { bundlesFolder } from '../../support/bundles.ts'
import { childrenOf } from '../../support/module-host.ts'
import { testMachine } from '../../support/processes.ts'
import { installStockModules, stockNetwork } from '../../support/stock-modules.ts'

const { LOGOSCORE_BIN, LOGOSCTL_BIN } = process.env
const standIn = (name) => packagePath(`test/doors/module/programs/${name}.mjs`)
const SLOWLY = { interval: 250 }

const base = bundlesFolder({ borrowsNode: !LOGOSCORE_BIN && !LOGOSCTL_BIN })
const stockDir = join(base, 'stock/modules')
beforeAll(() => installStockModules(stockDir))

async function hostedMachine() {
  const machine = testMachine({ AGENT_LOCAL_LEZ_DIALECT: '0.4', AGENT_BUNDLE_DIR: base, LOGOSCTL_CONFIG_DIR: '' })
  const { env } = await stockNetwork(machine.env.AGENT_LOCAL_DIR)
  Object.assign(machine.env, env, { TMPDIR: machine.dir, TEST_STOCK_LOGS_PAYLOADS: '1' })
  function agent(name) {
    const home = machine.home(name)
    onTestFinished(async () => void (await downLogoscore(home.path)))
    return home
  }
  return { machine, agent }
}

const upFlags = (program) => ['up', '--network', 'logos', '--detach', '--logoscore', program, '--modules-dir', stockDir]
const healthOf = async (home) => JSON.parse((await home.run(['health', '--json'])).stdout)

function modulePid(home, name) {
  const isIt = (pid) => readFileSync(`/proc/${pid}/cmdline`, 'utf8').includes(`${name}_plugin.so`)
  return childrenOf(findDaemon(home.path).pid).find(isIt)
}

async function expectRoundTrip(home) {
  const { address } = await home.call('storage.upload', { label: 'vault', data: 'hello' })
  expect(await home.call('storage.download', { address })).toMatchObject({ data: 'hello' })
}

describe.each([
  { name: 'a stand-in for logoscore', program: standIn('logoscore') },
  { name: 'a stand-in for logosctl', program: standIn('logosctl') },
  { name: 'the real logoscore (needs LOGOSCORE_BIN)', program: LOGOSCORE_BIN },
  { name: 'the real logosctl (needs LOGOSCTL_BIN)', program: LOGOSCTL_BIN },
])('with $name', ({ program }) => {
  it.runIf(program)('`up` names what is missing, then installs, loads, configures and stops', async () => {
    const home = (await hostedMachine()).agent('agent')
    const up = ['up', '--network', 'logos', '--detach', '--per-tx-limit', '50', '--logoscore']

    expect((await home.run([...up, '/no/logoscore'])).stderr).toContain('/no/logoscore was not found')
    expect((await home.run([...up, program])).stderr).toContain('The module lez_core is not installed')
    expect([findDaemon(home.path), findSupervisor(home.path)]).toEqual([undefined, undefined])

    const status = await home.json(...up, program, '--modules-dir', stockDir)
    expect(status).toMatchObject({ network: 'logos', per_tx_limit: '50', healthy: true })
    await expectRoundTrip(home)
    expect(await home.json('down')).toEqual({ stopped: true })
    expect([findDaemon(home.path), findSupervisor(home.path)]).toEqual([undefined, undefined])

    // After a power cut, the daemon's state names a process that is somebody else's by now.
    const bystander = spawn('sleep', ['600'])
    onTestFinished(() => void bystander.kill())
    writeFileSync(
      join(daemonFiles(home.path).folder, 'daemon/state.json'),
      JSON.stringify({ version: 2, pid: bystander.pid }),
    )
    expect(await home.json('up', '--detach')).toMatchObject({ address: status.address, storage: { files: 1 } })
    expect([bystander.exitCode, bystander.signalCode]).toEqual([null, null])
  })

  it.runIf(program)('a module that dies is reported and loaded again, and so is the daemon', async () => {
    const home = (await hostedMachine()).agent("an agent's home")
    await home.json(...upFlags(program))

    // While the supervisor is held, the fault lasts for long enough to be looked at.
    const supervisor = findSupervisor(home.path)
    supervisor.signal('SIGSTOP')
    process.kill(modulePid(home, 'lez_core'), 'SIGKILL')
    const sick = await healthOf(home)
    expect(sick).toMatchObject({
      ok: false,
      code: 'unavailable',
      error: expect.stringMatching(/wallet module: .*lez_core/),
    })
    expect((await home.run(['doctor'])).stdout).toMatch(/failed +host +lez_core is not running/)
    execFileSync('sh', ['-c', /If it stays away, run `(.*?)`/.exec(sick.error)[1]], {
      env: { ...process.env, TMPDIR: dirname(home.path) },
    })
    await expect.poll(() => healthOf(home), SLOWLY).toEqual({ ok: true })
    supervisor.signal('SIGCONT')

    for (const name of ['lez_core', 'agent']) {
      const killed = modulePid(home, name)
      process.kill(killed, 'SIGKILL')
      await expect.poll(() => ![killed, undefined].includes(modulePid(home, name)), SLOWLY).toBe(true)
      await expect.poll(() => healthOf(home), SLOWLY).toEqual({ ok: true })
    }
    const daemon = findDaemon(home.path)
    daemon.signal('SIGKILL')
    await expect.poll(() => ![daemon.pid, undefined].includes(findDaemon(home.path)?.pid), SLOWLY).toBe(true)
    await expect.poll(() => healthOf(home), SLOWLY).toEqual({ ok: true })
    await expectRoundTrip(home)
    expect((await home.run(['logs', '--host', '-n', '1000'])).stdout).toContain(
      'loading a module again module="lez_core"',
    )

    findDaemon(home.path).signal('SIGSTOP')
    expect(await home.json('down')).toEqual({ stopped: true })
    expect([findDaemon(home.path), findSupervisor(home.path)]).toEqual([undefined, undefined])
  })
})

it("runs with nothing but logosctl on the path and its packages, and logs no message's payload", async () => {
  const { machine, agent } = await hostedMachine()
  const bin = join(machine.dir, 'bin')
  for (const folder of [bin, join(machine.dir, '.logosctl')]) mkdirSync(folder)
  symlinkSync(standIn('logosctl'), join(bin, 'logosctl'))
  symlinkSync(process.execPath, join(bin, 'node'))
  symlinkSync(stockDir, join(machine.dir, '.logosctl/modules'))
  const home = agent('agent')
  const [started, sender] = await Promise.all([
    home.run(['up', '--network', 'logos', '--detach', '--json'], { env: { PATH: bin } }),
    machine.home('sender').up(),
  ])
  const { address, healthy } = JSON.parse(started.stdout)
  expect([healthy, sender.healthy]).toEqual([true, true])

  const { log, folder } = daemonFiles(home.path)
  const sizeBefore = statSync(log).size
  await machine.home('sender').call('messaging.send', { recipient: address, message: 'x'.repeat(60_000) })
  await expect.poll(async () => (await home.call('messaging.inbox')).messages.length, SLOWLY).toBe(1)
  expect(readFileSync(log, 'utf8')).toContain('(left out)')
  expect(readFileSync(log, 'utf8')).not.toMatch(/(\d+,){8}/)
  expect(statSync(log).size - sizeBefore).toBeLessThan(10_000)
  expect(existsSync(join(folder, 'logs'))).toBe(false)

  const { findings } = JSON.parse((await home.run(['doctor', '--json'], { env: { PATH: bin } })).stdout)
  expect(Object.fromEntries(findings.map(({ check, detail }) => [check, detail]))).toMatchObject({
    releases: expect.stringContaining('lez_core 0.4.0 fits LEZ v0.2'),
    funding: expect.stringMatching(/Send funds to Public\/\w+\. `agent fund --home \S+agent`/),
    unit: expect.stringContaining('1,000,000,000'),
    memory: expect.stringContaining('A proof needs'),
    'membership price': expect.stringContaining('0.075 LEZ'),
  })
})

it("two agents of one user have a storage node each, beside the user's own and with its settings", async () => {
  const { machine, agent } = await hostedMachine()
  const usersOwn = {
    'no-bootstrap-node': true,
    'listen-port': 8070,
    'data-dir': join(machine.dir, '.logos_storage/data'),
  }
  mkdirSync(join(machine.dir, '.logos_storage'))
  writeFileSync(join(machine.dir, '.logos_storage/config.json'), JSON.stringify(usersOwn))
  for (const home of [agent('first'), agent('second')]) {
    expect(await home.json(...upFlags(standIn('logoscore')))).toMatchObject({ healthy: true })
    await expectRoundTrip(home)
    const folder = join(daemonFiles(home.path).userFolder, '.logos_storage')
    expect(JSON.parse(readFileSync(join(folder, 'config.json'), 'utf8'))).toEqual({
      'no-bootstrap-node': true,
      'data-dir': join(folder, 'data'),
    })
    expect(existsSync(join(folder, 'data'))).toBe(true)
  }
  expect(existsSync(usersOwn['data-dir'])).toBe(false)
})

it("a passphrase is in no module's variables, and encrypts the daemon's log from the first start on", async () => {
  const { machine, agent } = await hostedMachine()
  machine.env.AGENT_PASSPHRASE = 'open sesame'
  const home = agent('agent')
  for (const _ of ['new', 'existing']) {
    await home.json(...upFlags(standIn('logoscore')))
    const variables = readFileSync(`/proc/${modulePid(home, 'lez_core')}/environ`, 'utf8')
    expect([variables.includes('AGENT_HOME='), variables.includes('sesame')]).toEqual([true, false])
    process.kill(modulePid(home, 'lez_core'), 'SIGKILL')
    await expect.poll(async () => (await home.run(['logs', '--host'])).stdout, SLOWLY).toContain('crashed: lez_core')
    await home.json('down')
    expect(readFileSync(daemonFiles(home.path).log, 'utf8')).toMatch(/^(sealed:\S+\n)+$/)
    rmSync(daemonFiles(home.path).log)
  }
})
