import { expect, it, vi } from 'vitest'
import { backoffMs } from '../../../src/base/async/backoff.ts'
import { withTimeout } from '../../../src/base/async/clock.ts'
import { ConcurrencyLimit, Lock } from '../../../src/base/async/concurrency.ts'
import { Lazy } from '../../../src/base/async/lazy.ts'
import { PendingReplies } from '../../../src/base/async/pending-replies.ts'
import { Throttle } from '../../../src/base/async/throttle.ts'
import { Timer } from '../../../src/base/async/timer.ts'
import { VirtualClock } from '../../support/virtual-clock.ts'

it('a back-off grows from its first wait to its longest, and stays there', () => {
  const waits = [0, 1, 2, 3, 4, 5000].map((failures) => backoffMs({ firstMs: 100, longestMs: 500 }, failures))
  expect(waits).toEqual([0, 100, 200, 400, 500, 500])
})

it('a timer is moved either way by `set`, and only forward by `setWithin`', async () => {
  const clock = new VirtualClock()
  const rings = []
  const timer = new Timer(clock, () => rings.push(clock.elapsedMs()))
  timer.set(10)
  timer.set(50)
  timer.setWithin(80)
  await clock.advance(100)
  timer.setWithin(80)
  timer.setWithin(20)
  await clock.advance(100)
  timer.set(10)
  timer.clear()
  await clock.advance(100)
  expect([rings, timer.isSet]).toEqual([[50, 120], false])
})

it('a throttle allows its burst and then its rate, for each key apart', async () => {
  const clock = new VirtualClock()
  const throttle = new Throttle(clock, { burst: 2, intervalMs: 100 })
  expect(['a', 'a', 'a', 'b'].map((key) => throttle.take(key))).toEqual([true, true, false, true])
  await clock.advance(100)
  expect([throttle.take('a'), throttle.take('a')]).toEqual([true, false])
  expect([throttle.reserve('a'), throttle.reserve('a')]).toEqual([100, 200])
  expect([throttle.take('large', 10), throttle.waitMs('large')]).toEqual([true, 900])
})

it('a concurrency limit starts waiting work in order, and skips a caller who gave up', async () => {
  const limit = new ConcurrencyLimit(2)
  const [first, second] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()]
  const started = []
  const givenUp = new AbortController()
  const running = [first, second].map(({ promise }) => limit.run(() => promise))
  const skipped = limit.run(() => started.push('skipped'), { signal: givenUp.signal })
  const later = ['third', 'fourth'].map((name) => limit.run(() => started.push(name)))
  await limit.run(() => started.push('other key'), { key: 'other' })
  givenUp.abort(new Error('Given up.'))
  await expect(skipped).rejects.toThrow('Given up.')
  expect([started, limit.free()]).toEqual([['other key'], 0])
  first.resolve()
  second.resolve()
  await Promise.all([...running, ...later])
  expect([started, limit.free()]).toEqual([['other key', 'third', 'fourth'], 2])
})

it('a lock goes on after a failure', async () => {
  const lock = new Lock()
  const outcomes = await Promise.allSettled([lock.run(() => Promise.reject(new Error('No.'))), lock.run(() => 1)])
  expect(outcomes.map(({ status }) => status)).toEqual(['rejected', 'fulfilled'])
})

it('a lazy value shares one attempt, and tries again only after a failure', async () => {
  const make = vi.fn().mockRejectedValueOnce(new Error('Down.')).mockResolvedValue('up')
  const lazy = new Lazy(make)
  await expect(Promise.all([lazy.get(), lazy.get()])).rejects.toThrow('Down.')
  expect([await lazy.get(), await lazy.get(), make.mock.calls.length]).toEqual(['up', 'up', 2])
})

it('a reply reaches all who still wait for it, and one who timed out is forgotten', async () => {
  const clock = new VirtualClock()
  const replies = new PendingReplies<string, number, string>()
  const patient = replies.wait('sum', undefined, 'patient')
  const hasty = withTimeout(clock, { timeoutMs: 10, message: 'Late.' }, (signal) =>
    replies.wait('sum', signal, 'hasty'),
  )
  await expect(clock.until(hasty)).rejects.toMatchObject({ code: 'timeout', message: 'Late.' })
  expect(replies.detailsOf('sum')).toEqual(['patient'])
  expect([replies.answer('sum', 4), replies.answer('sum', 5), await patient]).toEqual([true, false, 4])
})
