import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it } from 'vitest'
import { testMachine } from '../../support/processes.ts'

it('funds, pays and lists from the command line, and pays once across a kill in mid-proof', async () => {
  const machine = testMachine()
  const [payer, payee] = [machine.home('payer'), machine.home('payee')]
  const flags = ['--fund', '100', '--per-tx-limit', '50', '--per-period-limit', '500']
  const [slow, { address }] = await Promise.all([
    payer.up(flags, { env: { AGENT_LOCAL_PROOF_MS: '60000' } }),
    payee.up(),
  ])

  const cutShort = payer.run(['send', address, '10', '--key', 'once'])
  await expect.poll(async () => (await payer.json('history')).transactions[0].state).toBe('sending')
  expect(await payer.json('balance')).toMatchObject({ balance: '100', pending: '10' })
  expect(await payer.call('storage.upload', { label: 'meanwhile', data: 'hello' })).toHaveProperty('address')
  await slow.kill()
  expect((await cutShort).code).toBe(1)

  await payer.up(flags)
  expect((await payer.run(['send', address, '10', '--key', 'once'])).stdout).toBe(`Paid 10 nanoLEZ to ${address}.\n`)
  expect((await payer.run(['balance'])).stdout).toMatch(/^balance +90 nanoLEZ \(play money\)/)

  const keys = join(machine.dir, 'keys.json')
  writeFileSync(keys, `\uFEFF${JSON.stringify(await payee.json('fund'))}\r\n`)
  expect((await payer.run(['send', `@${keys}`, '80'])).stdout).toMatch(
    /Held for the owner.*\n.*agent owner approve ap-/,
  )
  expect(await payee.json('fund', '5')).toMatchObject({ balance: '15' })
  expect((await payee.run(['history'])).stdout).toMatch(/\+5 .*play money\n.*\+10 nanoLEZ +executed +logos1/)
})
