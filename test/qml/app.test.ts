import { readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { startModuleHost } from '../support/module-host.ts'
import { testMachine } from '../support/processes.ts'
import { openApp } from './basecamp.ts'

const PASSPHRASE = 'correct horse battery'

test('a person owns an agent through the app, with clicks', { timeout: 300_000 }, async () => {
  const machine = testMachine()
  const [agent, seller] = ['agent', 'seller'].map(machine.home)
  const [running, { address: recipient }, host] = await Promise.all([
    agent.up(['--name', 'Scout', '--fund', '100', '--per-tx-limit', '10', '--per-period-limit', '200']),
    seller.up(['--name', '<b>Echo</b> Works', '--offer', 'agent.echo=5']),
    startModuleHost({ env: { AGENT_NETWORK: 'local', AGENT_LOCAL_DIR: machine.env.AGENT_LOCAL_DIR } }),
  ])
  await host.load('agent')
  const app = await openApp(host)
  const send = (amount) => agent.call('wallet.send', { recipient, amount })

  // First run and pairing.
  await app.shows('Own an agent')
  await app.look('first-run')
  await app.type('Passphrase', PASSPHRASE)
  await app.type('Passphrase again', 'something else')
  await app.click('Create my key')
  await app.shows('The two passphrases differ')
  await app.type('Passphrase again', PASSPHRASE)
  await app.press('Return')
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
  await app.shows('Balance\n100\n')
  await app.shows('Nothing spent yet')
  await app.look('overview-empty')

  // Chat, with a file.
  await app.click('Chat')
  await app.shows('Tell your agent what to do')
  await app.type('Message', '/balance')
  await app.click('Send')
  await app.shows(/balance\W+100/i)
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

  // Approve: 100 becomes 50. Nobody without the token can do it first.
  const held = await send(50)
  for (const [skill, params] of [
    ['device.approve', { id: held.approval_id }],
    ['device.call', { skill: 'chat.history' }],
  ]) {
    const reply = await host.call('agent', 'ownerJson', ['begin', JSON.stringify({ token: 'guess', skill, params })])
    expect(JSON.parse(reply)).toMatchObject({ ok: false, code: 'locked' })
  }
  await app.press('Alt+3')
  await app.shows(`Recipient\n${recipient}`)
  await app.shows('Asked by\nan operator (cli)')
  await app.click('Approve')
  await app.shows('Done')
  expect(await agent.call('wallet.balance')).toMatchObject({ balance: '50' })

  // Deny.
  await send(30)
  await app.shows('Amount\n30')
  await app.usable('Deny')
  await app.look('approvals')
  await app.click('Deny')
  await app.shows('Denied')
  expect(await agent.call('meta.status')).toMatchObject({ balance: '50', pending_approvals: 0 })

  // Raise the limit, and see the agent spend on its own.
  await app.click('Settings')
  await app.type('Most for one spend', '25')
  await app.click('Save')
  await app.shows('Saved.')
  await app.type('Skill', 'agent.echo')
  await app.type('Price', '3')
  await app.click('Offer')
  await app.shows('Withdraw')
  await app.press('Esc')
  await app.look('settings')
  await app.click('Overview')
  expect(await send(20)).toMatchObject({ status: 'executed' })
  await app.shows('Balance\n30\n')
  await app.shows('Allowance left\n130\n')
  await app.shows(/Recent activity\n[^\n]*20/)
  await app.look('overview')

  // The vault and the marketplace.
  await app.click('Vault')
  await app.click('Save')
  await app.choose('download', join(machine.dir, 'copy.txt'))
  await app.shows('copy.txt')
  expect(readFileSync(join(machine.dir, 'copy.txt'), 'utf8')).toBe('a private plan')
  await app.press('Esc')
  await app.look('vault')
  await app.click('Tasks')
  await app.shows('agent.echo by <b>Echo</b> Works')
  await app.click('Hire')
  await app.type('Parameters, as JSON', '{"text":"hello"}')
  await app.click('Hire for 5')
  await app.shows('completed: {"text":"hello"}')
  await app.shows('paid 5')
  await app.look('tasks')

  // A second agent.
  await app.click('Choose an agent')
  await app.click('Pair another agent…')
  await app.type('Pairing code or address', (await seller.call('owner.pairing_code')).code)
  await app.press('Return')
  await app.shows('Balance\n75\n')
  await app.click('Choose an agent')
  await app.look('agents')
  await app.click('Scout')
  await app.shows('Balance\n25\n')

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
  app.hurry()
  await app.click('Unlock')
  await app.shows('The agent does not answer')
  await app.look('offline')

  expect(app.warnings()).toEqual([])
  expect(new Set(host.events.map(({ event, args }) => JSON.stringify([event, args])))).toEqual(
    new Set(['["owner_changed",[]]']),
  )
})
