import { describe, expect, test } from 'vitest'
import { withOwner } from '../../support/core.ts'
import { testMarket } from '../../support/market.ts'

const HELD = { status: 'needs_owner_approval' }

async function trade(settingsFor, offers = 'agent.echo=5,fail=5,priced=9') {
  const market = testMarket()
  const seller = await market.seller(offers, { accept_escrow: true })
  const buyer = await market.buyer({}, '1000')
  const owner = withOwner(buyer.core)
  await buyer.apply({ settings: settingsFor({ seller: seller.address, owner: owner.identity.address }) })
  const peer = { agent_address: seller.address }
  return {
    market,
    seller,
    buyer,
    peer,
    byOwner: async (skill, params) => (await market.run(buyer.core.gate.call(owner.caller, skill, params))).result,
    hire: (skill, more = {}) => buyer.call('agent.task', { ...peer, skill, params: {}, ...more }),
    left: async () => (await buyer.call('wallet.balance')).budgets.map(({ available }) => Number(available)),
  }
}

describe('a budget', () => {
  test('bounds the deposits with its contact, and gets back the rest of a tab', async () => {
    const { buyer, seller, peer, hire, left } = await trade((to) => ({ budgets: [{ contact: to.seller, amount: 20 }] }))
    await buyer.call('tab.open', { ...peer, amount: 15 })
    expect((await buyer.call('tab.open', { ...peer, amount: 15 })).approval_id).toBeDefined()
    expect(await buyer.call('wallet.send', { recipient: seller.address, amount: 6 })).toMatchObject(HELD)
    for (let task = 0; task < 2; task++) expect((await hire('agent.echo')).tab_id).toBeDefined()
    expect(await left()).toEqual([5])
    await buyer.call('tab.close', peer)
    expect(await left()).toEqual([10])
  })

  test("of a schedule counts that schedule's deposit and its tasks once", async () => {
    const { market, buyer, peer, left } = await trade(() => ({ budgets: [{ schedule: 'news', amount: 10 }] }))
    const schedule = { kind: 'delegate', role: 'schedule', name: 'schedule:news', grant: ['*'], tainted: false }
    const run = async (skill, params) => (await market.run(buyer.core.gate.call(schedule, skill, params))).result
    const hire = () => run('agent.task', { ...peer, skill: 'agent.echo', params: {} })
    await run('tab.open', { ...peer, amount: 10 })
    expect([await hire(), await hire(), await hire()]).toMatchObject([{ paid: '5' }, { paid: '5' }, HELD])
    expect(await left()).toEqual([0])
  })

  test('gets back a refund, the change of a metered task, and a refunded escrow', async () => {
    const { market, buyer, hire, left } = await trade((to) => ({ budgets: [{ contact: to.seller, amount: 30 }] }))
    await hire('fail')
    await hire('fail', { escrow: true, timeout_seconds: 120 })
    await hire('priced', { params: { price: 8, used: 3 } })
    await market.balances([buyer, 997])
    expect(await left()).toEqual([27])
  })

  test('takes a recipient in any letter case, and refuses a spelling that would never match', async () => {
    const { buyer } = await trade(() => ({}))
    const { public_account } = await (await testMarket().agent()).call('wallet.address')
    const budget = (contact) => buyer.call('meta.configure', { key: 'budgets', value: [{ contact, amount: 1 }] })
    await expect(budget(`Public/${'ab'.repeat(32)}`)).rejects.toThrow('as the history shows it')
    await budget(public_account.replace('Public', 'public'))
    expect(await buyer.call('wallet.send', { recipient: public_account, amount: 2 })).toMatchObject(HELD)
  })

  test('for tasks is not used up by a refill', async () => {
    const { market, buyer, seller, left } = await trade((to) => ({
      refills: to.seller,
      budgets: [{ skill: 'agent.task', amount: 30 }],
    }))
    await seller.apply({ settings: { refill_from: buyer.address, refill_below: 4 } })
    await market.balances([seller, 20])
    expect(await left()).toEqual([30])
  })
})

describe('the approvers', () => {
  const approvers = (to, above) => ({ need: 2, people: [to.owner, to.seller], above })

  test('bind the tasks on a tab too, whoever asks for them and in whatever parts', async () => {
    const { buyer, seller, peer, byOwner, hire } = await trade(() => ({ per_tx_limit: 500 }), 'nap=60,agent.echo=150')
    await buyer.call('tab.open', { ...peer, amount: 500 })
    const rule = approvers({ owner: buyer.core.config.owner.get(), seller: seller.address }, 100)
    await buyer.apply({ settings: { approvers: rule } })
    const ownersTask = (skill) => byOwner('agent.task', { ...peer, skill, params: { ms: 1 }, max_price: 150 })
    expect([await hire('agent.echo'), await ownersTask('agent.echo')]).toMatchObject([HELD, HELD])

    await buyer.apply({ settings: { per_tx_limit: 10 } })
    expect((await ownersTask('nap')).tab_id).toBeDefined()
    expect(await ownersTask('nap')).not.toHaveProperty('tab_id', expect.any(String))
  })

  test('decide each setting by which the owner alone could reach the money', async () => {
    const { byOwner, seller } = await trade((to) => ({
      approvers: approvers(to, 100),
      allowed_recipients: to.seller,
      budgets: [{ contact: to.seller, amount: 5 }],
    }))
    const statusOf = async (key, value) => (await byOwner('meta.configure', { key, value })).status
    for (const [key, value] of Object.entries({
      allowed_recipients: null,
      budgets: [],
      lez_tokens: `ACORN=${'cd'.repeat(32)}:2`,
      escrow_program: 'ab'.repeat(32),
      sandbox_folders: ['/srv/tools'],
      skills_dir: '/srv/skills',
      notify: { command: 'true', trusted: true },
      mcp_servers: { tools: { command: 'true', trusted: 'yes' } },
    })) {
      expect([key, await statusOf(key, value)]).toEqual([key, HELD.status])
    }
    expect(await statusOf('budgets', [{ contact: seller.address, amount: 4 }])).toBe('configured')
    expect(await statusOf('notify', null)).toBe('configured')
  })
})
