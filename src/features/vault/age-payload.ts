import { createCipheriv, createDecipheriv, createSecretKey, hkdfSync, type KeyObject } from 'node:crypto'
import { AgentError } from '../../base/values/errors.ts'

export const CHUNK_BYTES = 64 * 1024
export const TAG_BYTES = 16

const CIPHER = 'chacha20-poly1305'
const CIPHER_OPTIONS = { authTagLength: TAG_BYTES }

/** The payload of an age file (c2sp.org/age), on `node:crypto`, which is several times faster than the library's. */
export class AgePayload {
  readonly #direction: 'seal' | 'open'
  readonly #key: KeyObject
  /** The last chunk is marked in its nonce, so a chunk waits here until more data, or the end, has come. */
  readonly #held: Buffer
  #heldBytes = 0
  #counter = 0

  constructor(direction: 'seal' | 'open', fileKey: Uint8Array, nonce: Uint8Array) {
    this.#direction = direction
    this.#key = createSecretKey(Buffer.from(hkdfSync('sha256', fileKey, nonce, 'payload', 32)))
    this.#held = Buffer.allocUnsafe(direction === 'seal' ? CHUNK_BYTES : CHUNK_BYTES + TAG_BYTES)
  }

  /** Keeps no reference to `bytes`. What it returns when opening is already authenticated. */
  push(bytes: Uint8Array): Buffer[] {
    const chunkBytes = this.#held.length
    const output: Buffer[] = []
    let rest = bytes
    if (this.#heldBytes > 0) {
      rest = this.#hold(rest)
      if (rest.length === 0) return output
      output.push(...this.convert(this.#held, this.#counter++, false))
      this.#heldBytes = 0
    }
    for (; rest.length > chunkBytes; rest = rest.subarray(chunkBytes)) {
      output.push(...this.convert(rest.subarray(0, chunkBytes), this.#counter++, false))
    }
    this.#hold(rest)
    return output
  }

  end(): Buffer[] {
    return this.convert(this.#held.subarray(0, this.#heldBytes), this.#counter++, true)
  }

  /** Returns what did not fit. */
  #hold(bytes: Uint8Array): Uint8Array {
    const taken = bytes.subarray(0, this.#held.length - this.#heldBytes)
    this.#held.set(taken, this.#heldBytes)
    this.#heldBytes += taken.length
    return bytes.subarray(taken.length)
  }

  /** One chunk, by its place in the file. No place may be sealed twice. */
  convert(chunk: Uint8Array, index: number, isLast: boolean): Buffer[] {
    const nonce = Buffer.alloc(12)
    nonce.writeUIntBE(index, 5, 6)
    nonce.writeUInt8(isLast ? 1 : 0, 11)
    if (this.#direction === 'seal') return sealChunk(this.#key, nonce, chunk)
    // Only the chunk of an empty file may be empty.
    const plain = chunk.length > TAG_BYTES || index === 0 ? openChunk(this.#key, nonce, chunk) : undefined
    if (!plain) throw damagedContent()
    return [plain]
  }
}

/** ChaCha20-Poly1305: the ciphertext, then the tag. */
export function sealChunk(key: KeyObject, nonce: Uint8Array, plain: Uint8Array): Buffer[] {
  const cipher = createCipheriv(CIPHER, key, nonce, CIPHER_OPTIONS)
  const sealed = cipher.update(plain)
  cipher.final()
  return [sealed, cipher.getAuthTag()]
}

/** `undefined` unless `sealed` is authentic. */
export function openChunk(key: KeyObject, nonce: Uint8Array, sealed: Uint8Array): Buffer | undefined {
  try {
    const decipher = createDecipheriv(CIPHER, key, nonce, CIPHER_OPTIONS)
    const plain = decipher.update(sealed.subarray(0, -TAG_BYTES))
    decipher.setAuthTag(sealed.subarray(-TAG_BYTES)).final()
    return plain
  } catch {
    return undefined
  }
}

export function damagedContent(): AgentError {
  return new AgentError('damaged', 'The encrypted content is cut short or altered, so nothing was written.')
}
