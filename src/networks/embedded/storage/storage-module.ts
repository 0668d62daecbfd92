import { existsSync } from 'node:fs'
import { chmod, readFile, truncate, writeFile } from 'node:fs/promises'
import { isAbsolute } from 'node:path'
import { type Clock, sleep } from '../../../base/async/clock.ts'
import { Emitter } from '../../../base/async/emitter.ts'
import type { ReadOptions } from '../../../base/store/blocks.ts'
import { messageOf } from '../../../base/values/errors.ts'
import { isObject, type JsonObject } from '../../../base/values/json.ts'
import type { StorageModuleVersion } from '../../logos/storage/module-node.ts'
import type { EmbeddedModule, ModuleEvent } from '../bus.ts'
import type { ContentStore, StoredManifest } from './content-store.ts'

export interface StorageFaults {
  /** How long each transfer waits before it starts. */
  delayMs?: number
  /** A transfer ends, and emits all its events, before the call that started it returns. */
  eventsFirst?: boolean
  /** `cut` fails halfway; `stall` never ends. */
  upload?: 'cut' | 'stall'
  /** Also: `short` and `corrupt` report success for half the content, or with one byte changed. */
  download?: 'cut' | 'stall' | 'short' | 'corrupt'
  /** What `debug` reports. By default, a node that has a peer, and can be reached. */
  debug?: JsonObject
}

export interface StorageNode {
  readonly faults: StorageFaults
  /** Where this node writes. */
  own(): ContentStore
  /** All that counts as being on this node. */
  local(): ContentStore[]
  /** The nodes of the network that may have the file. */
  holders(cid: string): ContentStore[]
}

type Found = { store: ContentStore; manifest: StoredManifest }
type Result = { success: boolean; value: unknown; error: string }
type Direction = 'Upload' | 'Download'

const REACHABLE = { addrs: [], table: { nodes: [{}] }, nat: { reachability: 'Reachable' } }

const succeeded = (value: unknown = null): Result => ({ success: true, value, error: '' })
const failed = (error: string): Result => ({ success: false, value: null, error })

/** The part of `storage_module` that moves whole files, with its replies, events and refusals. */
export class StorageModule implements EmbeddedModule {
  readonly events = new Emitter<ModuleEvent>()
  readonly methods: EmbeddedModule['methods']
  readonly #node: StorageNode
  readonly #clock: Clock
  readonly #transfers = new Map<string, { controller: AbortController; ended: Promise<void> }>()
  #state: 'new' | 'initialised' | 'running' | 'stopped' = 'new'
  #config = '{"config-version":3}'
  #nextUploadId = 0

  constructor(node: StorageNode, clock: Clock, version: StorageModuleVersion) {
    this.#node = node
    this.#clock = clock
    const older = {
      init: (config: string) => this.#init(config),
      start: () => this.#start(),
      stop: () => this.#use(() => this.#stop()),
      destroy: () => this.#use(() => this.close().then(() => succeeded())),
      uploadUrl: (path: string, chunkSize: number) => this.#upload(path, chunkSize),
      uploadCancel: (id: string) => this.#use(() => this.#cancel(`Upload ${id}`)),
      downloadToUrl: (cid: string, path: string, _local: boolean, _chunkSize: number) => this.#download(cid, path),
      downloadCancel: (id: string) => this.#use(() => this.#cancel(`Download ${id}`)),
      downloadManifest: (cid: string) => this.#use(() => this.#findManifest(cid)),
      exists: (cid: string) => this.#use(() => succeeded(findIn(node.local(), cid) !== undefined)),
      remove: (cid: string) => this.#use(() => this.#remove(cid)),
      manifests: () => this.#use(() => succeeded(node.local().flatMap((store) => store.all()))),
      space: () => this.#use(() => succeeded(node.own().space())),
      debug: () => this.#use(() => succeeded(node.faults.debug ?? REACHABLE)),
    }
    const newer = {
      loadConfigOrDefault: () => succeeded(this.#config),
      isRunning: () => this.#state === 'running',
      uploadUrl: (path: string, chunkSize: number, _advertise: boolean) => older.uploadUrl(path, chunkSize),
      downloadToUrl: (cid: string, path: string, local: boolean, size: number, _mix: boolean, _advertise: boolean) =>
        older.downloadToUrl(cid, path, local, size),
      downloadManifest: (cid: string, _mix: boolean, _advertise: boolean) => older.downloadManifest(cid),
    }
    this.methods = version === '3' ? { ...older, ...newer } : older
  }

  async close(): Promise<void> {
    this.#state = 'new'
    await Promise.all([...this.#transfers.keys()].map((key) => this.#cancel(key)))
  }

  #init(config: string): boolean {
    try {
      if (this.#state !== 'new' || !isObject(JSON.parse(config))) return false
    } catch {
      return false
    }
    this.#config = config
    this.#state = 'initialised'
    return true
  }

  #start(): boolean {
    // A node that was stopped must be destroyed and initialised first.
    if (this.#state === 'new' || this.#state === 'stopped') return false
    this.#state = 'running'
    this.#emit('storageStart', { success: true, message: '' })
    return true
  }

  async #stop(): Promise<Result> {
    await this.close()
    this.#state = 'stopped'
    this.#emit('storageStop', { success: true, message: '' })
    return succeeded()
  }

  #use(work: () => Result | Promise<Result>): Result | Promise<Result> {
    return this.#state === 'new' ? failed('Storage context not initialized.') : work()
  }

  #upload(path: string, chunkSize: number): Result | Promise<Result> {
    if (this.#state === 'new' || !Number.isInteger(chunkSize) || chunkSize <= 0) return failed('Invalid arguments.')
    if (!isAbsolute(path) || !existsSync(path)) return failed(`File not found: ${path}`)
    return this.#transfer('Upload', String(this.#nextUploadId++), this.#node.faults.upload, async (options) => ({
      cid: await this.#node.own().put(path, chunkSize, options),
    }))
  }

  #download(cid: string, path: string): Result | Promise<Result> {
    const found = this.#find(cid)
    if (this.#state === 'new' || !found || !isAbsolute(path)) return failed('Failed to start download.')
    // A second download of a CID shares the first one's id, and writes no file of its own.
    if (this.#transfers.has(`Download ${cid}`)) return succeeded(cid)
    const fault = this.#node.faults.download
    return this.#transfer('Download', cid, fault, async (options) => {
      const { store, manifest } = found
      await store.copy(manifest, path, options)
      if (!this.#node.local().includes(store)) await this.#node.own().fetch(manifest, store)
      await chmod(path, 0o600)
      await spoil(path, manifest, fault)
      return {}
    })
  }

  async #transfer(
    direction: Direction,
    sessionId: string,
    fault: StorageFaults['download'],
    work: (options: ReadOptions) => Promise<JsonObject>,
  ): Promise<Result> {
    const key = `${direction} ${sessionId}`
    const controller = new AbortController()
    const { signal } = controller
    const { delayMs, eventsFirst } = this.#node.faults
    let reportedBytes = 0
    const onProgress = (doneBytes: number, total: number): void => {
      if (fault === 'cut' && doneBytes >= total / 2) throw new Error('Connection reset')
      const bytes = doneBytes - reportedBytes
      if (bytes < total / 100 && doneBytes < total) return
      reportedBytes = doneBytes
      this.#emit(`storage${direction}Progress`, { success: true, sessionId, bytes, total })
    }
    const run = async (): Promise<JsonObject> => {
      if (fault === 'stall') await sleep(this.#clock, Number.MAX_SAFE_INTEGER, signal)
      if (delayMs) await sleep(this.#clock, delayMs, signal)
      return { success: true, ...(await work({ signal, onProgress })) }
    }
    const ended = run()
      .catch((error: unknown) => ({ success: false, error: messageOf(error) }))
      .then((outcome) => {
        this.#transfers.delete(key)
        this.#emit(`storage${direction}Done`, { ...outcome, sessionId })
      })
    this.#transfers.set(key, { controller, ended })
    if (eventsFirst) await ended
    return succeeded(sessionId)
  }

  async #cancel(key: string): Promise<Result> {
    const transfer = this.#transfers.get(key)
    transfer?.controller.abort(new Error('Cancelled'))
    await transfer?.ended
    return succeeded()
  }

  #find(cid: string): Found | undefined {
    return findIn(this.#node.local(), cid) ?? findIn(this.#node.holders(cid), cid)
  }

  #findManifest(cid: string): Result {
    const found = this.#find(cid)?.manifest
    const outcome = found
      ? { manifest: { manifestVersion: 0, ...found, cid: undefined } }
      : { error: 'Failed to fetch manifest' }
    this.#emit('storageDownloadManifestDone', { success: found !== undefined, cid, ...outcome })
    return succeeded()
  }

  #remove(cid: string): Result {
    for (const store of this.#node.local()) store.remove(cid)
    this.#emit('storageRemoveDone', { success: true, cid })
    return succeeded()
  }

  #emit(name: string, fields: JsonObject): void {
    this.events.emit({ name, args: [JSON.stringify(fields)] })
  }
}

function findIn(stores: ContentStore[], cid: string): Found | undefined {
  for (const store of stores) {
    const manifest = store.find(cid)
    if (manifest) return { store, manifest }
  }
  return undefined
}

async function spoil(path: string, { datasetSize }: StoredManifest, fault: StorageFaults['download']): Promise<void> {
  const middle = Math.floor(datasetSize / 2)
  if (fault === 'short') await truncate(path, middle)
  if (fault !== 'corrupt') return
  const content = await readFile(path)
  content.writeUInt8(content.readUInt8(middle) ^ 1, middle)
  await writeFile(path, content)
}
