import { expect, test } from 'vitest'
import { HOUR_MS } from '../../../src/base/async/clock.ts'
import { skillDrivenBy } from '../../../src/core/gate/authority.ts'
import { operator, withOwner } from '../../support/core.ts'
import { testMarket } from '../../support/market.ts'

async function withPolicy(settingsFor) {
  const market = testMarket()
  const [alice, bob] = [await market.agent(), await market.seller('agent.echo=4')]
  const agent = await market.buyer(settingsFor({ alice: alice.address, bob: bob.address }), '1000')
  const owner = withOwner(agent.core)
  const send = async (to, amount, caller = operator, from = agent) =>
    (await market.run(from.core.gate.call(caller, 'wallet.send', { recipient: to.address, amount }))).result
  return { market, agent, owner, alice, bob, send }
}

const held = (words) => ({ status: 'needs_owner_approval', reason: expect.stringContaining(words) })
const executed = { status: 'executed' }

test("a contact's budget holds what does not fit, over a restart, until its period has passed", async () => {
  const { market, agent, alice, bob, send } = await withPolicy((to) => ({
    budgets: [{ contact: ` ${to.bob.toUpperCase()} `, amount: 10, per: '2h' }],
  }))
  expect(await Promise.all([send(bob, 3), send(bob, 3), send(alice, 40)])).toMatchObject([executed, executed, executed])
  const hire = () => agent.call('agent.task', { agent_address: bob.address, skill: 'agent.echo', params: {} })
  expect(await hire()).toMatchObject({ state: 'completed' })
  expect(await hire()).toMatchObject({ status: 'needs_owner_approval' })
  await agent.crash()
  const again = await agent.restart()
  expect(await send(bob, 1, operator, again)).toMatchObject(held('the budget for'))
  expect((await again.call('wallet.balance')).budgets).toMatchObject([{ contact: bob.address, available: '0' }])
  await market.pass(2 * HOUR_MS)
  expect(await send(bob, 10, operator, again)).toMatchObject(executed)
})

test("a schedule's budget covers the skills that it runs, and a skill's covers only that skill", async () => {
  const { alice, send } = await withPolicy(() => ({
    budgets: [
      { schedule: 'Rent', amount: 10 },
      { skill: 'tipper', amount: 2 },
    ],
  }))
  const schedule = { kind: 'delegate', role: 'schedule', name: 'schedule:rent', grant: ['*'], tainted: false }
  const runBy = (caller, name) => skillDrivenBy({ caller, approved: false }, name, ['*'])
  expect(await send(alice, 6, schedule)).toMatchObject(executed)
  expect(await send(alice, 6, runBy(runBy(schedule, 'outer'), 'inner'))).toMatchObject(held('the schedule rent'))
  expect(await send(alice, 3, runBy(operator, 'tipper'))).toMatchObject(held('the skill tipper'))
  expect(await send(alice, 30, runBy(operator, 'other'))).toMatchObject(executed)
})

test('what was paid since a backup still counts against a budget after a restore', async () => {
  const { agent, alice, send } = await withPolicy((to) => ({ budgets: [{ contact: to.alice, amount: 10 }] }))
  await send(alice, 1)
  const restore = agent.backUp()
  await send(alice, 8)
  expect(await send(alice, 8, operator, await restore())).toMatchObject(held('the budget for'))
})

test("a spend for someone who is not allowed waits, and the owner's word overrides that", async () => {
  const { owner, alice, bob, send } = await withPolicy((to) => ({ allowed_recipients: to.alice }))
  expect(await send(alice, 1)).toMatchObject(executed)
  expect(await send(bob, 1)).toMatchObject(held('not among the allowed recipients'))
  expect(await send(bob, 1, owner.caller)).toMatchObject(executed)
})

test('an operator can tighten the policy, and cannot loosen it', async () => {
  const { agent, alice, bob } = await withPolicy((to) => ({
    allowed_recipients: [to.alice, to.bob],
    budgets: [{ contact: to.alice, amount: 10 }],
  }))
  const status = async (key, value) => (await agent.call('meta.configure', { key, value })).status
  const budget = (more) => [{ contact: alice.address, amount: 10, ...more }]
  for (const looser of [[], budget({ amount: 11 }), budget({ per: '1h' }), budget({ contact: bob.address })]) {
    expect(await status('budgets', looser)).toBe('needs_owner_approval')
  }
  expect(await status('budgets', [...budget({ amount: 9 }), { skill: 'x', amount: 1 }])).toBe('configured')
  expect(await status('allowed_recipients', null)).toBe('needs_owner_approval')
  expect(await status('allowed_recipients', [bob.address])).toBe('configured')
  await expect(status('budgets', [{ amount: 1 }])).rejects.toThrow('Name one contact, skill or schedule')
})

test('a rule takes a contact by name, and refuses a name that would never match', async () => {
  const { agent, owner, alice, send } = await withPolicy(() => ({}))
  const configure = (contact) => agent.call('meta.configure', { key: 'budgets', value: [{ contact, amount: 1 }] })
  await agent.core.gate.call(owner.caller, 'contacts.add', { name: 'Alice', address: alice.address })
  await expect(configure('Alicia')).rejects.toThrow('Expected a contact')
  await configure('alice')
  expect(await send(alice, 2)).toMatchObject(held('the budget for'))
})
