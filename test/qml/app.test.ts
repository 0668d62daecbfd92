import { rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, it } from 'vitest'
import { bundlesFolder } from '../support/bundles.ts'
import { testMachine } from '../support/processes.ts'
import { installStockModules } from '../support/stock-modules.ts'
import { LOADERS, openApp } from './basecamp.ts'
import { approveForAnother, hireAndAccount, keepFiles, nameAndPay, sellerFlags, setPolicy } from './daily-work.ts'
import { BASECAMP_BIN } from './real-loader.ts'

const PASSPHRASE = 'correct horse battery'
const bundles = bundlesFolder({ borrowsNode: !BASECAMP_BIN })

/** A machine with none of our variables set, on which the bundles in `folder` have been side-loaded. */
async function sideLoaded(folder) {
  const machine = testMachine({ AGENT_LOCAL_DIR: undefined, XDG_DATA_HOME: undefined, LOGOS_USER_DIR: undefined })
  expect(await machine.run(['install', '--basecamp', '--from', folder])).toMatchObject({ code: 0 })
  return { machine, userDir: join(machine.dir, '.local/share/Logos/LogosBasecamp') }
}

/** Installs test modules for messaging and storage, and none for a wallet. They reach the machine's local agents. */
async function installNetworkModules(machine, userDir) {
  await installStockModules(join(userDir, 'modules'))
  rmSync(join(userDir, 'modules/lez_core'), { recursive: true })
  return { ...machine.env, TEST_STOCK_DIR: join(machine.dir, '.logos-agent/local') }
}

async function createKey(app, network) {
  await app.type('Passphrase', PASSPHRASE)
  await app.type('Passphrase again', PASSPHRASE)
  await app.click(network)
  await app.look('first-run-logos')
  await app.click('Create my key')
  await app.click('I have written them down')
}

async function pair(app, agent) {
  await app.type('Pairing code or address', (await agent.call('owner.pairing_code')).code)
  await app.click('Pair')
  await app.shows('Balance\n100 nanoLEZ\n')
}

async function expectShutOut(host, approvalId) {
  for (const [skill, params] of [
    ['device.approve', { id: approvalId }],
    ['device.call', { skill: 'chat.history' }],
  ]) {
    const reply = await host.call('agent', 'ownerJson', ['begin', JSON.stringify({ token: 'guess', skill, params })])
    expect(JSON.parse(reply)).toMatchObject({ ok: false, code: 'locked' })
  }
}

describe.each(LOADERS)('the app in $name', { timeout: 300_000 }, ({ start, isHere }) => {
  it.runIf(isHere)('owns an agent from a plain `agent up` after a plain side-load, with clicks', async () => {
    const { machine, userDir } = await sideLoaded(bundles)
    const [agent, seller] = ['agent', 'seller'].map(machine.home)
    const limits = ['--per-tx-limit', '10 LEZ', '--per-period-limit', '200 LEZ']
    const [running, { address: recipient }, app] = await Promise.all([
      agent.up(['--name', 'Scout', '--fund', '500 LEZ', ...limits]),
      seller.up(['--name', 'Wordsmith', ...sellerFlags(machine.dir)]),
      openApp(start, userDir, machine.env),
    ])
    const send = (amount, memo) => agent.call('wallet.send', { recipient, amount, memo })

    // First run and pairing.
    await app.shows('Own an agent')
    await app.type('Passphrase', PASSPHRASE)
    await app.type('Passphrase again', 'something else')
    await app.click('Create my key')
    await app.shows('The two passphrases differ')
    await app.type('Passphrase again', PASSPHRASE)
    await app.press('Return')
    await app.shows('Choose the network that your agent is on')
    await app.click('Local network')
    await app.look('first-run')
    await app.click('Create my key')
    await app.shows('Write these down')
    await app.look('phrase')
    await app.press('Tab')
    await app.press('Return')
    await app.type('Pairing code or address', 'ABCDE')
    await app.click('Pair')
    await app.shows('not a pairing code')
    const { code } = await agent.call('owner.pairing_code')
    await app.type('Pairing code or address', code)
    await app.look('pairing')
    await app.click('Pair')
    await app.shows('Balance\n500 LEZ\n')
    await app.look('overview-empty')

    // Chat, with a file.
    await app.click('Chat')
    await app.shows('Tell your agent what to do')
    await app.type('Message', '/balance')
    await app.click('Send')
    await app.shows(/balance\W+500 LEZ/i)
    const file = join(machine.dir, 'Trip plan #1.txt')
    writeFileSync(file, 'a private plan')
    await app.click('File')
    await app.choose('attachment', file)
    await app.shows('Trip plan #1.txt\n14 B, stored in the vault')
    const [stored] = (await agent.call('storage.list')).objects
    expect(await agent.call('storage.download', { address: stored.address })).toMatchObject({ data: 'a private plan' })
    await app.type('Message', 'Keep this safe')
    await app.look('chat')
    await app.press('Return')
    await app.shows(`Keep this safe\nFile “Trip plan #1.txt” is in the vault at ${stored.address}`)

    await hireAndAccount(app, { agent, recipient, dir: machine.dir })
    await nameAndPay(app, { agent, recipient })

    // Approve. No other caller of the host can do it first, or learns anything from its events.
    const held = await send('50 LEZ', 'Editing, first half')
    if (app.host) await expectShutOut(app.host, held.approval_id)
    await app.press('Alt+3')
    await app.shows(`Recipient\n${recipient}`)
    await app.shows('Asked by\nan operator (cli)')
    await app.click('Approve')
    await app.shows('Done')
    expect((await agent.call('wallet.history', { limit: 1 })).transactions).toMatchObject([
      { amount: '50000000000', state: 'executed' },
    ])

    // Deny.
    await send('32.5 LEZ', 'Editing, second half')
    await app.shows('Amount\n32.5 LEZ')
    await app.usable('Approve')
    await app.look('approvals')
    await app.click('Deny')
    await app.shows('Denied')
    expect(await agent.call('meta.status')).toMatchObject({ pending_approvals: 0 })

    await setPolicy(app, { agent, recipient })
    await app.click('Overview')
    expect(await send('20 LEZ', 'Glossary')).toMatchObject({ status: 'executed' })
    await app.shows(/Recent activity\n[^\n]*20 LEZ/)
    await app.shows('Balance\n411.25 LEZ\n')
    await app.look('overview')
    await app.click('Money')
    await app.click('Payments')
    await app.shows('memo: “Glossary”')
    await app.look('payments')

    await keepFiles(app, { agent, seller, dir: machine.dir })

    // A second agent, and both together.
    await app.click('Choose an agent')
    await app.click('Pair another agent…')
    await app.type('Pairing code or address', (await seller.call('owner.pairing_code')).code)
    await app.press('Return')
    await app.shows('Limit for one spend\n0 LEZ')
    await send('40 LEZ', 'Index')
    await app.click('Choose an agent')
    await app.click('All agents')
    await app.shows('1 request waiting')
    await app.look('agents')
    await app.click('Pause all')
    await app.shows('Paused 2 agents.')
    for (const home of [agent, seller]) expect(await home.call('meta.status')).toMatchObject({ paused: true })
    await app.click('Resume all')
    await app.shows('Resumed 2 agents.')
    await app.click('Review')
    await app.shows('Amount\n40 LEZ')

    // With approvers, one signature is not enough.
    await app.click('Settings')
    await app.click('Name approvers')
    await app.type('People', `${(await agent.call('meta.status')).owner}\nwordsmith`)
    await app.type('For a spend above', '30 LEZ')
    await app.look('approvers-form')
    await app.click('Save')
    await app.shows('2 of these must sign a spend above 30 LEZ.')
    await app.click('Approvals')
    await app.click('Approve')
    await app.shows('It needs 1 more signature.')
    await app.look('signed')
    expect(await agent.call('meta.status')).toMatchObject({ pending_approvals: 1 })

    await approveForAnother(app, { agent, seller, recipient })

    // Pause, lock, and an agent that is away.
    await app.click('Settings')
    await app.click('Pause')
    await app.shows('Paused. The agent')
    await app.click('Lock')
    await app.shows('Locked')
    expect(await app.read()).not.toContain('Scout')
    await app.look('locked')
    await running.kill()
    await app.type('Passphrase', PASSPHRASE)
    await app.hurry()
    await app.click('Unlock')
    await app.shows('The agent does not answer')
    await app.look('offline')

    expect(app.warnings()).toEqual([])
    const telling = app.host?.events.filter(({ event, args }) => event !== 'owner_changed' || args.length > 0)
    expect(telling ?? []).toEqual([])
  })

  it.runIf(isHere)("loads messaging and storage, and no wallet, when it is the catalogue's", async () => {
    const { machine, userDir } = await sideLoaded(join(bundles, 'catalogue'))
    await expect(openApp(start, userDir, machine.env)).rejects.toThrow(
      'Missing dependencies: delivery_module, storage_module',
    )
    const agent = machine.home('agent')
    const env = await installNetworkModules(machine, userDir)
    const [app] = await Promise.all([openApp(start, userDir, env), agent.up(['--fund', '100'])])
    await createKey(app, 'Logos network')
    await pair(app, agent)
    await app.shows('Logos network')
    expect(await app.loadedModules()).toEqual(['agent', 'delivery_module', 'storage_module'])
    expect(await app.read()).not.toContain('until Basecamp has loaded')
    expect(app.warnings()).toEqual([])
  })

  it.runIf(isHere)('names the modules that Basecamp has not loaded, and goes on once they are', async () => {
    const { machine, userDir } = await sideLoaded(bundles)
    const agent = machine.home('agent')
    const env = await installNetworkModules(machine, userDir)
    const [app] = await Promise.all([openApp(start, userDir, env), agent.up(['--name', 'Scout', '--fund', '100'])])
    await createKey(app, 'Logos network')
    await app.shows('cannot reach your agent until Basecamp has loaded delivery_module and storage_module.')
    await app.look('missing-modules')
    await app.load('delivery_module')
    await app.shows('cannot send or fetch files until Basecamp has loaded storage_module.')
    await pair(app, agent)
    await app.click('Not now')
    await app.hides('storage_module')

    const file = join(machine.dir, 'plan.txt')
    writeFileSync(file, 'a private plan')
    const attach = async () => {
      await app.click('File')
      await app.choose('attachment', file)
    }
    await app.click('Chat')
    await attach()
    await app.shows('until Basecamp has loaded storage_module.')
    await app.look('missing-storage')
    expect(await app.read()).not.toContain('logoscore')
    await app.load('storage_module')
    await app.hides('until Basecamp has loaded')
    await attach()
    await app.shows('14 B, stored in the vault')
    expect(app.warnings()).toEqual([])
  })

  it.runIf(isHere)('lets a person who chose the wrong network choose again', async () => {
    const { machine, userDir } = await sideLoaded(bundles)
    const agent = machine.home('agent')
    const [app] = await Promise.all([openApp(start, userDir, machine.env), agent.up(['--fund', '100'])])
    await createKey(app, 'Logos network')
    await app.click('Change network')
    await app.click('Logos network')
    await app.click('My agent has its own messaging settings')
    await app.type('Messaging settings', '{"mode"')
    await app.click('Change and lock')
    await app.shows('neither the name of a preset nor a JSON object')
    await app.look('change-network')
    await app.click('Local network')
    await app.click('Change and lock')
    await app.type('Passphrase', PASSPHRASE)
    await app.click('Unlock')
    await pair(app, agent)
    expect(await app.read()).not.toContain('until Basecamp has loaded')
    expect(app.warnings()).toEqual([])
  })
})
