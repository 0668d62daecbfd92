import { describe, expect, it } from 'vitest'
import { parseId } from '../../../src/networks/logos/wallet/ids.ts'
import { Sequencer } from '../../../src/networks/logos/wallet/sequencer.ts'
import { testMarket } from '../../support/market.ts'
import { issueToken } from '../../support/tokens.ts'

async function setUp() {
  const market = testMarket({ chain: { release: '0.4' } })
  const seller = await market.seller('agent.echo=5,fail=5')
  const issue = () => issueToken(new Sequencer(seller.network.sequencer), () => market.clock.advance(100))
  const issuer = await issue()
  seller.core.settings.apply({ lez_tokens: issuer.listing })
  seller.core.settings.apply({ acorn_prices: 'agent.echo=1.5 ACORN,fail=2 ACORN' })
  const tokenOf = async (agent) => (await agent.call('token.balance')).balances[0]
  async function buyerOf({ listing, pay }) {
    const buyer = await market.buyer({ lez_tokens: listing, asset_limits: { ACORN: { per_tx: 500 } } })
    await pay({ holding: parseId((await tokenOf(buyer)).holding) }, 1000n)
    return buyer
  }
  const order = (skill, max_price) => ({ agent_address: seller.address, skill, params: { text: 'hi' }, max_price })
  return { market, seller, issuer, issue, buyerOf, order, tokenOf }
}

describe('a task with a price in a token', () => {
  it('is paid in it, with a receipt that says so, and is refunded in it', async () => {
    const { market, seller, issuer, buyerOf, order, tokenOf } = await setUp()
    const buyer = await buyerOf(issuer)
    expect(await buyer.reply('agent.task', order('agent.echo', '1 ACORN'))).toMatchObject({ code: 'limit_exceeded' })
    const done = await buyer.call('agent.task', order('agent.echo', '2 acorn'))
    expect(done).toMatchObject({ state: 'completed', asset: 'ACORN', receipt: { amount: '150', asset: 'ACORN' } })
    const { task_id } = await buyer.call('agent.task', order('fail', '2 ACORN'))
    await market.until(async () => (await buyer.status(task_id)).refund?.state === 'received')
    expect((await buyer.status(task_id)).refund.amount).toBe('200')
    // The seller's own wallet may see the refund land later than the buyer's.
    await market.until(async () => (await tokenOf(seller)).balance === '150')
    expect([await tokenOf(buyer), await tokenOf(seller)]).toMatchObject([
      { balance: '850', set_aside: '0' },
      { balance: '150', set_aside: '0' },
    ])
    expect([await buyer.balance(), await seller.balance()]).toEqual([100, 0])
  })

  it('is refused, with nothing paid, if the two agents list different tokens under its symbol', async () => {
    const { issue, buyerOf, order, tokenOf } = await setUp()
    const buyer = await buyerOf(await issue())
    const task = await buyer.call('agent.task', order('agent.echo', '2 ACORN'))
    expect(task).toMatchObject({ state: 'rejected', error: expect.stringContaining('different tokens') })
    expect((await tokenOf(buyer)).balance).toBe('1000')
  })
})
