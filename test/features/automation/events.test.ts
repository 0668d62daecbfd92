import { expect, test } from 'vitest'
import * as z from 'zod'
import { DAY_MS } from '../../../src/base/async/clock.ts'
import { testNetwork } from '../../support/agents.ts'
import { obedient, ownerOf, plan, testMind, testModel } from '../../support/mind.ts'

test('a message, income and a finished task each start a turn, which can plan before it reads', async () => {
  const network = testNetwork()
  const model = await testModel(obedient)
  const settings = { model: 'scripted', model_url: model.url, per_tx_limit: 10, offers: 'agent.echo=0' }
  const [agent, bob, eve] = await Promise.all([1, 2, 3].map(() => network.agent({ fund: '50', settings })))
  const owner = ownerOf(agent.core)
  const answer = (message) => ({ recipient: bob.address, message })
  const prompt = plan(
    ['plan_calls', { calls: [{ tool: 'messaging_send', params: answer({ $any: true }) }] }],
    ['messaging.inbox'],
    ['messaging.send', answer('Noted.')],
  )
  await owner.call('watch.add', { name: 'mail', on: 'message', from: bob.address, prompt })
  await owner.call('watch.add', { name: 'money', on: 'income', prompt: 'Who paid?' })
  await owner.call('watch.add', { name: 'work', on: 'task' })

  await eve.call('messaging.send', { recipient: agent.address, message: 'Not from Bob.' })
  await expect.poll(async () => (await agent.call('messaging.inbox')).messages).toHaveLength(1)
  await bob.call('messaging.send', { recipient: agent.address, message: 'OUTSIDE' })
  await expect.poll(async () => (await bob.call('messaging.inbox')).messages).toMatchObject([{ message: 'Noted.' }])
  expect(model.requests[0].prompt).toContain(`${bob.address} sent a message`)
  expect(JSON.stringify(model.requests[0].body)).not.toContain('OUTSIDE')

  await bob.call('wallet.send', { recipient: agent.address, amount: 7 })
  await expect
    .poll(() => owner.told('watch'))
    .toContainEqual(expect.stringMatching(/^money: You said Who paid\? ?.*7 nanoLEZ came in/s))
  const { task_id } = await agent.call('agent.task', { agent_address: bob.address, skill: 'agent.echo' })
  await expect.poll(() => owner.told('watch')).toContainEqual(expect.stringContaining(`${task_id} ended as completed`))
  expect((await owner.call('watch.list')).watchers.map(({ runs }) => runs)).toEqual([1, 1, 0])
})

async function incomeWatcher(action) {
  const history = { name: 'wallet.history', description: '', effect: 'read', input: z.object({}), run: () => null }
  const mind = await testMind({ extend: (core) => core.skills.add(history) })
  await mind.call('watch.add', { name: 'money', on: 'income', every_seconds: 10, ...action })
  return mind
}
const receive = (mind, amount) => mind.core.notices.emit({ kind: 'income', text: '', data: { amount } })

test('costs nothing while nothing happens, and gathers events through a pause and a crash', async () => {
  let mind = await incomeWatcher({ prompt: 'Income?' })
  await mind.clock.advance(DAY_MS)
  expect(mind.model.requests).toEqual([])
  await mind.say('/pause')
  for (const amount of ['1', '2']) receive(mind, amount)
  await mind.core.store.durable()
  mind = await mind.crash()
  await mind.say('/resume')
  await mind.clock.advance(1).then(mind.idle)
  receive(mind, '3')
  await mind.clock.advance(9000).then(mind.idle)
  expect(mind.model.requests.map(({ prompt }) => prompt)).toEqual(['Income?\n\n1 nanoLEZ came in.\n2 nanoLEZ came in.'])
  await mind.clock.advance(DAY_MS).then(mind.idle)
  expect(mind.model.requests).toHaveLength(2)
})

test.each(['at its start', 'while it runs'])('asks before it acts in a home found to be behind %s', async (when) => {
  let mind = await incomeWatcher({ skill: 'test.act' })
  if (when === 'at its start') mind = await mind.backUp()()
  else mind.core.restorations.note('copy')
  receive(mind, '1')
  await mind.clock.advance(1)
  await expect
    .poll(() => mind.core.approvals.pending())
    .toMatchObject([{ reason: expect.stringContaining('restored') }])
  await mind.clock.advance(2 * DAY_MS)
  receive(mind, '2')
  await mind.clock.advance(1).then(mind.idle)
  expect(mind.effects).toHaveLength(1)
})
