import { writeFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { newIdentity } from '../../support/core.ts'
import { testMachine } from '../../support/processes.ts'

test('a slip at the command line is refused with its cause and the nearest right thing', async () => {
  const machine = testMachine()
  const [seller, buyer] = [machine.home('seller'), machine.home('buyer')]
  const errorOf = async (...args) => {
    const { code, stderr } = await seller.run(args)
    return code === 1 ? stderr : 'accepted'
  }
  const [a, b] = [newIdentity().address, newIdentity().address]
  expect(await errorOf('up', '--owner', a, '--owner', b)).toContain('--owner was given twice')
  expect(await errorOf('up', '--per-tx-limit', '1', '--spending-limit', '2')).toContain('are one flag')
  expect(await errorOf('approve', 'ap-1')).toContain('Did you mean `agent owner approve`?')
  expect(await errorOf('up', '--offer', 'agent.ecko=5')).toContain('Did you mean agent.echo?')
  expect(await errorOf('call', 'agent.echo', '@~/none.json')).toContain('~/none.json: there is no such file')

  const [{ address }] = await Promise.all([
    seller.up(['--offer', 'agent.echo=0.25 LEZ', '--name', 'Ada']),
    buyer.up(['--fund', '2 LEZ', '--per-tx-limit', '2LEZ']),
  ])
  writeFileSync(join(dirname(seller.path), 'x.json'), '{"text":"Käse"}')
  expect((await seller.json('call', 'agent.echo', '@~/x.json')).result).toEqual({ text: 'Käse' })

  // The same two agents go on to a day's business, which costs no further start.
  const watching = machine.start(['peers', '--watch', '--home', buyer.path])
  let watched = ''
  watching.child.stdout.on('data', (data) => (watched += data))
  await expect.poll(() => watched).toContain(`${address} (calls itself "Ada") is online: agent.echo=0.25 LEZ`)
  expect((await buyer.run(['peers', '--skill', 'echo', '--wait-seconds', '0'])).stdout).toBe(
    'No agent offers echo. Did you mean agent.echo?\n',
  )

  await buyer.json('contacts', 'add', 'Shop', address)
  await buyer.json('task', 'send', 'shop', 'agent.echo', 'hi', '--key', 'first')
  const paid = await buyer.run(['send', 'SHOP', '0.5', 'lez', '--memo', '=1+1, "für" dich;=2'])
  expect(paid.stdout).toBe(`Paid 0.5 LEZ to Shop (${address}).\n`)
  expect((await seller.run(['sales', '--since', 'yesterday', '--by', 'skill', '--csv'])).stdout).toBe(
    'skill,tasks,amount,asset\nagent.echo,1,0.25,LEZ\n',
  )
  const [header, newest, ...older] = (await buyer.run(['history', '--csv', '--limit', '5000'])).stdout
    .trimEnd()
    .split('\n')
  expect(header).toMatch(/^id,time,state,direction,amount,asset,received,paid,fee,/)
  expect(newest).toContain(`,out,0.5,LEZ,,0.5,0,LEZ,Shop,${address},,a direct payment,"'=1+1, ""für"" dich;'=2",`)
  expect(older).toHaveLength(2)

  await seller.json('configure', 'offers', '')
  await expect.poll(() => watched).toContain('is offline')
})
