import { rmSync } from 'node:fs'
import { expect, test } from 'vitest'
import { testMachine } from '../../support/processes.ts'

test('an owner sees, approves and pauses all agents together, and one machine lists and stops its own', async () => {
  const machine = testMachine()
  const owner = machine.home('owner')
  const { address } = await owner.json('owner', 'init')
  const homes = [machine.home('one'), machine.home('two')]
  const [one, two] = await Promise.all(
    homes.map((home, index) => home.up(['--owner', address, '--name', `clerk ${index}`, '--fund', '2 LEZ'])),
  )
  for (const agent of [one, two]) await owner.json('owner', 'status', '--agent', agent.address)
  const { approval_id } = await homes[0].call('wallet.send', { recipient: two.address, amount: '0.5 LEZ' })

  expect((await owner.run(['owner', 'fleet'])).stdout).toMatch(/clerk 0 +ok +2 LEZ +1 .*\n\* +clerk 1 +ok +2 LEZ +0 /)
  expect(await owner.json('owner', 'pending', '--all')).toMatchObject([{ approval_id, agent: one.address }])
  expect(await owner.json('owner', 'approve', approval_id)).toMatchObject({ outcome: { status: 'executed' } })
  await owner.json('owner', 'pause', '--all')
  await owner.json('owner', 'resume')
  expect((await machine.run(['list'])).stdout).toMatch(/clerk 0 +paused +local +1.5 LEZ .*\nclerk 1 +running /)

  await homes[0].json('up', '--detach', '--owner', two.address)
  const partly = await owner.run(['owner', 'pause', '--all', '--json'])
  expect(partly.code).toBe(1)
  expect(JSON.parse(partly.stdout)).toMatchObject([{ error: expect.any(String) }, { paused: true }])

  await one.kill()
  const stopped = JSON.parse((await machine.run(['down', '--all', '--json'])).stdout)
  expect(stopped).toEqual(homes.map(({ path }, index) => ({ home: path, stopped: index === 1 })))
  await two.exited
  rmSync(homes[0].path, { recursive: true })
  expect(JSON.parse((await machine.run(['list', '--json'])).stdout)).toMatchObject([{ state: 'stopped' }])
})
