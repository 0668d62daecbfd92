import { describe, expect, it } from 'vitest'
import { HOUR_MS, MINUTE_MS } from '../../../src/base/async/clock.ts'
import { testMarket } from '../../support/market.ts'
import { tabMarket } from '../../support/tabs.ts'

/** Resets the chain, and has each agent start over on it with 20. */
async function startOver(market, ...agents) {
  market.local.chain.reset()
  for (const agent of agents) {
    await agent.call('wallet.rescan')
    await agent.call('wallet.fund', { amount: 20 })
  }
  await market.pass(2 * HOUR_MS)
  for (const agent of agents) {
    expect(await agent.call('wallet.balance')).toMatchObject({ balance: '20', available: '20', owed_to_us: '0' })
    const [{ received, paid }] = (await agent.call('wallet.history', { totals: true })).totals
    expect(BigInt(received) - BigInt(paid)).toBe(20n)
    expect(agent.notices.filter(({ kind }) => /^refund_/.test(kind))).toEqual([])
    expect((await agent.call('meta.doctor')).findings.filter(({ check }) => check === 'refunds')).toEqual([])
  }
}

describe('after a chain reset', () => {
  it('a tab, a paid task and a refund on its way end as void, and none is paid out of new money', async () => {
    const { market, buyer, seller, open, tab } = await tabMarket({}, {})
    const hire = (skill) => buyer.call('agent.task', { agent_address: seller.address, skill, params: {}, wait: false })
    const running = await hire('hang')
    await market.until(async () => (await seller.status(running.task_id).catch(() => ({}))).state === 'working')
    seller.core.config.paused.set(true)
    const failed = await hire('fail')
    await market.until(async () => (await buyer.status(failed.task_id)).refund?.state === 'owed')
    await open(30)
    const onTab = await hire('hang')
    await market.pass(1000)
    seller.notices.length = 0
    const stopListening = seller.core.notices.on(() => seller.core.config.paused.set(false))
    await startOver(market, seller, buyer)
    stopListening()

    for (const { task_id } of [running, failed]) {
      expect(await buyer.status(task_id)).toMatchObject({ state: 'failed', refund: { state: 'void' } })
      expect(await seller.status(task_id)).toMatchObject({ state: 'failed', payment: { state: 'void' } })
    }
    expect((await buyer.status(onTab.task_id)).state).toBe('failed')
    const ended = { state: 'closed', void: true, owed: '0', returned: '0' }
    expect([await tab(), (await seller.call('tab.list', { role: 'seller' })).tabs[0]]).toMatchObject([ended, ended])
    expect(seller.notices.map(({ text }) => text).join()).toContain('tabs: 1, tasks: 3')
    await open(10)
    expect(
      await buyer.call('agent.task', { agent_address: seller.address, skill: 'agent.echo', params: { text: 'hi' } }),
    ).toMatchObject({ state: 'completed' })
  })

  it('a deposit in escrow is given up by both sides', async () => {
    const market = testMarket()
    const [seller, buyer] = [await market.seller('hang=5', { accept_escrow: true }), await market.buyer()]
    const order = { agent_address: seller.address, skill: 'hang', params: {}, escrow: true, wait: false }
    const { task_id } = await buyer.call('agent.task', order)
    await market.until(async () => (await seller.status(task_id).catch(() => ({}))).state === 'working')
    await market.pass(MINUTE_MS / 10)
    await startOver(market, buyer, seller)
    expect(await buyer.status(task_id)).toMatchObject({ state: 'failed', refund: { state: 'void' } })
    expect(buyer.notices.map(({ text }) => text).join()).toContain('escrow deposits: 1')
  })
})
