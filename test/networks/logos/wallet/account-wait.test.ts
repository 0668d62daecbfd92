import { expect, it } from 'vitest'
import { MINUTE_MS, SECOND_MS } from '../../../../src/base/async/clock.ts'
import { accountWaitMs } from '../../../../src/networks/logos/wallet/account-wait.ts'

it('looks again after a second, and gives up only once three tries at opening the account are over', () => {
  const waits = Array.from({ length: 100 }, (_, round) => accountWaitMs(10 * MINUTE_MS, round) ?? 0)
  const totalMs = waits.reduce((sum, waitMs) => sum + waitMs)
  expect([waits[0], Math.max(...waits)]).toEqual([SECOND_MS, MINUTE_MS])
  expect(totalMs).toBeGreaterThanOrEqual(30 * MINUTE_MS)
  expect(totalMs).toBeLessThan(35 * MINUTE_MS)
})
