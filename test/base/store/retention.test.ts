import { expect, it } from 'vitest'
import { DAY_MS, HOUR_MS } from '../../../src/base/async/clock.ts'
import { Retention } from '../../../src/base/store/retention.ts'
import { Store } from '../../../src/base/store/store.ts'
import { VirtualClock } from '../../support/virtual-clock.ts'

function setUp() {
  const clock = new VirtualClock()
  const store = new Store(':memory:', clock)
  new Retention(store, clock)
  /** How far it is behind the clock after that many runs of an hour each. */
  async function lagAfter(hours: number) {
    let lagMs = 0
    for (let hour = 0; hour < hours; hour++) {
      const retention = new Retention(store, clock)
      await clock.advance(HOUR_MS)
      lagMs = clock.now() - retention.now()
    }
    return lagMs
  }
  return { clock, lagAfter }
}

it.each([0, 23])('follows a jump %i hours into a day only once it has lasted a day, across restarts', async (hours) => {
  const { clock, lagAfter } = setUp()
  expect(await lagAfter(hours)).toBe(0)
  clock.jump(365 * DAY_MS)
  expect(await lagAfter(24)).toBe(365 * DAY_MS)
  expect(await lagAfter(24)).toBe(0)
})

it('is never ahead of a clock that is set back', async () => {
  const { clock, lagAfter } = setUp()
  clock.jump(-365 * DAY_MS)
  expect(await lagAfter(1)).toBe(0)
})
