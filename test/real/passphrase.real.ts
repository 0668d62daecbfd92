import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { memoryPathOf } from '../../src/base/store/memory-folder.ts'
import { revealedIn } from '../support/secrets.ts'
import { realStage } from './stage/stage.ts'

test('a home with a passphrase reveals nothing, and its wallet pays after a restart', async ({ task }) => {
  const stage = await realStage()
  const env = { AGENT_PASSPHRASE: 'open sesame', AGENT_MODEL_KEY: 'sk-the-key' }
  const [agent, payee] = await Promise.all([
    stage.agent('agent', 100, { per_tx_limit: 100 }, { env }),
    stage.agent('payee', 0),
  ])
  const recipient = payee.address
  await agent.call('storage.upload', { label: 'tax return', data: 'the content' })
  await agent.call('messaging.send', { recipient, message: 'meet at noon' })
  expect(await agent.call('wallet.send', { recipient, amount: 10 })).toMatchObject({ status: 'executed' })
  const wallet = readFileSync(join(memoryPathOf(agent.home), 'wallet/storage-1.json'), 'latin1').slice(0, 400)
  const { phrase } = await agent.cli('backup', '--phrase')
  await agent.cli('down')
  const secrets = [...Object.values(env), 'tax return', 'meet at noon', wallet, phrase, recipient]
  expect(revealedIn(agent.home, secrets)).toEqual([])
  expect(readFileSync(join(agent.home, 'logoscore/daemon.log'), 'utf8')).toMatch(/^(sealed:\S+\n)+$/)
  stage.say('The stopped home revealed nothing.')

  await agent.cli('up', '--detach')
  expect(await agent.call('wallet.send', { recipient, amount: 90 })).toMatchObject({ status: 'executed' })
  await expect.poll(() => payee.call('wallet.balance')).toMatchObject({ balance: '100' })
  stage.say('The wallet came back from its archive, and paid the rest.')
  Object.assign(task.meta, await stage.record())
})
