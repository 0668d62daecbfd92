import { expect, test } from 'vitest'
import { DAY_MS } from '../../../src/base/async/clock.ts'
import { testNetwork } from '../../support/agents.ts'
import { tempDir } from '../../support/core.ts'
import { testMarket } from '../../support/market.ts'
import { script, writeFiles } from '../../support/skills.ts'

test('both sides count each task once, paid alone, with others or from a tab, and hold the same receipts', async () => {
  const market = testMarket({ chain: { proofMs: 2000 } })
  const [seller, buyer] = [await market.seller('agent.echo=5,nap=7,fail=3,count=0'), await market.buyer()]
  await seller.call('contacts.add', { name: 'Client', address: buyer.address })
  const hire = (skill, params = {}) => buyer.begin('agent.task', { agent_address: seller.address, skill, params })
  await market.run(hire('nap', { ms: 1 }))
  await market.pass(DAY_MS)
  await market.run(
    Promise.all([hire('agent.echo'), hire('agent.echo'), hire('agent.echo'), hire('fail'), hire('count')]),
  )
  await buyer.call('tab.open', { agent_address: seller.address, amount: 30 })
  await market.run(Promise.all([hire('nap', { ms: 1 }), hire('fail')]))
  await buyer.call('tab.close', { agent_address: seller.address })
  await market.balances([seller, 29], [buyer, 71])

  const bySkill = [
    { group: 'agent.echo', asset: 'LEZ', tasks: 3, amount: '15' },
    { group: 'nap', asset: 'LEZ', tasks: 2, amount: '14' },
  ]
  const [sales, purchases] = [
    await seller.call('agent.accounts', { by: 'skill' }),
    await buyer.call('agent.accounts', { by: 'skill', role: 'hired' }),
  ]
  expect([sales.totals, purchases.totals]).toEqual([bySkill, bySkill])
  const receipts = ({ tasks }) => tasks.flatMap(({ receipt }) => receipt?.signature ?? []).sort()
  expect(receipts(sales)).toHaveLength(5)
  expect(receipts(sales)).toEqual(receipts(purchases))
  expect(
    await seller.call('agent.accounts', {
      by: 'contact',
      since: '12h',
      skill: 'nap',
      agent_address: 'client',
      limit: 0,
    }),
  ).toEqual({
    totals: [{ group: `Client (${buyer.address})`, asset: 'LEZ', tasks: 1, amount: '7' }],
    tasks: [],
    unlisted: 1,
  })

  for (const agent of [seller, buyer]) {
    const [{ received, paid, fees }] = (await agent.call('wallet.history', { totals: true })).totals
    expect(received - paid - fees).toBe(await agent.balance())
  }
})

test('a metered task counts for what it was charged, on both sides', async () => {
  const market = testMarket()
  const [seller, buyer] = [await market.seller('count=20'), await market.buyer()]
  await buyer.call('agent.task', { agent_address: seller.address, skill: 'count', params: { to: 3, each: 2 } })
  const totalOf = async (agent, role) => (await agent.call('agent.accounts', { role })).totals
  const charged = [{ asset: 'LEZ', tasks: 1, amount: '6' }]
  await market.balances([seller, 6], [buyer, 94])
  expect([await totalOf(seller, 'served'), await totalOf(buyer, 'hired')]).toEqual([charged, charged])
})

test('sessions are listed and shown on both sides', async () => {
  const market = testMarket()
  const [seller, buyer] = [await market.seller('agent.echo=0'), await market.buyer()]
  const ids = []
  for (const context_id of ['report', undefined, 'report', 'trip']) {
    ids.push((await buyer.call('agent.task', { agent_address: seller.address, context_id })).task_id)
  }
  for (const [agent, role] of [
    [buyer, 'hired'],
    [seller, 'served'],
  ]) {
    expect((await agent.call('agent.sessions', { role })).sessions).toMatchObject([
      { context_id: 'trip', tasks: 1 },
      { context_id: 'report', tasks: 2 },
    ])
    const { tasks } = await agent.call('agent.sessions', { role, context_id: 'report' })
    expect(tasks.map(({ task_id }) => task_id)).toEqual([ids[0], ids[2]])
  }
  expect(await buyer.reply('agent.sessions', { context_id: 'nothing' })).toMatchObject({ code: 'not_found' })
})

test('what a skill hires while it serves a task names that task as its parent', async () => {
  const network = testNetwork()
  const [buyer, worker] = await Promise.all([network.agent(), network.agent({ settings: { offers: 'agent.echo=0' } })])
  const order = { agent_address: worker.address, skill: 'agent.echo' }
  const skills_dir = writeFiles(tempDir(), {
    'relay.mjs': script('relay', "return context.call('agent.task', params)"),
  })
  const standing_grants = [{ skill: 'agent.task', params: order }]
  const settings = { skills_dir, offers: 'relay=0', skill_grants: { relay: ['agent.task'] }, standing_grants }
  const broker = await network.agent({ settings })

  const { task_id } = await buyer.call('agent.task', { agent_address: broker.address, skill: 'relay', params: order })
  await broker.call('agent.task', order)
  const { tasks } = await broker.call('agent.tasks')
  expect(tasks.map(({ parent_task_id }) => parent_task_id)).toEqual([undefined, task_id])
})
