import { createHash, createPublicKey, type KeyObject, sign, verify } from 'node:crypto'
import * as z from 'zod'
import { AgentError } from '../src/base/values/errors.ts'
import { isObject } from '../src/base/values/json.ts'
import { byUtf8, type PackedFile } from './tar.ts'

const DID_PREFIX = 'did:jwk:'

/** Schema 0.3.0, which every known `lgx` reads. */
export type Manifest = {
  name: string
  version: string
  description: string
  author: string
  type: string
  category: string
  icon: string
  dependencies: string[]
  /** For each variant, the plugin's path inside it. */
  main: Record<string, string>
  view?: string
}

export function sha256(content: string | Buffer): string {
  return createHash('sha256').update(content).digest('hex')
}

/** The signature covers exactly this spelling. */
export function manifestText(manifest: Manifest, files: readonly PackedFile[]): string {
  const sorted = (_: string, value: unknown): unknown =>
    isObject(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => byUtf8(a, b))) : value
  return JSON.stringify({ ...manifest, manifestVersion: '0.3.0', hashes: hashesOf(files) }, sorted, 2)
}

/** One hash for each variant and top-level folder, and `root` over those. */
export function hashesOf(files: readonly PackedFile[]): Record<string, string> {
  const hashes: Record<string, string> = {}
  const list = (pairs: [string, string][]): string =>
    sha256(
      pairs
        .sort(([a], [b]) => byUtf8(a, b))
        .map(([name, hash]) => `${name}\0${hash}\n`)
        .join(''),
    )
  const overFolders = (parent: string): string => {
    const names = filesUnder(files, parent).flatMap(({ path }) => path.match(/^[^/]+(?=\/)/) ?? [])
    return list([...new Set(names)].map((name) => [name, hashFolder(parent + name)]))
  }
  const hashFolder = (folder: string): string => {
    hashes[folder] =
      folder === 'variants'
        ? overFolders('variants/')
        : list(filesUnder(files, `${folder}/`).map(({ path, content }) => [path, sha256(content)]))
    return hashes[folder]
  }
  hashes.root = overFolders('')
  return hashes
}

/** With paths that are relative to `folder`. */
export function filesUnder(files: readonly PackedFile[], folder: string): PackedFile[] {
  return files
    .filter(({ path }) => path.startsWith(folder))
    .map((file) => ({ ...file, path: file.path.slice(folder.length) }))
}

export function signatureText(manifest: string, key: KeyObject): string {
  if (key.asymmetricKeyType !== 'ed25519') {
    throw new AgentError('invalid_argument', 'Bundles are signed with Ed25519. Make a key with `lgx keygen`.')
  }
  const { x } = createPublicKey(key).export({ format: 'jwk' })
  const did = DID_PREFIX + Buffer.from(JSON.stringify({ crv: 'Ed25519', kty: 'OKP', x })).toString('base64url')
  const signature = sign(null, Buffer.from(manifest), key).toString('base64')
  return JSON.stringify({ algorithm: 'ed25519', did, linkedDids: [], signature, signer: {}, version: 1 }, null, 2)
}

/** The signer's `did:jwk:`, or `undefined` if the signature does not hold. */
export function signerOf(manifest: Buffer, signatureFile: Buffer): string | undefined {
  try {
    const schema = z.object({ did: z.string().startsWith(DID_PREFIX), signature: z.string() })
    const { did, signature } = schema.parse(JSON.parse(signatureFile.toString()))
    const key = JSON.parse(Buffer.from(did.slice(DID_PREFIX.length), 'base64url').toString())
    return verify(null, manifest, { key, format: 'jwk' }, Buffer.from(signature, 'base64')) ? did : undefined
  } catch {
    return undefined
  }
}
