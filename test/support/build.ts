import { execFileSync } from 'node:child_process'
import { resolve } from 'node:path'

/** Tests start the built command and its workers, so they must never see a stale build. */
export default function build() {
  // Most tests give the command a HOME of its own, and would each compile it anew.
  process.env.XDG_CACHE_HOME = resolve('build/cache')
  // Node reads these at every start, which can treble its time, and no agent of a test leaves this machine.
  delete process.env.NODE_EXTRA_CA_CERTS
  // The `test` scripts of package.json have built it just now.
  if (process.env.npm_lifecycle_event?.startsWith('test')) return
  execFileSync(process.execPath, ['scripts/build.mjs'], { stdio: 'inherit' })
}
