// The program that `build.mjs` bundles. It runs each seed that its parent sends, and sends back the outcome.
import '../../src/values/polyfills.ts'
import './platform.ts'
import * as z from 'zod'
import { simulate } from './simulate.ts'

// Most schemas live only as long as one short-lived agent, so compiling them costs more than it saves.
z.config({ jitless: true })

process.on('message', async ({ seed, withTrace }) => {
  const before = process.cpuUsage()
  const { trace, ...outcome } = await simulate(seed, process.argv[2])
  const { user, system } = process.cpuUsage(before)
  process.send({ ...outcome, cpuMs: Math.round((user + system) / 1000), trace: withTrace ? trace : undefined })
})
