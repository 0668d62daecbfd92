import { expect, test } from 'vitest'
import { operator, withOwner } from '../../support/core.ts'
import { testMarket } from '../../support/market.ts'

test('a held call that is denied after a restore is not said to have done nothing', async () => {
  const market = testMarket()
  const [agent, payee] = [await market.buyer(), await market.agent()]
  const owner = withOwner(agent.core)
  const tainted = { kind: 'delegate', role: 'model', name: 'chat', grant: ['*'], tainted: true }
  const hold = async (caller, skill, params) =>
    (await market.run(agent.core.gate.call(caller, skill, params))).result.approval_id
  const payment = await hold(tainted, 'wallet.send', { recipient: payee.address, amount: 5 })
  const setting = await hold(operator, 'meta.configure', { key: 'per_tx_limit', value: 99 })
  const restore = agent.backUp()
  owner.approve(payment)
  await market.balances([payee, 5])
  const restored = await restore()
  const deny = async (job_id) => {
    restored.core.approvals.deny(job_id)
    return (await restored.call('meta.job', { job_id })).reply
  }
  expect(await deny(payment)).toMatchObject({ code: 'interrupted', error: expect.stringContaining('may have') })
  expect(await deny(setting)).toMatchObject({ code: 'denied' })
})
