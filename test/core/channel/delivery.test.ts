import { expect, test } from 'vitest'
import * as z from 'zod'
import { DAY_MS, HOUR_MS, MINUTE_MS } from '../../../src/base/async/clock.ts'
import { MAX_BODY_BYTES } from '../../../src/core/channel/wire.ts'
import { range, world } from './world.ts'

test('an address alone is enough for a request and its reply, with no timer involved', async () => {
  const { device, until } = await world()
  const [a, b] = [await device('a'), await device('b')]
  const id = a.channel.send(b.address, 'ask', { text: 'héllo\n"' })
  expect(await until(() => a.notes().length > 0)).toBe(0)
  expect(a.notes()).toEqual([{ text: 'héllo\n"' }])
  expect(a.settled).toEqual([{ id, to: b.address, kind: 'ask', outcome: 'delivered' }])
  expect(b.channel.devices(a.address)).toMatchObject([{ address: a.address, device: a.channel.device }])
})

test.each([1, 2, 3])(
  'in order and once over 20% loss, repetition and reordering, with kills (seed %i)',
  async (seed) => {
    const { lasting, clock, until } = await world({ seed, faults: { loss: 0.2, repeat: 0.2, reorder: 0.2 } })
    const sides = [await lasting('a'), await lasting('b')]
    for (const number of range(60)) {
      for (const [index, side] of sides.entries()) side.channel.send(sides[1 - index].address, 'note', number)
      await Promise.all(sides.map(({ core }) => core.store.durable()))
      for (let turn = 0; turn < (number * seed) % 5; turn++) await new Promise(setImmediate)
      if (number % 7 === seed) {
        await sides[number % 2].kill()
        sides[number % 2] = await sides[number % 2].again()
      }
      await clock.advance((number % 4) * 300)
    }
    await until(() => sides.every((side) => side.rows('channel_outbox') + side.rows('channel_packets') === 0))
    expect(sides.map((side) => side.notes())).toEqual([range(60), range(60)])
  },
)

test("talk to B, then to C: C's messages do not wait on B's", async () => {
  const { device, delivery, until, acquaint } = await world()
  const [a, b, c] = [await device('a'), await device('b'), await device('c')]
  await acquaint(a, b)
  delivery.blocks = (_from, to) => to === 'b'
  for (const number of range(200)) a.channel.send(b.address, 'note', number)
  a.channel.send(c.address, 'note', 'for c')
  expect(await until(() => c.notes().length > 0)).toBe(0)
  expect(b.notes()).toEqual([])
})

test("a frame is sent only if the sender's other writes are kept, and a failing handler leaves nothing", async () => {
  const wire = (core, channel) => {
    channel.handle('bad', z.number(), ({ from }) => {
      channel.send(from, 'note', 'leaked')
      core.store.run(`INSERT INTO notes VALUES ('1')`)
      throw new Error('no')
    })
  }
  const { device, until } = await world({ wire })
  const [a, b] = [await device('a'), await device('b')]
  const undone = () => {
    a.channel.send(b.address, 'note', 'undone')
    throw new Error('undo')
  }
  expect(() => a.core.store.atomically(undone)).toThrow('undo')
  a.channel.send(b.address, 'bad', 1)
  a.channel.send(b.address, 'bad', 'not a number')
  a.channel.send(b.address, 'note', 'kept')
  await until(() => a.settled.length === 3)
  expect([a.notes(), b.notes(), b.core.counters.get('frames_dropped')]).toEqual([[], ['kept'], 2])
})

test('a backlog larger than the window arrives as soon as its device is back', async () => {
  const { device, lasting, clock, until, acquaint } = await world()
  const [a, away] = [await device('a'), await lasting('b')]
  await acquaint(a, away)
  await away.stop()
  const bodies = range(100).map((number) => `${number}${'x'.repeat(40_000)}`)
  for (const body of bodies) a.channel.send(away.address, 'note', body)
  await clock.advance(HOUR_MS)
  const b = await away.again()
  expect(await until(() => b.rows('notes') === 100, { stepMs: 10 })).toBeLessThan(500)
  expect(b.notes()).toEqual(bodies)
})

test('a frame that expires is never delivered, even once it is sealed, and later ones are', async () => {
  const { device, lasting, clock, until, acquaint } = await world()
  const [a, away] = [await device('a'), await lasting('b')]
  await acquaint(a, away)
  await away.stop()
  const id = a.channel.send(away.address, 'note', 'stale', { expiresAtMs: clock.now() + MINUTE_MS })
  a.channel.send(away.address, 'note', 'fresh')
  await clock.advance(10 * MINUTE_MS)
  expect(a.settled.at(-1)).toMatchObject({ id, outcome: 'expired' })
  const b = await away.again()
  expect(await until(() => b.notes().length > 0)).toBeLessThan(2000)
  expect(b.notes()).toEqual(['fresh'])
})

test('a frame that nobody takes is given up after 7 days, and the hellos end', async () => {
  const { device, clock, captured } = await world()
  const [a, gone] = [await device('a'), await device('b')]
  await gone.stop()
  a.channel.send(gone.address, 'note', 1)
  await clock.advance(7 * DAY_MS - MINUTE_MS)
  expect(a.settled).toEqual([])
  await clock.advance(2 * MINUTE_MS)
  expect(a.settled).toMatchObject([{ outcome: 'expired' }])
  const count = captured.length
  await clock.advance(DAY_MS)
  expect(captured.length).toBe(count)
})

test('a body over 128 KiB goes through Storage, in its place in the order, and is discarded afterwards', async () => {
  const { device, parcels, captured, until } = await world()
  const [a, b] = [await device('a'), await device('b')]
  const stored = []
  const { put } = parcels
  parcels.put = (bytes) => stored.push(bytes.length) && put(bytes)
  const bodies = [1, 'x'.repeat(128 * 1024 - 2), 'y'.repeat(128 * 1024 - 1), 2]
  for (const body of bodies) a.channel.send(b.address, 'note', body)
  await until(() => a.settled.length === 4 && parcels.kept.size === 0)
  expect(b.notes()).toEqual(bodies)
  expect(stored).toEqual([128 * 1024 + 1])
  expect(Math.max(...captured.map(({ payload }) => payload.length))).toBeLessThan(129 * 1024)
})

test('a 64 MiB body arrives, and a larger one is refused', async () => {
  const wire = (_core, channel) => {
    const sizes = []
    channel.handle('size', z.string(), ({ body }) => sizes.push(body.length))
    return { sizes }
  }
  const { device, until } = await world({ wire })
  const [a, b] = [await device('a'), await device('b')]
  expect(() => a.channel.send(b.address, 'size', 'x'.repeat(MAX_BODY_BYTES - 1))).toThrow('limit of 64 MiB')
  a.channel.send(b.address, 'size', 'x'.repeat(MAX_BODY_BYTES - 2))
  await until(() => b.sizes.length > 0)
  expect(b.sizes).toEqual([MAX_BODY_BYTES - 2])
})

test('a parcel that failed for a moment outlasts a jump of the clock and an absent peer', async () => {
  const { device, lasting, parcels, clock, until, acquaint } = await world()
  const [a, away] = [await device('a'), await lasting('b')]
  await acquaint(a, away)
  await away.stop()
  const { put } = parcels
  parcels.put = () => Promise.reject(new Error('down'))
  const large = 'x'.repeat(200_000)
  a.channel.send(away.address, 'note', large)
  await clock.advance(1000)
  clock.jump(HOUR_MS)
  await clock.advance(MINUTE_MS)
  parcels.put = put
  await clock.advance(HOUR_MS)
  const b = await away.again()
  await until(() => a.rows('channel_outbox') === 0)
  expect(b.notes()).toEqual([large])
})

test.each(['put', 'get'])(
  'a parcel whose %s fails is tried again, then expires, and is never called delivered',
  async (step) => {
    const { device, parcels, until } = await world()
    const [a, b] = [await device('a'), await device('b')]
    const works = parcels[step]
    let failures = 2
    parcels[step] = (...args) => (failures-- > 0 ? Promise.reject(new Error('down')) : works(...args))
    const large = 'x'.repeat(200_000)
    a.channel.send(b.address, 'note', large)
    await until(() => a.settled.length === 1)
    failures = Infinity
    a.channel.send(b.address, 'note', large)
    a.channel.send(b.address, 'note', 'after')
    await until(() => a.settled.length === 3, { stepMs: 10_000 })
    expect(a.settled.map(({ outcome }) => outcome)).toEqual(['delivered', 'expired', 'delivered'])
    expect(b.notes()).toEqual([large, 'after'])
  },
)
