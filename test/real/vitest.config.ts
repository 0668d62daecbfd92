import { networkInterfaces } from 'node:os'
import { join, resolve } from 'node:path'
import { defineConfig } from 'vitest/config'
import type { Reporter } from 'vitest/node'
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

/** A skip would pass for a success. Only a choice of titles with `-t` may leave tests out. */
const noSkips: Reporter = {
  onTestRunEnd(modules) {
    for (const module of modules.filter(({ project }) => !project.globalConfig.testNamePattern)) {
      for (const test of module.children.allTests('skipped')) {
        console.error(`The run fails because this test did not run: ${test.fullName}`)
        process.exitCode = 1
      }
    }
  },
}

/** The files of `npm test` that use one of the parts when it is named. */
const OPTIONAL_ELSEWHERE = [
  'test/doors/module/scenario.test.ts',
  'test/lgx/*.test.ts',
  'test/networks/logos/messaging/real-delivery.test.ts',
]
/** go-waku is no part of the Logos stack, so its tests join the run only if it is named. */
const GO_WAKU_TESTS = ['test/networks/logos/messaging/rest*.test.ts', 'test/live/live.test.ts']

const parts = partsOrExit()
const root = resolve(import.meta.dirname, '../..')
const dir = join(root, 'build', 'real', runName())

export default defineConfig({
  root,
  test: {
    include: [
      process.env.REAL_LONG ? 'test/real/*.{real,long}.ts' : 'test/real/*.real.ts',
      ...OPTIONAL_ELSEWHERE,
      ...(process.env.WAKU_BIN ? GO_WAKU_TESTS : []),
    ],
    globalSetup: ['test/support/build.ts', 'test/real/set-up.ts'],
    setupFiles: ['src/base/async/polyfills.ts'],
    provide: { dir, parts },
    reporters: ['verbose', runReporter(dir, { parts }), noSkips],
    // Each test has a chain and nodes of its own, and mostly waits for blocks.
    maxWorkers: 2,
    testTimeout: 4 * MINUTE_MS,
    hookTimeout: 2 * MINUTE_MS,
    expect: { requireAssertions: true, poll: { timeout: MINUTE_MS, interval: 250 } },
  },
})
