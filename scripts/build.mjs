// Bundles src/ into dist/js. One bundle with lazy chunks starts several times faster than a tree of packages.
// The chunks are CommonJS, the only form whose bytecode Node 20 lets us keep (src/base/code-cache.ts).
// `src/index.ts` and every `src/**/NAME.entry.ts` (a program, thread or child process) become dist/js/NAME.js.
// Their code cannot `await` at its top level, so a program exports a function `main` for that.
// Threads, whose names end in `-thread`, and `src/doors/cli/agent.ts` are bundled apart, as ES modules.
import { execFileSync } from 'node:child_process'
import { chmodSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs'
import { basename, join, relative } from 'node:path'
import { build, transform } from 'esbuild'
import { bundleOptions } from './bundle-options.mjs'

/** The library and a skill's process write no cache, for they run in places that are not ours. */
const CACHED_ENTRIES = ['cli', 'daemon', 'module']

/** A chunk ends with its exports, and then only its licences. */
const LAST_EXPORT = /export\{([\w$, ]*)\};(?=\s*(?:\/\*!|$))/

const outdir = 'dist/js'
const entryPoints = { index: 'src/index.ts' }
const threads = {}
for (const file of readdirSync('src', { recursive: true }).filter((name) => name.endsWith('.entry.ts'))) {
  const name = basename(file, '.entry.ts')
  const group = name.endsWith('-thread') ? threads : entryPoints
  group[name] = join('src', file)
}

const { metafile, outputFiles } = await build({
  ...bundleOptions,
  entryPoints,
  outdir,
  outExtension: { '.js': '.cjs' },
  banner: {},
  define: { 'import.meta.url': '__url' },
  metafile: true,
  write: false,
})
const contents = await Promise.all(
  outputFiles.map(({ path, text, contents }) =>
    path.endsWith('.cjs') ? toCommonJs(text, metafile.outputs[relative('.', path)]) : contents,
  ),
)

rmSync(outdir, { recursive: true, force: true })
await build({
  ...bundleOptions,
  entryPoints: { agent: 'src/doors/cli/agent.ts', 'code-cache': 'src/base/code-cache.ts' },
  outdir,
  splitting: false,
  banner: {},
})
const ofThreads = await build({ ...bundleOptions, entryPoints: threads, outdir, metafile: true })
for (const [index, { path }] of outputFiles.entries()) writeFileSync(path, contents[index])
for (const name of Object.keys(entryPoints)) writeFileSync(join(outdir, `${name}.js`), moduleFor(name))
chmodSync(join(outdir, 'agent.js'), 0o755)
writeFileSync(
  join(outdir, 'THIRD-PARTY-LICENSES.txt'),
  licences(Object.keys({ ...metafile.inputs, ...ofThreads.metafile.inputs })),
)

if (process.argv.includes('--types')) {
  rmSync('dist/types', { recursive: true, force: true })
  execFileSync('node_modules/.bin/tsc', ['-p', 'tsconfig.types.json'], { stdio: 'inherit' })
}

/** esbuild splits only ES modules into chunks, so each is converted afterwards. */
async function toCommonJs(text, { imports, exports }) {
  assertNoneReassigned(text, exports)
  // Plain values in place of esbuild's getters, which would slow the start and every call from one chunk to another.
  let source = text.replace(
    LAST_EXPORT,
    (_, list) => `module.exports={${list.replace(/([\w$]+) as ([\w$]+)/g, '$2:$1')}};`,
  )
  // Code from a cache cannot call `import()`.
  for (const { path } of imports.filter(({ kind }) => kind === 'dynamic-import')) {
    const id = JSON.stringify(path.replace(outdir, '.'))
    source = source.replaceAll(`import(${id})`, `Promise.resolve().then(()=>require(${id}))`)
  }
  const url = text.includes('__url') ? 'const __url=require("node:url").pathToFileURL(__filename).href;' : ''
  const { code } = await transform(source, {
    format: 'cjs',
    minifyWhitespace: true,
    banner: `"use strict";${url}`,
  })
  return code
}

/** A chunk exports each value once, so another chunk would not see a later one. */
function assertNoneReassigned(text, exports) {
  const assigned = text.match(/(?<![\w$.#])[\w$]+(?=[-+*|&?]*=(?![=>])|\+\+|--)/g) ?? []
  const exported = new Set(exports)
  const twice = assigned.filter((name) => exported.has(name)).find((name, at, all) => all.indexOf(name) !== at)
  if (twice) throw new Error(`The variable ${twice} is exported and assigned again. Export a function that reads it.`)
}

function moduleFor(name) {
  const loader = CACHED_ENTRIES.includes(name)
    ? `import { CodeCache } from './code-cache.js'
const { require } = new CodeCache(import.meta.dirname, { savesAtExit: ${name === 'cli'} })`
    : "import { createRequire } from 'node:module'\nconst require = createRequire(import.meta.url)"
  const { exports } = metafile.outputs[`${outdir}/${name}.cjs`]
  const entry = `require('./${name}.cjs')`
  return `${loader}\n${exports.includes('main') ? `await ${entry}.main()` : `export const { ${exports} } = ${entry}`}\n`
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
