// How a file travels in a task: as a `url` part that names its ciphertext on Logos Storage, and holds its key.
import * as z from 'zod'
import { parcelSchema } from '../../vault/transit.ts'
import type { Part } from '../protocol/wire.ts'

const SCHEME = 'logos-storage:'
const DETAILS = 'logos.file'

/** The most files in one request, or in one result. */
export const MAX_FILES = 100

export const storedFileSchema = parcelSchema.extend({
  name: z.string().max(1024),
  sha256: z.string().regex(/^[0-9a-f]{64}$/),
})
export type StoredFile = z.infer<typeof storedFileSchema>

/** A file that came in a message: by way of Logos Storage, or as the bytes of a `raw` part. */
export type SentFile = StoredFile | { name: string; size: number; raw: string }

export function partOf({ name, cid, key, size, sha256 }: StoredFile): Part {
  return { url: SCHEME + cid, filename: name, metadata: { [DETAILS]: { key, size, sha256 } } }
}

export function storedFileIn({ url, filename = '', metadata }: Part): StoredFile | undefined {
  const details = metadata?.[DETAILS]
  if (!url?.startsWith(SCHEME) || typeof details !== 'object') return undefined
  return storedFileSchema.safeParse({ ...details, name: filename, cid: url.slice(SCHEME.length) }).data
}

export function sentFileIn(part: Part): SentFile | undefined {
  const { raw, filename: name = '' } = part
  return raw === undefined ? storedFileIn(part) : { name, size: Buffer.from(raw, 'base64').length, raw }
}

/** Each upload has a key and an address of its own, so this is what two sendings of one file have in common. */
export function withoutLocation(part: Part): Part {
  const file = storedFileIn(part)
  return file ? partOf({ ...file, cid: '', key: '' }) : part
}

export function bytesOf(files: readonly { size: number }[]): number {
  return files.reduce((sum, { size }) => sum + size, 0)
}
