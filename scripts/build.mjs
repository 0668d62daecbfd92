// Bundles src/ into dist/js. One bundle with lazy chunks starts several times faster than a tree of packages.
// `src/index.ts` and every `src/**/NAME.entry.ts` (a program, worker or child process) become dist/js/NAME.js.
// `src/doors/cli/agent.ts` is bundled apart, into one file.
import { execFileSync } from 'node:child_process'
import { chmodSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { basename, join } from 'node:path'
import { build } from 'esbuild'
import { bundleOptions } from './bundle-options.mjs'

const outdir = 'dist/js'
const entries = readdirSync('src', { recursive: true }).filter((file) => file.endsWith('.entry.ts'))

rmSync(outdir, { recursive: true, force: true })
const { metafile } = await build({
  ...bundleOptions,
  entryPoints: {
    index: 'src/index.ts',
    ...Object.fromEntries(entries.map((file) => [basename(file, '.entry.ts'), join('src', file)])),
  },
  outdir,
  metafile: true,
})
await build({ ...bundleOptions, entryPoints: ['src/doors/cli/agent.ts'], outdir, splitting: false, banner: {} })
chmodSync(join(outdir, 'agent.js'), 0o755)
writeFileSync(join(outdir, 'THIRD-PARTY-LICENSES.txt'), licences(Object.keys(metafile.inputs)))

if (process.argv.includes('--types')) {
  rmSync('dist/types', { recursive: true, force: true })
  execFileSync('node_modules/.bin/tsc', ['-p', 'tsconfig.types.json'], { stdio: 'inherit' })
}

function licences(inputs) {
  const folders = new Set(inputs.flatMap((file) => file.match(/^.*node_modules\/(?:@[^/]+\/)?[^/]+/) ?? []))
  return [...folders]
    .sort()
    .map((folder) => {
      const { name, version, license } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'))
      const texts = readdirSync(folder).filter((file) => /^(licen[sc]e|notice)/i.test(file))
      return [`${name} ${version} (${license})`, ...texts.map((file) => readFileSync(join(folder, file), 'utf8'))]
    })
    .map((parts) => parts.join('\n\n'))
    .join(`\n${'-'.repeat(80)}\n`)
}
