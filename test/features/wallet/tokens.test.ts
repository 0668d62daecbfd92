import { randomBytes } from 'node:crypto'
import fc from 'fast-check'
import { describe, expect, it } from 'vitest'
import { tokenListSchemaFor } from '../../../src/features/wallet/tokens/settings.ts'
import { fromHex, parseId, publicName, toHex } from '../../../src/networks/logos/wallet/ids.ts'
import { accountOf, signMessage } from '../../../src/networks/logos/wallet/public/transaction.ts'
import { Sequencer } from '../../../src/networks/logos/wallet/sequencer.ts'
import { openingMessage, transferMessage, transfersIn } from '../../../src/networks/logos/wallet/tokens/layout.ts'
import { referenceFor } from '../../../src/networks/logos/wallet/tokens/parts.ts'
import { evmAgents } from '../../support/evm/agents.ts'
import { standInChain } from '../../support/evm/rails.ts'
import { testEconomy } from '../../support/money.ts'
import { issueToken } from '../../support/tokens.ts'

const LIMITS = { ACORN: { per_tx: '500', per_period: '800' } }
const tokenOf = async (agent) => (await agent.call('token.balance')).balances[0]
const balanceOf = async (agent) => (await tokenOf(agent)).balance
const railOf = (agent) => agent.payments.wallets.of('ACORN').rail

/** A payer with 10 ACORN, which may send 5 at a time and 8 in a day, and a payee. */
async function setUp(options = {}) {
  const economy = testEconomy({ release: '0.4' })
  const sequencer = new Sequencer(economy.chain.sequencer)
  const wait = () => economy.clock.advance(100)
  const issuer = await issueToken(sequencer, wait)
  const settings = { lez_tokens: issuer.listing, asset_limits: LIMITS }
  const [payer, payee] = [await economy.agent({ settings, ...options }), await economy.agent({ settings })]
  await Promise.all([payer, payee].map(tokenOf))
  await issuer.pay(railOf(payer), 1000n)
  const send = (from, amount, more = {}) =>
    economy.clock.until(from.reply('token.send', { recipient: payee.address, amount, ...more }))
  return { ...economy, sequencer, wait, issuer, settings, payer, payee, send }
}

describe('a listed token', () => {
  it('is sent to an agent or a holding, within its own limits, and shows in both histories', async () => {
    const { payer, payee, send, clock } = await setUp()
    expect((await send(payer, '4.5 acorn')).result).toMatchObject({ status: 'executed', amount: '450', asset: 'ACORN' })
    const recipient = (await tokenOf(payee)).holding
    expect((await send(payer, 100, { recipient, asset: 'ACORN' })).result).toMatchObject({ status: 'executed' })
    const held = (await send(payer, '3 ACORN')).result
    expect(held).toMatchObject({ status: 'needs_owner_approval', limit: '800' })
    expect(await tokenOf(payer)).toMatchObject({ balance: '450', allowance_left: '250' })
    payer.owner.approve(held.approval_id)
    await clock.until(payer.outcome(held.approval_id))
    await clock.advance(1000)
    expect([await balanceOf(payer), await balanceOf(payee), await payer.balance()]).toEqual(['150', '850', '0'])
    expect((await payee.history()).at(-1)).toMatchObject({ amount: '450', asset: 'ACORN', from: payer.address })
    expect((await payer.history()).map(({ amount }) => amount)).toEqual(['300', '100', '450', '1000'])
  })

  it('is not sent where it would be lost, or to an agent that does not list it', async () => {
    const { payer, issuer, send, agent, watch } = await setUp()
    const stranger = await agent()
    const submitted = watch()
    const errorOf = async (...args) => (await send(payer, ...args)).error
    for (const id of [issuer.token.definition, '11'.repeat(32), payer.rail.profile().deposit])
      expect(await errorOf('1 ACORN', { recipient: publicName(id) })).toContain('is not a holding of ACORN')
    expect(await errorOf('1 ACORN', { recipient: stranger.address })).toContain('does not hold ACORN')
    expect(await errorOf('1 ACORN', { recipient: payer.address })).toContain('own wallet')
    expect(await errorOf('0.001 ACORN')).toContain('finer than')
    expect(await errorOf('1 LEZ')).toContain('LEZ is not in lez_tokens')
    expect(await errorOf('11 ACORN')).toContain('10 ACORN is available')
    expect([submitted.length, (await stranger.reply('token.balance')).ok]).toEqual([0, false])
  })

  it.each(['backup', 'phrase'])('is paid once under a key after a restore from the %s', async (from) => {
    const { payer, payee, send, settings } = await setUp({ onDisk: true })
    await balanceOf(payer)
    const restore = from === 'backup' ? payer.backUp() : () => payer.fromPhrase(settings)
    await send(payer, '4 ACORN', { idempotency_key: 'rent' })
    await send(payer, '1 ACORN', { idempotency_key: 'tip' })
    const restored = await restore()
    expect(await tokenOf(restored)).toMatchObject({ balance: '500', allowance_left: '300' })
    expect((await send(restored, '2 ACORN', { idempotency_key: 'tip' })).error).toContain('used before a restore')
    const again = await restored.reply(
      'token.send',
      { recipient: payee.address, amount: '4 ACORN', idempotency_key: 'rent' },
      {},
      restored.owner.caller,
    )
    expect([again.result.status, await balanceOf(payee)]).toEqual(['executed', '500'])
  })

  it("is paid once when a lost home's transaction lands after the restored one has sent its own", async () => {
    const { payer, payee, send, watch, clock } = await setUp({ onDisk: true })
    await balanceOf(payer)
    const restore = payer.backUp()
    const submitted = watch((index) => (index === 0 ? { delayMs: 60_000 } : undefined))
    void payer.reply('token.send', { recipient: payee.address, amount: '4 ACORN', idempotency_key: 'rent' })
    while (submitted.length === 0) await clock.advance(10)
    const restored = await restore()
    await send(restored, '1 ACORN')
    expect((await send(restored, '4 ACORN', { idempotency_key: 'rent' })).result.status).toBe('executed')
    await clock.advance(120_000)
    expect([await balanceOf(restored), await balanceOf(payee)]).toEqual(['500', '500'])
  })

  it("does not take a lost home's payment of another sum under the same key for its own", async () => {
    const { payer, payee, send, watch, clock } = await setUp({ onDisk: true })
    await balanceOf(payer)
    const restore = payer.backUp()
    const submitted = watch(() => ({ delayMs: 1000 }))
    void payer.reply('token.send', { recipient: payee.address, amount: '1 ACORN', idempotency_key: 'rent' })
    while (submitted.length === 0) await clock.advance(10)
    const reply = await send(await restore(), '4 ACORN', { idempotency_key: 'rent' })
    expect([reply.code, submitted.length, await balanceOf(payee)]).toEqual(['conflict', 2, '100'])
  })

  it('knows after a restore from the phrase what was paid for an invoice, though it has spent since', async () => {
    const { payer, issuer, send, settings } = await setUp({ onDisk: true })
    await issuer.pay(payer.payments.invoicing.invoice('sale', 'a buyer', 'a sale', 'ACORN'), 70n)
    await send(payer, '1 ACORN')
    const restored = await payer.fromPhrase(settings)
    await balanceOf(restored)
    const { invoicing } = restored.payments
    invoicing.invoice('sale', 'a buyer', 'a sale', 'ACORN')
    invoicing.matchEarlierPayment('sale')
    expect(invoicing.received('sale')).toBe(70n)
  })

  it('is not moved by a transfer that someone brings from the chain before a reset', async () => {
    const { payer, issuer, sequencer, chain, wait, watch, clock } = await setUp()
    const submitted = watch()
    await clock.until(payer.reply('token.send', { recipient: publicName(issuer.supply), amount: '4 ACORN' }))
    const { wire } = submitted.find(({ accounts }) => accounts[1] === issuer.supply)
    chain.reset()
    await issueToken(sequencer, wait, issuer.keys)
    await clock.until(payer.payments.wallets.of('ACORN').queue.rescan())
    await issuer.pay(railOf(payer), 1000n)
    await sequencer.send(wire)
    await wait()
    expect(await balanceOf(payer)).toBe('1000')
  })

  it("counts neither a stranger's use of a reference, nor a transfer's bytes in another call, as a payment", async () => {
    const { payee, issuer, sequencer } = await setUp()
    const { invoicing } = payee.payments
    const { holding, marker } = invoicing.invoice('sale', 'a buyer', 'a sale', 'ACORN')
    const reference = referenceFor(marker)
    await issuer.pay({ holding, reference }, 1n)
    const forged = transferMessage(issuer.program, { from: issuer.supply, to: holding, amount: 70n, reference }, [0n])
    const bytes = `${(await signMessage(forged, [fromHex(marker)])).wire}000000`
    const key = randomBytes(32)
    const carrier = openingMessage(issuer.program, issuer.token.definition, accountOf(key), [0n]).slice(0, -16)
    const words = Buffer.alloc(4)
    words.writeUInt32LE(1 + bytes.length / 8)
    const { wire, hash } = await signMessage(`${carrier}${toHex(words)}03000000${bytes}`, [key])
    await sequencer.send(wire)
    await issuer.pay({ holding }, 2n)
    expect([await sequencer.isIncluded(hash), await balanceOf(payee)]).toEqual([true, '3'])
    expect(invoicing.received('sale')).toBeUndefined()
    await issuer.pay({ holding, marker }, 70n)
    expect(await tokenOf(payee)).toMatchObject({ balance: '73', set_aside: '70' })
  })

  it('cannot be moved by a program call, but for one that brings it into the holding', async () => {
    const { agent, clock } = await setUp()
    const [maker, other] = [await agent(), await agent()]
    const call = (accounts, variant, ...fields) =>
      clock.until(maker.reply('program.call', { program_id: 'token', accounts, instruction: { variant, fields } }))
    await call(['self:1', 'self'], 1, { type: 'string', value: 'Oak' }, { type: 'u128', value: 500 })
    const lez_tokens = `OAK=${publicName(maker.rail.profile().claimable[1])}:0`
    for (const { core } of [maker, other]) core.settings.apply({ lez_tokens })
    const [own, others] = [(await tokenOf(maker)).holding, (await tokenOf(other)).holding]
    await clock.advance(1000)
    const amount = { type: 'u128', value: 200 }
    expect(await call(['self', others], 0, amount)).toMatchObject({ code: 'forbidden' })
    expect(await call(['self:1', others], 5, amount)).toMatchObject({ code: 'forbidden' })
    expect(await call(['self', own], 0, amount)).toMatchObject({ ok: true })
    expect(await call([own, others], 0, amount)).toMatchObject({ ok: false })
    expect([await balanceOf(maker), await balanceOf(other)]).toEqual(['200', '0'])
  })

  it('keeps its symbol once it has been held, and can be mended until then', async () => {
    const { payer, agent, issuer } = await setUp()
    await balanceOf(payer)
    for (const lez_tokens of [
      `ACORN=${'22'.repeat(32)}:2`,
      issuer.listing.replace('ACORN', 'OAK'),
      `${issuer.listing}0`,
    ])
      expect(() => payer.core.settings.apply({ lez_tokens })).toThrow(issuer.listing)
    const mistaken = await agent({ settings: { lez_tokens: `ACORN=${publicName(issuer.supply)}:2` } })
    expect(await tokenOf(mistaken)).toMatchObject({ balance: null, warning: expect.stringContaining('defines no') })
    mistaken.core.settings.apply({ lez_tokens: issuer.listing })
    expect(await balanceOf(mistaken)).toBe('0')
  })

  it('says that LEZ v0.3 is not its chain', async () => {
    const agent = await testEconomy({ release: '0.5' }).agent({
      settings: { lez_tokens: `ACORN=${'22'.repeat(32)}:2` },
    })
    expect((await tokenOf(agent)).warning).toContain('needs the token program of LEZ v0.2')
  })
})

describe('the readers of tokens', () => {
  const id = fc.uint8Array({ minLength: 32, maxLength: 32 }).map(toHex)

  it('find a transfer among any other bytes, and nothing in a part of one', async () => {
    const key = Buffer.alloc(32, 7)
    const parts = fc.record({
      from: id,
      to: id,
      amount: fc.bigInt(0n, 2n ** 128n - 1n),
      reference: fc.option(id, { nil: undefined }),
    })
    await fc.assert(
      fc.asyncProperty(id, parts, fc.uint8Array(), fc.nat(), async (program, transfer, noise, cut) => {
        const { wire, hash } = await signMessage(transferMessage(program, transfer, [3n]), [key])
        const bytes = fromHex(wire)
        const found = transfersIn(Buffer.concat([noise, bytes, noise]), program, transfer.to)
        expect(found).toEqual([{ ...transfer, hash, signers: [accountOf(key)] }])
        expect(transfersIn(bytes.subarray(0, cut % bytes.length), program, transfer.to)).toEqual([])
      }),
      { seed: 1, numRuns: 20 },
    )
  })

  it('read a list as people type it, and refuse any other text without throwing', () => {
    fc.assert(
      fc.property(id, fc.nat(36), fc.string(), (definition, decimals, text) => {
        const listed = tokenListSchemaFor({ parseAccount: parseId }).parse(
          ` oak = ${publicName(definition)} : ${decimals},\r\n`,
        )
        expect(listed).toEqual([{ symbol: 'OAK', definition, decimals }])
        expect(tokenListSchemaFor({ parseAccount: parseId }).safeParse(text).data ?? []).toEqual([])
      }),
      { seed: 1 },
    )
  })
})

it('a symbol names a token on LEZ or one on the EVM chain, and never both', async () => {
  const { settings } = (await evmAgents(standInChain()).agent({ isFunded: false })).core
  const [evm, lez] = [(symbol) => `${symbol}=0x${'33'.repeat(20)}:2`, (symbol) => `${symbol}=${'22'.repeat(32)}:2`]
  settings.apply({ evm_tokens: evm('DAI'), lez_tokens: lez('ACORN') })
  expect(() => settings.apply({ evm_tokens: evm('ACORN') })).toThrow('is in lez_tokens')
  expect(() => settings.apply({ lez_tokens: lez('DAI') })).toThrow('another asset named DAI')
})
