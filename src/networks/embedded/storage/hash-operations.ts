import { hash } from 'node:crypto'
import { readSync } from 'node:fs'

export const hashOperations = {
  /** The SHA-256 of each of `count` blocks of an open file, one after the other. The last block is padded with zeros. */
  leaves(file: number, blockSize: number, first: number, count: number): Uint8Array {
    const block = Buffer.allocUnsafe(blockSize)
    const digests = new Uint8Array(32 * count)
    for (let index = 0; index < count; index++) {
      block.fill(0, readSync(file, block, 0, blockSize, (first + index) * blockSize))
      digests.set(hash('sha256', block, 'buffer'), 32 * index)
    }
    return digests
  },
}
