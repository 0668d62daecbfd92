import { execFileSync, spawnSync } from 'node:child_process'
import { cpSync, mkdirSync, symlinkSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it, onTestFinished } from 'vitest'
import manifest from '../../../package.json' with { type: 'json' }
import { packagePath } from '../../../src/base/package.ts'
import * as library from '../../../src/index.ts'
import { tempDir } from '../../support/core.ts'

it('exports these names', () => {
  expect(Object.keys(library).sort()).toEqual([
    'AgentError',
    'createAgent',
    'createMemoryNetwork',
    'defineSkill',
    'openOwner',
    'z',
  ])
})

it('holds a spend until an owner on the same network approves', async () => {
  const network = await library.createMemoryNetwork()
  onTestFinished(() => network.close())
  const owner = await network.createOwner()
  const [payer, payee] = await Promise.all([
    network.createAgent({ fund: 100n, settings: { owner: owner.address } }),
    network.createAgent(),
  ])
  const { approval_id } = await payer.call('wallet.send', { recipient: payee.address, amount: 30 })
  await owner.use(payer.address)
  await owner.approve(approval_id)
  expect(await owner.outcome(approval_id)).toMatchObject({ status: 'executed' })
  expect(await payee.call('wallet.balance')).toMatchObject({ balance: '30' })
  await expect(payer.call('wallet.send', { amount: 1 })).rejects.toMatchObject({
    name: 'AgentError',
    code: 'invalid_argument',
  })
})

it('keeps an agent, and what its keyed calls did, in its home', async () => {
  let runs = 0
  const skills = [{ name: 'count', description: 'Counts.', run: () => ++runs }]
  const config = { home: tempDir(), connection: { localDir: tempDir() }, skills }
  const seen = []
  for (const _ of [1, 2]) {
    const agent = await library.createAgent(config)
    seen.push([agent.address, await agent.call('count', {}, { key: 'once' })])
    await agent.stop()
  }
  expect([seen[1], runs]).toEqual([seen[0], 1])
})

it('tells of income, held requests, messages and tasks, whatever a listener throws', async () => {
  const network = await library.createMemoryNetwork()
  onTestFinished(() => network.close())
  const owner = await network.createOwner()
  const seller = await network.createAgent({ settings: { offers: { 'agent.echo': 5 } } })
  const buyer = await network.createAgent({ fund: 100, settings: { owner: owner.address, per_tx_limit: 5 } })
  const heard = { income: [], message: [], task: [], held: [], hired: [], afterStop: [] }
  for (const name of ['income', 'message', 'task']) {
    seller.on(name, () => {
      throw new Error('A fault of the embedding program.')
    })
    seller.on(name, (event) => heard[name].push(event))
    seller.on(name, (event) => heard.afterStop.push(event))()
  }
  buyer.on('held', (event) => heard.held.push(event))
  buyer.on('task', (event) => heard.hired.push(event))

  const { task_id } = await buyer.call('agent.task', { agent_address: seller.address, skill: 'agent.echo', params: {} })
  await buyer.call('messaging.send', { recipient: seller.address, message: 'Thank you.' })
  const { approval_id } = await buyer.call('wallet.send', { recipient: seller.address, amount: 50 })
  await expect
    .poll(() => heard)
    .toMatchObject({
      income: [{ amount: '5', from: buyer.address }],
      message: [{ from: buyer.address, message: 'Thank you.' }],
      held: [{ approval_id, terms: { amount: '50' } }],
      afterStop: [],
    })
  expect([heard.task.at(-1), heard.hired.at(-1)]).toEqual([
    { task_id, role: 'served', state: 'completed' },
    { task_id, role: 'hired', state: 'completed' },
  ])
  expect(() => buyer.on('incom', () => {})).toThrow('Events: income, held, message, task.')
})

it('has types that refuse wrong names, and stand without our development packages', () => {
  const project = tempDir()
  const installed = join(project, 'node_modules/logos-agent')
  const tsc = packagePath('node_modules/.bin/tsc')
  mkdirSync(join(project, 'node_modules/@types'), { recursive: true })
  const outDir = join(installed, 'dist/types')
  execFileSync(tsc, ['-p', packagePath('tsconfig.types.json'), '--noCheck', '--outDir', outDir])
  cpSync(packagePath('package.json'), join(installed, 'package.json'))
  for (const name of [...Object.keys(manifest.dependencies), '@types/node'])
    symlinkSync(packagePath(`node_modules/${name}`), join(project, 'node_modules', name))
  cpSync(packagePath('test/doors/library/fixtures/typed-use.mts'), join(project, 'use.mts'))
  const { stdout, status } = spawnSync(
    tsc,
    ['--noEmit', '--strict', '--module', 'nodenext', '--types', 'node', 'use.mts'],
    {
      cwd: project,
      encoding: 'utf8',
    },
  )
  expect([stdout, status]).toEqual(['', 0])
})
