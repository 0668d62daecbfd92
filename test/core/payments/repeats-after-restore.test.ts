import { expect, test } from 'vitest'
import { operator, withOwner } from '../../support/core.ts'
import { testMarket } from '../../support/market.ts'

test.each(['backup', 'phrase'])(
  'after a restore from the %s, a repeat needs no funds to be found paid',
  async (from) => {
    const market = testMarket()
    const [payer, payee] = [await market.buyer({ per_tx_limit: 80 }), await market.agent()]
    const restore = from === 'backup' ? payer.backUp() : () => payer.restoreFromPhrase({})
    const rent = { recipient: payee.address, amount: 80, idempotency_key: 'rent' }
    await payer.call('wallet.send', rent)
    const restored = await restore()
    const owner = withOwner(restored.core)
    const send = (params) => market.run(restored.core.gate.call(owner.caller, 'wallet.send', params))
    expect(await send(rent)).toMatchObject({ result: { status: 'executed' } })
    expect(await send({ ...rent, idempotency_key: 'new' })).toMatchObject({ error: expect.stringContaining('funds') })
    await market.balances([restored, 20], [payee, 80])
  },
)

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
