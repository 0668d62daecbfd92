import { generateKeyPairSync } from 'node:crypto'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, beforeAll } from 'vitest'
import { writeBundles } from '../../lgx/bundle.ts'

/**
 * A folder that holds what `npm run bundle` writes, uncompressed, for all the tests of a file. Node is nearly all of a
 * bundle, so a file that installs many times `borrowsNode`: its bundle has a script that runs this machine's instead.
 */
export function bundlesFolder({ url = undefined, borrowsNode = false } = {}): string {
  const base = mkdtempSync(join(tmpdir(), 'agent-bundle-'))
  const [out, keyFile] = [join(base, 'out'), join(base, 'key.pem')]
  beforeAll(async () => {
    writeFileSync(keyFile, generateKeyPairSync('ed25519').privateKey.export({ format: 'pem', type: 'pkcs8' }))
    const node = process.execPath
    if (borrowsNode) {
      process.execPath = join(base, 'node')
      writeFileSync(process.execPath, `#!/bin/sh\nexec '${node}' "$@"\n`)
    }
    await writeBundles({ out, keyFile, url, level: 0 }).finally(() => {
      process.execPath = node
    })
  })
  afterAll(() => rmSync(base, { recursive: true }))
  return out
}
