import { rm } from 'node:fs/promises'
import type { Batches } from '../../base/store/blocks.ts'
import { temporaryPathFor } from '../../base/store/files.ts'
import { textColumn } from '../../base/store/rows.ts'
import type { Store } from '../../base/store/store.ts'
import type { Core } from '../../core/gate/core.ts'
import { saveFile } from './local-files.ts'

const MIGRATIONS = ['CREATE TABLE unfinished_downloads (path TEXT PRIMARY KEY) STRICT']

/** Writes decrypted files. Each is noted first, so that the next start removes the plaintext that a kill leaves. */
export class Downloads {
  readonly #store: Store

  constructor({ store, background }: Core) {
    store.migrate('downloads', MIGRATIONS)
    this.#store = store
    const leftovers = store.values(textColumn, 'SELECT path FROM unfinished_downloads')
    background.onStart(async () => {
      for (const path of leftovers) await background.run('unfinished download', () => this.#clear(path))
    })
  }

  /** Writes a file whole or not at all, and returns its size. */
  async save(path: string, plain: Batches): Promise<number> {
    const temporaryPath = temporaryPathFor(path)
    this.#store.insert('unfinished_downloads', { path: temporaryPath })
    await this.#store.durable()
    try {
      return await saveFile(path, plain, temporaryPath)
    } finally {
      this.#forget(temporaryPath)
    }
  }

  async #clear(path: string): Promise<void> {
    await rm(path, { force: true })
    this.#forget(path)
  }

  #forget(path: string): void {
    this.#store.run('DELETE FROM unfinished_downloads WHERE path = ?', path)
  }
}
