import { buffer } from 'node:stream/consumers'
import type { Identity as AgeIdentity, Recipient } from 'age-encryption'
import type { Batches, Blocks } from '../../base/store/blocks.ts'
import { AgentError } from '../../base/values/errors.ts'
import { AgePayload, CHUNK_BYTES, damagedContent, TAG_BYTES } from './age-payload.ts'

/** Who may open a new file: `age1…` keys and stanzas of our own, or else a passphrase. */
export type Readers = readonly (string | Recipient)[] | { passphrase: string }

/** One way to open a file: its own key, an `AGE-SECRET-KEY-1…`, a stanza of our own, or a passphrase. */
export type Opener = Uint8Array | string | AgeIdentity | { passphrase: string }

const NONCE_BYTES = 16
const MAX_HEADER_BYTES = 16 * 1024
const MAC_LINE = { start: '\n--- ', bytes: 5 + 43 + 1 }

/** The most that the header and the nonce after it can take. */
export const MAX_START_BYTES = MAX_HEADER_BYTES + MAC_LINE.bytes + NONCE_BYTES

type Keys = { fileKey: Uint8Array; nonce: Uint8Array }

/** Encrypts to the age format under a new file key. Nothing is read until the batches are. */
export async function seal(plain: Blocks, readers: Readers): Promise<{ fileKey: Uint8Array; batches: Batches }> {
  const { start, fileKey, nonce } = await newStart(readers)
  async function* batches(): Batches {
    const payload = new AgePayload('seal', fileKey, nonce)
    yield [start]
    for await (const block of plain) yield payload.push(block)
    yield payload.end()
  }
  return { fileKey, batches: batches() }
}

/** All of a new file that comes before its first chunk. */
export async function newStart(readers: Readers): Promise<Keys & { start: Uint8Array }> {
  const { Encrypter } = await import('age-encryption')
  const encrypter = new Encrypter()
  let fileKey: Uint8Array | undefined
  if ('passphrase' in readers) encrypter.setPassphrase(readers.passphrase)
  else {
    for (const reader of readers) encrypter.addRecipient(reader)
    encrypter.addRecipient({
      wrapFileKey(key) {
        fileKey = key
        return []
      },
    })
  }
  // The library writes the header of an empty file. Its nonce is reused for nothing: that payload never leaves here.
  // Given anything but a stream, it would load Node's whole HTTP client to collect its output.
  const start = (await buffer(await encrypter.encrypt(new Blob([]).stream()))).subarray(0, -TAG_BYTES)
  const key = fileKey ?? (await unlock(start.subarray(0, -NONCE_BYTES), [readers as Opener]))
  return { start, fileKey: key, nonce: new Uint8Array(start.subarray(-NONCE_BYTES)) }
}

/** Decrypts an age file. Every batch is authentic, but only the end proves that none is missing. */
export async function* unseal(sealed: Blocks, openers: readonly Opener[]): Batches {
  let start = Buffer.alloc(0)
  let payload: AgePayload | undefined
  for await (const block of sealed) {
    if (payload) {
      yield payload.push(block)
      continue
    }
    start = Buffer.concat([start, block])
    const opened = await readStart(start, openers)
    if (!opened) continue
    payload = new AgePayload('open', opened.fileKey, opened.nonce)
    yield payload.push(start.subarray(opened.length))
  }
  if (!payload) throw damagedContent()
  yield payload.end()
}

/** The keys of a file, and where its first chunk lies. `undefined` if more of the file is needed. */
export async function readStart(
  start: Buffer,
  openers: readonly Opener[],
): Promise<(Keys & { length: number }) | undefined> {
  const macAt = start.subarray(0, MAX_HEADER_BYTES).indexOf(MAC_LINE.start)
  if (macAt < 0 && start.length >= MAX_HEADER_BYTES) throw damagedContent()
  const nonceAt = macAt + MAC_LINE.bytes
  const length = nonceAt + NONCE_BYTES
  if (macAt < 0 || start.length < length) return undefined
  const fileKey = await unlock(start.subarray(0, nonceAt), openers)
  return { fileKey, nonce: new Uint8Array(start.subarray(nonceAt, length)), length }
}

/** The most that `size` bytes can take once sealed. */
export function maxSealedBytes(size: number): number {
  return MAX_HEADER_BYTES + NONCE_BYTES + size + (Math.floor(size / CHUNK_BYTES) + 1) * TAG_BYTES
}

async function unlock(header: Uint8Array, openers: readonly Opener[]): Promise<Uint8Array> {
  const { Decrypter } = await import('age-encryption')
  for (const opener of openers) {
    const decrypter = new Decrypter()
    if (opener instanceof Uint8Array) decrypter.addIdentity({ unwrapFileKey: () => opener })
    else if (typeof opener === 'object' && 'passphrase' in opener) decrypter.addPassphrase(opener.passphrase)
    else decrypter.addIdentity(opener)
    const fileKey = await decrypter.decryptHeader(header).catch(() => undefined)
    if (fileKey) return fileKey
  }
  throw new AgentError('locked', 'No key held here opens the file: it is meant for someone else, or it was altered.')
}
