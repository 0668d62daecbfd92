// Runs many seeds on all cores, or replays one. docs/testing.md lists the options.
import { appendFileSync, existsSync, readFileSync } from 'node:fs'
import { availableParallelism } from 'node:os'
import { parseArgs } from 'node:util'
import { addUp, buildRunner, describeFailure, runSeeds, seedsFrom } from './harness.mjs'

/** A process grows as it runs, so it is replaced now and then. */
const SEEDS_A_PROCESS = 1000

const text = { type: 'string' }
const { values: given } = parseArgs({
  options: { from: text, seeds: text, jobs: text, record: text, replay: text, without: text },
})
const runner = await buildRunner(given.without)
const outcomes = given.replay === undefined ? await soak() : await replay()
process.exitCode = outcomes.some(hasFailed) ? 1 : 0

async function replay() {
  for await (const outcome of runSeeds(runner, [number('replay')], { withTrace: true })) {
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
    for await (const outcome of runSeeds(runner, share())) {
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
  return lines.filter((line) => line.startsWith(`{"version":"${runner.version}"`)).map((line) => JSON.parse(line))
}

function number(name, fallback) {
  const value = Number(given[name] ?? fallback)
  if (Number.isSafeInteger(value) && value > 0) return value
  throw new Error(`--${name} takes a whole number from 1 up.`)
}

function hasFailed({ violations }) {
  return violations.length > 0
}
