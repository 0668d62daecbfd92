import fc from 'fast-check'
import { describe, expect, it } from 'vitest'
import * as z from 'zod'
import { MINUTE_MS } from '../../../src/base/async/clock.ts'
import { readSigned } from '../../../src/networks/embedded/chain/signed-transfers.ts'
import { fromHex, parseId, toHex } from '../../../src/networks/logos/wallet/ids.ts'
import { accountOf, messageHash, signMessage } from '../../../src/networks/logos/wallet/public/transaction.ts'
import { release05 } from '../../../src/networks/logos/wallet/releases/0.5.ts'
import { withOwner } from '../../support/core.ts'
import { testMarket } from '../../support/market.ts'

const PUBLIC = { public_payments: true }
const LIMITS = { per_tx_limit: 1e8, per_period_limit: 1e9 }

/** Both purses begin with `float`, and the buyer's with 100 more. Nobody has a note, so nobody could prove. */
async function trade(chain = {}, { float = 0, sellerSettings = PUBLIC } = {}) {
  const market = testMarket({ chain })
  const seller = await market.seller({ 'agent.echo': 5 }, sellerSettings)
  const buyer = await market.agent({ ...PUBLIC, ...LIMITS })
  const purseOf = async (agent) => parseId((await agent.call('wallet.address')).public_purse)
  await market.pass(1000)
  market.local.chain.mint(await purseOf(buyer), BigInt(float + 100))
  if (float > 0) market.local.chain.mint(await purseOf(seller), BigInt(float))
  await market.balances([buyer, float + 100], [seller, float])
  const sent = []
  const watch = (fate = () => ({})) => {
    market.local.chain.fate = (transaction) => {
      if (transaction.kind !== 'transfer') return {}
      sent.push(transaction)
      return fate()
    }
  }
  watch()
  const peer = { agent_address: seller.address }
  const hire = (who = buyer) => who.call('agent.task', { ...peer, skill: 'agent.echo', params: { text: 'hi' } })
  const proofs = () => sent.filter(({ from, to }) => from.note || to.note).length
  return { market, seller, buyer, peer, hire, sent, watch, proofs }
}

async function historySum(agent) {
  const lines = (await agent.call('wallet.history')).transactions.filter(({ state }) => state === 'executed')
  return lines.reduce(
    (sum, { direction, amount, fee }) => sum + (direction === 'in' ? Number(amount) : -amount - (fee ?? 0)),
    0,
  )
}

describe('a tab between two agents with public payments', () => {
  it.each([
    ['0.4', 0n, 0],
    ['0.5', 1n, 5_000_000],
  ])('opens and closes with no proof on lez_core %s', async (release, baseFee, float) => {
    const { market, seller, buyer, peer, hire, sent, proofs } = await trade(
      { release, baseFee, blockMs: 200 },
      { float },
    )
    await buyer.call('tab.open', { ...peer, amount: 40 })
    expect(sent).toHaveLength(1)
    for (let task = 0; task < 3; task++) expect(await hire()).toMatchObject({ state: 'completed' })
    expect(await seller.call('wallet.balance')).toMatchObject({ set_aside: '40' })
    await buyer.call('tab.close', peer)
    const fees = 2 * 371 * Number(baseFee)
    await market.balances([buyer, float + 85 - fees], [seller, float + 15 - fees])
    expect([sent.length, proofs()]).toEqual([4, 0])
    expect([await historySum(buyer), await historySum(seller)]).toEqual([float + 85 - fees, float + 15 - fees])
  })

  it('is paid in private if only one side has opted in, and the purse then funds the wallet', async () => {
    const { market, seller, buyer, peer, sent } = await trade({}, { sellerSettings: {} })
    await buyer.call('tab.open', { ...peer, amount: 40 })
    await market.balances([buyer, 60], [seller, 40])
    expect(sent.at(-1).to.note).toBeDefined()
    expect(await historySum(buyer)).toBe(60)
  })

  it('pays once when a transfer is late and its reply is lost, and nothing when it takes one back', async () => {
    const { market, seller, buyer, peer, sent, watch } = await trade()
    watch(() => ({ drop: sent.length <= 3 }))
    expect(await buyer.reply('tab.open', { ...peer, amount: 40 })).toMatchObject({ ok: false })
    await market.balances([buyer, 100], [seller, 0])
    watch(() => ({ loseReply: true, delayMs: 2000 }))
    await buyer.call('tab.open', { ...peer, amount: 40 })
    await market.balances([buyer, 60], [seller, 40])
  })

  it('pays nothing to an invoice whose account has been paid already', async () => {
    const { market, seller, buyer, peer, sent } = await trade()
    await buyer.call('meta.configure', { key: 'per_tx_limit', value: 1 })
    const owner = withOwner(buyer.core)
    await buyer.call('tab.open', { ...peer, amount: 40 })
    const account = seller.core.store.value(z.string(), "SELECT id FROM public_accounts WHERE state = 'awaited'")
    market.local.chain.mint(account, 40n)
    owner.approve(buyer.core.approvals.pending()[0].approval_id)
    await market.balances([buyer, 100], [seller, 40])
    expect(sent).toEqual([])
  })

  it('is found again, with the purse, by a buyer that has only its phrase and not the setting', async () => {
    const { market, seller, buyer, peer, hire } = await trade()
    await buyer.call('tab.open', { ...peer, amount: 40 })
    await hire()
    const restored = await buyer.restoreFromPhrase({})
    await restored.reply('tab.close', peer)
    await market.balances([restored, 95], [seller, 5])
    expect(await historySum(restored)).toBe(95)
  })

  it('is found again by a buyer that has only its phrase, though it has had another tab since', async () => {
    const { market, seller, buyer, peer, hire, watch } = await trade()
    await buyer.call('tab.open', { ...peer, amount: 40 })
    await hire()
    watch(() => ({ delayMs: 30_000 }))
    await buyer.call('tab.close', { ...peer, wait: false })
    await market.pass(5000)
    watch()
    const restored = await buyer.restoreFromPhrase(PUBLIC)
    await market.pass(MINUTE_MS)
    await restored.call('tab.open', { ...peer, amount: 1000, wait: false }).catch(() => {})
    await restored.reply('tab.close', peer)
    await restored.reply('tab.close', peer)
    await market.balances([restored, 95], [seller, 5])
  })

  it('gives the rest back when the seller has only its phrase', async () => {
    const { market, seller, buyer, peer, hire, proofs } = await trade()
    await buyer.call('tab.open', { ...peer, amount: 40 })
    await hire()
    const restored = await seller.restoreFromPhrase(PUBLIC)
    await buyer.reply('tab.close', peer)
    await market.pass(40 * MINUTE_MS)
    await market.balances([buyer, 95], [restored, 5])
    expect(proofs()).toBe(0)
  })
})

describe('a public transfer on LEZ v0.3', () => {
  // Upstream publishes this key for tests. The hashes were computed apart from this code, from the layout.
  const secret = fromHex('10a26a9aec7d34b82364eeae45c5294dbb0a764b000b94eeb9b58511dc487c4d')
  const [from, to] = [accountOf(secret), parseId('7wHg9sbJwc6h3NP1S9bekfAzB8CHifEcxKswCKUt3YQo')]
  const message = release05.publicMessages.transfer(undefined, { from, to, amount: 100n, payer: from, nonces: [0n] })

  it('has the known account, message and hash', async () => {
    const { wire, hash } = await signMessage(await message, [secret])
    expect([from, toHex(messageHash(await message)), hash, wire.length / 2]).toEqual([
      parseId('6iArKUXxhUJqS7kCaPNhwMWt3ro71PDyBj7jwAyE2VQV'),
      '0f8c8260c7c436c52772b3a48a3afcc34dfa0858f544229621948e0e087bc3e8',
      '1fdfa277525ca739ae39de18f98f7367bd77d28ef13c3cb2cb6c85771a7d1f92',
      371,
    ])
  })

  it('is refused by the embedded chain with any byte changed', async () => {
    const wire = fromHex((await signMessage(await message, [secret])).wire)
    const property = fc.asyncProperty(fc.nat(wire.length - 1), fc.integer({ min: 1, max: 255 }), async (at, bits) => {
      const changed = Buffer.from(wire)
      changed[at] ^= bits
      expect(await readSigned(changed, '0.5')).toBeUndefined()
    })
    await fc.assert(property, { seed: 1, numRuns: 40 })
  })
})
