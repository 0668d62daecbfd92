import { describe, expect, it } from 'vitest'
import { Emitter } from '../../../src/base/async/emitter.ts'
import { operator } from '../../support/core.ts'
import { testEconomy } from '../../support/money.ts'

/** A rail with a coin for fees and one token, on which every payment lands at once for a fee of 2. */
function coinRail() {
  const events = new Emitter()
  const balances = { COIN: 100n, TOK: 1000n }
  const turn = {
    look: async () => {},
    tend: async () => false,
    endIfMade: async () => {},
    async send({ key, asset, amount }) {
      balances[asset] -= amount
      balances.COIN -= 2n
      events.emit({ type: 'landed', key, cost: { amount, fee: 2n } })
    },
  }
  return {
    asset: 'COIN',
    assets: () => [
      { symbol: 'COIN', decimals: 0 },
      { symbol: 'TOK', decimals: 2 },
    ],
    events,
    open: async () => turn,
    head: () => undefined,
    funds: (asset) => ({ total: balances[asset], setAside: 0n }),
    underWay: () => undefined,
    predatesLoss: () => false,
    invoice: (label) => ({ label }),
    referenceOf: ({ label }) => label,
    setAside: () => {},
    payment: (invoice) => invoice,
    check: () => undefined,
    isPayment: () => true,
    estimate: () => ({ maxFee: 3n }),
  }
}

async function setUp(asset_limits) {
  const economy = testEconomy()
  const rail = coinRail()
  const extend = (_core, payments) => payments.addRail(rail)
  const agent = await economy.agent({ notes: [100], extend, settings: { asset_limits } })
  const terms = { recipient: 'someone', purpose: 'a test', caller: operator }
  async function pay(key, amount, asset = 'TOK') {
    agent.payments.pay({ key, invoice: { key }, amount, asset, ...terms })
    await economy.clock.advance(100)
    return agent.payments.find(key)
  }
  const reasonFor = ({ approvalId }) => agent.core.approvals.find(approvalId).approval.reason
  return { economy, rail, agent, terms, pay, reasonFor }
}

describe('several rails', () => {
  it('holds every spend of an asset that has no limits, and one whose fee is in such an asset', async () => {
    const { agent, pay, reasonFor } = await setUp({ coin: { per_tx: 50 } })
    expect(reasonFor(await pay('a', 1n))).toBe('0.01 TOK is over the per-transaction limit of 0 TOK.')
    agent.core.settings.apply({ asset_limits: '{"TOK": {"per_tx": "5 TOK"}}' })
    expect(reasonFor(await pay('b', 1n))).toBe('3 COIN is over the per-transaction limit of 0 COIN.')
  })

  it('counts the amount and the fee each in its own asset, and leaves the limits of LEZ alone', async () => {
    const { agent, pay, reasonFor } = await setUp({ TOK: { per_tx: '5 TOK' }, COIN: { per_tx: 3, per_period: 6 } })
    expect([(await pay('a', 100n)).state, (await pay('b', 100n)).state]).toEqual(['executed', 'executed'])
    expect(reasonFor(await pay('c', 301n))).toMatch(/^3.01 TOK is over the 3 TOK that is left/)
    expect(reasonFor(await pay('d', 1n))).toMatch(/^3 COIN is over the 2 COIN that is left/)
    expect(await agent.status()).toMatchObject({ spent_in_period: '0', available: '100' })
    expect((await agent.history())[2]).toMatchObject({ amount: '100', asset: 'TOK', fee: '2', fee_asset: 'COIN' })
  })

  it('pays on one rail while another waits', async () => {
    const { economy, agent, terms, pay } = await setUp({ COIN: { per_tx: 50 } })
    const invoice = (await economy.agent()).rail.invoice('a')
    economy.watch(() => ({ drop: true }))
    agent.payments.pay({ key: 'slow', invoice, amount: 1n, ...terms })
    expect([(await pay('quick', 1n, 'COIN')).state, agent.payments.find('slow').state]).toEqual(['executed', 'pending'])
  })

  it('takes only the asset of an invoice as its payment', async () => {
    const { rail, agent } = await setUp({})
    const { invoicing } = agent.payments
    const reference = rail.referenceOf(invoicing.invoice('sale', 'a buyer', 'a task', 'TOK'))
    const income = { amount: 7n, description: 'a transfer', reference, isWhole: true }
    rail.events.emit({ type: 'income', income })
    expect(invoicing.received('sale')).toBeUndefined()
    rail.events.emit({ type: 'income', income: { ...income, asset: 'TOK' } })
    expect(invoicing.received('sale')).toBe(7n)
  })

  it('lets anyone lower or drop the limits of an asset, and only the owner raise them', async () => {
    const { agent } = await setUp({ TOK: { per_tx: 5, per_period: 9 } })
    const setting = agent.core.settings.get('asset_limits')
    const changes = [{}, { tok: { per_tx: 5 } }, { TOK: { per_tx: 6, per_period: 9 } }, { COIN: { per_tx: 1 } }]
    expect(changes.map((next) => setting.loosenedBy(setting.parse(next)))).toEqual([false, false, true, true])
  })
})
