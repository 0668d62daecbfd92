import { fork } from 'node:child_process'
import { createHash } from 'node:crypto'
import { existsSync, mkdtempSync, readFileSync, writeFileSync } from 'node:fs'
import { createRequire } from 'node:module'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { build } from 'esbuild'
import { GUARDS } from './guards.mjs'

const ROOT = fileURLToPath(new URL('../..', import.meta.url))
/** Each run writes its homes anew, which memory does much faster than a disk. */
const SCRATCH = existsSync('/dev/shm') ? '/dev/shm' : tmpdir()

/** The product and the simulation as one program, perhaps `without` one of the guards. */
export async function buildRunner(without) {
  const { outputFiles } = await build({
    absWorkingDir: ROOT,
    entryPoints: ['test/simulation/runner.ts'],
    bundle: true,
    write: false,
    format: 'esm',
    platform: 'node',
    target: 'node20.19',
    banner: { js: "const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);" },
    plugins: [{ name: 'simulation', setup: (bundler) => setUp(bundler, without) }],
  })
  const code = outputFiles[0].text
  return { code, version: createHash('sha256').update(code).digest('hex').slice(0, 12) }
}

function setUp(bundler, without) {
  const sqlite = createRequire(import.meta.url).resolve('better-sqlite3-multiple-ciphers')
  const standIn = join(ROOT, 'test/simulation/databases.ts')
  bundler.onResolve({ filter: /^better-sqlite3-multiple-ciphers$/ }, ({ importer }) =>
    importer === standIn ? { path: sqlite, external: true } : { path: standIn },
  )
  if (without === undefined) return
  if (!GUARDS[without]) throw new Error(`There is no guard "${without}". Try: ${Object.keys(GUARDS).join(', ')}.`)
  const { file, remove, insert = '' } = GUARDS[without]
  const parts = readFileSync(join(ROOT, file), 'utf8').split(remove)
  if (parts.length !== 2) throw new Error(`${file} has changed. Bring "${without}" in guards.mjs up to date.`)
  bundler.onLoad({ filter: new RegExp(`${file}$`) }, () => ({ contents: parts.join(insert), loader: 'ts' }))
}

/** Yields the outcome of each seed from one new process. */
export async function* runSeeds({ code }, seeds, { withTrace = false } = {}) {
  const dir = mkdtempSync(join(SCRATCH, 'simulation-'))
  const program = join(dir, 'runner.mjs')
  writeFileSync(program, code)
  const child = fork(program, { execArgv: ['--max-semi-space-size=64', '--single-threaded-gc', '--no-flush-bytecode'] })
  const exited = new Promise((resolve) => child.once('exit', () => resolve()))
  try {
    for (const seed of seeds) {
      child.send({ seed, withTrace })
      const outcome = await Promise.race([new Promise((resolve) => child.once('message', resolve)), exited])
      if (!outcome) throw new Error(`The simulation itself crashed on seed ${seed}.`)
      yield outcome
    }
  } finally {
    if (child.connected) child.disconnect()
    await exited
  }
}

export const seedsFrom = (first, count) => Array.from({ length: count }, (_, index) => first + index)

export function describeFailure({ seed, violations }, without) {
  const replay = `npm run test:soak -- --replay ${seed}${without ? ` --without ${without}` : ''}`
  const lines = violations.map(({ invariant, detail }) => `  ${invariant}: ${detail}`)
  return [`Seed ${seed} failed. To see its trace: ${replay}`, ...lines].join('\n')
}

export function addUp(outcomes) {
  const totals = {}
  for (const [name, count] of outcomes.flatMap(({ figures }) => Object.entries(figures))) {
    totals[name] = (totals[name] ?? 0) + count
  }
  return totals
}
