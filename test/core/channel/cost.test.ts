import { expect, test } from 'vitest'
import { HOUR_MS, MINUTE_MS } from '../../../src/base/async/clock.ts'
import { range, world } from './world.ts'

const rateLimit = { messages: 100, periodMs: 10 * MINUTE_MS }

async function pair(options = {}) {
  const made = await world(options)
  const [a, b] = [await made.lasting('a'), await made.lasting('b')]
  await made.acquaint(a, b)
  await made.clock.advance(11 * MINUTE_MS)
  made.captured.length = 0
  return { ...made, a, b }
}

function countCommits(...sides) {
  const commits = []
  for (const { core } of sides) core.store.committing.on(() => commits.push(1))
  return commits
}

test.each([{}, { rateLimit }])('a request and its reply cost 3 messages, and two in a row 5 (%o)', async (options) => {
  const { a, b, clock, captured } = await pair(options)
  a.channel.send(b.address, 'ask', 1)
  await clock.advance(HOUR_MS)
  expect(captured).toHaveLength(3)
  a.channel.send(b.address, 'ask', 2)
  await clock.advance(600)
  a.channel.send(b.address, 'ask', 3)
  await clock.advance(HOUR_MS)
  expect([captured.length, a.notes()]).toEqual([3 + 5, [1, 2, 3]])
})

test.each([
  { count: 1, options: {}, steps: 1 },
  { count: 256, options: { rateLimit }, steps: 1 },
  // With no rate limit, the first replies leave before the later requests are opened.
  { count: 256, options: {}, steps: 2 },
])(
  '$count requests are answered in $steps steps, each of 1 message and 2 commits',
  async ({ count, options, steps }) => {
    const { a, b, captured, settle } = await pair(options)
    const commits = countCommits(a, b)
    for (const number of range(count)) a.channel.send(b.address, 'ask', number)
    await settle()
    expect([a.notes(), captured.length, commits.length]).toEqual([range(count), 1 + steps, 1 + 2 * steps])
  },
)

test('nothing is published before its commit, so a kill there sends nothing', async () => {
  const { a, b, captured, settle } = await pair()
  a.core.store.committing.on(() => a.core.store.abandon())
  a.channel.send(b.address, 'note', 'lost with its commit')
  await settle()
  expect(captured).toEqual([])
})

test.each([5, 600])('a stream of 1,000 chunks, one every %i ms, fits the rate limit', async (intervalMs) => {
  const { a, b, clock, captured, until } = await pair({ rateLimit })
  for (const number of range(1000)) {
    a.channel.send(b.address, 'note', number, { lingerMs: 50 })
    await clock.advance(intervalMs)
  }
  expect(await until(() => b.rows('notes') === 1000)).toBeLessThanOrEqual(15_000)
  expect(captured.length).toBeLessThan(100)
})

test('part of the rate limit is kept for the owner, also across a restart', async () => {
  const { a, b, device, clock, captured, until, acquaint } = await pair({ rateLimit })
  const owner = await device('owner')
  a.core.config.owner.set(owner.address)
  await acquaint(owner, a)
  await clock.advance(11 * MINUTE_MS)
  const before = a.core.counters.get('messages_sent')
  for (const number of range(150)) {
    a.channel.send(b.address, 'note', number)
    await clock.advance(500)
  }
  expect(a.core.counters.get('messages_sent') - before).toBe(80)
  await a.stop()
  const again = await a.again()
  captured.length = 0
  owner.channel.send(a.address, 'ask', 'there?')
  expect(await until(() => owner.notes().length > 0)).toBe(0)
  expect(again.core.counters.get('messages_sent')).toBe(1)
  await until(() => b.rows('notes') === 150, { stepMs: 10_000 })
  expect(b.notes()).toEqual(range(150))
})

test('a device that stops right after its answer has acknowledged it', async () => {
  const { a, b, settle } = await pair()
  a.channel.send(b.address, 'ask', 1)
  await settle()
  await a.stop()
  await settle()
  expect(b.settled).toMatchObject([{ outcome: 'delivered' }])
})

test('an hour of frames for an absent device costs few messages', async () => {
  const { a, b, clock, captured, until } = await pair({ rateLimit })
  await b.stop()
  for (const number of range(360)) {
    a.channel.send(b.address, 'note', number)
    await clock.advance(10_000)
  }
  expect(captured.length).toBeLessThan(40)
  const back = await b.again()
  expect(await until(() => back.rows('notes') === 360)).toBeLessThan(1000)
})

test('a nudge ends the long wait for a peer that was never met', async () => {
  const { device, lasting, clock, until } = await world()
  const [a, away] = [await device('a'), await lasting('b')]
  await away.stop()
  a.channel.send(away.address, 'note', 1)
  await clock.advance(HOUR_MS)
  const b = await away.again()
  a.channel.nudge(b.address)
  expect(await until(() => b.notes().length > 0)).toBe(0)
})
