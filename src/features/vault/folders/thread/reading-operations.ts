import { closeSync, constants, openSync, readSync } from 'node:fs'

/** It follows no link, and does not wait for a writer if a file has become a named pipe. */
export const READ_FLAGS = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK

/** Past this, the system reads ahead by itself. */
const space = Buffer.allocUnsafe(512 * 1024)

export const readingOperations = {
  /** Reads the start of each file, and keeps nothing. A path that is not text arrives as plain bytes. */
  read(paths: (string | Uint8Array)[]): void {
    for (const path of paths) {
      try {
        const file = openSync(typeof path === 'string' ? path : Buffer.from(path), READ_FLAGS)
        try {
          readSync(file, space, 0, space.length, 0)
        } finally {
          closeSync(file)
        }
      } catch {
        // The scan meets the same error, and names the file.
      }
    }
  },
}
