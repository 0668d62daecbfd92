// Builds the C library, the addon, the Qt plugin and their test programs into build/out. Only what changed is rebuilt.
// With --declare-dependencies, the plugin names the three stock modules, for hosts that enforce an access policy.
import { spawnSync } from 'node:child_process'
import { existsSync, readFileSync } from 'node:fs'
import { availableParallelism } from 'node:os'

const declare = process.argv.includes('--declare-dependencies') ? 'ON' : 'OFF'
const generated = ['build/Makefile', 'build/build.ninja'].some(existsSync)
const cache = generated ? readFileSync('build/CMakeCache.txt', 'utf8') : ''

if (!cache.includes(`AGENT_DECLARE_DEPENDENCIES:BOOL=${declare}`)) {
  run('node_modules/.bin/cmake-js', ['configure', '--log-level=error', `--CDAGENT_DECLARE_DEPENDENCIES=${declare}`])
}
run('cmake', ['--build', 'build', '--parallel', String(availableParallelism())])

function run(program, args) {
  const { status, error } = spawnSync(program, args, { stdio: ['ignore', 2, 2] })
  if (status === 0) return
  console.error(`The native build failed at: ${program} ${args.join(' ')}${error ? ` (${error.message})` : ''}`)
  process.exit(1)
}
