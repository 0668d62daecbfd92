import { cpSync, existsSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { tempDir } from './core.ts'

const PATHS = ['vault', 'keepers', 'files', 'skills', 'returned.db']

/**
 * A kill just before the `count`th commit of the cores that it watches. A core that has lost its store goes on to tidy
 * up, as a killed one cannot, so `rewind` puts the home's files back as they were at that moment.
 */
export function killAtCommit(count) {
  const saved = tempDir()
  let [left, victim] = [count, undefined]
  const copy = (from, to) => {
    for (const path of PATHS) {
      rmSync(join(to, path), { recursive: true, force: true })
      if (!existsSync(join(from, path))) continue
      try {
        cpSync(join(from, path), join(to, path), { recursive: true, preserveTimestamps: true })
      } catch (error) {
        // Another thread was moving a file just then.
        if (error.code !== 'ENOENT') throw error
        return copy(from, to)
      }
    }
  }
  return {
    watch: ({ store, home }) =>
      store.committing.on(() => {
        if (--left !== 0) return
        victim = home
        copy(home, saved)
        store.abandon()
      }),
    hasHappened: () => victim !== undefined,
    cancel() {
      left = -1
    },
    rewind: () => victim && copy(saved, victim),
  }
}
