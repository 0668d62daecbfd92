import { readSync, writeSync, writevSync } from 'node:fs'
import { freeBuffers } from '../../base/store/free-buffers.ts'
import { hasCode } from '../../base/values/errors.ts'
import { AgePayload, CHUNK_BYTES, damagedContent, TAG_BYTES } from './age-payload.ts'

/** Two open files, each with the place at which its first chunk lies. `bytes` is all that is to be read from there on. */
export type Conversion = {
  direction: 'seal' | 'open'
  fileKey: Uint8Array
  nonce: Uint8Array
  from: { file: number; start: number; bytes: number }
  /** `uncached` is the same file, opened so that writes go straight to the disk. */
  to: { file: number; start: number; uncached?: number }
}

/** The most that one call converts. */
export const CHUNKS_IN_TURN = 128
const CHUNKS_IN_READ = 8
const space = Buffer.allocUnsafe(CHUNKS_IN_READ * (CHUNK_BYTES + TAG_BYTES))

/** An uncached write needs memory that begins at a page, which only WebAssembly's is sure to. Its pages are 64 KiB. */
let aligned: Uint8Array | undefined
declare const WebAssembly: { Memory: new (size: { initial: number }) => { buffer: ArrayBuffer } }

export const cipherOperations = {
  /** Encrypts or decrypts the chunks from `first` up to `end`, each into its own place. */
  convert({ direction, fileKey, nonce, from, to }: Conversion, first: number, end: number): void {
    const payload = new AgePayload(direction, fileKey, nonce)
    const sizes = [CHUNK_BYTES, CHUNK_BYTES + TAG_BYTES] as const
    const [readBytes, writtenBytes] = direction === 'seal' ? sizes : [sizes[1], sizes[0]]
    let gatheredBytes = 0
    for (let index = first; index < end; index += CHUNKS_IN_READ) {
      const offset = index * readBytes
      const length = Math.min(Math.min(CHUNKS_IN_READ, end - index) * readBytes, from.bytes - offset)
      for (let done = 0, count = 0; done < length; done += count) {
        count = readSync(from.file, space, done, length - done, from.start + offset + done)
        if (count === 0) throw damagedContent()
      }
      const output: Buffer[] = []
      for (let at = 0; at < length; at += readBytes) {
        const chunk = space.subarray(at, Math.min(at + readBytes, length))
        output.push(...payload.convert(chunk, index + at / readBytes, offset + at + chunk.length === from.bytes))
      }
      if (to.uncached === undefined) writeAll(to.file, output, to.start + index * writtenBytes)
      else {
        aligned ??= new Uint8Array(new WebAssembly.Memory({ initial: CHUNKS_IN_TURN }).buffer)
        for (const part of output) {
          aligned.set(part, gatheredBytes)
          gatheredBytes += part.length
        }
      }
      freeBuffers(output)
    }
    if (aligned && to.uncached !== undefined) {
      writeUncached(to.uncached, to.file, aligned.subarray(0, gatheredBytes), to.start + first * writtenBytes)
    }
  },
}

/** The end of a file, and whatever a file system does not take in this way, goes through the cache. */
function writeUncached(uncached: number, file: number, bytes: Uint8Array, position: number): void {
  let done = 0
  try {
    done = writeSync(uncached, bytes, 0, bytes.length - (bytes.length % CHUNK_BYTES), position)
  } catch (error) {
    if (!hasCode(error, 'EINVAL')) throw error
  }
  writeAll(file, [bytes.subarray(done)], position + done)
}

/** Without a position, it writes where the last write ended. */
export function writeAll(file: number, parts: Uint8Array[], position?: number): void {
  const length = parts.reduce((sum, part) => sum + part.length, 0)
  // A short write hides its cause, such as a full disk, until the next one.
  for (let done = length && writevSync(file, parts, position); done < length; ) {
    done += writeSync(file, Buffer.concat(parts), done, length - done, position === undefined ? null : position + done)
  }
}
