import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import type { Reporter } from 'vitest/node'
import { VERSION } from '../../src/base/package.ts'
import { ENDPOINTS } from './endpoints.ts'

/** A URL may hold a password or a token. */
const shown = (url?: string) => (url ? (URL.parse(url)?.origin ?? 'not a URL') : null)

/** Writes `report.json`: each test's outcome and time, with the steps and transactions that it recorded. */
export function liveReporter(dir: string): Reporter {
  const started = new Date().toISOString()
  return {
    onTestRunEnd(modules, _errors, outcome) {
      const tests = modules
        .flatMap((module) => [...module.children.allTests()])
        .map((test) => ({
          name: test.fullName,
          state: test.result().state,
          seconds: Math.round(test.diagnostic()?.duration ?? 0) / 1000,
          error: test.result().errors?.[0]?.message,
          ...test.meta(),
        }))
      const { messagingUrl, storageUrl, sequencerUrl } = ENDPOINTS
      const endpoints = { messaging: shown(messagingUrl), storage: shown(storageUrl), sequencer: shown(sequencerUrl) }
      const path = join(dir, 'report.json')
      mkdirSync(dir, { recursive: true })
      writeFileSync(path, `${JSON.stringify({ version: VERSION, started, outcome, endpoints, tests }, null, 2)}\n`)
      console.log(`The report is in ${path}`)
    },
  }
}
