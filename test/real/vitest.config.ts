import { networkInterfaces } from 'node:os'
import { join, resolve } from 'node:path'
import { defineConfig } from 'vitest/config'
import { MINUTE_MS } from '../../src/base/async/clock.ts'
import { messageOf } from '../../src/base/values/errors.ts'
import { runName, runReporter } from '../live/report.ts'
import { findParts } from './parts.ts'

function partsOrExit() {
  try {
    if (Object.keys(networkInterfaces()).join() !== 'lo') {
      throw new Error('Nothing was run, because loopback is not the only network here. Use `npm run test:real`.')
    }
    return findParts(process.env)
  } catch (error) {
    console.error(messageOf(error))
    process.exit(1)
  }
}

const parts = partsOrExit()
const root = resolve(import.meta.dirname, '../..')
const dir = join(root, 'build', 'real', runName())

export default defineConfig({
  root,
  test: {
    include: ['test/real/*.real.ts'],
    globalSetup: ['test/support/build.ts', 'test/real/set-up.ts'],
    setupFiles: ['src/base/async/polyfills.ts'],
    provide: { dir, parts },
    reporters: ['verbose', runReporter(dir, { parts })],
    // Each test has a chain and nodes of its own, and mostly waits for blocks.
    maxWorkers: 2,
    testTimeout: 4 * MINUTE_MS,
    hookTimeout: 2 * MINUTE_MS,
    expect: { requireAssertions: true, poll: { timeout: MINUTE_MS, interval: 250 } },
  },
})
