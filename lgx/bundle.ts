import { createPrivateKey, type KeyObject } from 'node:crypto'
import { mkdir, readFile, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { replaceFile } from '../src/base/store/files.ts'
import { AgentError, messageOf } from '../src/base/values/errors.ts'
import { appContents, moduleContents } from './contents.ts'
import { sha256 } from './manifest.ts'
import { pack } from './package.ts'

export type BundleOptions = { out: string; keyFile?: string; level?: number }

/** Writes agent.lgx, agent_owner.lgx and SHA256SUMS, and returns the text of the last. */
export async function writeBundles({ out, keyFile, level }: BundleOptions): Promise<string> {
  const key = keyFile === undefined ? undefined : await readKey(keyFile)
  await mkdir(out, { recursive: true })
  let sums = ''
  for (const { manifest, variants, files } of [moduleContents(), appContents()]) {
    const packed = await pack(manifest, variants, files, { key, level })
    await replaceFile(join(out, `${manifest.name}.lgx`), (path) => writeFile(path, packed))
    sums += `${sha256(packed)}  ${manifest.name}.lgx\n`
  }
  await writeFile(join(out, 'SHA256SUMS'), sums)
  return sums
}

/** A JWK, as `lgx keygen` writes, or PEM. */
async function readKey(path: string): Promise<KeyObject> {
  const text = await readFile(path, 'utf8').then(
    (read) => read.trim(),
    (error) => Promise.reject(new AgentError('not_found', `The signing key cannot be read: ${messageOf(error)}`)),
  )
  try {
    return createPrivateKey(text.startsWith('{') ? { key: JSON.parse(text), format: 'jwk' } : text)
  } catch {
    throw new AgentError('invalid_argument', `${path} holds no private key. Give an Ed25519 key as JWK or PEM.`)
  }
}
