import type { KeyObject } from 'node:crypto'
import { Readable } from 'node:stream'
import { buffer } from 'node:stream/consumers'
import { createGzip, gunzipSync } from 'node:zlib'
import * as z from 'zod'
import { AgentError } from '../src/base/values/errors.ts'
import { filesUnder, hashesOf, type Manifest, manifestText, signatureText, signerOf } from './manifest.ts'
import { damaged, type PackedFile, readTar, writeTar } from './tar.ts'

const MAX_UNPACKED_BYTES = 1024 ** 3
const GZIP_SYSTEM_AT = 9
const UNKNOWN_SYSTEM = 0xff

export type PackOptions = { key?: KeyObject; level?: number }

/** A `.lgx` file, and the texts of its `manifest.json` and `manifest.sig`. */
export type Package = { archive: Buffer; manifest: string; signature?: string }

/** The variant of release hosts on this machine. Development hosts take the same name with `-dev`. */
export function variantOf(platform: string = process.platform, architecture: string = process.arch): string {
  return `${platform}-${architecture === 'x64' ? (platform === 'linux' ? 'amd64' : 'x86_64') : architecture}`
}

/** The same input gives the same bytes. Each variant holds all of `files`. */
export async function pack(
  manifest: Manifest,
  variants: readonly string[],
  files: readonly PackedFile[],
  { key, level }: PackOptions = {},
): Promise<Package> {
  const payload = variants.flatMap((name) => files.map((file) => ({ ...file, path: `variants/${name}/${file.path}` })))
  const text = manifestText(manifest, payload)
  const signature = key && signatureText(text, key)
  const signatureFiles = signature ? [textFile('manifest.sig', signature)] : []
  const tar = writeTar([textFile('manifest.json', text), ...signatureFiles, ...payload])
  const archive = await buffer(Readable.from(tar).pipe(createGzip({ level, chunkSize: 1024 ** 2 })))
  archive.fill(UNKNOWN_SYSTEM, GZIP_SYSTEM_AT, GZIP_SYSTEM_AT + 1)
  return { archive, manifest: text, signature }
}

export function textFile(path: string, text: string): PackedFile {
  return { path, mode: 0o644, content: Buffer.from(text) }
}

const manifestSchema = z.object({
  name: z.string().regex(/^[\w-]{1,64}$/),
  version: z.string(),
  type: z.string(),
  hashes: z.object({ root: z.string() }),
})

export interface Unpacked extends z.infer<typeof manifestSchema> {
  signer?: string
  /** What an installer puts in the package's folder. */
  files: PackedFile[]
}

/** Checks the hashes, and the signature if there is one. */
export async function unpack(packed: Buffer, variant: string): Promise<Unpacked> {
  const files = await readTar(
    readOrRefuse('it is no whole gzip file', () => gunzipSync(packed, { maxOutputLength: MAX_UNPACKED_BYTES })),
  )
  const named = (name: string): Buffer | undefined => files.find(({ path }) => path === name)?.content
  const text = named('manifest.json') ?? Buffer.alloc(0)
  const manifest = readOrRefuse('it has no valid manifest', () => manifestSchema.parse(JSON.parse(text.toString())))
  if (manifest.hashes.root !== hashesOf(files).root) throw damaged('its files do not match its hashes')
  const signature = named('manifest.sig')
  const signer = signature && signerOf(text, signature)
  if (signature && !signer) throw damaged('its signature does not hold')

  const payload = filesUnder(files, `variants/${variant}/`)
  if (payload.length === 0) {
    throw new AgentError('unsupported', `The bundle has no ${variant} variant. Run \`npm run bundle\` on this machine.`)
  }
  return {
    ...manifest,
    signer,
    files: [...payload, textFile('manifest.json', text.toString()), textFile('variant', variant)],
  }
}

function readOrRefuse<T>(reason: string, read: () => T): T {
  try {
    return read()
  } catch {
    throw damaged(reason)
  }
}
