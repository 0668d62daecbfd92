import { afterAll, beforeAll, describe, expect, it } from 'vitest'
import { GUARDS } from './guards.mjs'
import { addUp, buildRunner, describeFailure, runSeeds, seedsFrom, seedThatMisses, startRunner } from './harness.mjs'

const QUICK_SEEDS = 60
const OTHER_RAIL_SEEDS = 5
const TIMEOUT_MS = 300_000

// One program and one process serve all the tests, since starting them costs as much as twenty seeds do.
let build: { code: string }
let runner: ReturnType<typeof startRunner>

beforeAll(async () => {
  build = await buildRunner(Object.keys(GUARDS))
  runner = startRunner(build)
}, TIMEOUT_MS)

afterAll(() => runner?.stop())

describe('the product as it is', { timeout: TIMEOUT_MS }, () => {
  const outcomes = []

  beforeAll(async () => {
    for (const seed of seedsFrom(1, QUICK_SEEDS)) outcomes.push(await runner.run({ seed, withTrace: true }))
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
        ...['restores from a backup', 'restores from a phrase', 'restores from a copy', 'live copies out of reach'],
        ...['schedules', 'payments by a program', 'lies', 'absences', 'keys used for other terms'],
        ...['tabs', 'bulk tasks on a tab that completed', 'transfers saved by coalescing'],
      ]),
    )
  })

  it.each(['lez-v0.4', 'evm', 'token'])('keeps every invariant on the %s rail', async (rail) => {
    const onRail = []
    for (const seed of seedsFrom(1, OTHER_RAIL_SEEDS)) onRail.push(await runner.run({ seed, rail }))
    const failed = onRail.filter(({ violations }) => violations.length > 0)
    expect(failed.map((outcome) => describeFailure(outcome)).join('\n')).toBe('')
    expect(addUp(onRail).payments).toBeGreaterThan(OTHER_RAIL_SEEDS)
  })

  it('gives each seed the same trace in another process, whatever ran before it', async () => {
    const some = outcomes.slice(-8).reverse()
    const again = []
    const seeds = some.map(({ seed }) => seed)
    for await (const outcome of runSeeds(build, seeds, { withTrace: true })) again.push(outcome)
    expect(again.map(({ trace }) => trace)).toEqual(some.map(({ trace }) => trace))
    expect(new Set(outcomes.map(({ trace }) => trace)).size).toBe(QUICK_SEEDS)
  })
})

/** One safeguard for each invariant shows that its check can fail. `npm run test:soak -- --guards` removes them all. */
const oneForEachInvariant = new Map(
  Object.entries(GUARDS)
    .reverse()
    .map(([guard, { breaks }]) => [breaks, guard]),
)

it.each([...oneForEachInvariant.values()])(
  'notices when the product lacks its %s',
  { timeout: TIMEOUT_MS },
  async (guard) => {
    const seed = await seedThatMisses(runner, guard)
    expect(seed, `No seed breaks "${GUARDS[guard].breaks}" without it.`).toBeDefined()
  },
)
