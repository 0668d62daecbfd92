// The bundle, unpacked outside the checkout, in our test host and in the real logoscore.

import { execFileSync } from 'node:child_process'
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { beforeAll, describe, expect, it } from 'vitest'
import { packagePath } from '../../../src/base/package.ts'
import { resultOf } from '../../../src/base/values/reply.ts'
import { installBundle } from '../../../src/doors/cli/logoscore/install.ts'
import { POSITIONAL } from '../../../src/doors/module/positional.ts'
import { parseId } from '../../../src/networks/logos/wallet/ids.ts'
import { bundlesFolder } from '../../support/bundles.ts'
import { LOGOSCORE_BIN, startLogoscore } from '../../support/logoscore.ts'
import { startModuleHost } from '../../support/module-host.ts'
import { testMachine } from '../../support/processes.ts'
import { programBinary } from '../../support/program-binary.ts'
import { installStockModules, STOCK_MODULES, stockNetwork } from '../../support/stock-modules.ts'

const base = bundlesFolder()
const modulesDir = join(base, 'modules')
beforeAll(async () => {
  await installBundle(join(base, 'agent.lgx'), { base })
  await installStockModules(modulesDir)
})

function clientOf(host) {
  const used = new Set()
  const reply = async (method, ...args) => {
    used.add(method)
    return JSON.parse(await host.call('agent', method, args))
  }
  const method = async (...call) => resultOf(await reply(...call))
  return { used, reply, method, skill: (name, params = {}) => method('invokeSkillJson', name, JSON.stringify(params)) }
}

async function expectRoundTrip({ skill }) {
  const { address } = await skill('storage.upload', { label: 'vault', data: 'hello' })
  expect(await skill('storage.download', { address })).toMatchObject({ data: 'hello' })
}

describe.each([
  { name: 'the test host', start: startModuleHost, isHere: true },
  { name: 'the real logoscore (needs LOGOSCORE_BIN)', start: startLogoscore, isHere: Boolean(LOGOSCORE_BIN) },
])('the module in $name', ({ start, isHere }) => {
  it.runIf(isHere)('runs each of the 21 default skills by its own method, on the local network', async () => {
    const machine = testMachine()
    const home = machine.home('module')
    const [peer, host] = await Promise.all([
      machine.home('peer').up(['--offer', 'agent.echo=5']),
      start({
        modulesDir,
        env: { ...machine.env, AGENT_NETWORK: 'local', AGENT_HOME: home.path, AGENT_FUND: '1000000000' },
      }),
    ])
    await host.load('agent')
    const agent = clientOf(host)
    const { method, reply } = agent
    expect(await reply('health')).toEqual({ ok: true })
    expect(await reply('startSessionJson', 'anyone')).toEqual({ ok: true })
    expect(await reply('agentVersionJson')).toEqual({ ok: true, version: expect.stringMatching(/^\d+\.\d+\.\d+/) })
    expect((await reply('skillsJson')).skills).toContainEqual(expect.objectContaining({ name: 'wallet.send' }))
    await expectRoundTrip(agent)

    expect(await method('meta_configure', 'per_tx_limit', 500_000_000)).toMatchObject({ per_tx_limit: '500000000' })
    expect(await method('meta_status')).toMatchObject({
      network: 'local',
      address: (await home.json('status')).address,
    })
    expect((await method('meta_skills')).length).toBeGreaterThan(21)

    mkdirSync(join(home.path, 'files'), { recursive: true })
    writeFileSync(join(home.path, 'files/in.txt'), 'héllo')
    const { address } = await method('storage_upload', 'in.txt', 'note')
    expect(await method('storage_download', address)).toMatchObject({ data: 'héllo' })
    expect(await method('storage_download', address, 'out.txt')).toMatchObject({ size: 6 })
    expect((await method('storage_list')).objects).toContainEqual(expect.objectContaining({ label: 'note', address }))
    expect(await method('storage_share', address, peer.address)).toMatchObject({ status: 'shared' })

    expect(await method('messaging_send', peer.address, 'hi')).toHaveProperty('message_id')
    const { group_id } = await method('messaging_create_group', JSON.stringify([peer.address]))
    expect(await method('messaging_join', group_id)).toMatchObject({ group_id })

    expect(await method('wallet_send', peer.address, 10)).toMatchObject({ status: 'executed', amount: '10' })
    expect(await method('wallet_balance')).toMatchObject({ balance: '999999990' })
    expect((await method('wallet_history')).transactions).toContainEqual(expect.objectContaining({ amount: '10' }))

    const propose = JSON.stringify({ variant: 0, fields: [{ type: 'string', value: 'Plant trees' }] })
    expect(await method('program_call', 'governance', propose, '{"accounts":["seed:p","self"]}')).toHaveProperty(
      'tx_hash',
    )
    expect(JSON.stringify(await method('program_query', 'governance', '{"seed":"p"}'))).toContain('Plant trees')
    writeFileSync(join(home.path, 'files/program.bin'), programBinary(100))
    expect(await method('program_deploy', 'program.bin')).toHaveProperty('program_id')

    expect(JSON.stringify(await method('agent_card'))).toContain('signatures')
    await expect
      .poll(async () => (await method('agent_discover')).agents)
      .toContainEqual(expect.objectContaining({ address: peer.address }))
    const task = await method('agent_task', peer.address, 'agent.echo', '{"text":"ping"}')
    expect(task).toMatchObject({ state: 'completed', paid: '5' })
    expect(await method('agent_subscribe', peer.address, task.task_id)).toMatchObject({ state: 'completed' })
    expect(JSON.stringify(await reply('agent_cancel', peer.address, task.task_id))).toContain('completed')

    expect([...agent.used]).toEqual(
      expect.arrayContaining(Object.keys(POSITIONAL).map((name) => name.replace('.', '_'))),
    )
    expect(await host.call('agent', 'collectOpenMetricsText')).toMatch(/^# [\s\S]+# EOF\n$/)
    await expect.poll(() => host.events.map(({ event }) => event)).toContain('task_update')
    expect(JSON.stringify(host.events)).not.toMatch(/ping|llo|logos1/)
  })

  it.runIf(isHere)(
    'stores, pays and waits for its owner on the logos network, and broadcasts nothing private',
    async () => {
      const machine = testMachine({ AGENT_LOCAL_LEZ_DIALECT: '0.4' })
      const { chain, env } = await stockNetwork(machine.env.AGENT_LOCAL_DIR)
      const owner = machine.home('owner')
      const [{ address: ownerAddress }, payee] = await Promise.all([
        owner.json('owner', 'init'),
        machine.home('payee').up(),
      ])
      const limits = { AGENT_OWNER: ownerAddress, AGENT_PER_TX_LIMIT: '50', AGENT_PER_PERIOD_LIMIT: '500' }
      const host = await start({ modulesDir, env: { ...env, ...limits } })
      for (const name of [...STOCK_MODULES, 'agent']) await host.load(name)
      const agent = clientOf(host)
      const { method, skill } = agent
      await expectRoundTrip(agent)

      const { address, public_account } = await skill('wallet.address')
      chain.mint(parseId(public_account.replace('Public/', '')), 1000n)
      await expect.poll(() => method('wallet_balance')).toMatchObject({ available: '1000' })
      expect(await method('meta_status')).toMatchObject({ network: 'logos' })
      expect(await method('wallet_send', payee.address, 10)).toMatchObject({ status: 'executed' })
      const { status, approval_id } = await method('wallet_send', payee.address, 80)
      expect(status).toBe('needs_owner_approval')
      expect(await agent.reply('invokeSkillJson', 'owner.approve', JSON.stringify({ approval_id }))).toMatchObject({
        code: 'forbidden',
      })
      await owner.json('owner', 'approve', approval_id, '--agent', address)
      await expect.poll(() => method('wallet_balance')).toMatchObject({ balance: '910' })
      await expect.poll(() => machine.home('payee').call('wallet.balance')).toMatchObject({ balance: '90' })

      await machine.home('payee').call('messaging.send', { recipient: address, message: 'a secret' })
      await expect.poll(() => skill('messaging.inbox')).toMatchObject({ messages: [{ message: 'a secret' }] })

      await host.unload('storage_module')
      const refused = await agent.reply('invokeSkillJson', 'storage.upload', '{"label":"x","data":"x"}')
      expect(refused).toMatchObject({ code: 'unavailable', error: expect.stringContaining('storage_module') })
      await host.load('storage_module')
      await expectRoundTrip(agent)

      expect(host.events).toContainEqual({
        module: 'agent',
        event: 'approval_required',
        args: [approval_id, JSON.stringify({ approval_id })],
      })
      expect(JSON.stringify(host.events)).not.toMatch(/secret|hello|logos1|amount/)
    },
  )
})

describe('the bundles', () => {
  it('side-load into Basecamp, and a C program runs the agent from there', async () => {
    const machine = testMachine({ AGENT_NETWORK: 'local', XDG_DATA_HOME: '' })
    expect(await machine.run(['install', '--basecamp', '--from', base])).toMatchObject({ code: 0 })
    const basecamp = join(machine.dir, '.local/share/Logos/LogosBasecamp')
    expect(existsSync(join(basecamp, 'plugins/agent_owner/Main.qml'))).toBe(true)

    const bundle = join(basecamp, 'modules/agent')
    const embed = join(machine.dir, 'embed')
    execFileSync('cc', [
      packagePath('native/example/embed.c'),
      `-I${bundle}`,
      `-L${bundle}`,
      '-lagent',
      `-Wl,-rpath,${bundle}`,
      '-o',
      embed,
    ])
    const printed = execFileSync(embed, [join(machine.dir, 'home'), 'invokeSkillJson', '["meta.status"]'], {
      env: { ...machine.env, PATH: '' },
    })
    expect(JSON.parse(printed.toString())).toMatchObject({ ok: true, result: { network: 'local' } })
  })

  it('match their checksums, and the plugin holds no path of this checkout', () => {
    expect(execFileSync('sha256sum', ['--check', 'SHA256SUMS'], { cwd: base }).toString()).toBe(
      'agent.lgx: OK\nagent_owner.lgx: OK\n',
    )
    expect(readFileSync(join(modulesDir, 'agent/agent_plugin.so')).includes(packagePath(''))).toBe(false)
  })

  it.runIf(process.env.LGX_BIN).each(['agent.lgx', 'agent_owner.lgx'])(
    'pass `lgx verify` (needs LGX_BIN): %s',
    (file) => {
      expect(execFileSync(process.env.LGX_BIN, ['verify', join(base, file)]).toString()).toMatch(/\bvalid/)
    },
  )
})
