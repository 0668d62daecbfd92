import { expect, test } from 'vitest'
import * as z from 'zod'
import { DAY_MS, HOUR_MS } from '../../../src/base/async/clock.ts'
import { beaconTopic } from '../../../src/core/channel/beacon.ts'
import { inboxTopic } from '../../../src/core/channel/hello.ts'
import { MAX_DEVICES } from '../../../src/core/channel/links.ts'
import { newIdentity } from '../../support/core.ts'
import { testMessaging } from '../../support/messaging.ts'
import { range, world } from './world.ts'

const sessionOf = (side) => side.core.store.rows(z.any(), 'SELECT id FROM channel_sessions WHERE offer ISNULL')

test.each(range(6))('two who greet each other at once end up in one session (seed %i)', async (seed) => {
  const { device, until } = await world({ seed, faults: { reorder: seed ? 0.7 : 0, repeat: 0.3 } })
  const [a, b] = [await device('a'), await device('b')]
  for (const number of range(3)) {
    a.channel.send(b.address, 'note', number)
    b.channel.send(a.address, 'note', number)
  }
  expect(await until(() => a.settled.length + b.settled.length === 6)).toBeLessThanOrEqual(1500)
  expect([a.notes(), b.notes()]).toEqual([range(3), range(3)])
  expect(sessionOf(a)).toEqual(sessionOf(b))
})

test('each device of an address has its own session, and a frame goes to all of them or to one', async () => {
  const { device, until, acquaint } = await world()
  const [agent, phone] = [await device('agent'), await device('phone')]
  const laptop = await device('laptop', { identity: phone.identity })
  for (const own of [phone, laptop]) await acquaint(own, agent)
  agent.channel.send(phone.address, 'note', 'all')
  agent.channel.send({ address: phone.address, device: laptop.channel.device }, 'note', 'laptop')
  await until(() => agent.rows('channel_outbox') === 0)
  expect([phone.notes(), laptop.notes(), agent.settled.length]).toEqual([['all'], ['all', 'laptop'], 2])
  expect(sessionOf(phone)).not.toEqual(sessionOf(laptop))
})

test('an address keeps its 32 most recent devices', async () => {
  const { device, settle, clock } = await world()
  const [agent, first] = [await device('agent'), await device('first')]
  const known = () => agent.channel.devices(first.address).map(({ device }) => device)
  for (const index of range(MAX_DEVICES + 1)) {
    if (index === MAX_DEVICES) expect(known()).toContain(first.channel.device)
    const own = index === 0 ? first : await device('more', { identity: first.identity })
    own.channel.send(agent.address, 'note', index)
    await settle()
    await own.stop()
    await clock.advance(1000)
  }
  expect(known()).toHaveLength(MAX_DEVICES)
  expect(known()).not.toContain(first.channel.device)
})

test('a revoked device is neither heard nor written to, also after restarts', async () => {
  const { lasting, clock, acquaint } = await world()
  const [first, phone] = [await lasting('agent'), await lasting('phone')]
  await acquaint(phone, first)
  const lost = { address: phone.address, device: phone.channel.device }
  first.channel.revoke(lost)
  await first.stop()
  const agent = await first.again()
  phone.channel.send(agent.address, 'note', 'let me in')
  agent.channel.send(phone.address, 'note', 'secret')
  agent.channel.send(lost, 'note', 'secret')
  await clock.advance(60_000)
  expect([agent.notes(), phone.notes(), agent.channel.devices(phone.address)]).toEqual([[], [], []])
  expect(agent.settled).toMatchObject([{ outcome: 'expired' }])
})

test('a peer that lost everything but its phrase gets what it had not acknowledged', async () => {
  const { device, until, acquaint } = await world()
  const [a, lost] = [await device('a'), await device('b')]
  await acquaint(a, lost)
  await lost.kill()
  const b = await device('b', { identity: lost.identity })
  a.channel.send(b.address, 'ask', 'again')
  expect(await until(() => a.notes().length > 0)).toBeLessThan(5000)
  a.channel.send(b.address, 'ask', 'and again')
  expect(await until(() => a.notes().length > 1)).toBe(0)
})

test.each([true, false])(
  'a home that goes back to an old copy loses and repeats nothing (restored: %s)',
  async (marked) => {
    const { device, lasting, until, acquaint, captured, settle } = await world()
    const [lost, b] = [await lasting('a'), await device('b')]
    await acquaint(lost, b)
    lost.channel.send(b.address, 'note', 'queued in the backup')
    const restore = lost.backup()
    await settle()
    lost.channel.send(b.address, 'note', 'after the backup')
    await acquaint(b, lost)
    await lost.kill()
    const [before, oldSession] = [captured.length, sessionOf(b)]
    const oldTopics = captured
      .map(({ topic }) => topic)
      .filter((topic) => ![lost, b].some(({ address }) => [inboxTopic(address), beaconTopic(address)].includes(topic)))
    b.channel.send({ address: lost.address, device: lost.channel.device }, 'note', 'while it was down')
    const a = await restore({ marked })
    a.channel.send(b.address, 'note', 'restored')
    await until(() => a.rows('channel_outbox') + b.rows('channel_outbox') === 0)
    expect(b.notes()).toEqual(['queued in the backup', 'after the backup', 'restored'])
    expect(a.notes()).toEqual(['while it was down'])
    expect(sessionOf(b)).not.toEqual(oldSession)
    // The peer may resend once on an old topic. A restored home sends nothing there, so it uses no key twice.
    if (marked) expect(captured.slice(before).filter(({ topic }) => oldTopics.includes(topic)).length).toBeLessThan(2)
  },
)

test('frames still count as new after a restart with the clock set back', async () => {
  const { device, lasting, clock, until, acquaint } = await world()
  const [first, b] = [await lasting('a'), await device('b')]
  await acquaint(first, b)
  await first.kill()
  clock.jump(-DAY_MS)
  ;(await first.again()).channel.send(b.address, 'note', 'yesterday')
  expect(await until(() => b.notes().length > 0)).toBe(0)
})

test('replaying every message ever sent, also after restarts, changes nothing', async () => {
  const { lasting, delivery, clock, captured, until } = await world()
  let [a, b] = [await lasting('a'), await lasting('b')]
  a.channel.send(b.address, 'ask', 'once')
  b.channel.send(a.address, 'ask', 'twice')
  await clock.advance(5000)
  const [recorded, session] = [[...captured], sessionOf(a)]
  const { messaging } = testMessaging(delivery, clock)
  await messaging.start()
  async function replay() {
    const before = captured.length
    for (const { topic, payload } of recorded) await messaging.publish(topic, payload)
    await clock.advance(10_000)
    return captured.length - before - recorded.length
  }
  expect(await replay()).toBe(0)
  await Promise.all([a.stop(), b.stop()])
  ;[a, b] = [await a.again(), await b.again()]
  await replay()
  expect([a.notes(), b.notes(), sessionOf(a)]).toEqual([['once'], ['twice'], session])
  a.channel.send(b.address, 'note', 'still works')
  expect(await until(() => b.notes().length === 2)).toBe(0)
})

test('a session in use is replaced after 7 days, and a peer unseen for 90 days is forgotten', async () => {
  const { device, clock, acquaint } = await world()
  const [a, b] = [await device('a'), await device('b')]
  await acquaint(a, b)
  const old = sessionOf(a)
  clock.jump(7 * DAY_MS)
  a.channel.send(b.address, 'ask', 'across')
  await clock.advance(10_000)
  expect([a.notes(), b.notes(), sessionOf(a)]).toEqual([['across'], [], sessionOf(b)])
  expect(sessionOf(a)).not.toEqual(old)
  clock.jump(90 * DAY_MS)
  await clock.advance(2 * HOUR_MS)
  expect([a.rows('channel_sessions'), a.rows('channel_links')]).toEqual([0, 0])
})

test('a home that is restored on a machine whose clock is behind is heard', async () => {
  const { device, lasting, clock, until, acquaint } = await world()
  const [first, b] = [await lasting('a'), await device('b')]
  await acquaint(first, b)
  const restore = first.backup()
  await first.stop()
  clock.jump(DAY_MS)
  const lost = await first.again()
  await acquaint(lost, b)
  await lost.kill()
  clock.jump(-2 * DAY_MS)
  ;(await restore()).channel.send(b.address, 'note', 'restored')
  expect(await until(() => b.notes().length > 0, { limitMs: 10_000 })).toBe(0)
})

test('a first message reaches a recipient who comes much later, and stays only a moment', async () => {
  const { device, clock, settle } = await world()
  const [a, identity] = [await device('a'), newIdentity()]
  a.channel.send(identity.address, 'note', 'waited')
  await clock.advance(DAY_MS)
  const b = await device('b', { identity })
  await settle()
  expect(b.notes()).toEqual(['waited'])
})

test('after a restart, replayed messages draw no answer, so they use up none of the rate budget', async () => {
  const { lasting, delivery, clock, captured, acquaint } = await world()
  const [first, b] = [await lasting('a'), await lasting('b')]
  for (const _ of range(10)) await acquaint(b, first)
  await Promise.all([first.stop(), b.stop()])
  const recorded = [...captured]
  await first.again()
  await clock.advance(5000)
  const { messaging } = testMessaging(delivery, clock)
  await messaging.start()
  const before = captured.length
  for (const { topic, payload } of recorded) {
    await messaging.publish(topic, payload)
    await clock.advance(1000)
  }
  expect(captured.length - before).toBe(recorded.length)
})
