// Runs the tests against real parts in namespaces of their own: npm run test:real -- [vitest's arguments]
// The network namespace has only loopback, because the storage node's discovery binds every interface. The process
// namespace ends every process that the run started, detached daemons included, however the run itself ends.
import { spawn, spawnSync } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'

const asRoot = process.getuid() === 0 ? [] : ['--user', '--map-root-user']
const namespaces = [...asRoot, '--net', '--pid', '--fork', '--kill-child', '--mount-proc']
// The shell stays as the namespace's first process, which must collect the daemons that end.
const inside = (...command) => [...namespaces, 'sh', '-c', 'ip link set lo up && "$@"; exit $?', 'sh', ...command]

const trial = spawnSync('unshare', inside('true'), { encoding: 'utf8' })
if (trial.status !== 0) {
  const cause = trial.error?.message ?? trial.stderr.trim()
  console.error(`Nothing was run, because the run cannot be kept on loopback. It needs unshare and ip: ${cause}`)
  process.exit(1)
}

const vitest = ['node_modules/vitest/vitest.mjs', 'run', '--config', 'test/real/vitest.config.ts']
// Removed from out here, so that an interrupted run leaves no files either.
const scratch = mkdtempSync(join(tmpdir(), 'la-real-'))
const options = { stdio: 'inherit', env: { ...process.env, TMPDIR: scratch } }
const run = spawn('unshare', inside(process.execPath, ...vitest, ...process.argv.slice(2)), options)
// unshare ignores gentler signals.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => run.kill('SIGKILL'))
const [code] = await once(run, 'exit')
rmSync(scratch, { recursive: true, maxRetries: 5 })
process.exit(code ?? 1)
