import { expect, test } from 'vitest'
import { DAY_MS, HOUR_MS, SECOND_MS } from '../../../src/base/async/clock.ts'
import { signApproval } from '../../../src/core/gate/approval-terms.ts'
import { ownerNetwork } from '../../support/owners.ts'

async function withHeldSpend(settings = {}, networkOptions = {}) {
  const network = ownerNetwork(networkOptions)
  const [{ owner, agent }, payee] = await Promise.all([network.owned({ settings }), network.agent()])
  await owner.call('meta.status')
  const hold = async () => (await agent.call('wallet.send', { recipient: payee.address, amount: 80 })).approval_id
  const balance = async () => (await agent.call('wallet.balance')).balance
  return { network, owner, agent, payee, hold, balance }
}

test('a held spend reaches the owner, and is paid once on approval', async () => {
  const { owner, payee, hold, balance } = await withHeldSpend()
  const id = await hold()
  const terms = { amount: '80', recipient: payee.address }
  await expect.poll(() => owner.heard.find(({ kind }) => kind === 'approval_held')?.data).toMatchObject({ terms })
  expect(await owner.pending()).toMatchObject([{ approval_id: id, terms }])
  await owner.approve(` ${id.toUpperCase()} `)
  expect(await owner.outcome(id)).toMatchObject({ status: 'executed', amount: '80' })
  await expect(owner.approve(id)).rejects.toMatchObject({ code: 'conflict' })
  await expect(owner.deny(id)).rejects.toMatchObject({ code: 'conflict' })
  await expect(owner.approve('ap-000000000000')).rejects.toMatchObject({ code: 'not_found' })
  expect(await balance()).toBe('920')
  expect(owner.heard.map(({ kind }) => kind)).toContain('spend')
})

test("a stranger's approval, even with the owner's real signature, and a signature over other terms do nothing", async () => {
  const { network, owner, agent, hold, balance } = await withHeldSpend()
  const id = await hold()
  const approval = await owner.terms(id)
  const signed = (terms) => ({
    approval_id: id,
    signature: signApproval(owner.core.identity, agent.address, {
      ...approval,
      terms: { ...approval.terms, ...terms },
    }),
  })
  const stranger = await network.device({ agent: agent.address })
  expect(await stranger.call('owner.approve', signed({}))).toMatchObject({ code: 'forbidden' })
  expect(await agent.reply('owner.approve', signed({}))).toMatchObject({ code: 'forbidden' })
  expect(await owner.call('owner.approve', signed({ amount: '79' }))).toMatchObject({ code: 'forbidden' })
  expect(await owner.call('owner.approve', signed({ recipient: stranger.address }))).toMatchObject({
    code: 'forbidden',
  })
  expect([await balance(), (await owner.pending()).length]).toEqual(['1000', 1])
})

test('the device signs the terms that it first showed, so changed terms are refused', async () => {
  const { owner, agent, hold, balance } = await withHeldSpend()
  const id = await hold()
  await owner.pending()
  agent.core.store.run(`UPDATE approvals SET approval = json_set(approval, '$.terms.amount', '81')`)
  expect(await owner.pending()).toMatchObject([{ terms: { amount: '80' } }])
  await expect(owner.approve(id)).rejects.toMatchObject({ code: 'forbidden' })
  expect(await balance()).toBe('1000')
})

test('a request that the transport drops is resent, then expires with nothing spent', async () => {
  const { network, owner, agent, hold, balance } = await withHeldSpend({ approval_seconds: 3600 })
  // Lets the payee's keys be fetched, and cuts off only the owner.
  let dropped = 0
  network.local.delivery.blocks = (from, to) => from === agent.address && to === owner.address && ++dropped > 0
  const id = await hold()
  const droppedAfterASecond = () => {
    network.clock.skip(SECOND_MS)
    return dropped
  }
  await expect.poll(droppedAfterASecond).toBeGreaterThan(dropped + 1)
  expect(owner.heard.filter(({ kind }) => kind === 'approval_held')).toEqual([])
  network.local.delivery.blocks = () => false
  const approvalNotices = () => owner.heard.filter(({ kind }) => kind.startsWith('approval')).map(({ data }) => data)
  network.clock.skip(HOUR_MS)
  await expect.poll(approvalNotices).toMatchObject([{ approval_id: id }, { approval_id: id, verdict: 'expired' }])
  await expect(owner.approve(id)).rejects.toMatchObject({ code: 'expired' })
  expect(await balance()).toBe('1000')
})

test('while a long proof is under way, the owner is answered', async () => {
  const { owner, hold } = await withHeldSpend({}, { chain: { proofMs: 600_000 } })
  const id = await hold()
  await owner.approve(id)
  const outcome = owner.outcome(id).catch(() => {})
  const others = Promise.all([owner.call('meta.status'), owner.pending()])
  expect(await Promise.race([outcome, others])).toMatchObject([{ result: { pending_payments: 1 } }, []])
})

test("an approval's round trip takes at most four commits", async () => {
  const { owner, agent } = await withHeldSpend()
  const { approval_id } = await agent.call('meta.configure', { key: 'per_tx_limit', value: 60 })
  await owner.pending()
  await Promise.all([owner.core.store.durable(), agent.core.store.durable()])
  let commits = 0
  for (const { store } of [owner.core, agent.core]) store.committing.on(() => commits++)
  await owner.approve(approval_id)
  expect(commits).toBeLessThanOrEqual(4)
})

test('the outcome of a request whose result is no longer kept is an error, not an endless wait', async () => {
  const { owner, agent, hold } = await withHeldSpend()
  const id = await hold()
  await owner.approve(id)
  await owner.outcome(id)
  agent.core.clock.aheadMs = 31 * DAY_MS
  agent.core.store.run('DELETE FROM jobs')
  await expect(owner.outcome(id)).rejects.toThrow('wallet.history')
})
