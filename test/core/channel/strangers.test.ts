import { randomBytes } from 'node:crypto'
import { expect, test } from 'vitest'
import { addressOf } from '../../../src/base/values/address.ts'
import { Hellos, inboxTopic } from '../../../src/core/channel/hello.ts'
import { MAX_STRANGER_LINKS } from '../../../src/core/channel/links.ts'
import { Mls } from '../../../src/core/channel/mls/mls.ts'
import { MAX_OFFERS } from '../../../src/core/channel/welcomer.ts'
import { newIdentity } from '../../support/core.ts'
import { testMessaging } from '../../support/messaging.ts'
import { range, world } from './world.ts'

async function publisher({ delivery, clock }) {
  const { messaging } = testMessaging(delivery, clock)
  await messaging.start()
  return messaging
}

/** A hello that `signer` signs, with a key package that names `holder`. */
async function helloTo(address, signer, holder = signer) {
  const { keyPackage } = await new Mls(holder, randomBytes(8).toString('hex')).newJoinKeys()
  return new Hellos(signer).seal(address, { stamp: 1, replyLane: randomBytes(48), known: [], keyPackage })
}

test('bytes that are no message, on every topic, are dropped and counted', async () => {
  const made = await world()
  const [a, b] = [await made.device('a'), await made.device('b')]
  await made.acquaint(a, b)
  const messaging = await publisher(made)
  for (const { topic, payload } of [...made.captured]) {
    const changed = payload.with(-1, payload.at(-1) ^ 1)
    for (const junk of [Buffer.alloc(0), randomBytes(1), randomBytes(100_000), payload.subarray(0, -1), changed]) {
      await messaging.publish(topic, junk)
    }
  }
  a.channel.send(b.address, 'ask', 'alive')
  await made.until(() => a.notes().length > 0)
  expect([a, b].map(({ core }) => core.counters.get('messages_dropped'))).toEqual([5, 10])
})

test("a hello in someone else's name, or for someone else, gets no session", async () => {
  const made = await world()
  const [agent, other] = [await made.device('agent'), await made.device('other')]
  const messaging = await publisher(made)
  await messaging.publish(inboxTopic(agent.address), await helloTo(agent.address, newIdentity(), other.identity))
  await messaging.publish(inboxTopic(agent.address), await helloTo(other.address, newIdentity()))
  await made.settle()
  expect([agent.rows('channel_sessions'), agent.core.counters.get('messages_dropped')]).toEqual([0, 2])
})

test("behind 10,000 strangers' hellos, a new device of the owner is answered with no wait", async () => {
  const made = await world()
  const [agent, owner] = [await made.device('agent'), await made.device('owner')]
  agent.core.config.owner.set(owner.address)
  const [messaging, stranger] = [await publisher(made), newIdentity()]
  const hellos = await Promise.all(range(100).map(() => helloTo(agent.address, stranger)))
  // Bytes 32 to 48 are the hint, which a stranger may fill with anything.
  const helloAt = (index) => hellos[index % 100].with(32, Math.floor(index / 100))
  await Promise.all(range(10_000).map((index) => messaging.publish(inboxTopic(agent.address), helloAt(index))))
  owner.channel.send(agent.address, 'ask', 'there?')
  while (owner.notes().length === 0) await new Promise(setImmediate)
  expect(agent.rows('channel_sessions')).toBeLessThan(50)
  expect(agent.core.counters.get('messages_dropped')).toBeGreaterThan(9000)
})

test('strangers are welcomed at a bounded rate, and their unused offers are bounded', async () => {
  const made = await world()
  const agent = await made.device('agent')
  const [messaging, stranger] = [await publisher(made), newIdentity()]
  for (const round of range(3)) {
    for (const _ of range(180))
      await messaging.publish(inboxTopic(agent.address), await helloTo(agent.address, stranger))
    for (const _ of range(4)) await made.settle()
    if (round === 0) expect(agent.rows('channel_sessions')).toBe(100)
    for (const _ of range(20)) await made.clock.advance(100)
  }
  expect([agent.rows('channel_sessions'), agent.rows('channel_links')]).toEqual([MAX_OFFERS, 0])
})

test('past 2,000 strangers the least recent is evicted, but not the owner, and it repeats nothing', async () => {
  const { device, lasting, delivery, clock, until, acquaint, settle } = await world()
  const [first, owner, early, late] = [await lasting('agent'), await device('o'), await device('e'), await device('l')]
  first.core.config.owner.set(owner.address)
  await acquaint(owner, first)
  await acquaint(early, first)
  delivery.blocks = (_from, to) => to === 'e'
  early.channel.send(first.address, 'note', 'once')
  await settle()
  for (const _ of range(MAX_STRANGER_LINKS - 1)) {
    first.core.store.run(
      `INSERT INTO channel_links VALUES (?, 'd', 0, ?, 0, 0, 0, 0, '[]', '[]')`,
      addressOf(randomBytes(32)),
      clock.now() + 1,
    )
  }
  await first.stop()
  const agent = await first.again()
  await acquaint(late, agent)
  expect([owner, early, late].map(({ address }) => agent.channel.devices(address).length)).toEqual([1, 0, 1])
  delivery.blocks = () => false
  await until(() => early.settled.length === 2)
  expect([agent.notes(), agent.rows('channel_links')]).toEqual([['once'], MAX_STRANGER_LINKS + 1])
})

test("the owner's request overtakes 10,000 frames from strangers who have sessions", async () => {
  const { device, acquaint, until } = await world()
  const [agent, owner] = [await device('agent'), await device('owner')]
  agent.core.config.owner.set(owner.address)
  const strangers = await Promise.all(range(2).map(() => device('stranger')))
  for (const peer of [owner, ...strangers]) await acquaint(peer, agent)
  for (const number of range(10_000)) strangers[number % 2].channel.send(agent.address, 'note', number)
  while (agent.rows('notes') === 0) await new Promise(setImmediate)
  owner.channel.send(agent.address, 'note', 'owner')
  await until(() => agent.rows('notes') === 10_001)
  expect(agent.notes().indexOf('owner')).toBeLessThan(7000)
})

test('past 1 GiB of frames that strangers do not take, the largest backlog is given up', async () => {
  const { device, clock } = await world()
  const agent = await device('agent')
  const [owner, modest, greedy] = range(3).map(() => newIdentity().address)
  agent.core.config.owner.set(owner)
  for (const to of [owner, modest, greedy]) agent.channel.send(to, 'note', 1)
  agent.core.store.run('UPDATE channel_outbox SET size = ? WHERE address != ?', 1024 ** 3, modest)
  agent.channel.send(modest, 'note', 'x'.repeat(64 * 1024 ** 2))
  await clock.advance(1)
  expect(agent.settled).toMatchObject([{ to: greedy, outcome: 'expired' }])
})

test.each(['whole', 'altered'])(
  "%s copies of an old hello of the owner's do not crowd out a new one",
  async (copies) => {
    const made = await world()
    const [agent, owner] = [await made.device('agent'), await made.device('owner')]
    agent.core.config.owner.set(owner.address)
    const [messaging, seen] = [await publisher(made), await helloTo(agent.address, owner.identity)]
    const copy = () => (copies === 'whole' ? seen : Buffer.concat([seen.subarray(0, -8), randomBytes(8)]))
    for (const turn of range(80)) {
      if (turn === 20) owner.channel.send(agent.address, 'ask', 'there?')
      await Promise.all(range(20).map(() => messaging.publish(inboxTopic(agent.address), copy())))
      await new Promise(setImmediate)
    }
    expect(owner.notes()).toEqual(['there?'])
  },
)
