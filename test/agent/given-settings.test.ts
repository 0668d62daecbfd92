import { join } from 'node:path'
import { expect, test } from 'vitest'
import { createAgent } from '../../src/doors/library/agents.ts'
import { testNetwork } from '../support/agents.ts'
import { newIdentity, tempDir } from '../support/core.ts'
import { testMachine } from '../support/processes.ts'

const [first, second] = [newIdentity().address, newIdentity().address]

test('unchanged variables undo nothing, while a changed variable and a typed flag apply', async () => {
  const env = { AGENT_OWNER: first, AGENT_PER_TX_LIMIT: '50' }
  const home = testMachine(env).home('agent')
  const running = await home.up()
  await home.call('meta.configure', { key: 'per_tx_limit', value: 10 })
  const changed = { owner: second, per_tx_limit: '10' }
  expect(await home.json('up', '--detach', '--owner', second)).toMatchObject(changed)
  await running.kill()

  const restarted = await home.up()
  expect(restarted).toMatchObject(changed)
  expect(await home.json('up', '--detach', '--per-tx-limit', '50')).toMatchObject({ owner: second, per_tx_limit: '50' })
  await restarted.kill()
  expect(await home.up([], { env: { AGENT_PER_TX_LIMIT: '70' } })).toMatchObject({ owner: second, per_tx_limit: '70' })
})

test("a program's unchanged settings undo nothing, also after a start without them", async () => {
  const { local } = testNetwork()
  const home = join(tempDir(), 'agent')
  async function limitAfterStart(settings, lowerTo?: number) {
    const agent = await createAgent({ home, settings }, local)
    if (lowerTo) await agent.call('meta.configure', { key: 'per_tx_limit', value: lowerTo })
    const { per_tx_limit } = await agent.call('meta.status')
    await agent.stop()
    return per_tx_limit
  }
  expect(await limitAfterStart({ owner: first, per_tx_limit: 50 }, 10)).toBe('10')
  expect(await limitAfterStart({})).toBe('10')
  expect(await limitAfterStart({ owner: first, 'per-tx-limit': '50' })).toBe('10')
  expect(await limitAfterStart({ owner: first, per_tx_limit: 60 })).toBe('60')
})

test('a variable that a flag overrode at one start does not come back at the next', async () => {
  const network = testNetwork()
  const settings = { per_tx_limit: 50 }
  const { home, stop } = await network.agent({ settings, typedSettings: { per_tx_limit: 5 } })
  await stop()
  expect(await (await network.agent({ home, settings })).call('meta.status')).toMatchObject({ per_tx_limit: '5' })
})

test('a wrong value is refused at every start, and changes nothing', async () => {
  const network = testNetwork()
  const home = tempDir()
  const settings = { name: 'Scout', per_tx_limit: 'lots' }
  await expect(network.agent({ home, settings })).rejects.toThrow('per_tx_limit')
  await expect(network.agent({ home, settings })).rejects.toThrow('per_tx_limit')
  const agent = await network.agent({ home, settings: { ...settings, per_tx_limit: 5 } })
  expect(await agent.call('meta.status')).toMatchObject({ name: 'Scout', per_tx_limit: '5' })
})

test('a setting that is given for the first time applies over what the owner has set', async () => {
  const network = testNetwork()
  const { home, core, stop } = await network.agent()
  core.settings.apply({ per_tx_limit: 10 })
  await stop()
  const agent = await network.agent({ home, settings: { per_tx_limit: 50 } })
  expect(await agent.call('meta.status')).toMatchObject({ per_tx_limit: '50' })
})
