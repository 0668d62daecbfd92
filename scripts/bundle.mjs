// Packs what scripts/setup.mjs --native built:
// npm run bundle -- [--out DIR] [--sign KEY_FILE] [--url CATALOGUE_URL] [--declare-dependencies]
import { execFileSync } from 'node:child_process'
import { pathToFileURL } from 'node:url'
import { parseArgs } from 'node:util'
import { build } from 'esbuild'

const { values } = parseArgs({
  options: {
    out: { type: 'string', default: 'dist' },
    sign: { type: 'string' },
    url: { type: 'string' },
    'declare-dependencies': { type: 'boolean' },
  },
})
if (values['declare-dependencies']) {
  execFileSync(process.execPath, ['scripts/native.mjs', '--declare-dependencies'], { stdio: 'inherit' })
}

// Node 20 cannot run TypeScript itself.
const outfile = 'build/js/bundle.mjs'
await build({
  entryPoints: ['lgx/bundle.ts'],
  outfile,
  bundle: true,
  format: 'esm',
  platform: 'node',
  packages: 'external',
})
const { writeBundles } = await import(pathToFileURL(outfile))
try {
  process.stdout.write(await writeBundles({ out: values.out, keyFile: values.sign, url: values.url }))
} catch (error) {
  console.error(error.message)
  process.exitCode = 1
}
