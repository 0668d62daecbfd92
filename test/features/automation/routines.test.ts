import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { HOUR_MS } from '../../../src/base/async/clock.ts'
import { MAX_ROUTINES } from '../../../src/features/automation/routine-table.ts'
import { readTime } from '../../../src/features/automation/trigger.ts'
import { tierOf } from '../../../src/features/mind/tiers.ts'
import { operator } from '../../support/core.ts'
import { plan, testMind } from '../../support/mind.ts'

const tick = { name: 'tick', every_seconds: 10, skill: 'test.act', params: { n: 1 } }
const listed = async (mind) => (await mind.call('schedule.list')).schedules

describe('a schedule', () => {
  test('runs a skill with no model, outlasts a crash, makes up one missed run, and can be removed', async () => {
    let mind = await testMind({ settings: { model: 'none' } })
    await mind.call('schedule.add', tick)
    await mind.clock.advance(25_000)
    expect(mind.effects).toEqual([{ n: 1 }, { n: 1 }])
    mind.clock.jump(HOUR_MS)
    mind = await mind.crash()
    await mind.clock.advance(5000)
    expect(await listed(mind)).toMatchObject([{ name: 'tick', runs: 3, last: { outcome: 'completed' } }])
    await mind.call('schedule.remove', { name: ' Tick ' })
    await mind.clock.advance(60_000)
    expect(mind.effects).toHaveLength(3)
    expect(mind.notices).toEqual([])
  })

  test('follows a cron pattern in its time zone, or runs once', async () => {
    const mind = await testMind()
    const { skill } = tick
    const daily = await mind.call('schedule.add', { name: 'a', cron: '30 1 * * *', time_zone: 'Europe/Berlin', skill })
    expect(daily.next_at).toBe('2027-01-01T00:30:00.000Z')
    await mind.call('schedule.add', { name: 'b', at: '2027-01-01T01:10:00+01:00', skill })
    await mind.clock.advance(HOUR_MS)
    expect(mind.effects).toHaveLength(2)
    expect(mind.told('schedule')).toEqual(['b: "done"'])
    expect(await listed(mind)).toMatchObject([{ name: 'a', next_at: '2027-01-02T00:30:00.000Z' }])
  })

  test("reads times as people write them, in the owner's time zone unless it names one", async () => {
    const mind = await testMind({ settings: { time_zone: 'Asia/Tokyo' } })
    const firstOf = async (name, timing) =>
      (await mind.call('schedule.add', { name, skill: 'test.act', ...timing })).next_at
    expect(await firstOf('a', { at: '2035-07-01 09:00', time_zone: 'Europe/Berlin' })).toBe('2035-07-01T07:00:00.000Z')
    expect(await firstOf('b', { at: '2035-07-01T09:00' })).toBe('2035-07-01T00:00:00.000Z')
    expect(await firstOf('c', { cron: '0 10 * * *' })).toBe('2027-01-01T01:00:00.000Z')
    expect(await firstOf('d', { every_seconds: '1h' })).toBe('2027-01-01T01:00:00.000Z')
    await expect(firstOf('e', { at: '2035-02-30 09:00' })).rejects.toThrow('is not understood as a date')
  })

  test('never overlaps itself, and waits out a pause', async () => {
    const mind = await testMind()
    const release = Promise.withResolvers()
    mind.world.hold = release.promise
    await mind.call('schedule.add', tick)
    await mind.clock.advance(100_000)
    release.resolve()
    await mind.idle()
    await mind.say('/pause')
    await mind.clock.advance(100_000)
    expect(mind.effects).toHaveLength(1)
    await mind.say('/resume')
    await mind.clock.advance(1)
    expect(mind.effects).toHaveLength(2)
  })

  test('backs off while it fails, and reports the first failure and the recovery', async () => {
    const mind = await testMind()
    await mind.call('schedule.add', { name: 'flaky', every_seconds: 1, skill: 'test.fail' })
    await mind.clock.advance(100_000)
    expect(await listed(mind)).toMatchObject([{ runs: 4, failures: 4 }])
    mind.world.broken = false
    await mind.clock.advance(60_000)
    expect(mind.told('schedule')).toEqual(['flaky: It failed. OUTSIDE: broken', 'flaky: It works again.'])
  })

  test("reports a prompt's answer, unless there is no news", async () => {
    const answers = ['NOTHING.', 'Rain today']
    const mind = await testMind({ script: () => ({ text: answers.shift() }) })
    await mind.call('schedule.add', { name: 'weather', every_seconds: 10, prompt: 'Any rain?' })
    for (const _ of [1, 2]) {
      await mind.clock.advance(10_000)
      await mind.idle()
    }
    expect(mind.told('schedule')).toEqual(['weather: Rain today'])
  })

  test('that runs once outlasts a model that is down, and the owner gets its text meanwhile', async () => {
    let isDown = true
    const script = () => (isDown ? (response) => response.writeHead(503).end() : { text: 'Call the dentist!' })
    const mind = await testMind({ script })
    await mind.call('schedule.add', { name: 'a', at: '2027-01-01T00:00:01Z', prompt: 'Say: dentist' })
    const passTime = (check) => expect.poll(() => mind.clock.advance(2000).then(check), { interval: 5 })
    await passTime(() => mind.told('schedule')[0]).toBe('a: I could not finish this, and will try again: Say: dentist')
    isDown = false
    await passTime(() => mind.told('schedule')).toContain('a: Call the dentist!')
    expect(await listed(mind)).toEqual([])
  })

  test('that the owner has approved runs unasked, though a tainted turn made it', async () => {
    const mind = await testMind()
    mind.approve((await mind.say(plan(['test.read'], ['schedule.add', tick]))).approval_id)
    await mind.idle()
    await mind.clock.advance(25_000)
    expect(mind.effects).toHaveLength(2)
    expect(mind.core.approvals.pending()).toEqual([])
  })

  test('made by an operator is tainted at every run', async () => {
    const mind = await testMind()
    await mind.core.gate.call(operator, 'schedule.add', { ...tick, essential: true })
    await mind.clock.advance(60_000)
    expect(await listed(mind)).toMatchObject([{ outside_text: true, essential: false }])
    expect(mind.core.approvals.pending()).toMatchObject([{ requested_by: 'a schedule (schedule:tick)' }])
    await mind.call('schedule.remove', { name: 'tick' })
    expect(mind.core.approvals.pending()).toEqual([])
    expect(mind.effects).toEqual([])
  })

  test.each([
    [{ every_seconds: undefined }, 'Give one of'],
    [{ cron: '* * * * *' }, 'Give one of'],
    [{ every_seconds: undefined, cron: '61 * * * *' }, 'cron pattern'],
    [{ every_seconds: undefined, cron: '* * * * *', time_zone: 'Mars/Base' }, 'time zone'],
    [{ every_seconds: undefined, cron: '0 0 31 2 *' }, 'never comes'],
    [{ every_seconds: undefined, at: '2020-01-01T00:00:00Z' }, 'never comes'],
    [{ prompt: 'also' }, 'Give either'],
    [{ skill: undefined, params: undefined }, 'Say what to run'],
    [{ skill: 'memory.remember' }, 'text: Required'],
    [{ skill: 'chat.send' }, 'only the owner may'],
  ])('is refused at once with %j', async (change, error) => {
    const mind = await testMind()
    await expect(mind.call('schedule.add', { ...tick, ...change })).rejects.toThrow(error)
  })

  test('has a limit that others cannot use up for the owner, and a name of its own', async () => {
    const mind = await testMind()
    const add = (name) => mind.core.gate.invoke(operator, 'schedule.add', { ...tick, name })
    for (let n = 0; n < MAX_ROUTINES; n++) expect((await add(`n${n}`)).ok).toBe(true)
    expect((await add('more')).code).toBe('limit_exceeded')
    expect((await mind.reply('schedule.add', tick)).ok).toBe(true)
    expect((await add('tick')).code).toBe('conflict')
  })
})

test('a lack of tokens sheds only work that thinks, and at last essential work too', async () => {
  const mind = await testMind()
  const outcomes = async (limit) => {
    await mind.set('model_daily_tokens', limit)
    await mind.clock.advance(10_000)
    await mind.idle()
    return (await listed(mind)).map(({ last }) => last.outcome)
  }
  mind.core.store.run(
    "INSERT INTO model_usage VALUES (?, 'chat', 'scripted', 1000000, 0)",
    Math.floor(mind.clock.now() / HOUR_MS),
  )
  await mind.call('schedule.add', { name: 'a', every_seconds: 10, prompt: 'hi' })
  await mind.call('schedule.add', { name: 'b', every_seconds: 10, prompt: 'hi', essential: true })
  await mind.call('schedule.add', tick)
  expect(await outcomes(1_200_000)).toEqual(['skipped', 'completed', 'completed'])
  expect(await outcomes(1_040_000)).toEqual(['skipped', 'skipped', 'completed'])
  expect((await mind.say('hi')).state).toBe('completed')
  expect(await outcomes(2_000_000)).toEqual(['completed', 'completed', 'completed'])
  expect(mind.notices.filter(({ kind }) => kind === 'tier').map(({ data }) => data.tier)).toEqual([
    'low',
    'critical',
    'normal',
  ])
  expect(mind.told('schedule').filter((text) => text.includes('skipped'))).toHaveLength(2)
})

test('a tier is left only well above where it was entered', () => {
  let tier = 'normal'
  const tiers = [100n, 99n, 124n, 19n, 24n, 25n, 125n].map((level) => (tier = tierOf(level, 100n, 20n, tier)))
  expect(tiers).toEqual(['normal', 'low', 'low', 'critical', 'critical', 'low', 'normal'])
})

test('a time of day is read in its zone, however it is written', async () => {
  const day = fc.date({ min: new Date('2001-01-01'), max: new Date('2099-01-01'), noInvalidDate: true })
  const property = fc.asyncProperty(
    day,
    fc.constantFrom(' ', 'T'),
    fc.constantFrom(16, 19),
    async (date, gap, length) => {
      const local = date.toISOString().slice(0, length)
      const read = await readTime(local.replace('T', gap), { nowMs: 0, timeZone: 'Asia/Tokyo' })
      expect(Date.parse(read)).toBe(Date.parse(`${local}+09:00`))
    },
  )
  await fc.assert(property, { seed: 1, numRuns: 50 })
})
