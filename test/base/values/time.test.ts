import fc from 'fast-check'
import { describe, expect, it } from 'vitest'
import { readPeriod, readSpan } from '../../../src/base/values/dates.ts'
import { secondsSchema } from '../../../src/base/values/duration.ts'
import { formatSeconds } from '../../../src/base/values/length-of-time.ts'

describe('a length of time', () => {
  const schema = secondsSchema(1, 400 * 86_400)

  it.each([
    [90, 90],
    [' 90 ', 90],
    ['1h', 3600],
    ['1.5 Hours', 5400],
    ['1h30m', 5400],
    ['1 day and 2 hours', 93_600],
    ['2 weeks', 1_209_600],
  ])('reads %j', (typed, seconds) => expect(schema.parse(typed)).toBe(seconds))

  it.each(['', '1,5h', '1M', '1 month', '1h later', '-1h', '500ms', '1.5', '2y'])('refuses %j', (typed) => {
    expect(schema.safeParse(typed).error.issues[0].message).toMatch(/^Expected seconds|from 1 second to 400 days/)
  })

  it('reads back whatever it writes', () => {
    const lengths = fc.tuple(fc.integer({ min: 1, max: 400 }), fc.constantFrom(1, 60, 3600, 86_400))
    const readsBack = fc.property(lengths, ([count, unit]) => {
      expect(schema.parse(formatSeconds(count * unit))).toBe(count * unit)
    })
    fc.assert(readsBack, { seed: 1 })
  })
})

describe('a date', () => {
  // A Wednesday, on which it is already Thursday in Berlin.
  const now = { nowMs: Date.parse('2030-01-16T23:30:00Z'), timeZone: 'Europe/Berlin' }
  const read = async (text, side: 'past' | 'future' = 'past') =>
    Object.values(await readSpan(text, now, side)).map((ms) => new Date(ms).toISOString().slice(0, 16))

  it.each([
    ['2029', '2028-12-31T23:00', '2029-12-31T23:00'],
    ['2029-03', '2029-02-28T23:00', '2029-03-31T22:00'],
    ['2029-07-01', '2029-06-30T22:00', '2029-07-01T22:00'],
    ['2029/07/01', '2029-06-30T22:00', '2029-07-01T22:00'],
    ['1 Jul 2029', '2029-06-30T22:00', '2029-07-01T22:00'],
    ['March', '2029-02-28T23:00', '2029-03-31T22:00'],
    ['January', '2029-12-31T23:00', '2030-01-31T23:00'],
    ['last month', '2029-11-30T23:00', '2029-12-31T23:00'],
    ['this month', '2029-12-31T23:00', '2030-01-31T23:00'],
    ['last year', '2028-12-31T23:00', '2029-12-31T23:00'],
    ['Yesterday', '2030-01-15T23:00', '2030-01-16T23:00'],
    ['Saturday', '2030-01-11T23:00', '2030-01-12T23:00'],
    ['3 days ago', '2030-01-13T23:00', '2030-01-14T23:00'],
    ['7d', '2030-01-09T23:30', '2030-01-09T23:30'],
    ['2029-07-01 09:00', '2029-07-01T07:00', '2029-07-01T07:00'],
    ['2029-07-01T09:00:00.000Z', '2029-07-01T09:00', '2029-07-01T09:00'],
    ['2029-07-01T09:00-05:00', '2029-07-01T14:00', '2029-07-01T14:00'],
  ])("%j is read by the owner's calendar", async (typed, ...span) => expect(await read(typed)).toEqual(span))

  it.each([
    ['tomorrow 9am', '2030-01-18T08:00'],
    ['in 2 hours', '2030-01-17T01:30'],
    ['9:15', '2030-01-17T08:15'],
    ['Monday at noon', '2030-01-21T11:00'],
  ])('%j is the next such moment', async (typed, at) => expect(await read(typed, 'future')).toEqual([at, at]))

  it.each([
    ['01/02/2030', 'the day or the month first'],
    ['1.2.2030', 'the day or the month first'],
    ['2030-02-30', 'not understood'],
    ['2030-13', 'not understood'],
    ['last week', 'not understood'],
    ['not before March', 'not understood'],
  ])('%j is refused', (typed, cause) => expect(read(typed)).rejects.toThrow(cause))

  it('refuses a period that ends before it begins', async () => {
    await expect(readPeriod({ since: '2030-02', until: '2030-01' }, now)).rejects.toThrow('The period is empty')
  })

  it('puts every moment into the day that its own zone shows', async () => {
    const zones = fc.constantFrom('UTC', 'Europe/Berlin', 'America/Santiago', 'Asia/Kathmandu', 'Pacific/Auckland')
    const holds = fc.asyncProperty(fc.integer({ min: 1e12, max: 3e12 }), zones, async (atMs, timeZone) => {
      const day = new Date(atMs).toLocaleDateString('sv-SE', { timeZone })
      const { fromMs, untilMs } = await readSpan(day, { nowMs: now.nowMs, timeZone }, 'past')
      expect(fromMs <= atMs && atMs < untilMs).toBe(true)
    })
    await fc.assert(holds, { seed: 1, numRuns: 50 })
  })
})
