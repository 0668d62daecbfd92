import { HOUR_MS, MINUTE_MS } from '../../../base/async/clock.ts'
import { Lock } from '../../../base/async/concurrency.ts'
import { type Thread, withThreads } from '../../../base/async/threads.ts'
import type { Batches } from '../../../base/store/blocks.ts'
import { AgentError } from '../../../base/values/errors.ts'
import type { FolderSummary, KeptFileRecord } from '../catalogue.ts'
import type { AddedFile, KeptFiles, VaultParts } from '../kept-files.ts'
import type { Content, OpenedFile } from '../large-files.ts'
import type { Upkeep } from '../upkeep.ts'
import { badManifest, type Head, type Pack } from './manifest.ts'
import { PackUses } from './pack-uses.ts'
import { FRAME_BYTES, FRAMES_IN_PACK } from './sizes.ts'
import type { FolderOperations } from './thread/operations.ts'

export type FolderThread = Thread<FolderOperations>
export type FolderThreads = [FolderThread, FolderThread]

/** How a pack's content is reached: the agent's own from its kept copy, and someone else's from the network. */
export type PackSource = <T>(
  pack: Pack,
  signal: AbortSignal | undefined,
  use: (file: OpenedFile) => Promise<T>,
) => Promise<T>

type StoredPack = Pick<Pack, 'address' | 'name' | 'key' | 'size'>

/** Where new packs go, and a folder on the disk that they pass through. */
export type PackWriter = Pick<Packs, 'folder' | 'add'>

const LARGEST_PACK_BYTES = (FRAMES_IN_PACK + 1) * FRAME_BYTES

export function withFolderThreads<T>(
  signal: AbortSignal | undefined,
  work: (threads: FolderThreads) => Promise<T>,
): Promise<T> {
  return withThreads('folder-thread', signal, work)
}

/** The content of a pack that a thread writes, and to which `fill` appends. */
export function writtenBy(thread: FolderThread, number: number, fill: () => Promise<unknown>): Content {
  return {
    async write(file) {
      await thread.call('beginPackFile', number, file)
      await fill()
      return thread.call('endPackFile', number)
    },
  }
}

/** The packs and manifests of the agent's snapshots. Packs go in before their manifest, and come out after it. */
export class Packs {
  readonly uses: PackUses
  readonly folder: string
  readonly #parts: VaultParts
  readonly #keptFiles: KeptFiles
  readonly #upkeep: Upkeep
  /** Held by whatever needs packs to stay. It also bounds the memory and the threads that folders take. */
  readonly #lock = new Lock()

  constructor(parts: VaultParts, keptFiles: KeptFiles, upkeep: Upkeep) {
    const { background } = parts.core
    this.#parts = parts
    this.#keptFiles = keptFiles
    this.#upkeep = upkeep
    this.folder = keptFiles.folder
    this.uses = new PackUses(parts.core, parts.catalogue)
    background.onStart(() => background.every('vault packs', HOUR_MS, () => this.tidy(), MINUTE_MS))
    background.onStop(() => this.#lock.run(() => {}))
  }

  /** Runs `work` while no pack is removed. Then removes what it has left without a use, also if it failed. */
  holding<T>(signal: AbortSignal | undefined, work: (threads: FolderThreads) => Promise<T>): Promise<T> {
    return this.#lock.run(() => withFolderThreads(signal, work).finally(() => this.#sweep()), { signal })
  }

  /** Removes the packs that no snapshot needs: now, or when the work that is under way has ended. */
  async tidy(): Promise<void> {
    const mustWait = this.#lock.free() === 0
    const tidied = this.#lock.run(() => this.#sweep())
    if (!mustWait) await tidied
  }

  readonly own: PackSource = (pack, signal, use) => {
    const record = this.#parts.catalogue.named(pack.name)
    if (record) return this.#keptFiles.read(record, { signal }, async (file) => use(await file.open()))
    throw new AgentError(
      'damaged',
      `The pack ${pack.address} is not in the vault. storage.recover or a backup may bring it.`,
    )
  }

  readonly foreign = <T>(
    { address, key, size }: Pack,
    signal: AbortSignal | undefined,
    use: (file: OpenedFile, plain: Batches) => Promise<T>,
  ): Promise<T> => {
    if (size > LARGEST_PACK_BYTES) throw badManifest('one of its packs is too large')
    return this.#parts.transit.receiveOnce({ cid: address, key, size }, { signal }, async (plain, file) =>
      use(await file.open(), plain),
    )
  }

  /** The pack as a new manifest may name it, if its copy is sound. */
  current(pack: Pack): Pack | undefined {
    const record = this.#parts.catalogue.named(pack.name)
    return record && this.#keptFiles.isSound(record) ? { ...pack, address: record.address } : undefined
  }

  /** Opens a new pack on a thread, and stores it once `fill` has appended all to it. */
  add(thread: FolderThread, number: number, fill: () => Promise<unknown>, signal: AbortSignal): Promise<StoredPack> {
    return this.store(writtenBy(thread, number, fill), signal)
  }

  async store(content: Content, signal: AbortSignal): Promise<StoredPack> {
    const name = this.#parts.keyring.newName()
    this.uses.expect(name)
    const about = { label: '', party: '', isPack: true }
    const { address, key, size } = await this.#keptFiles.add(content, about, { signal }, name)
    return { address, name, key: key.toString('base64'), size }
  }

  /** The snapshot exists from the moment that this puts its row on the disk. */
  async addManifest(
    manifest: Uint8Array,
    { packs }: Head,
    about: { label: string; folder: FolderSummary; isPack?: boolean },
    signal: AbortSignal,
  ): Promise<AddedFile> {
    const record = await this.#keptFiles.add([manifest], { ...about, party: '' }, { signal })
    this.uses.note(record.name, packs)
    return record
  }

  /** Gives a thread one of the agent's manifests to work on. */
  async open(record: KeptFileRecord, thread: FolderThread, signal?: AbortSignal): Promise<Head> {
    thread.start()
    return this.#keptFiles.read(record, { signal }, async (file) => thread.call('open', await file.open()))
  }

  #sweep(): Promise<void> {
    const { core, catalogue } = this.#parts
    const { signal } = core.background
    return core.background.run('vault packs', async () => {
      await withFolderThreads(signal, async ([thread]) => {
        for (const name of this.uses.unread()) {
          const record = catalogue.named(name)
          if (record) this.uses.note(name, (await this.open(record, thread, signal)).packs)
        }
      })
      for (const name of this.uses.spare(core.clock.now())) {
        // A manifest that is still to come back may need any pack.
        if (signal.aborted || this.#upkeep.mayFindMore || this.uses.unread().length > 0) return
        const record = this.uses.isUsed(name) ? undefined : catalogue.named(name)
        this.uses.settle(name)
        if (record) await this.#keptFiles.remove(record)
      }
    })
  }
}
