import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it, onTestFinished } from 'vitest'
import { resultOf } from '../../../src/base/values/reply.ts'
import { POSITIONAL } from '../../../src/doors/module/positional.ts'
import { openOwner } from '../../../src/index.ts'
import { testMachine } from '../../support/processes.ts'
import { programBinary } from '../../support/program-binary.ts'

it.each(['the CLI', 'the owner channel'])('each of the 21 default skills runs through %s', async (door) => {
  const machine = testMachine()
  const home = machine.home('agent')
  const owner = await openOwner({
    home: machine.home('owner').path,
    connection: { localDir: machine.env.AGENT_LOCAL_DIR },
  })
  onTestFinished(owner.close)
  const [agent, peer] = await Promise.all([
    home.up(['--owner', owner.address, '--fund', '100', '--per-tx-limit', '50']),
    machine.home('peer').up(['--offer', 'agent.echo=5']),
  ])
  const used = new Set()
  const call = async (skill, params = {}) => {
    used.add(skill)
    return door === 'the CLI'
      ? home.call(skill, params)
      : resultOf(await owner.call(skill, params, { agent: agent.address }))
  }

  expect(await call('meta.configure', { key: 'per_tx_limit', value: 40 })).toMatchObject({ per_tx_limit: '40' })
  expect(await call('meta.status')).toMatchObject({ address: agent.address, per_tx_limit: '40' })
  expect(await call('meta.skills')).toContainEqual(expect.objectContaining({ name: 'wallet.send' }))

  const { address } = await call('storage.upload', { label: 'note', data: 'héllo' })
  expect(await call('storage.download', { address })).toMatchObject({ data: 'héllo' })
  expect(await call('storage.list')).toMatchObject({ objects: [{ label: 'note', address }] })
  expect(await call('storage.share', { address, recipient: peer.address })).toMatchObject({ status: 'shared' })

  expect(await call('messaging.send', { to: peer.address, message: 'hi' })).toHaveProperty('message_id')
  const { group_id } = await call('messaging.create_group', { members: [peer.address] })
  expect(await call('messaging.join', { group_id })).toMatchObject({ group_id })

  expect(await call('wallet.send', { recipient: peer.address, amount: 10 })).toMatchObject({ status: 'executed' })
  expect(await call('wallet.balance')).toMatchObject({ balance: '90' })
  expect((await call('wallet.history')).transactions).toContainEqual(expect.objectContaining({ amount: '10' }))

  const instruction = { variant: 0, fields: [{ type: 'string', value: 'Plant trees' }] }
  const program_id = 'governance'
  expect(await call('program.call', { program_id, instruction, accounts: ['seed:p', 'self'] })).toHaveProperty(
    'tx_hash',
  )
  expect(await call('program.query', { program_id, params: { seed: 'p' } })).toMatchObject({
    state: { value: { title: 'Plant trees' } },
  })
  mkdirSync(join(home.path, 'files'), { recursive: true })
  writeFileSync(join(home.path, 'files/program.bin'), programBinary(100))
  expect(await call('program.deploy', { binary_path: 'program.bin' })).toHaveProperty('program_id')

  expect(await call('agent.card')).toHaveProperty('signatures')
  await expect.poll(() => call('agent.discover')).toMatchObject({ agents: [{ address: peer.address }] })
  const task = await call('agent.task', { agent_address: peer.address, skill: 'agent.echo', params: { text: 'ping' } })
  expect(task).toMatchObject({ state: 'completed', paid: '5' })
  const named = { agent_address: peer.address, task_id: task.task_id }
  expect(await call('agent.subscribe', named)).toMatchObject({ state: 'completed' })
  // While the agent may spend nothing, the next task waits for the owner, and so can be canceled.
  await call('meta.configure', { key: 'per_tx_limit', value: 0 })
  const held = await call('agent.task', { agent_address: peer.address, skill: 'agent.echo' })
  expect(await call('agent.cancel', { ...named, task_id: held.task_id })).toMatchObject({ state: 'canceled' })

  expect([...used].sort()).toEqual(Object.keys(POSITIONAL).sort())
})
