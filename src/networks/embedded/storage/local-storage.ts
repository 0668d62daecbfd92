import { join } from 'node:path'
import { type Clock, DAY_MS } from '../../../base/async/clock.ts'
import type { StorageModuleVersion } from '../../logos/storage/module-node.ts'
import type { EmbeddedModule } from '../bus.ts'
import { ContentStore } from './content-store.ts'
import { type StorageFaults, StorageModule } from './storage-module.ts'

export interface LocalStorageOptions {
  /** Processes that name the same folder share one node. */
  dir: string
  clock: Clock
  /** The version of `storage_module` to stand in for. By default, 3. */
  version?: StorageModuleVersion
  /** By default a real node's 20 GiB. */
  quotaBytes?: number
  /** By default a real node's 30 days. */
  ttlMs?: number
}

/** The storage of the embedded network. It touches no file until it is first used. */
export class LocalStorage {
  /** Set these at any time. */
  readonly faults: StorageFaults = {}
  readonly #options: LocalStorageOptions
  readonly #modules: StorageModule[] = []
  #content: ContentStore | undefined

  constructor(options: LocalStorageOptions) {
    this.#options = options
  }

  get content(): ContentStore {
    const { dir, clock, quotaBytes = 20 * 2 ** 30, ttlMs = 30 * DAY_MS } = this.#options
    this.#content ??= new ContentStore({ dir: join(dir, 'storage'), clock, quotaBytes, ttlMs })
    return this.#content
  }

  /** A freshly loaded `storage_module`, not yet initialised. */
  module(): EmbeddedModule {
    const module = new StorageModule(this, this.#options.clock, this.#options.version ?? '3')
    this.#modules.push(module)
    return module
  }

  async close(): Promise<void> {
    await Promise.all(this.#modules.splice(0).map((module) => module.close()))
    this.#content?.close()
  }
}
