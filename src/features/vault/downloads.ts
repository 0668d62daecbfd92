import { chmod, mkdir, rm, stat } from 'node:fs/promises'
import { dirname } from 'node:path'
import type { Batches } from '../../base/store/blocks.ts'
import { temporaryPathFor } from '../../base/store/files.ts'
import { textColumn } from '../../base/store/rows.ts'
import type { Store } from '../../base/store/store.ts'
import type { Core } from '../../core/gate/core.ts'
import { followLinks } from '../../core/gate/paths.ts'
import { explained, saveFile } from './local-files.ts'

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

  /** Writes a file whole or not at all, and returns its size. Like `cp`, it keeps a link there, and a file's mode. */
  save(path: string, plain: Batches): Promise<number> {
    return explained(`write ${path}`, async () => {
      const target = await followLinks(path)
      const existing = await stat(target).catch(() => undefined)
      const draft = temporaryPathFor(target)
      const size = await this.drafting(draft, () => saveFile(target, plain, draft))
      if (existing) await chmod(target, existing.mode & 0o777)
      return size
    })
  }

  /** Lets `work` make a file or a folder at `draft`, and removes whatever it leaves there. */
  async drafting<T>(draft: string, work: () => Promise<T>): Promise<T> {
    await mkdir(dirname(draft), { recursive: true })
    this.#store.insert('unfinished_downloads', { path: draft })
    await this.#store.durable()
    try {
      return await work()
    } finally {
      await this.#clear(draft)
    }
  }

  async #clear(path: string): Promise<void> {
    await rm(path, { recursive: true, force: true })
    this.#store.run('DELETE FROM unfinished_downloads WHERE path = ?', path)
  }
}
