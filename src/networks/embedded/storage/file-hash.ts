import { open, stat } from 'node:fs/promises'
import { withThreads } from '../../../base/async/threads.ts'
import { type ReadOptions, readBlocks } from '../../../base/store/blocks.ts'
import { freeBuffers } from '../../../base/store/free-buffers.ts'
import { TreeHasher } from './cid.ts'
import type { hashOperations } from './hash-operations.ts'

/** From this size on, two threads hash a file's blocks. */
const LARGE_FILE_BYTES = 64 * 1024 * 1024
const BLOCKS_IN_TURN = 256

/** The root of a file's tree, or `undefined` if the file is empty. */
export async function hashFile(path: string, blockSize: number, options: ReadOptions): Promise<Buffer | undefined> {
  const hasher = new TreeHasher(blockSize)
  const { size } = await stat(path)
  if (size < LARGE_FILE_BYTES) {
    const used: Buffer[] = []
    for await (const block of readBlocks(path, options)) {
      hasher.update(block)
      used.push(block)
    }
    freeBuffers(used)
    return hasher.digest()
  }
  const file = await open(path)
  const blocks = Math.ceil(size / blockSize)
  await withThreads<typeof hashOperations, void>('hash-thread', options.signal, async ([even, odd]) => {
    const turns = Array.from({ length: Math.ceil(blocks / BLOCKS_IN_TURN) }, (_, turn) => {
      const first = turn * BLOCKS_IN_TURN
      return (turn % 2 ? odd : even).call('leaves', file.fd, blockSize, first, Math.min(BLOCKS_IN_TURN, blocks - first))
    })
    void Promise.allSettled(turns)
    for (const [turn, leaves] of turns.entries()) {
      hasher.addLeaves(await leaves)
      options.onProgress?.(Math.min(size, (turn + 1) * BLOCKS_IN_TURN * blockSize), size)
    }
  }).finally(() => file.close())
  return hasher.digest()
}
