// Runs many seeds on all cores, or replays one. docs/testing.md lists the options.
import { appendFileSync, existsSync, readFileSync, writeFileSync } from 'node:fs'
import { availableParallelism } from 'node:os'
import { parseArgs } from 'node:util'
import { GUARDS } from './guards.mjs'
import { addUp, buildRunner, describeFailure, runSeeds, seedsFrom, seedThatMisses, startRunner } from './harness.mjs'

/** A process grows as it runs, so it is replaced now and then. */
const SEEDS_A_PROCESS = 2500

const text = { type: 'string' }
const { values: given } = parseArgs({
  options: {
    from: text,
    seeds: text,
    jobs: text,
    record: text,
    replay: text,
    rail: text,
    without: text,
    guards: { type: 'boolean' },
  },
})
const { without, rail = 'lez' } = given
if (!['lez', 'lez-v0.4', 'evm', 'token'].includes(rail)) throw new Error('--rail takes lez, lez-v0.4, evm or token.')
const runner = await buildRunner(given.guards ? Object.keys(GUARDS) : without && [without])
if (given.guards) await findSeeds()
else process.exitCode = (given.replay === undefined ? await soak() : await replay()).some(hasFailed) ? 1 : 0

/** Writes into guards.mjs a seed that fails without each guard. */
async function findSeeds() {
  const path = new URL('guards.mjs', import.meta.url)
  const running = startRunner(runner)
  for (const guard of without ? without.split(',') : Object.keys(GUARDS)) {
    const seed = await seedThatMisses(running, guard, number('seeds', 5000))
    console.log(`${guard}: ${seed ?? 'no seed fails without it'}`)
    const entry = new RegExp(`(\\n  '?${guard}'?: {.*?seed: )\\d+`, 's')
    if (seed) writeFileSync(path, readFileSync(path, 'utf8').replace(entry, `$1${seed}`))
    else process.exitCode = 1
  }
  await running.stop()
}

async function replay() {
  for await (const outcome of runSeeds(runner, [number('replay')], { rail, without, withTrace: true })) {
    console.log(`${outcome.trace}\nSeed ${outcome.seed} ${hasFailed(outcome) ? 'failed' : 'passed'}: ${outcome.digest}`)
    return [outcome]
  }
}

async function soak() {
  const wanted = new Set(seedsFrom(number('from', 1), number('seeds', 10_000)))
  const total = wanted.size
  const done = recorded().filter(({ seed }) => wanted.delete(seed))
  for (const outcome of done.filter(hasFailed)) console.log(describeFailure(outcome, given.without))
  console.log(`Build ${runner.version}: ${wanted.size} seeds to run, ${done.length} on record.`)
  const progress = () => `${done.length} of ${total} seeds, ${done.filter(hasFailed).length} failed`
  const queue = [...wanted]
  function* share() {
    for (let taken = 0; taken < SEEDS_A_PROCESS && queue.length > 0; taken++) yield queue.shift()
  }
  const work = async () => {
    for await (const outcome of runSeeds(runner, share(), { rail, without })) {
      done.push(outcome)
      if (given.record) appendFileSync(given.record, `${JSON.stringify({ version: runner.version, ...outcome })}\n`)
      if (hasFailed(outcome)) console.log(describeFailure(outcome, given.without))
      if (done.length % 250 === 0 && done.length < total) console.log(progress())
    }
    if (queue.length > 0) await work()
  }
  await Promise.all(Array.from({ length: number('jobs', availableParallelism()) }, work))
  for (const [name, count] of Object.entries(addUp(done)).sort()) console.log(`${String(count).padStart(9)} ${name}`)
  console.log(`${progress()}, in ${Math.round(done.reduce((sum, { cpuMs }) => sum + cpuMs, 0) / 1000)} s of CPU.`)
  return done
}

/** An outcome counts only for the code that gave it. */
function recorded() {
  const lines = given.record && existsSync(given.record) ? readFileSync(given.record, 'utf8').split('\n') : []
  const outcomes = lines
    .filter((line) => line.startsWith(`{"version":"${runner.version}"`))
    .map((line) => JSON.parse(line))
  return outcomes.filter(({ plan }) => (plan.rail ?? 'lez') === rail)
}

function number(name, fallback) {
  const value = Number(given[name] ?? fallback)
  if (Number.isSafeInteger(value) && value > 0) return value
  throw new Error(`--${name} takes a whole number from 1 up.`)
}

function hasFailed({ violations }) {
  return violations.length > 0
}
