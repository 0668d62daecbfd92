import { execFileSync, spawnSync } from 'node:child_process'
import { cpSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, it, onTestFinished } from 'vitest'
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

it('has types that stand without our development packages', () => {
  const project = tempDir()
  const installed = join(project, 'node_modules/logos-agent')
  const tsc = packagePath('node_modules/.bin/tsc')
  mkdirSync(join(project, 'node_modules/@types'), { recursive: true })
  execFileSync(tsc, ['-p', packagePath('tsconfig.types.json'), '--outDir', join(installed, 'dist/types')])
  cpSync(packagePath('package.json'), join(installed, 'package.json'))
  for (const name of ['zod', '@types/node'])
    symlinkSync(packagePath(`node_modules/${name}`), join(project, 'node_modules', name))
  writeFileSync(
    join(project, 'use.mts'),
    `import { createAgent, defineSkill, z } from 'logos-agent'
     const typed = defineSkill({ name: 'a', description: 'b', input: z.object({ n: z.number() }), run: ({ n }) => n.toUpperCase() })
     await createAgent({ home: '.', skills: [typed, { name: 'c', description: 'd', run: () => 1 }] })`,
  )
  const { stdout } = spawnSync(tsc, ['--noEmit', '--strict', '--module', 'nodenext', '--types', 'node', 'use.mts'], {
    cwd: project,
    encoding: 'utf8',
  })
  expect(stdout.trim().split('\n')).toEqual([expect.stringContaining("'toUpperCase' does not exist on type 'number'")])
})
