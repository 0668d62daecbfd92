import { expect, test } from 'vitest'
import { ownerNetwork } from '../../support/owners.ts'

/** Two of the owner, Ann and Ben must sign a spend above 100. */
async function withApprovers() {
  const network = ownerNetwork()
  const [ann, ben, payee] = await Promise.all([network.device(), network.device(), network.agent()])
  const { owner, agent } = await network.owned()
  await agent.apply({
    settings: { approvers: { need: 2, people: [owner.address, ann.address, ben.address], above: 100 } },
  })
  for (const person of [ann, ben]) await person.use(agent.address)
  const pay = async (amount) => (await owner.call('wallet.send', { recipient: payee.address, amount })).result
  const received = async () => (await payee.call('wallet.balance')).balance
  return { network, owner, agent, ann, ben, pay, received }
}

test('two of three approvers release a payment, and one alone or one twice cannot, across a restart', async () => {
  const { network, agent, ann, ben, pay, received } = await withApprovers()
  const { approval_id, reason } = await pay(300)
  expect(reason).toContain('It needs 2 of the 3 approvers.')
  await expect.poll(() => ben.heard).toMatchObject([{ kind: 'approval_held', data: { approval_id } }])

  const signed = { status: 'signed', signatures_missing: 1 }
  expect(await ann.approve(approval_id)).toMatchObject(signed)
  await agent.crash()
  const again = await agent.restart()
  const annsPhone = await network.device({ phrase: ann.core.identity.phrase() })
  expect(await annsPhone.approve(approval_id, { agent: agent.address })).toMatchObject(signed)
  expect([again.core.approvals.count(), await received()]).toEqual([1, '0'])

  expect(await ben.approve(approval_id)).toMatchObject({ status: 'approved' })
  expect(await ben.outcome(approval_id)).toMatchObject({ status: 'executed', amount: '300' })
  await expect.poll(received).toBe('300')
})

test('the owner cannot get round them in parts, by a higher limit or by changing the rule', async () => {
  const { owner, agent, ann, ben, pay } = await withApprovers()
  expect(await pay(60)).toMatchObject({ status: 'executed' })
  const part = await pay(60)
  expect(part.reason).toContain('The owner alone can release')
  expect(await owner.approve(part.approval_id)).toMatchObject({ status: 'signed' })
  await ben.deny(part.approval_id)

  const configure = async (key, value) => (await owner.call('meta.configure', { key, value })).result
  expect(await configure('per_tx_limit', 10)).toMatchObject({ status: 'configured' })
  for (const [key, value] of [
    ['Period-Limit', 9999],
    ['period_seconds', 1],
    ['approvers', null],
  ]) {
    const { approval_id } = await configure(key, value)
    expect(await owner.approve(approval_id)).toMatchObject({ status: 'signed' })
  }
  const { approval_id } = agent.core.approvals.pending().at(-1)
  await ann.approve(approval_id)
  await owner.outcome(approval_id)
  expect(await pay(300)).toMatchObject({ status: 'executed' })
})

test('an approver sees and decides only what needs approvers, and a removed one no longer counts', async () => {
  const { network, owner, agent, ann, ben, pay } = await withApprovers()
  const small = await agent.call('wallet.send', { recipient: (await network.agent()).address, amount: 60 })
  const large = await pay(300)
  expect(await ann.pending()).toMatchObject([{ approval_id: large.approval_id }])
  await expect(ann.deny(small.approval_id)).rejects.toThrow('No request for the approvers')
  expect(await ann.call('wallet.history')).toMatchObject({ code: 'forbidden' })
  expect(await owner.approve(small.approval_id)).toMatchObject({ status: 'approved' })

  await ann.approve(large.approval_id)
  await agent.apply({ settings: { approvers: { need: 2, people: [owner.address, ben.address], above: 100 } } })
  expect(await ben.approve(large.approval_id)).toMatchObject({ status: 'signed' })
  await expect(ann.pending()).rejects.toThrow("not the agent's owner")
})
