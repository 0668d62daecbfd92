import { execFileSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import { readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { testMachine } from '../../support/processes.ts'

const LONG_MS = 240_000
const A_MINUTE_LATER = '--import "data:text/javascript,const { now } = Date; Date.now = () => now() + 61_000"'

test('owner, agent and payee as three processes: limits, a kill, approve, deny, expiry and files', {
  timeout: LONG_MS,
}, async () => {
  const machine = testMachine()
  const [owner, agent, payee] = ['owner', 'agent', 'payee'].map(machine.home)
  const { address } = await owner.json('owner', 'init')
  const flags = ['--owner', address, '--fund', '1000', '--per-tx-limit', '50', '--per-period-limit', '500']
  const [running, { address: recipient }] = await Promise.all([agent.up(flags), payee.up()])
  const send = (amount) => agent.call('wallet.send', { recipient, amount })
  const balances = () => Promise.all([agent, payee].map(async (home) => (await home.call('wallet.balance')).balance))

  expect(await send(10)).toMatchObject({ status: 'executed' })
  const { status, approval_id } = await send(80)
  expect(status).toBe('needs_owner_approval')
  await running.kill()
  const restarted = await agent.up()
  expect(await owner.json('owner', 'pending', '--agent', running.address)).toMatchObject([
    { approval_id, amount: '80', recipient },
  ])
  const approved = await owner.run(['owner', 'approve', approval_id])
  expect(approved).toMatchObject({
    code: 0,
    stdout: expect.stringContaining('executed'),
    stderr: expect.stringContaining(recipient),
  })
  expect(await owner.run(['owner', 'approve', approval_id])).toMatchObject({ code: 1 })

  expect(await owner.json('owner', 'deny', (await send(90)).approval_id)).toMatchObject({ status: 'denied' })
  await agent.call('meta.configure', { key: 'approval_seconds', value: 60 })
  const job_id = (await send(95)).approval_id
  await restarted.kill()
  await agent.up([], { env: { NODE_OPTIONS: A_MINUTE_LATER } })
  await expect.poll(() => agent.call('meta.job', { job_id })).toMatchObject({ reply: { code: 'expired' } })
  await expect.poll(balances).toEqual(['910', '90'])

  const content = randomBytes(200_000)
  const at = (name) => join(machine.dir, name)
  writeFileSync(at('plan.bin'), content)
  const stored = await owner.json('owner', 'put', 'plan.bin')
  await owner.json('owner', 'get', stored.address, 'copy.bin')
  expect(readFileSync(at('copy.bin')).equals(content)).toBe(true)

  writeFileSync(at('key.txt'), (await owner.run(['owner', 'age-key'])).stdout)
  const vault = join(agent.path, 'vault')
  const sealed = readdirSync(vault, { recursive: true }).find((name) => name.includes(stored.address))
  expect(execFileSync('age', ['--decrypt', '-i', at('key.txt'), join(vault, sealed)]).equals(content)).toBe(true)
})

test('with no flags: pair by the printed code, and use the home while a console holds it', {
  timeout: LONG_MS,
}, async () => {
  const { start, run } = testMachine()
  const follow = (args) => {
    const started = { ...start(args), printed: '' }
    for (const stream of [started.child.stdout, started.child.stderr])
      stream.on('data', (data) => (started.printed += data))
    return started
  }
  expect(await run(['owner', 'pending'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('agent owner init'),
  })
  const agent = follow(['up', '--name', 'Scout'])
  await expect.poll(() => agent.printed).toMatch(/agent owner pair \S+/)
  const code = /agent owner pair (\S+)/.exec(agent.printed)[1]
  expect(await run(['owner', 'pair', ...code.split('-')])).toMatchObject({
    stdout: expect.stringContaining('You now own Scout'),
  })

  const chat = follow(['owner', 'chat'])
  await expect.poll(() => chat.printed).toContain('Scout, local network')
  const { approval_id } = JSON.parse((await run(['configure', 'per_tx_limit', '60', '--json'])).stdout).result
  await expect.poll(() => chat.printed).toContain(`/approve ${approval_id}`)
  expect(await run(['owner', 'approve', approval_id])).toMatchObject({ code: 0 })
  await expect.poll(() => chat.printed).toContain('Approved: Run meta.configure')
  chat.child.stdin.end()
  expect(await chat.exited).toEqual([0, null])

  const together = await Promise.all([1, 2, 3].map(() => run(['owner', 'status', '--json'])))
  expect(together.map(({ stdout }) => JSON.parse(stdout).per_tx_limit)).toEqual(['60', '60', '60'])
  const send = [
    'owner',
    'call',
    'messaging.send',
    JSON.stringify({ recipient: JSON.parse(together[0].stdout).address, message: 'once' }),
    '--json',
  ]
  const keyed = [await run([...send, '--key', 'one']), await run([...send, '--key', 'one']), await run(send)]
  expect(keyed[1].stdout).toBe(keyed[0].stdout)
  expect(keyed[2].stdout).not.toBe(keyed[0].stdout)
  await agent.kill()
  const silent = await run(['owner', 'call', 'meta.status', '--timeout', '0.001', '--json'])
  expect(JSON.parse(silent.stdout)).toMatchObject({ code: 'timeout', error: expect.stringContaining('still queued') })
})

test('a phrase restores the same address, however it was written down', async () => {
  const { home } = testMachine()
  const [first, second] = ['first', 'second'].map(home)
  const { address } = await first.json('owner', 'init')
  const { phrase } = await first.json('owner', 'phrase')
  const input = `\ufeff${phrase.toUpperCase().replaceAll(' ', '\r\n')}`
  expect(JSON.parse((await second.run(['owner', 'init', '--restore', '--json'], { input })).stdout)).toEqual({
    address,
  })
})
