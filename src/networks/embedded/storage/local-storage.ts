import { createHash } from 'node:crypto'
import { existsSync, readdirSync } from 'node:fs'
import { join } from 'node:path'
import { type Clock, DAY_MS } from '../../../base/async/clock.ts'
import type { StorageModuleVersion } from '../../logos/storage/module-node.ts'
import type { EmbeddedModule } from '../bus.ts'
import { ContentStore } from './content-store.ts'
import { type StorageFaults, StorageModule, type StorageNode } from './storage-module.ts'

export interface LocalStorageOptions {
  /** Processes that name the same folder can fetch from each other's nodes. */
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
  readonly #stores = new Map<string, ContentStore>()

  constructor(options: LocalStorageOptions) {
    this.#options = options
  }

  /** The node of modules that are no member's. Release 0.1.0 kept every member's files there. */
  get content(): ContentStore {
    return this.#storeIn(this.#folder)
  }

  /** A freshly loaded `storage_module`, not yet initialised. Each member has a node of its own, as on the real network. */
  module(member?: string): EmbeddedModule {
    const name = member && createHash('sha256').update(member).digest('hex').slice(0, 16)
    const folder = name ? join(this.#folder, 'nodes', name) : this.#folder
    const node: StorageNode = {
      faults: this.faults,
      own: () => this.#storeIn(folder),
      local: () => this.#storesIn([...new Set([folder, this.#folder])], 'manifests.db'),
      holders: (cid) => this.#storesIn(this.#allFolders(), join('content', cid)),
    }
    const module = new StorageModule(node, this.#options.clock, this.#options.version ?? '3')
    this.#modules.push(module)
    return module
  }

  async close(): Promise<void> {
    await Promise.all(this.#modules.splice(0).map((module) => module.close()))
    for (const store of this.#stores.values()) store.close()
  }

  get #folder(): string {
    return join(this.#options.dir, 'storage')
  }

  #allFolders(): string[] {
    const nodes = join(this.#folder, 'nodes')
    return [this.#folder, ...(existsSync(nodes) ? readdirSync(nodes) : []).map((name) => join(nodes, name))]
  }

  /** Of these folders, only those that hold `file` are opened. */
  #storesIn(folders: string[], file: string): ContentStore[] {
    return folders.filter((folder) => existsSync(join(folder, file))).map((folder) => this.#storeIn(folder))
  }

  #storeIn(dir: string): ContentStore {
    const { clock, quotaBytes = 20 * 2 ** 30, ttlMs = 30 * DAY_MS } = this.#options
    const store = this.#stores.get(dir) ?? new ContentStore({ dir, clock, quotaBytes, ttlMs })
    this.#stores.set(dir, store)
    return store
  }
}
