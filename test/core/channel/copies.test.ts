import { cpSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { HOUR_MS, MINUTE_MS } from '../../../src/base/async/clock.ts'
import { Restorations } from '../../../src/base/store/restored.ts'
import { Store } from '../../../src/base/store/store.ts'
import { ASKS, LONE_ASK_MS } from '../../../src/core/channel/copies.ts'
import { createChannel } from '../../../src/core/channel/create.ts'
import { FREE_PACE } from '../../../src/core/channel/pace.ts'
import { startCore, stopCore } from '../../../src/core/gate/core.ts'
import { newIdentity, tempDir, testCore } from '../../support/core.ts'
import { testMarket } from '../../support/market.ts'
import { memoryParcels, testMessaging } from '../../support/messaging.ts'
import { ownerNetwork } from '../../support/owners.ts'
import { world } from './world.ts'

const GONE_MS = (ASKS + 2) * FREE_PACE.copyWatchMs

/** Homes of one agent that have a channel and nothing else, and a peer of theirs. */
async function copiesWorld(options = {}) {
  const made = await world(options)
  const { clock, delivery } = made
  const identity = newIdentity()

  async function start(name, { home = tempDir(), aheadMs = 0 } = {}) {
    const core = testCore({
      clock: { ...clock, after: clock.after.bind(clock), now: () => clock.now() + aheadMs },
      identity,
      home,
    })
    const { messaging } = testMessaging(delivery, clock, name)
    const channel = createChannel(core, messaging, memoryParcels(), { hasOneHome: true })
    const [notices, atStart] = [[], { paused: undefined }]
    core.notices.on(({ text }) => notices.push(text))
    // Where the wallet's queue starts.
    core.background.onStart(() => {
      atStart.paused = core.config.paused.get()
    })
    await clock.until(startCore(core))
    await made.settle()
    return {
      core,
      channel,
      home,
      notices,
      atStart,
      stop: () => stopCore(core),
      state: () => [Object.assign({}, ...core.status.map((fields) => fields())).copies, core.config.paused.get()],
      copyOfHome({ marked }) {
        const copy = tempDir()
        core.store.snapshot(join(copy, 'agent.db'))
        const store = new Store(join(copy, 'agent.db'), clock)
        if (marked) new Restorations(store, clock).note('backup')
        store.close()
        return copy
      },
    }
  }

  const [original, peer] = [await start('original'), await made.device('peer')]
  const say = async (from, text) => {
    from.channel.send(peer.address, 'note', text)
    await clock.advance(10_000)
  }
  await say(original, 'first')
  return { ...made, start, original, peer, say }
}

const LEADING = ['another stands by', false]
const STANDING_BY = ['standing by', true]

test.each([
  { what: 'a restored home', marked: true, aheadMs: 0 },
  { what: 'a restored home whose clock is behind', marked: true, aheadMs: -HOUR_MS },
  { what: 'a clone of the disk', marked: false, aheadMs: 0 },
])('$what stands by beside the original, which is still heard', async ({ marked, aheadMs }) => {
  const { start, original, peer, say, clock } = await copiesWorld()
  const copy = await start('copy', { home: original.copyOfHome({ marked }), aheadMs })
  if (marked) expect(copy.atStart.paused).toBe(true)
  await clock.advance(MINUTE_MS)
  expect([original.state(), copy.state()]).toEqual([LEADING, STANDING_BY])
  expect([original.notices.length, copy.notices.length]).toEqual([2, 1])
  expect(() => copy.channel.assertStarted()).toThrow('stands by')
  copy.core.config.paused.set(false)
  expect(copy.state()).toEqual(STANDING_BY)
  await say(original, 'second')
  expect(peer.notes()).toEqual(['first', 'second'])
  await copy.stop()
  await clock.advance(GONE_MS)
  expect([original.state(), original.notices.at(-1)]).toEqual([['alone', false], expect.stringContaining('no longer')])
})

test('the copy takes over once the original is gone, as a restored home, and stays paused', async () => {
  const { start, original, peer, say, clock } = await copiesWorld()
  const copy = await start('copy', { home: original.copyOfHome({ marked: true }) })
  await say(original, 'second')
  await original.stop()
  await clock.advance(GONE_MS)
  expect([copy.state(), copy.core.restorations.latest().from]).toEqual([['alone', true], 'copy'])
  await say(copy, 'third')
  expect(peer.notes()).toEqual(['first', 'second', 'third'])
})

test('an original that comes back after its replacement has started is paused before it can spend', async () => {
  const { start, original, clock } = await copiesWorld()
  const home = original.copyOfHome({ marked: true })
  await original.stop()
  const replacement = await start('copy', { home })
  expect([replacement.state(), replacement.atStart.paused]).toEqual([['alone', false], false])
  await clock.advance(HOUR_MS)
  const back = await start('original', { home: original.home })
  expect([back.atStart.paused, back.state(), replacement.state()]).toEqual([true, STANDING_BY, LEADING])
})

test('an original that comes back after its replacement has come and gone is heard, and learns that it is behind', async () => {
  const { start, original, peer, say, clock, delivery } = await copiesWorld()
  const home = original.copyOfHome({ marked: true })
  delivery.blocks = (_, to) => to === 'original'
  await say(original, 'second, whose acknowledgement is lost')
  delivery.blocks = (from) => from === 'original'
  await say(original, 'third, which is lost')
  await original.stop()
  delivery.blocks = () => false
  const replacement = await start('copy', { home })
  await say(replacement, 'fourth')
  await replacement.stop()

  const back = await start('original', { home: original.home })
  await say(back, 'fifth')
  await clock.advance(MINUTE_MS)
  const firstWords = () => peer.notes().map((note) => note.split(',')[0])
  expect(firstWords()).toEqual(['first', 'second', 'fourth', 'third', 'fifth'])
  expect(back.notices).toEqual([expect.stringContaining('a copy of it has run elsewhere')])
  expect(back.core.restorations.latest().from).toBe('copy')
  await say(back, 'sixth')
  expect(firstWords().slice(5)).toEqual(['sixth'])
})

test('the one that goes on keeps its place through a restart', async () => {
  const { start, original, clock } = await copiesWorld()
  const copy = await start('copy', { home: original.copyOfHome({ marked: true }) })
  await original.stop()
  const again = await start('original', { home: original.home })
  await clock.advance(MINUTE_MS)
  expect([again.state(), copy.state()]).toEqual([LEADING, STANDING_BY])
})

test('copies that could not hear each other settle it when they can, and the one that goes on is heard', async () => {
  const { start, original, peer, say, clock, delivery } = await copiesWorld()
  delivery.blocks = (from, to) => from !== 'peer' && to !== 'peer'
  const copy = await start('copy', { home: original.copyOfHome({ marked: true }) })
  await say(copy, 'second')
  delivery.blocks = () => false
  await clock.advance(LONE_ASK_MS)
  expect([original.state(), copy.state()]).toEqual([LEADING, STANDING_BY])
  await say(original, 'third')
  expect(peer.notes()).toEqual(['first', 'second', 'third'])
})

test('a restored home that cannot ask starts paused', async () => {
  const { start, original, delivery } = await copiesWorld()
  delivery.setLinked('copy', false)
  const copy = await start('copy', { home: original.copyOfHome({ marked: true }) })
  expect([copy.atStart.paused, copy.state()]).toEqual([true, ['not checked', true]])
})

test("replaying an earlier copy's messages pauses nobody, and draws few answers", async () => {
  const { start, original, clock, delivery, captured } = await copiesWorld()
  const copy = await start('copy', { home: original.copyOfHome({ marked: true }) })
  await clock.advance(5 * MINUTE_MS)
  await copy.stop()
  await clock.advance(GONE_MS)
  await original.stop()
  const [recorded, again] = [[...captured], await start('original', { home: original.home })]
  const { messaging } = testMessaging(delivery, clock)
  await messaging.start()
  const before = again.core.counters.get('messages_sent')
  for (const { topic, payload } of recorded) {
    await messaging.publish(topic, payload)
    await clock.advance(10)
  }
  expect([again.state(), again.notices]).toEqual([['alone', false], []])
  expect(recorded.length).toBeGreaterThan(100)
  expect(again.core.counters.get('messages_sent') - before).toBeLessThan(10)
})

test('an original that restarts at once beside a new copy queues a payment, and never makes it', async () => {
  const market = testMarket()
  const [stopped, payee] = [await market.buyer(), await market.agent()]
  const { npk, vpk } = await payee.call('wallet.address')
  const payment = { recipient: `${npk}:${vpk}`, amount: 7 }
  const copy = await stopped.restoreFromPhrase({})
  market.local.delivery.faults = { delayMs: 300 }
  // Time passes slowly until the payment is queued, so that the copy's answer cannot come first on a busy machine.
  const original = await stopped.restart(1)
  const paying = original.begin('wallet.send', payment).catch(() => {})
  await market.until(async () => (await original.begin('meta.status')).pending_payments === 1, 1)
  await market.pass(10_000)
  expect(await original.call('meta.status')).toMatchObject({ copies: 'standing by', pending_payments: 1 })
  expect(await payee.balance()).toBe(0)

  await copy.stop()
  await market.pass(GONE_MS)
  original.core.config.paused.set(false)
  await market.run(paying)
  await market.balances([payee, 7])
})

test('two whole agents spend one limit between them, and the owner and the doctors hear of both', async () => {
  const network = ownerNetwork()
  const settings = { per_tx_limit: 100, per_period_limit: 100 }
  const [{ owner, agent: stopped }, payee] = [await network.owned({ settings }), await network.agent()]
  await owner.call('wallet.send', { recipient: payee.address, amount: 1 })
  await stopped.stop()
  const home = join(tempDir(), 'copy')
  cpSync(stopped.home, home, { recursive: true })
  const [original, copy] = [await stopped.restart(), await network.agent({ home })]
  const payment = { recipient: payee.address, amount: 70 }
  expect(await copy.reply('wallet.send', payment)).toMatchObject({ code: 'paused' })
  expect(await original.call('wallet.send', payment)).toMatchObject({ status: 'executed' })
  expect(await owner.call('meta.status')).toMatchObject({ result: { copies: 'another stands by', paused: false } })
  await expect
    .poll(() => owner.heard.filter(({ kind }) => kind === 'copy').map(({ text }) => text))
    .toEqual([expect.stringContaining('This one goes on'), expect.stringContaining('has paused itself')])
  for (const agent of [original, copy]) {
    const { findings } = await agent.call('meta.doctor')
    expect(findings).toContainEqual(expect.objectContaining({ check: 'copies', state: 'failed' }))
  }
})
