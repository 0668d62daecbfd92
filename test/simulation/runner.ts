// The program that `harness.mjs` bundles. It runs each seed that its parent sends, and sends back the outcome.
import '../../src/base/async/polyfills.ts'
import './platform.ts'
import { rmSync } from 'node:fs'
import { join } from 'node:path'
import * as z from 'zod'
import { simulate } from './simulate.ts'

// Most schemas live only as long as one short-lived agent, so compiling them costs more than it saves.
z.config({ jitless: true })

// It ends when its parent does, however that ends, and leaves nothing behind.
process.on('SIGINT', () => {})
process.on('disconnect', () => process.exit())
process.on('exit', () => rmSync(import.meta.dirname, { recursive: true }))

process.on('message', async ({ seed, withTrace }) => {
  const before = process.cpuUsage()
  const { trace, ...outcome } = await simulate(seed, join(import.meta.dirname, 'world'))
  const { user, system } = process.cpuUsage(before)
  process.send({ ...outcome, cpuMs: Math.round((user + system) / 1000), trace: withTrace ? trace : undefined })
})
