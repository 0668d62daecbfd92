import { once } from 'node:events'
import { expect, it } from 'vitest'
import { testMachine } from '../../support/processes.ts'

it('the demo plays and checks all six use cases', { timeout: 240_000 }, async () => {
  const { code, stdout, stderr } = await testMachine().run(['demo', '--json'])
  expect(JSON.parse(stdout).use_cases.map(({ name, error }) => error ?? name)).toEqual([
    'vault',
    'notary',
    'marketplace',
    'alerter',
    'dao',
    'pipeline',
  ])
  expect([code, stderr]).toEqual([0, expect.stringContaining('the model is a scripted one')])
})

it('without a terminal, `agent try` keeps serving, and the steps that it prints work', async () => {
  const machine = testMachine()
  const { child } = machine.start(['try'])
  child.stdin.end()
  expect(String((await once(child.stdout, 'data'))[0])).toMatch(/balance +1000 LEZ[\s\S]*npx agent owner pending/)

  const json = async (...args) => JSON.parse((await machine.run([...args, '--json'])).stdout)
  const { approval_id } = (await json('configure', 'per_tx_limit', '100LEZ')).result
  expect(await json('owner', 'pending')).toMatchObject([{ approval_id }])
  await json('owner', 'approve', approval_id)
  expect(await json('status')).toMatchObject({ per_tx_limit: '100000000000', pid: child.pid })
})

it("where SQLite's binary does not load, `agent up` says how to build it", async () => {
  const { code, stderr } = await testMachine({ NODE_OPTIONS: '--no-addons' }).run(['up'])
  expect([code, stderr]).toEqual([1, expect.stringContaining('npm rebuild better-sqlite3-multiple-ciphers')])
})
