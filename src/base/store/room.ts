import { statfs } from 'node:fs/promises'

/** A file up to this size is always tried. */
export const SMALL_FILE_BYTES = 1024 * 1024
const RESERVE_BYTES = 32 * 1024 * 1024

/**
 * How much a large file may still take of the disk that holds `path`. The rest is kept for the database, because a
 * commit that finds no room stops the agent.
 */
export async function spareBytes(path: string): Promise<number> {
  const { bsize, blocks, bavail } = await statfs(path)
  // Some network file systems report no sizes at all.
  if (blocks === 0) return Number.POSITIVE_INFINITY
  return bsize * bavail - Math.min(RESERVE_BYTES, (bsize * blocks) / 4)
}

/** The error that the system would give a little later. */
export function diskFull(): Error {
  return Object.assign(new Error('The disk is full. Free some space, then try again.'), { code: 'ENOSPC' })
}
