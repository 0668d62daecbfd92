import { describe, expect, it } from 'vitest'
import { inTurns, ratioRow } from '../scripts/bench/measure.ts'

describe("the benchmark's ratios", () => {
  const comparison = { work: 'Work', against: 'theirs', ours: [10, 40, 30, 90, 10], baseline: [10, 20, 10, 30, 20] }

  it('come from measures that take turns, without their warm-up', async () => {
    let calls = 0
    const next = async () => ++calls
    expect(await inTurns({ rounds: 2, warmUp: 1 }, { a: next, b: next })).toEqual({ a: [3, 5], b: [4, 6] })
  })

  it('are the median of the pairs, with their range', () => {
    expect(ratioRow({ ...comparison, target: { atMost: 1.5 } })).toMatchObject({ ratio: '2x (0.5 to 3)', met: false })
    expect(ratioRow({ ...comparison, target: { atLeast: 2 } }).met).toBe(true)
    expect(ratioRow({ ...comparison, target: { timesFaster: 2 } })).toMatchObject({
      ratio: '0.5x (0.33 to 2)',
      met: false,
    })
  })

  it('cut many rounds into five pairs, and refuse fewer than five', () => {
    const ours = Array.from({ length: 15 }, (_, round) => (round === 0 ? 1000 : 1 + Math.floor(round / 3)))
    expect(ratioRow({ ...comparison, ours, baseline: ours.map(() => 1) }).ratio).toBe('3x (1 to 5)')
    expect(() => ratioRow({ ...comparison, ours: [1], baseline: [1] })).toThrow('at least 5 pairs')
  })
})
