import { join, resolve } from 'node:path'
import { defineConfig } from 'vitest/config'
import { ENDPOINTS, USAGE } from './endpoints.ts'
import { runName, runReporter } from './report.ts'

const MINUTE_MS = 60_000

if (Object.values(ENDPOINTS).every((value) => value === undefined)) {
  console.log(USAGE)
  process.exit(0)
}

const root = resolve(import.meta.dirname, '../..')
// Not a temporary folder: the agents' homes may end up holding real money.
const dir = resolve(process.env.LIVE_DIR || join(root, 'build', 'live'), runName())

/** A URL may hold a password or a token. */
const shown = (url?: string) => (url ? (URL.parse(url)?.origin ?? 'not a URL') : null)
const { messagingUrl, storageUrl, sequencerUrl } = ENDPOINTS
const endpoints = { messaging: shown(messagingUrl), storage: shown(storageUrl), sequencer: shown(sequencerUrl) }

export default defineConfig({
  root,
  test: {
    include: ['test/live/*.live.ts'],
    setupFiles: ['src/base/async/polyfills.ts'],
    provide: { dir },
    reporters: ['verbose', runReporter(dir, { endpoints })],
    fileParallelism: false,
    // A use case waits for several proofs, of minutes each.
    testTimeout: 120 * MINUTE_MS,
    hookTimeout: 5 * MINUTE_MS,
    expect: { poll: { timeout: MINUTE_MS, interval: 100 } },
  },
})
