import { readSync, writeSync, writevSync } from 'node:fs'
import { freeBuffers } from '../../base/store/free-buffers.ts'
import { AgePayload, CHUNK_BYTES, damagedContent, TAG_BYTES } from './age-payload.ts'

/** Two open files, each with the place at which its first chunk lies. `bytes` is all that is to be read from there on. */
export type Conversion = {
  direction: 'seal' | 'open'
  fileKey: Uint8Array
  nonce: Uint8Array
  from: { file: number; start: number; bytes: number }
  to: { file: number; start: number }
}

const CHUNKS_IN_READ = 8
const space = Buffer.allocUnsafe(CHUNKS_IN_READ * (CHUNK_BYTES + TAG_BYTES))

export const cipherOperations = {
  /** Encrypts or decrypts the chunks from `first` up to `end`, each into its own place. */
  convert({ direction, fileKey, nonce, from, to }: Conversion, first: number, end: number): void {
    const payload = new AgePayload(direction, fileKey, nonce)
    const sizes = [CHUNK_BYTES, CHUNK_BYTES + TAG_BYTES] as const
    const [readBytes, writtenBytes] = direction === 'seal' ? sizes : [sizes[1], sizes[0]]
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
      writeAll(to.file, output, to.start + index * writtenBytes)
      freeBuffers(output)
    }
  },
}

/** Without a position, it writes where the last write ended. */
export function writeAll(file: number, parts: Uint8Array[], position?: number): void {
  const length = parts.reduce((sum, part) => sum + part.length, 0)
  // A short write hides its cause, such as a full disk, until the next one.
  for (let done = length && writevSync(file, parts, position); done < length; ) {
    done += writeSync(file, Buffer.concat(parts), done, length - done, position === undefined ? null : position + done)
  }
}
