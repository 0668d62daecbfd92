import { fork } from 'node:child_process'
import { createHash } from 'node:crypto'
import { existsSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { tmpdir } from 'node:os'
import { join, relative } from 'node:path'
import { fileURLToPath } from 'node:url'
import { build } from 'esbuild'
import { GUARDS } from './guards.mjs'

const ROOT = fileURLToPath(new URL('../..', import.meta.url))
/** Each run writes its homes anew, which memory does much faster than a disk. */
const SCRATCH = existsSync('/dev/shm') ? '/dev/shm' : tmpdir()
/** With a young generation this large, most of a run's objects are dead before they would be copied. */
const ENGINE_FLAGS = [
  '--min-semi-space-size=256',
  '--max-semi-space-size=256',
  '--single-threaded-gc',
  '--no-flush-bytecode',
]

/** The product and the simulation as one program, in which each of `guards` can be switched off for a seed. */
export async function buildRunner(guards = []) {
  const { outputFiles } = await build({
    absWorkingDir: ROOT,
    entryPoints: ['test/simulation/runner.ts'],
    bundle: true,
    write: false,
    format: 'esm',
    platform: 'node',
    target: 'node20.19',
    banner: { js: "const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);" },
    plugins: [{ name: 'simulation', setup: (bundler) => setUp(bundler, guards) }],
  })
  const code = outputFiles[0].text
  return { code, version: createHash('sha256').update(code).digest('hex').slice(0, 12) }
}

function setUp(bundler, guards) {
  const sqlite = createRequire(import.meta.url).resolve('better-sqlite3-multiple-ciphers')
  const [databases, schemas] = ['databases', 'schemas'].map((name) => join(ROOT, `test/simulation/${name}.ts`))
  bundler.onResolve({ filter: /^better-sqlite3-multiple-ciphers$/ }, ({ importer }) =>
    importer === databases ? { path: sqlite, external: true } : { path: databases },
  )
  bundler.onResolve({ filter: /^zod$/ }, ({ importer }) =>
    importer.startsWith(join(ROOT, 'src')) ? { path: schemas } : undefined,
  )
  const sources = new Map()
  for (const name of guards) {
    if (!GUARDS[name]) throw new Error(`There is no guard "${name}". Try: ${Object.keys(GUARDS).join(', ')}.`)
    const path = join(ROOT, GUARDS[name].file)
    sources.set(path, withSwitch(sources.get(path) ?? readFileSync(path, 'utf8'), name))
  }
  for (const [path, contents] of sources) {
    bundler.onLoad({ filter: new RegExp(`${relative(ROOT, path)}$`) }, () => ({ contents, loader: 'ts' }))
  }
}

/** `simulate.ts` defines the two globals. */
function withSwitch(source, name) {
  const { file, remove, insert } = GUARDS[name]
  const parts = source.split(remove)
  if (parts.length !== 2) throw new Error(`${file} has changed. Bring "${name}" in guards.mjs up to date.`)
  if (insert === undefined) return parts.join(`if (globalThis.hasGuard('${name}')) { ${remove} }`)
  return parts.join(`globalThis.guarded('${name}', () => (${remove}), () => (${insert}))`)
}

/** A new process. `run` takes `{ seed, rail, without, needs, withTrace }`, and gives no outcome if the plan lacks the needs. */
export function startRunner({ code }) {
  const dir = mkdtempSync(join(SCRATCH, 'simulation-'))
  const program = join(dir, 'runner.mjs')
  writeFileSync(program, code)
  const child = fork(program, { execArgv: ENGINE_FLAGS })
  const exited = new Promise((resolve) => child.once('exit', () => resolve()))
  return {
    async run(request) {
      child.send(request)
      const answer = await Promise.race([new Promise((resolve) => child.once('message', resolve)), exited])
      if (!answer) throw new Error(`The simulation itself crashed on seed ${request.seed}.`)
      return answer.outcome
    },
    stop() {
      if (child.connected) child.disconnect()
      return exited
    },
  }
}

/** Yields the outcome of each seed from one new process. */
export async function* runSeeds(build, seeds, options = {}) {
  const runner = startRunner(build)
  try {
    for (const seed of seeds) yield await runner.run({ seed, ...options })
  } finally {
    await runner.stop()
  }
}

/** The first seed that breaks the guard's invariant without it, beginning with the one on record. */
export async function seedThatMisses(runner, guard, lastSeed = 5000) {
  const { seed: known, needs, breaks } = GUARDS[guard]
  for (const seed of [known, ...seedsFrom(1, lastSeed)]) {
    const outcome = await runner.run({ seed, without: guard, needs })
    if (!outcome?.violations.some(({ invariant }) => invariant === breaks)) continue
    // A seed that fails anyway says nothing about the guard.
    if ((await runner.run({ seed })).violations.length === 0) return seed
  }
}

export const seedsFrom = (first, count) => Array.from({ length: count }, (_, index) => first + index)

export function describeFailure({ seed, plan, violations }, without) {
  const replay = `npm run test:soak -- --replay ${seed}${plan.rail ? ` --rail ${plan.rail}` : ''}${without ? ` --without ${without}` : ''}`
  const lines = violations.map(({ invariant, detail }) => `  ${invariant}: ${detail}`)
  return [
    `Seed ${seed} (${plan.mishap ?? plan.story ?? 'no mishap'}) failed. To see its trace: ${replay}`,
    ...lines,
  ].join('\n')
}

export function addUp(outcomes) {
  const totals = {}
  for (const [name, count] of outcomes.flatMap(({ figures }) => Object.entries(figures))) {
    totals[name] = (totals[name] ?? 0) + count
  }
  return totals
}
