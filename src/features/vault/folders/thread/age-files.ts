// Packs are encrypted and decrypted on the threads. On the agent's own, their buffers would make it collect its whole
// heap again and again.
import { closeSync, openSync, readSync } from 'node:fs'
import { freeBuffers } from '../../../../base/store/free-buffers.ts'
import { AgePayload } from '../../age-payload.ts'
import { writeAll } from '../../cipher-operations.ts'
import type { NewFile, OpenedFile } from '../../large-files.ts'
import { END_OF_ARCHIVE } from '../tar.ts'
import { compress, framesIn } from './compression.ts'

const READ_BYTES = 256 * 1024

/** Each frame of a pack or a manifest. It is overwritten by the next. */
export function framesOf(opened: OpenedFile): Generator<Buffer> {
  return framesIn(decrypted(opened))
}

function* decrypted({ path, fileKey, nonce, start }: OpenedFile): Generator<Buffer> {
  const payload = new AgePayload('open', fileKey, nonce)
  const space = Buffer.allocUnsafe(READ_BYTES)
  const file = openSync(path, 'r')
  try {
    for (let at = start, count = 1; count > 0; at += count) {
      count = readSync(file, space, 0, space.length, at)
      const plain = count > 0 ? payload.push(space.subarray(0, count)) : payload.end()
      yield* plain
      freeBuffers(plain)
    }
  } finally {
    closeSync(file)
  }
}

/** A pack that is being written. */
export class PackFile {
  readonly #file: number
  readonly #payload: AgePayload
  #size = 0

  constructor({ path, mode, header, fileKey, nonce }: NewFile) {
    this.#payload = new AgePayload('seal', fileKey, nonce)
    this.#file = openSync(path, 'wx', mode)
    writeAll(this.#file, [header])
  }

  /** Returns the size so far, before encryption. */
  append(members: Uint8Array): number {
    const frame = compress(members)
    this.#size += frame.length
    const sealed = this.#payload.push(frame)
    writeAll(this.#file, sealed)
    freeBuffers(sealed)
    return this.#size
  }

  end(): number {
    this.append(END_OF_ARCHIVE)
    writeAll(this.#file, this.#payload.end())
    closeSync(this.#file)
    return this.#size
  }
}
