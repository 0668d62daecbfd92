import { readdirSync, readFileSync } from 'node:fs'
import { availableParallelism } from 'node:os'
import { join } from 'node:path'
import { defineConfig } from 'vitest/config'

const files = readdirSync('test', { recursive: true, encoding: 'utf8' })
  .filter((name) => name.endsWith('.test.ts'))
  .map((name) => join('test', name))
const replacingModules = files.filter((path) => /\bvi\.(mock|doMock)\(/.test(readFileSync(path, 'utf8')))

const common = {
  setupFiles: ['src/base/async/polyfills.ts', 'test/support/after-each-file.ts'],
  testTimeout: 60_000,
  hookTimeout: 60_000,
  expect: { requireAssertions: true, poll: { timeout: 30_000, interval: 20 } },
}

export default defineConfig({
  test: {
    globalSetup: ['test/support/build.ts'],
    // Most tests wait on the disk or on other processes, so even two cores keep three busy.
    maxWorkers: Math.max(3, availableParallelism() - 1),
    expect: common.expect,
    // Loading the agent takes longer than most files of tests, so they share a process. One that replaces a module cannot.
    projects: [
      {
        test: { ...common, name: 'shared', include: ['test/**/*.test.ts'], exclude: replacingModules, isolate: false },
      },
      { test: { ...common, name: 'alone', include: replacingModules } },
    ],
  },
})
