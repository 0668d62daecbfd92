import { generateKeyPairSync } from 'node:crypto'
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, beforeAll } from 'vitest'
import { writeBundles } from '../../lgx/bundle.ts'

/** A folder that holds what `npm run bundle` writes, uncompressed, for all the tests of a file. */
export function bundlesFolder(url?: string): string {
  const base = mkdtempSync(join(tmpdir(), 'agent-bundle-'))
  const [out, keyFile] = [join(base, 'out'), join(base, 'key.pem')]
  beforeAll(async () => {
    writeFileSync(keyFile, generateKeyPairSync('ed25519').privateKey.export({ format: 'pem', type: 'pkcs8' }))
    await writeBundles({ out, keyFile, url, level: 0 })
  })
  afterAll(() => rmSync(base, { recursive: true }))
  return out
}
