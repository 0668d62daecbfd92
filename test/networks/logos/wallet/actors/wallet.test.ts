// An agent on the embedded LEZ v0.4, with the lowest fees that the real chain has.
import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test } from 'vitest'
import { LocalBus } from '../../../../../src/networks/embedded/bus.ts'
import { LocalChain } from '../../../../../src/networks/embedded/chain/chain.ts'
import { accountOfKey, keysOf } from '../../../../../src/networks/logos/wallet/actors/keys.ts'
import {
  parseId,
  publicName,
  sha256,
  VIEWING_KEY_BYTES,
  ZERO_ID,
} from '../../../../../src/networks/logos/wallet/ids.ts'
import { Sequencer } from '../../../../../src/networks/logos/wallet/sequencer.ts'
import { newIdentity } from '../../../../support/core.ts'
import { testEconomy } from '../../../../support/money.ts'
import { programBinary } from '../../../../support/program-binary.ts'

const FUNDS = 200_000_000
const PUBLIC = { public_payments: true }
const LIMITS = { per_tx_limit: FUNDS, per_period_limit: FUNDS }
const EXECUTED = { result: { status: 'executed' } }
const STRANGER = keysOf(Buffer.alloc(32, 5)).initialKey
const GREEDY = sha256('greedy')

/** It moves all that its first account holds to its second. */
function greedy([from, to]) {
  to.balance += from.balance
  from.balance = 0n
}

function setUp() {
  const economy = testEconomy({ release: '0.6', baseFee: 8n, programs: { [GREEDY]: greedy } })
  const agent = (settings = {}, more = {}) =>
    economy.agent({ notes: [FUNDS], settings: { ...PUBLIC, ...LIMITS, ...settings }, ...more })
  /** Changes the sequencer's answers to one method. It must be called before an agent starts. */
  function tamper(method, change) {
    const { sequencer } = economy.chain
    async function changed(body) {
      const reply = JSON.parse(await sequencer(body))
      return JSON.stringify(body.includes(`"${method}"`) ? { ...reply, result: change(reply.result) } : reply)
    }
    Object.assign(economy.chain, { sequencer: changed })
  }
  return { ...economy, agent, tamper }
}

/** Checks that the history adds up to the balance, and returns what has left the wallet. */
async function spentBy(agent) {
  const balance = Number(await agent.balance())
  const signed = ({ direction, amount, fee }) => (direction === 'in' ? Number(amount) : -amount - (fee ?? 0))
  const made = (await agent.history()).filter(({ state }) => state !== 'held')
  const lines = made.map((line) => (line.state === 'executed' ? line : { ...line, amount: 0 }))
  expect(lines.reduce((sum, line) => sum + signed(line), 0)).toBe(balance)
  return FUNDS - balance
}

describe('payments', () => {
  test('are refused, with the way to allow them, until the owner opts in; and the account is told to nobody', async () => {
    const { agent, watch, clock } = setUp()
    const [shy, open] = [await agent({ public_payments: false }), await agent()]
    const sent = watch()
    const offer = expect.stringMatching(/cannot pay or be paid privately.*public_payments/)
    expect((await shy.call('meta.doctor')).findings).toContainEqual(expect.objectContaining({ detail: offer }))
    expect(await shy.send(open.keys().key, 5)).toMatchObject({ code: 'forbidden', error: offer })
    expect(() => shy.payments.invoicing.invoice('a', open.address, 'a task')).toThrow(/public_payments/)
    expect(await clock.until(open.send(shy.address, 5))).toMatchObject({ error: expect.stringContaining('not allow') })
    expect(await open.send(`${'11'.repeat(32)}:${'00'.repeat(VIEWING_KEY_BYTES)}`, 5)).toMatchObject({
      error: expect.stringContaining('Pay in public instead'),
    })
    expect(sent).toEqual([])
  })

  test("reserve a fee, count what was charged, and show the payer's address", async () => {
    const { agent, clock } = setUp()
    const [payer, payee] = [await agent({ per_tx_limit: 20_000 }), await agent()]
    expect(await clock.until(payer.send(payee.address, 5000))).toMatchObject({
      result: { status: 'needs_owner_approval' },
    })
    const { result } = await clock.until(payer.send(payee.address, 1000))
    // A first transaction of 621 bytes, as on the real chain, and 65 for each of its two marks.
    expect(result).toMatchObject({ status: 'executed', fee: String(8 * (621 + 2 * 65)) })
    expect([await spentBy(payer), (await payer.status()).spent_in_period]).toEqual([7008, '7008'])
    expect(await spentBy(payee)).toBe(-1000)
    // The payer says over the channel that the payment was its own, which may come after the money.
    await expect.poll(async () => (await payee.history())[0]).toMatchObject({ from: payer.address, amount: '1000' })
  })

  test('show the payer when its word comes after the money, and nobody who only read the chain', async () => {
    const { agent, clock } = setUp()
    const [payer, payee] = [await agent(), await agent()]
    // A payment to a key tells the payee nothing over the channel.
    await clock.until(payer.send(payee.keys().key, 7, { idempotency_key: 'late' }))
    await payee.balance()
    const { action } = payer.payments.journal.get('send:key:["late"]').order
    const claim = (tag, sender) =>
      payee.payments.invoicing.announce(payee.rail.direct.referenceOf(tag), { sender, purpose: 'a direct payment' })
    claim({ identifier: action.label }, newIdentity().address)
    expect((await payee.history())[0].from).toMatch(/^Public\//)
    claim(payer.rail.direct.tagOf(action), payer.address)
    expect((await payee.history())[0].from).toBe(payer.address)
  })

  test('reach a new account by its initial key, and by its id only after that', async () => {
    const { agent, clock } = setUp()
    const payer = await agent()
    const byId = () => clock.until(payer.send(publicName(accountOfKey(STRANGER)), 7))
    expect(await byId()).toMatchObject({ code: 'invalid_argument', error: expect.stringContaining('initial key') })
    expect(await clock.until(payer.send(STRANGER, 7))).toMatchObject(EXECUTED)
    expect(await byId()).toMatchObject(EXECUTED)
  })

  test('are taken back for a fee if they never land, and then cannot', async () => {
    const { agent, clock, watch } = setUp()
    const payer = await agent()
    watch((index) => (index < 3 ? { delayMs: 60_000 } : undefined))
    expect(await clock.until(payer.send(STRANGER, 1_000_000))).toMatchObject({ code: 'payment_failed' })
    await clock.advance(120_000)
    expect(await spentBy(payer)).toBe(8 * 621)
  })

  test('are not made if the price has risen above what was reserved', async () => {
    const { agent, clock, chain, tamper, watch } = setUp()
    let price = 8
    tamper('getFeeState', (fees) => ({ ...fees, next_base_fee_stor_ceiling: price }))
    const payer = await agent({ per_tx_limit: 1 })
    const { approval_id } = (await payer.send(STRANGER, 7)).result
    price = 80
    chain.mint(ZERO_ID, 1n)
    const sent = watch()
    await payer.owner.approve(approval_id)
    expect(await clock.until(payer.outcome(approval_id))).toMatchObject({ error: expect.stringContaining('fee could') })
    expect(sent).toEqual([])
  })

  test('are never called replaced while the accounts are ahead of the blocks', async () => {
    const { agent, clock, tamper } = setUp()
    let lastShown = Infinity
    tamper('getLastBlockId', (height) => Math.min(height, lastShown))
    const payer = await agent()
    lastShown = payer.rail.head().height
    const sending = payer.send(STRANGER, 7)
    await clock.advance(100)
    payer.rail.noteFailure(undefined)
    await clock.advance(10_000)
    expect(await payer.status()).toMatchObject({
      pending_payments: 1,
      wallet_problem: expect.stringContaining('agree'),
    })
    lastShown = Infinity
    expect(await clock.until(sending)).toMatchObject(EXECUTED)
  })

  test('pay an invoice only with its secret, so that an onlooker cannot use it up', async () => {
    const { agent, clock } = setUp()
    const [payee, onlooker, payer] = [await agent(), await agent(), await agent()]
    const invoice = payee.payments.invoicing.invoice('a', payer.address, 'a task')
    const pay = async ({ payments }, given, amount) => {
      payments.pay({
        key: 'a',
        invoice: given,
        amount,
        recipient: 'the payee',
        purpose: 'a task',
        caller: payer.owner.caller,
      })
      await clock.advance(1000)
      await payee.balance()
      return payee.payments.invoicing.received('a')
    }
    expect(await pay(onlooker, { ...invoice, secret: sha256('a guess') }, 1n)).toBeUndefined()
    expect(await pay(payer, invoice, 30n)).toBe(30n)
    expect(await spentBy(payee)).toBe(-31)
  })

  test('are made once under a key, also by a home that has only the phrase', async () => {
    const { agent, clock } = setUp()
    const payer = await agent({}, { onDisk: true })
    const send = (from, amount) => clock.until(from.send(STRANGER, amount, { idempotency_key: 'rent' }))
    const { result } = await send(payer, 900)
    const restored = await payer.fromPhrase({ ...PUBLIC, ...LIMITS })
    expect(await send(restored, 900)).toMatchObject({ result })
    expect(await spentBy(restored)).toBe(900 + Number(result.fee))
    expect(await send(await restored.fromPhrase({ ...PUBLIC, ...LIMITS }), 901)).toMatchObject({ code: 'conflict' })
  })

  test.each([
    ['another invoice', 'hire:a', 'hire:a', {}],
    ['another account', 'hire:a', 'hire:a', { key: STRANGER }],
    ['another account for the next try of a refund', 'refund:a', 'refund-2:a', { key: STRANGER }],
  ])('are not made again after a restore, if the payee then names %s', async (_, key, laterKey, change) => {
    const { agent, clock } = setUp()
    const [payer, payee] = [await agent({}, { onDisk: true }), await agent()]
    const pay = async ({ payments, owner }, key, invoice) => {
      payments.pay({ key, invoice, amount: 900n, recipient: 'the payee', purpose: 'a task', caller: owner.caller })
      await clock.advance(1000)
    }
    await pay(payer, key, payee.rail.invoice('first'))
    const spent = await spentBy(payer)
    const restored = await payer.fromPhrase({ ...PUBLIC, ...LIMITS })
    await restored.balance()
    await pay(restored, laterKey, { ...payee.rail.invoice('second'), ...change })
    expect([spent > 900, await spentBy(restored)]).toEqual([true, spent])
    expect(await restored.status()).toMatchObject({ pending_payments: 0 })
  })
})

describe('on another chain', () => {
  async function afterReset() {
    const economy = setUp()
    const { agent, chain, clock, watch } = economy
    const [payer, payee] = [await agent(), await agent()]
    const sent = watch()
    await clock.until(payer.send(payee.address, 1000))
    const invoice = payee.payments.invoicing.invoice('a', payer.address, 'a task')
    const startOver = ({ call, owner }) => call('wallet.rescan', {}, {}, owner.caller)
    chain.reset()
    await startOver(payer)
    await payer.call('wallet.fund', { amount: FUNDS })
    return { ...economy, payer, payee, invoice, startOver, earlier: sent[0] }
  }

  test('a payment of the earlier one cannot be made again', async () => {
    const { payer, earlier, chain, clock } = await afterReset()
    await new Sequencer(chain.sequencer).send(earlier.wire)
    await clock.advance(10_000)
    expect(await payer.balance()).toBe(String(FUNDS))
  })

  test('an agent is paid only once it has started over too', async () => {
    const { payer, payee, invoice, startOver, clock } = await afterReset()
    expect(() => payer.rail.payment(invoice)).toThrow(/another chain/)
    expect(() => payer.rail.assertRefundable(invoice, invoice)).toThrow(/another chain/)
    expect(await clock.until(payer.send(payee.address, 7))).toMatchObject({ ok: false })
    await startOver(payee)
    expect(await clock.until(payer.send(payee.address, 8))).toMatchObject(EXECUTED)
    expect(await payee.balance()).toBe('8')
  })
})

test.each([
  ['release candidate', { error: { code: -32601 } }, 'unsupported'],
  ['catching up', { result: { state: 'bootstrapping' } }, 'unavailable'],
])('an agent shows no account while its sequencer is a %s one', async (words, status, code) => {
  const { start, chain } = setUp()
  const { sequencer } = chain
  Object.assign(chain, {
    sequencer: async (body) => (body.includes('Status') ? JSON.stringify(status) : sequencer(body)),
  })
  expect(await (await start({})).reply('wallet.address')).toMatchObject({ code, error: expect.stringContaining(words) })
})

describe('programs', () => {
  const take = (spend) => ({ program_id: GREEDY, instruction: '', accounts: ['self', 'seed:hoard'], spend })

  test('take no more than a call may spend, whatever the signer held', async () => {
    const { agent, clock, chain } = setUp()
    const caller = await agent()
    const hoard = async () => (await caller.call('program.query', { program_id: GREEDY, account: 'seed:hoard' })).state
    chain.mint(parseId((await caller.call('wallet.address')).signer), 500n)
    expect(await clock.until(caller.reply('program.call', take(0)))).toMatchObject({ code: 'payment_failed' })
    for (const spend of [40, 70]) {
      expect(await clock.until(caller.call('program.call', take(spend)))).toMatchObject({ amount: String(spend) })
    }
    expect(await hoard()).toMatchObject({ balance: '110' })
    expect(String((await spentBy(caller)) + 500)).toBe((await caller.status()).spent_in_period)
    expect(await caller.reply('program.call', { ...take(0), program_id: ZERO_ID })).toMatchObject({
      code: 'invalid_argument',
    })
  })

  test('leave money in the signer free for a payment, even with an empty purse', async () => {
    const { agent, clock, chain } = setUp()
    const payer = await agent({}, { notes: [] })
    chain.mint(parseId((await payer.call('wallet.address')).signer), BigInt(FUNDS))
    expect(await clock.until(payer.send(STRANGER, 1000))).toMatchObject(EXECUTED)
    expect(String(await spentBy(payer))).toBe((await payer.status()).spent_in_period)
  })

  test('are deployed in segments, also across a kill, and are then called and judged', async () => {
    const { agent, clock, watch } = setUp()
    const first = await agent({}, { onDisk: true })
    mkdirSync(join(first.home, 'files'), { recursive: true })
    writeFileSync(join(first.home, 'files/a.bin'), programBinary(100 * 1024))
    const sent = watch((index) => (index === 1 ? { delayMs: 1000 } : undefined))
    const deploy = (by) => by.reply('program.deploy', { binary_path: 'a.bin' }, { key: 'a' })
    deploy(first).catch(() => {})
    await expect.poll(() => clock.advance(10).then(() => sent.length), { interval: 1 }).toBe(2)
    const again = await first.restart()
    const { program_id } = (await clock.until(deploy(again))).result
    expect(new Set(sent.map(({ hash }) => hash)).size).toBe(3)
    const call = (is) =>
      clock.until(
        again.reply('program.call', { program_id, instruction: 'abcd', accounts: ['seed:a'], postcondition: { is } }),
      )
    expect(await call('changed')).toMatchObject(EXECUTED)
    expect(await call('changed')).toMatchObject({ error: expect.stringContaining('postcondition does not hold') })
    expect(await again.call('program.query', { program_id, account: 'seed:a' })).toMatchObject({
      state: { data: 'abcd' },
    })
    expect(String(await spentBy(again))).toBe((await again.status()).spent_in_period)
  })
})

test("a stamp's fee is within the limits, and an agent with no wallet verifies its receipt", async () => {
  const { agent, start, clock } = setUp()
  const [stamper, verifier] = [await agent({ public_payments: false }), await start({ bus: new LocalBus(clock) })]
  const verify = (receipt, data = 'the deed') => verifier.call('notary.verify', { receipt, data })
  const { receipt } = await clock.until(stamper.call('notary.stamp', { data: 'the deed' }))
  expect(await verify(receipt)).toMatchObject({ valid: true, block: receipt.block })
  expect(await verify({ ...receipt, salt: sha256('another') })).toMatchObject({ valid: false })
  expect(await verify({ ...receipt, block: receipt.block - 1 })).toMatchObject({ valid: false })
  expect([await spentBy(stamper), (await stamper.status()).spent_in_period]).toEqual([5488, '5488'])

  await stamper.call('meta.configure', { key: 'per_tx_limit', value: 1 })
  const { approval_id } = await stamper.call('notary.stamp', { data: 'the will' })
  await stamper.owner.approve(approval_id)
  expect(await verify(await clock.until(stamper.outcome(approval_id)), 'the will')).toMatchObject({ valid: true })
})

test('an agent moves between the rails only with its lez_core, and at the word of its owner', async () => {
  const { agent, chain, clock } = testEconomy({ release: '0.5' })
  const [earlier, next] = [chain.sequencer, new LocalChain({ clock, release: '0.6' })]
  onTestFinished(() => next.close())
  let sequencer = earlier
  Object.assign(chain, { sequencer: (body) => sequencer(body) })
  const rescan = (who) => who.reply('wallet.rescan', {}, {}, who.owner.caller)
  const before = await agent({ notes: [100], onDisk: true })
  const { approval_id } = (await before.send(`Public/${'11'.repeat(32)}`, 60)).result
  const moved = await before.restart({ bus: new LocalBus(clock, { lez_core: next.module() }) })
  expect(await moved.call('wallet.balance')).toMatchObject({ balance: '100', warning: expect.stringContaining('0.6') })
  expect(await rescan(moved)).toMatchObject({ code: 'unsupported', error: expect.stringContaining('LEZ v0.3') })
  expect(await moved.balance()).toBe('100')

  sequencer = next.sequencer
  expect((await rescan(moved)).result.balance).toBe('0')
  expect(await moved.outcome(approval_id)).toMatchObject({ code: 'canceled' })
  next.mint(moved.rail.invoice('gift'), 7n)
  expect(await moved.balance()).toBe('7')
  const withNoModule = await moved.restart({ bus: new LocalBus(clock) })
  expect(await withNoModule.call('wallet.balance')).toMatchObject({ balance: '7' })
  expect(await withNoModule.history()).toContainEqual(expect.objectContaining({ direction: 'out', amount: '100' }))

  sequencer = earlier
  const back = await withNoModule.restart()
  expect((await rescan(back)).result.balance).toBe('100')
})
