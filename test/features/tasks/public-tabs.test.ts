import fc from 'fast-check'
import { describe, expect, it, onTestFinished, vi } from 'vitest'
import * as z from 'zod'
import { MINUTE_MS } from '../../../src/base/async/clock.ts'
import {
  DEPOSIT_REQUEST_FRAME,
  signOnTab,
  TAB_BALANCE_FRAME,
} from '../../../src/features/tasks/protocol/tab-extension.ts'
import { readSigned } from '../../../src/networks/embedded/chain/signed-transfers.ts'
import { fromHex, parseId, toHex } from '../../../src/networks/logos/wallet/ids.ts'
import { chainNameOf } from '../../../src/networks/logos/wallet/public/chain-name.ts'
import { markedPaymentFinder } from '../../../src/networks/logos/wallet/public/payments-in-blocks.ts'
import { PublicLezRail } from '../../../src/networks/logos/wallet/public/public-rail.ts'
import { accountOf, messageHash, signMessage } from '../../../src/networks/logos/wallet/public/transaction.ts'
import { release04 } from '../../../src/networks/logos/wallet/releases/0.4.ts'
import { release05 } from '../../../src/networks/logos/wallet/releases/0.5.ts'
import { Sequencer } from '../../../src/networks/logos/wallet/sequencer.ts'
import { TIMINGS } from '../../../src/networks/timings.ts'
import { withOwner } from '../../support/core.ts'
import { testMarket } from '../../support/market.ts'

const PUBLIC = { public_payments: true }
/** A transfer with two signatures, and what a seller allows for one. */
const [TRANSFER_BYTES, MOST_BYTES] = [483, 512]
const FLOAT = 5_000_000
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
    ['0.5', 1n, FLOAT],
  ])('opens and closes with no proof on lez_core %s', async (release, baseFee, float) => {
    const { market, seller, buyer, peer, hire, sent, proofs } = await trade(
      { release, baseFee, blockMs: 200 },
      { float },
    )
    const sellersFees = 2 * MOST_BYTES * Number(baseFee)
    const amount = 4000 * Number(baseFee) + 40
    const tab = await buyer.call('tab.open', { ...peer, amount })
    expect([sent.length, Number(tab.available), Number(tab.fees ?? 0)]).toEqual([1, amount - sellersFees, sellersFees])
    for (let task = 0; task < 3; task++) expect(await hire()).toMatchObject({ state: 'completed' })
    expect(await seller.call('wallet.balance')).toMatchObject({ set_aside: String(amount) })
    await buyer.call('tab.close', peer)
    const fees = 2 * TRANSFER_BYTES * Number(baseFee)
    const [buyers, sellers] = [float + 85 - fees - sellersFees, float + 15 - fees + sellersFees]
    await market.balances([buyer, buyers], [seller, sellers])
    expect([sent.length, proofs()]).toEqual([4, 0])
    expect([await historySum(buyer), await historySum(seller)]).toEqual([buyers, sellers])
  })

  it("opens within seconds of the account's registration, though a transaction may take minutes", async () => {
    const waiting = vi.spyOn(TIMINGS.local, 'inclusionWaitMs', 'get').mockReturnValue(TIMINGS.logos.inclusionWaitMs)
    onTestFinished(() => waiting.mockRestore())
    const { market, buyer, peer } = await trade({ release: '0.4', blockMs: 1000 })
    const startedMs = market.clock.now()
    expect(await buyer.call('tab.open', { ...peer, amount: 40 })).toMatchObject({ state: 'open' })
    expect(market.clock.now() - startedMs).toBeLessThan(15_000)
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

  it('takes back a dropped deposit instead of sending it again, once a copy has used up the period', async () => {
    const { market, seller, buyer, peer, sent, watch } = await trade()
    await buyer.call('wallet.fund', { amount: 40 })
    await buyer.call('meta.configure', { key: 'per_period_limit', value: 50 })
    await market.balances([buyer, 140])
    watch(() => ({ drop: true }))
    void buyer.begin('tab.open', { ...peer, amount: 30 }).catch(() => {})
    await market.until(() => sent.length > 0, 1)
    const copy = await buyer.restoreFromPhrase({})
    watch()
    const { npk, vpk } = await seller.call('wallet.address')
    const payment = { recipient: `${npk}:${vpk}`, amount: 40 }
    await market.run(copy.core.gate.call(withOwner(copy.core).caller, 'wallet.send', payment))
    await copy.stop()

    const original = await buyer.restart()
    await market.until(async () => (await original.begin('meta.status')).pending_payments === 0)
    expect((await original.call('wallet.history')).transactions).toContainEqual(
      expect.objectContaining({ amount: '30', state: 'failed' }),
    )
    await market.balances([original, 100], [seller, 40])
  })

  it('costs the seller nothing when it is opened and closed again and again, and is refused below its fees', async () => {
    const { market, seller, buyer, peer } = await trade({ baseFee: 1n }, { float: FLOAT })
    expect((await buyer.reply('tab.open', { ...peer, amount: 2 * MOST_BYTES })).error).toContain("the chain's fees")
    for (const amount of [2 * MOST_BYTES + 1, 5000]) {
      await buyer.call('tab.open', { ...peer, amount })
      const statement = structuredClone(await buyer.call('tab.statement', peer))
      expect(statement.slips).toMatchObject([{ amount: String(amount), fee: String(2 * MOST_BYTES) }])
      statement.slips[0].fee = '1'
      expect((await buyer.reply('tab.verify', { statement })).code).toBe('forbidden')
      expect(await buyer.call('tab.close', peer)).toMatchObject({ state: 'closed', owed: '0' })
    }
    // The first rest, of 1, is not worth the fee of moving it to the purse.
    const buyers = FLOAT + 100 - 4 * MOST_BYTES - 3 * TRANSFER_BYTES - 1
    await market.balances([buyer, buyers], [seller, FLOAT + 4 * (MOST_BYTES - TRANSFER_BYTES)])
    expect(await historySum(buyer)).toBe(buyers)
  })

  it('is not paid if the seller asks for more than the fees can be', async () => {
    const { buyer, peer, sent } = await trade({ baseFee: 1n }, { float: FLOAT })
    const spy = vi.spyOn(PublicLezRail.prototype, 'depositTerms')
    onTestFinished(() => spy.mockRestore())
    spy.mockImplementationOnce((payTo) => ({ payTo, fee: 3000n }))
    expect([(await buyer.reply('tab.open', { ...peer, amount: 5000 })).code, sent]).toEqual(['limit_exceeded', []])
  })

  it.each(['before', 'during'])('counts a deposit whose account a stranger pays %s the payment', async (when) => {
    const { market, seller, buyer, peer, hire, sent, watch } = await trade({ release: '0.4' })
    watch(() => ({ delayMs: 1000 }))
    const accountOfInvoice = () =>
      seller.core.store.value(z.string(), "SELECT id FROM public_accounts WHERE state = 'issued'")
    // The buyer would pay as soon as it had the invoice.
    if (when === 'before') market.local.delivery.blocks = (from) => from === seller.address && accountOfInvoice()
    await buyer.call('tab.open', { ...peer, amount: 40, wait: false })
    await market.until(() => accountOfInvoice() && (when === 'before' || sent.length > 0), 5)
    expect(sent).toHaveLength(when === 'before' ? 0 : 1)
    market.local.chain.mint(accountOfInvoice(), 1n)
    market.local.delivery.blocks = () => false
    expect(await seller.balance()).toBe(0)
    await market.balances([buyer, 60], [seller, 41])
    expect(await hire()).toMatchObject({ state: 'completed', tab_id: expect.any(String) })
    await buyer.call('tab.close', peer)
    await market.balances([buyer, 96], [seller, 5])
  })

  it('is seen to be paid though strangers have sent balances and asked for invoices meanwhile', async () => {
    const { market, seller: lost, buyer, peer, hire, sent, watch } = await trade()
    const [seller, stranger] = [await lost.backUp()(), await market.outsider()]
    watch(() => ({ delayMs: 4000 }))
    await buyer.call('tab.open', { ...peer, amount: 40, wait: false })
    await market.until(() => sent.length > 0, 5)
    const ids = Array.from({ length: 70 }, (_, index) => String(index).padStart(32, '0'))
    const refundTo = stranger.payments.invoicing.invoice('back', seller.address, 'a rest')
    const request = { network: 'local', asset: 'LEZ', amount: '1', refundTo }
    for (const nonce of ids) stranger.channel.send(seller.address, DEPOSIT_REQUEST_FRAME, { ...request, nonce })
    const sign = (fields) => signOnTab(stranger.core.identity, 'slip', {}, fields)
    const slips = ids.map((depositId) => sign({ depositId, amount: '1', refundDigest: 'a'.repeat(64), issuedAtMs: 0 }))
    const balance = sign({ deposited: '1', total: '0', isClosed: true })
    stranger.channel.send(seller.address, TAB_BALANCE_FRAME, { tabId: ids[0], balance, slips })
    const invoices = (kind) => seller.core.store.count('SELECT count(*) FROM invoices WHERE key LIKE ?', `${kind}:%`)
    await market.until(() => invoices('tab') > ids.length)
    expect(await seller.balance()).toBe(0)
    await market.balances([buyer, 60], [seller, 40])
    expect(invoices('tab-refund')).toBe(0)
    expect(await hire()).toMatchObject({ state: 'completed', tab_id: expect.any(String) })
  })

  it('cannot have its deposit paid again on the chain after a reset', async () => {
    const { market, buyer, peer, sent } = await trade()
    const { chain } = market.local
    await buyer.call('tab.open', { ...peer, amount: 40 })
    chain.reset()
    await market.run(buyer.core.gate.call(withOwner(buyer.core).caller, 'wallet.rescan', {}))
    chain.mint(parseId((await buyer.call('wallet.address')).public_purse), 100n)
    await new Sequencer(chain.sequencer).send(sent[0].wire)
    expect(await buyer.balance()).toBe(100)
  })

  it('is closed at once by a buyer that has opted in since it was opened', async () => {
    const { market, seller, peer } = await trade()
    const buyer = await market.buyer()
    await buyer.call('tab.open', { ...peer, amount: 40 })
    buyer.core.settings.apply(PUBLIC)
    await buyer.balance()
    expect(await buyer.call('tab.close', { ...peer, wait_seconds: 60 })).toMatchObject({ state: 'closed' })
    await market.balances([buyer, 100], [seller, 0])
  })

  it.each([
    ['0.4', 0n, 0],
    ['0.5', 1n, FLOAT],
  ])('has its deposit found from the phrase and the chain alone on lez_core %s', async (release, baseFee, float) => {
    const { market, seller, buyer, peer } = await trade({ release, baseFee }, { float })
    const amount = 4000 * Number(baseFee) + 40
    await buyer.call('tab.open', { ...peer, amount })
    await buyer.stop()
    const restored = await seller.restoreFromPhrase({})
    const inPurse = float + amount - TRANSFER_BYTES * Number(baseFee)
    await market.balances([restored, inPurse])
    expect(restored.core.store.value(z.string(), "SELECT balance FROM public_accounts WHERE state = 'purse'")).toBe(
      String(inPurse),
    )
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

  it('has its rest found by a buyer that has only its phrase, and hears no more from the seller', async () => {
    const { market, seller, buyer, peer, hire, sent, watch } = await trade()
    await buyer.call('tab.open', { ...peer, amount: 40 })
    await hire()
    watch(() => ({ delayMs: sent.length === 3 ? 30_000 : 0 }))
    await buyer.call('tab.close', { ...peer, wait: false })
    await market.until(() => sent.length === 3)
    await seller.stop()
    const restored = await buyer.restoreFromPhrase({})
    expect(await restored.balance()).toBe(60)
    await market.balances([restored, 95])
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

it.each([
  ['0.4', release04],
  ['0.5', release05],
])('finds a marked payment among any bytes of a block on lez_core %s', async (_, release) => {
  const sequencer = { programs: async () => ({ authenticated_transfer: '07'.repeat(32) }) }
  const secrets = [1, 2, 3].map((byte) => Buffer.alloc(32, byte))
  const [from, marker, to] = secrets.map(accountOf)
  const parts = { from, to, amount: 9n, payer: from, nonces: [5n, 0n] }
  const { wire } = await signMessage(await release.publicMessages.transfer(sequencer, parts), secrets.slice(0, 2))
  const paymentsIn = await markedPaymentFinder(release, sequencer)
  const property = fc.property(fc.uint8Array(), fc.nat(wire.length / 2 - 1), (noise, cut) => {
    const torn = Buffer.concat([noise, fromHex(wire).subarray(0, cut)])
    expect(paymentsIn(torn)).toEqual([])
    expect(paymentsIn(Buffer.concat([torn, fromHex(wire), noise]))).toContainEqual({ to, marker })
  })
  fc.assert(property, { seed: 1, numRuns: 100 })
})

it('names a chain by its first block that has a time, since the one before is the same after each reset', async () => {
  const blocks = [{ hash: 'genesis', timeMs: 0 }]
  const sequencer = { header: async (height) => blocks[height - 1] }
  await expect(chainNameOf(sequencer)).rejects.toThrow('no blocks yet')
  blocks.push({ hash: 'second', timeMs: 5 })
  expect(await chainNameOf(sequencer)).toBe('second')
})
