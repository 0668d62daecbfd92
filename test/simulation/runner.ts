// The program that `harness.mjs` bundles. It runs each seed that its parent sends, and sends back the outcome.
import '../../src/base/async/polyfills.ts'
import './platform.ts'
import { rmSync } from 'node:fs'
import { join } from 'node:path'
import { meets, planOf } from './plan.ts'
import { beginRun } from './schemas.ts'
import { simulate } from './simulate.ts'

// It ends when its parent does, however that ends, and leaves nothing behind.
process.on('SIGINT', () => {})
process.on('disconnect', () => process.exit())
process.on('exit', () => rmSync(import.meta.dirname, { recursive: true }))

process.on('message', async ({ seed, rail, without, needs = {}, withTrace }) => {
  if (!meets(planOf(seed), needs)) return process.send({})
  beginRun()
  const before = process.cpuUsage()
  const { trace, ...outcome } = await simulate(seed, join(import.meta.dirname, 'world'), without, rail)
  const { user, system } = process.cpuUsage(before)
  const cpuMs = Math.round((user + system) / 1000)
  process.send({ outcome: { ...outcome, cpuMs, trace: withTrace ? trace : undefined } })
})
