import { describe, expect, test } from 'vitest'
import { ChainReset, type Invoice, type Rail } from '../../src/networks/rail.ts'

/** A chain with rails on it. */
export interface RailWorld {
  /** A rail for a new recovery phrase. `restart` ends it as a kill would, and `restore` keeps only the phrase. */
  rail(): Promise<{ rail: Rail; restart(): Promise<Rail>; restore(): Promise<Rail> }>
  /** Pays an invoice from outside. */
  pay(invoice: Invoice, amount: bigint): unknown
  /** Lets as much time pass as a transaction may take. */
  wait(): Promise<unknown>
  /** Sets what becomes of each transaction from now on, by its number. Returns a function that counts them. */
  disturb(fate: (index: number) => { drop?: boolean; loseReply?: boolean } | undefined): () => number
  reset(): unknown
  /** How many turns a spend gets, if they are slow. */
  maxTurns?: number
}

const ENDS = ['landed', 'landed_earlier', 'dropped', 'failed']
const MAX_TURNS = 200

/** The least that a rail needs above it: a list of spends, and a loop. */
export function drive(world: RailWorld, rail: Rail, journal = new Map()) {
  const events = []
  const pause = { isOn: false }
  const spends = {
    get: (key) => ({ ...journal.get(key) }),
    lastId: () => journal.size,
    isPaused: () => pause.isOn,
    hasLostAllowance: () => false,
  }
  rail.events.on((event) => {
    events.push(event)
    if (event.type === 'moved') journal.get(event.key).moves++
    if (ENDS.includes(event.type)) Object.assign(journal.get(event.key), { isWanted: false, end: event })
  })
  async function look() {
    const turn = await rail.open(spends)
    await turn.look()
    return (await turn.tend()) ? look() : turn
  }
  function order(key, invoice, amount) {
    const action = rail.payment(invoice)
    const { maxFee } = rail.estimate(action)
    journal.set(key, { id: journal.size + 1, key, action, amount, maxFee, round: 0, moves: 0, isWanted: true })
  }
  async function step(key) {
    const turn = await look()
    if (rail.underWay()) await turn.follow()
    else if (journal.get(key).isWanted) await turn.send(spends.get(key))
  }
  async function finish(key) {
    for (let turns = 0; turns < (world.maxTurns ?? MAX_TURNS) && journal.get(key).isWanted; turns++) {
      await step(key)
      await world.wait()
    }
    return journal.get(key).end
  }
  async function pay(key, invoice, amount) {
    order(key, invoice, amount)
    await (await look()).endIfMade(spends.get(key))
    return finish(key)
  }
  const total = () => look().then(() => rail.funds().total)
  const ofType = (wanted) => events.filter(({ type }) => type === wanted)
  return { rail, journal, pause, look, order, step, finish, pay, total, ofType }
}

/** What every rail must do. It knows nothing of any one chain. */
export function railContract(name: string, open: () => RailWorld | Promise<RailWorld>) {
  async function setUp() {
    const world = await open()
    const home = await world.rail()
    const [payer, payee] = [drive(world, home.rail), drive(world, (await world.rail()).rail)]
    for (const side of [payer, payee]) await side.look()
    await world.pay(payer.rail.invoice('funds'), 100n)
    await payer.look()
    const totals = async (from = payer) => [await from.total(), await payee.total()]
    return { world, home, payer, payee, totals, invoice: payee.rail.invoice('sale') }
  }

  describe(`rail: ${name}`, () => {
    test('says that it is not ready until it has read the chain', async () => {
      const world = await open()
      const { rail, look } = drive(world, (await world.rail()).rail)
      expect([rail.isReady(), rail.head()]).toEqual([false, undefined])
      expect(() => rail.invoice('a')).toThrow(expect.objectContaining({ code: 'unavailable' }))
      await look()
      expect([rail.isReady(), rail.funds()]).toEqual([true, { total: 0n, setAside: 0n }])
    })

    test('pays an invoice at the stated cost, and the payee learns of it once, under its reference', async () => {
      const { world, payer, payee, invoice, totals } = await setUp()
      const transactions = world.disturb(() => undefined)
      const { maxFee, blocks } = payer.rail.estimate(payer.rail.payment(invoice))
      const { type, cost } = await payer.pay('a', invoice, 30n)
      expect([type, cost.amount, transactions()]).toEqual(['landed', 30n, blocks])
      expect(cost.fee).toBeLessThanOrEqual(maxFee)
      expect(await totals()).toEqual([70n - cost.fee, 30n])
      await payee.look()
      const reference = payee.rail.referenceOf(invoice)
      expect(payee.ofType('income')).toMatchObject([{ income: { amount: 30n, reference, isWhole: true } }])
      expect([payee.rail.hasArrived(reference), payer.rail.check(payer.rail.payment(invoice))]).toEqual([
        true,
        reference,
      ])
      expect(payer.ofType('loss')).toEqual([])
    })

    test('pays known keys with no invoice, but not its own', async () => {
      const { payer, payee, totals } = await setUp()
      const { direct } = payer.rail
      const tag = payee.rail.direct.tagSchema.parse(direct.tag('gift'))
      const action = await direct.payment(direct.keysSchema.parse(payee.rail.direct.ownKeys()), tag)
      for (const told of [tag, direct.tagOf(action)])
        expect(payee.rail.direct.referenceOf(told)).toBe(payer.rail.check(action))
      const { maxFee } = payer.rail.estimate(action)
      payer.journal.set('a', { id: 1, key: 'a', action, amount: 5n, maxFee, round: 0, moves: 0, isWanted: true })
      const { cost } = await payer.finish('a')
      expect(await totals()).toEqual([95n - cost.fee, 5n])
      await expect(direct.payment(direct.ownKeys(), tag)).rejects.toThrow(/own wallet/)
    })

    test.each([{ drop: true }, { loseReply: true }])('pays once after %j', async (fate) => {
      const { world, payer, payee, invoice } = await setUp()
      world.disturb((index) => (index === 0 ? fate : undefined))
      expect(await payer.pay('a', invoice, 30n)).toMatchObject({ type: 'landed' })
      expect(await payee.total()).toBe(30n)
    })

    test.each([{ drop: true }, { loseReply: true }])('pays once when it is killed after %j', async (fate) => {
      const { world, home, payer, payee, invoice } = await setUp()
      world.disturb((index) => (index === 0 ? fate : undefined))
      payer.order('a', invoice, 30n)
      await payer.step('a')
      const again = drive(world, await home.restart(), payer.journal)
      expect(again.rail.underWay()).toEqual({ key: 'a', canBeStopped: false })
      expect(await again.finish('a')).toMatchObject({ type: 'landed' })
      expect(await payee.total()).toBe(30n)
    })

    test('leaves the outcome unknown while a try can still land', async () => {
      const { world, payer, payee, invoice } = await setUp()
      world.disturb(() => ({ drop: true }))
      expect(await payer.pay('a', invoice, 30n)).toBeUndefined()
      world.disturb(() => undefined)
      const { type } = await payer.finish('a')
      expect(await payee.total()).toBe(type === 'landed' ? 30n : 0n)
      expect([['landed', 'dropped'].includes(type), payer.rail.underWay()]).toEqual([true, undefined])
    })

    test('after a restore from the phrase, has the same invoices, reports a loss and does not pay again', async () => {
      const { world, home, payer, payee, invoice } = await setUp()
      const own = payer.rail.invoice('later')
      await payer.pay('a', invoice, 30n)
      const restored = drive(world, await home.restore())
      await restored.look()
      expect(restored.rail.invoice('later')).toEqual(own)
      expect(restored.ofType('loss')).toHaveLength(1)
      expect(await restored.pay('a', invoice, 30n)).toMatchObject({ type: 'landed_earlier' })
      expect(await payee.total()).toBe(30n)
    })

    test('sends nothing while paused, or for a spend that has ended', async () => {
      const { world, payer, invoice } = await setUp()
      const transactions = world.disturb(() => undefined)
      payer.order('a', invoice, 30n)
      payer.pause.isOn = true
      await payer.step('a')
      payer.pause.isOn = false
      const sending = (await payer.look()).send({ ...payer.journal.get('a') })
      payer.journal.get('a').isWanted = false
      await sending
      expect([transactions(), payer.rail.underWay()]).toEqual([0, undefined])
    })

    test('does not spend money that is set aside', async () => {
      const { payer, invoice } = await setUp()
      const funds = payer.rail.referenceOf(payer.rail.invoice('funds'))
      payer.rail.setAside(funds, true)
      expect(payer.rail.funds()).toEqual({ total: 100n, setAside: 100n })
      expect(await payer.pay('a', invoice, 30n)).toMatchObject({ type: 'dropped' })
      payer.rail.setAside(funds, false)
      expect(await payer.pay('b', invoice, 30n)).toMatchObject({ type: 'landed' })
    })

    test('refuses a malformed invoice, and a refund to itself', async () => {
      const { payer, payee, invoice } = await setUp()
      const invalid = expect.objectContaining({ code: 'invalid_argument' })
      for (const field of Object.keys(invoice)) {
        const cutShort = { ...invoice, [field]: invoice[field].slice(2) }
        expect(() => payer.rail.check(payer.rail.payment(cutShort))).toThrow(invalid)
        expect(() => payer.rail.assertRefundable(cutShort, payer.rail.invoice('x'))).toThrow(invalid)
      }
      expect(() => payee.rail.assertRefundable(payee.rail.invoice('back'), invoice)).toThrow(invalid)
      expect(() => payee.rail.assertRefundable(payer.rail.invoice('back'), invoice)).not.toThrow()
    })

    test('stops after a chain reset, and starts over at a rescan', async () => {
      const { world, payer } = await setUp()
      await world.reset()
      await expect(payer.look()).rejects.toThrow(ChainReset)
      await payer.rail.rescan()
      expect([await payer.total(), payer.ofType('reset').length]).toEqual([0n, 1])
    })
  })
}
