import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { testMachine } from '../../support/processes.ts'

test('two processes find each other, and settle a paid and a canceled task though both are killed midway', async () => {
  // Slow blocks keep each payment under way for long enough to be interrupted.
  const machine = testMachine({ AGENT_LOCAL_BLOCK_MS: '500' })
  const [seller, buyer] = [machine.home('seller'), machine.home('buyer')]
  const skills = join(machine.dir, 'skills')
  mkdirSync(skills)
  const asks =
    "export default { name: 'ask', description: 'Asks.', input: { type: 'object' }, run: (_, { ask }) => ask('Well?') }"
  writeFileSync(join(skills, 'ask.mjs'), asks)
  const sellerFlags = ['--name', 'seller', '--skills-dir', skills, '--offer', 'agent.echo=5', '--offer', 'ask=5']
  let running = await Promise.all([
    seller.up(sellerFlags),
    buyer.up(['--fund', '100', '--per-tx-limit', '10', '--per-period-limit', '100']),
  ])
  const { address } = running[0]
  const status = async (id) => (await buyer.json('task', 'status', id)).result
  const balances = () => Promise.all([buyer, seller].map(async (home) => (await home.call('wallet.balance')).balance))
  const send = async (skill) => (await buyer.json('task', 'send', address, skill, 'hi', '--no-wait')).result.task_id

  await expect
    .poll(async () => (await buyer.run(['peers'])).stdout)
    .toMatch(new RegExp(`${address} +calls itself "seller" +yes +agent.echo=5 nanoLEZ`))

  const canceled = await send('ask')
  await expect.poll(async () => (await status(canceled)).question).toBe('Well?')
  expect(await balances()).toEqual(['95', '5'])
  await running[0].kill()
  const cancel = machine.start(['task', 'cancel', canceled, '--home', buyer.path])
  await expect.poll(async () => (await status(canceled)).note).toContain('cancellation')
  await Promise.all([running[1].kill(), cancel.exited])
  running = await Promise.all([seller.up(), buyer.up()])
  await expect.poll(async () => (await status(canceled)).state).toBe('canceled')
  await expect.poll(balances).toEqual(['100', '0'])

  const paid = await send('agent.echo')
  await expect.poll(async () => (await status(paid)).payment).toBeDefined()
  await Promise.all(running.map(({ kill }) => kill()))
  await Promise.all([seller.up(), buyer.up()])
  const { code, stdout } = await buyer.run(['task', 'stream', paid])
  expect({ code, stdout }).toEqual({
    code: 0,
    stdout: expect.stringMatching(/0 {2}\(submitted\).*receipt +verified.*text +hi/s),
  })
  expect(await balances()).toEqual(['95', '5'])

  expect((await buyer.json('task', 'list')).tasks).toMatchObject([{ task_id: paid, paid: '5' }, { state: 'canceled' }])
  expect(await buyer.run(['task', 'delegate', 'agent.echo', '--budget', '4'])).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('No known agent offers "agent.echo" for at most 4'),
  })
})
