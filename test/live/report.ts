import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import type { Reporter } from 'vitest/node'
import { VERSION } from '../../src/base/package.ts'

/** The name of a folder for a run that starts now. */
export const runName = () => new Date().toISOString().replace(/\W/g, '').slice(0, 15)

/** Writes `report.json`: the `facts`, and each test's outcome and time with the steps and transactions that it recorded. */
export function runReporter(dir: string, facts: object): Reporter {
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
      const path = join(dir, 'report.json')
      mkdirSync(dir, { recursive: true })
      writeFileSync(path, `${JSON.stringify({ version: VERSION, started, outcome, ...facts, tests }, null, 2)}\n`)
      console.log(`The report is in ${path}`)
    },
  }
}
