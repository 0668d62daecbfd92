// Bundles the benchmark and runs it: `npm run bench`, or `npm run bench -- tasks files` for some parts.
import { spawnSync } from 'node:child_process'
import { build } from 'esbuild'
import { bundleOptions } from './bundle-options.mjs'

await build({
  ...bundleOptions,
  entryPoints: ['scripts/bench/main.ts', 'scripts/bench/stock-server.ts', 'scripts/bench/queue-worker.ts'],
  // Bundled, it would lose its native encoder.
  external: [...bundleOptions.external, 'bullmq'],
  outdir: 'build/bench',
})
// These would slow the start of every Node process, the baseline's too, and so flatter each ratio.
const { NODE_OPTIONS: _, NODE_EXTRA_CA_CERTS: __, ...env } = process.env
const run = spawnSync(process.execPath, ['build/bench/main.js', ...process.argv.slice(2)], { stdio: 'inherit', env })
process.exit(run.status ?? 1)
