import { dirname } from 'node:path'

/** zod's sixty translations would be compiled at every start. */
const englishOnly = {
  name: 'english-only',
  setup(build) {
    build.onLoad({ filter: /zod\/v4\/locales\/index\.js$/ }, ({ path }) => ({
      contents: "export { default as en } from './en.js'",
      resolveDir: dirname(path),
    }))
  },
}

/** This package builds its table of look-alike letters as it loads, and most runs compare no names. */
const homoglyphsAtFirstUse = {
  name: 'homoglyphs-at-first-use',
  setup(build) {
    build.onResolve({ filter: /^unhomoglyph$/ }, ({ path }) => ({ path, namespace: 'at-first-use' }))
    build.onLoad({ filter: /./, namespace: 'at-first-use' }, () => ({
      contents: "export default (text) => require('unhomoglyph/index.js')(text)",
      resolveDir: import.meta.dirname,
    }))
  },
}

/** How esbuild bundles our TypeScript, for the product and for the programs that measure it. */
export const bundleOptions = {
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node20.19',
  external: ['better-sqlite3-multiple-ciphers'],
  // Bundled CommonJS packages load Node's built-in modules with `require`.
  banner: { js: "const require = process.getBuiltinModule('node:module').createRequire(import.meta.url);" },
  plugins: [englishOnly, homoglyphsAtFirstUse],
  // The zstd library looks for its WebAssembly beside its own code, under the name that it gave it.
  loader: { '.wasm': 'file' },
  assetNames: '[name]',
  define: { __dirname: 'import.meta.dirname' },
  // Less to compile at start. Names stay, for stack traces.
  minifyWhitespace: true,
  minifySyntax: true,
  logLevel: 'warning',
}
