import { expect, it } from 'vitest'
import { WarmThread } from '../../../src/base/async/threads.ts'
import { testCore } from '../../support/core.ts'
import { VirtualClock } from '../../support/virtual-clock.ts'

it('a warm thread serves one borrower at a time, and ends after a failure, a rest or the stop', async () => {
  const clock = new VirtualClock()
  const { background } = testCore({ clock })
  const threads = new WarmThread<{ open(file: unknown): unknown }>('folder-thread', background)
  const borrow = () => threads.lend(background.signal, async (thread) => thread)
  const first = await borrow()
  const [same, other] = await Promise.all([borrow(), borrow()])
  expect([same === first, other === first, other.isSound]).toEqual([true, false, false])

  await clock.advance(5000)
  expect(first.isSound).toBe(false)

  const failed = await borrow()
  await expect(threads.lend(background.signal, (thread) => thread.call('open', null))).rejects.toThrow()
  const last = await borrow()
  expect(last).not.toBe(failed)
  await background.stop()
  expect(last.isSound).toBe(false)
})
