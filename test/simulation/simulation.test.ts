import { beforeAll, describe, expect, it } from 'vitest'
import { GUARDS } from './guards.mjs'
import { addUp, buildRunner, describeFailure, runSeeds, seedsFrom } from './harness.mjs'

const QUICK_SEEDS = 60
const TIMEOUT_MS = 300_000

async function outcomesOf(runner, seeds: number[]) {
  const outcomes = []
  for await (const outcome of runSeeds(runner, seeds, { withTrace: true })) outcomes.push(outcome)
  return outcomes
}

describe('the product as it is', { timeout: TIMEOUT_MS }, () => {
  let runner: { code: string }
  let outcomes = []

  beforeAll(async () => {
    runner = await buildRunner()
    outcomes = await outcomesOf(runner, seedsFrom(1, QUICK_SEEDS))
  }, TIMEOUT_MS)

  it('keeps every invariant', () => {
    const failed = outcomes.filter(({ violations }) => violations.length > 0)
    expect(failed.map((outcome) => describeFailure(outcome)).join('\n')).toBe('')
  })

  it('meets every kind of fault and of ending', () => {
    expect(Object.keys(addUp(outcomes))).toEqual(
      expect.arrayContaining([
        ...['kills before a commit', 'kills after a commit', 'kills during a transfer', 'kills after a message'],
        ...['dropped transactions', 'time-outs', 'partitions', 'clock jumps', 'wallet reloads', 'storage faults'],
        ...['paid tasks with a result', 'paid tasks with a refund', 'acknowledged messages', 'files read back'],
      ]),
    )
  })

  it('gives each seed the same trace in another process, whatever ran before it', async () => {
    const some = outcomes.slice(-8).reverse()
    const again = await outcomesOf(
      runner,
      some.map(({ seed }) => seed),
    )
    expect(again.map(({ trace }) => trace)).toEqual(some.map(({ trace }) => trace))
    expect(new Set(outcomes.map(({ trace }) => trace)).size).toBe(QUICK_SEEDS)
  })
})

it.each(Object.keys(GUARDS))('notices when the product lacks its %s', { timeout: TIMEOUT_MS }, async (guard) => {
  const broken = new Set()
  for await (const { violations } of runSeeds(await buildRunner(guard), seedsFrom(1, 500))) {
    for (const { invariant } of violations) broken.add(invariant)
    if (broken.has(GUARDS[guard].breaks)) break
  }
  expect([...broken]).toContain(GUARDS[guard].breaks)
})
