import { expect, it } from 'vitest'
import { Background } from '../../../src/base/async/background.ts'
import { DAY_MS, HOUR_MS } from '../../../src/base/async/clock.ts'
import { Retention } from '../../../src/base/store/retention.ts'
import { Store } from '../../../src/base/store/store.ts'
import { silentLog } from '../../../src/base/values/log.ts'
import { VirtualClock } from '../../support/virtual-clock.ts'

async function setUp() {
  const clock = new VirtualClock()
  const store = new Store(':memory:', clock)
  const start = () => {
    const background = new Background(clock, silentLog)
    return { retention: new Retention(store, clock, background), stop: () => background.stop() }
  }
  await start().stop()
  /** How far it is behind the clock after that many runs of an hour each. */
  async function lagAfter(hours: number) {
    let lagMs = 0
    for (let hour = 0; hour < hours; hour++) {
      const { retention, stop } = start()
      await clock.advance(HOUR_MS)
      lagMs = clock.now() - retention.now()
      await stop()
    }
    return lagMs
  }
  return { clock, store, start, lagAfter }
}

it.each([0, 23])('follows a jump %i hours into a day only once it has lasted a day, across restarts', async (hours) => {
  const { clock, lagAfter } = await setUp()
  expect(await lagAfter(hours)).toBe(0)
  clock.jump(365 * DAY_MS)
  expect(await lagAfter(24)).toBe(365 * DAY_MS)
  expect(await lagAfter(24)).toBe(0)
})

it('is never ahead of a clock that is set back', async () => {
  const { clock, lagAfter } = await setUp()
  clock.jump(-365 * DAY_MS)
  expect(await lagAfter(1)).toBe(0)
})

it('forgets what is older than each rule keeps, even if another rule fails', async () => {
  const { clock, store, start } = await setUp()
  store.migrate('notes', ['CREATE TABLE notes (at INTEGER)'])
  store.insert('notes', { at: clock.now() })
  const { retention } = start()
  retention.keep(0, 'DELETE FROM no_such_table WHERE at < ?')
  retention.keep(3 * HOUR_MS, 'DELETE FROM notes WHERE at < ?')
  await clock.advance(3 * HOUR_MS)
  expect(store.count('SELECT count(*) FROM notes')).toBe(1)
  await clock.advance(HOUR_MS)
  expect(store.count('SELECT count(*) FROM notes')).toBe(0)
})
