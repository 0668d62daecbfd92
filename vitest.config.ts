import { existsSync, readdirSync, readFileSync, statfsSync } from 'node:fs'
import { availableParallelism, tmpdir } from 'node:os'
import { join } from 'node:path'
import { defineConfig } from 'vitest/config'
import { LongestFirst } from './test/support/file-order.ts'

/** Every commit of every test's agent is flushed, which on a disk doubles the time of the run. Set TMPDIR to use a disk. */
function temporaryFolder() {
  const mounts = existsSync('/proc/mounts') ? readFileSync('/proc/mounts', 'utf8') : ''
  if (process.env.TMPDIR || !/ \/dev\/shm tmpfs (?!\S*noexec)/.test(mounts)) return tmpdir()
  const { bavail, bsize } = statfsSync('/dev/shm')
  return bavail * bsize > 4 * 1024 ** 3 ? '/dev/shm' : tmpdir()
}

const files = readdirSync('test', { recursive: true, encoding: 'utf8' })
  .filter((name) => name.endsWith('.test.ts'))
  .map((name) => join('test', name))
const replacingModules = files.filter((path) => /\bvi\.(mock|doMock)\(/.test(readFileSync(path, 'utf8')))

const common = {
  setupFiles: ['src/base/async/polyfills.ts', 'test/support/quick-scrypt.ts', 'test/support/after-each-file.ts'],
  // Packages are imported as Node does it. Vitest would otherwise put a slow proxy around many.
  deps: { interopDefault: false },
  // These only end a test that hangs, so they leave room for a busy machine.
  testTimeout: 180_000,
  hookTimeout: 180_000,
  expect: { requireAssertions: true, poll: { timeout: 30_000, interval: 20 } },
}

export default defineConfig({
  test: {
    globalSetup: ['test/support/build.ts'],
    sequence: { sequencer: LongestFirst },
    // Many tests wait on timers or on other processes, so even two cores keep three busy.
    maxWorkers: Math.max(3, availableParallelism() - 1),
    expect: common.expect,
    // Loading the agent takes longer than most files of tests, so they share a process. One that replaces a module cannot.
    projects: [
      {
        test: {
          ...common,
          name: 'shared',
          include: ['test/**/*.test.ts'],
          exclude: replacingModules,
          isolate: false,
          env: { TMPDIR: temporaryFolder() },
        },
      },
      // These stay on the disk. Among them are the tests of the sandbox, which hides /dev/shm.
      { test: { ...common, name: 'alone', include: replacingModules } },
    ],
  },
})
