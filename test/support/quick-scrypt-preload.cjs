// Does for a started command what quick-scrypt.ts does for a test's own process. The build on the disk stays as it is.
const fs = require('node:fs')

const { readFileSync } = fs
fs.readFileSync = (path, ...options) => {
  const content = readFileSync(path, ...options)
  const isAge = String(path).endsWith('.cjs') && content.includes('scryptWorkFactor=18;')
  if (!isAge) return content
  const quick = String(content).replace('scryptWorkFactor=18;', 'scryptWorkFactor=1;')
  return typeof content === 'string' ? quick : Buffer.from(quick)
}
require('node:module').syncBuiltinESMExports()
