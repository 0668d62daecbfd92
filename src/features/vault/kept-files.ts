import { existsSync, mkdirSync, readdirSync, renameSync, rmSync } from 'node:fs'
import { chmod, link, rename, rm, stat } from 'node:fs/promises'
import { dirname, join } from 'node:path'
import { DAY_MS } from '../../base/async/clock.ts'
import { type Batches, readBlocks } from '../../base/store/blocks.ts'
import { syncPath } from '../../base/store/files.ts'
import { AgentError, hasCode, messageOf } from '../../base/values/errors.ts'
import { formatBytes } from '../../base/values/size.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Setting } from '../../core/gate/settings.ts'
import { BLOCK_BYTES } from '../../networks/logos/storage/node-format.ts'
import type { TransferOptions } from '../../networks/logos/storage/port.ts'
import { maxSealedBytes, type Opener, unseal } from './age.ts'
import type { Catalogue, KeptFileRecord, NewFileRecord } from './catalogue.ts'
import type { FileDescription, Keyring } from './keyring.ts'
import { type Content, READ_ONLY, SealedFile, sealTo } from './large-files.ts'
import type { Transit } from './transit.ts'

/** The folder in a home that holds each file's ciphertext as `ADDRESS.age`. */
export const VAULT_FOLDER = 'vault'

export interface VaultParts {
  core: Core
  catalogue: Catalogue
  keyring: Keyring
  transit: Transit
  renewDays: Setting<number>
}

export type AboutFile = Pick<FileDescription, 'label' | 'party' | 'folder' | 'isPack'>
export type AddedFile = NewFileRecord & { name: string }

/** Copies on other machines. */
export interface Elsewhere {
  /** How many files have none. */
  singleCopy(): number
  isTakingBack(): boolean
  /** Whether files that the index lacks may yet come from there. */
  mayHaveMore(): boolean
  /** Mends a kept copy from there or by `fromNetwork`, whichever can. */
  mend(record: KeptFileRecord, fromNetwork: () => Promise<void>, signal?: AbortSignal): Promise<void>
}

/**
 * The files that this agent stored, and must keep on the node. Their exact ciphertext is kept in the home, because a
 * node forgets a file unless the same bytes are uploaded again.
 */
export class KeptFiles {
  readonly folder: string
  elsewhere: Elsewhere | undefined
  readonly #parts: VaultParts
  /** A new file waits here, under its public name, until its row is on the disk. */
  readonly #staging: string
  readonly #arriving = new Set<string>()
  #uploadingBytes = 0

  constructor(parts: VaultParts) {
    this.#parts = parts
    this.folder = join(parts.core.home, VAULT_FOLDER)
    this.#staging = join(this.folder, 'staging')
    mkdirSync(this.#staging, { recursive: true, mode: 0o700 })
    for (const name of readdirSync(this.#staging)) this.#settle(name)
  }

  /** Resolves once the file is on the node, and its ciphertext and row are on the disk. A failure keeps nothing. */
  async add(
    plain: Content,
    about: AboutFile,
    options: TransferOptions,
    name = this.#parts.keyring.newName(),
  ): Promise<AddedFile> {
    const { keyring } = this.#parts
    let cid: string | undefined
    try {
      return await this.#admit(name, async (path) => {
        const storedAtMs = this.#timeOfNew(about)
        const { fileKey, size, sealedBytes } = await sealTo(path, plain, keyring.readers({ ...about, storedAtMs }))
        const [upload, sync] = await Promise.allSettled([
          this.#upload(path, sealedBytes, options),
          syncWithFolder(path),
        ])
        if (upload.status === 'rejected') throw upload.reason
        cid = upload.value
        if (sync.status === 'rejected') throw sync.reason
        return {
          ...columnsOf(about),
          cid,
          size,
          key: Buffer.from(fileKey),
          stored_at: storedAtMs,
          renew_at: this.nextRenewalMs(),
        }
      })
    } catch (error) {
      // Left on the node, the file would come back with the next recovery.
      if (cid !== undefined) await this.#discard([cid])
      throw error
    }
  }

  /** Takes back a file that the index lacks, by default from the node. Returns false if there was nothing to do. */
  async adopt(
    cid: string,
    name: string,
    signal: AbortSignal,
    fetch = <T>(use: (path: string) => Promise<T>): Promise<T> => this.#parts.transit.fetch(cid, { signal }, use),
  ): Promise<boolean> {
    const { catalogue, keyring } = this.#parts
    if (this.#arriving.has(name) || catalogue.named(name)) return false
    await this.#admit(name, (path) =>
      fetch(async (fetched) => {
        const descriptions: FileDescription[] = []
        const size = await verify(
          fetched,
          keyring.opener((description) => descriptions.push(description)),
          signal,
        )
        const [{ storedAtMs, era, key, ...about }] = descriptions as [FileDescription]
        await keep(fetched, path)
        keyring.remember(era)
        return { ...columnsOf(about), cid, size, key: Buffer.from(key, 'base64'), stored_at: storedAtMs, renew_at: 0 }
      }),
    )
    return true
  }

  /** Hands `use` the content. If the kept copy turns out bad, it is mended from the network and `use` runs again. */
  async read<T>(record: KeptFileRecord, options: TransferOptions, use: (plain: SealedFile) => Promise<T>): Promise<T> {
    const attempt = async (): Promise<T> => {
      await this.keptBytes(record)
      return use(new SealedFile(this.pathOf(record), [record.key], options))
    }
    try {
      return await attempt()
    } catch (error) {
      await this.#mend(record, error, options)
      return attempt()
    }
  }

  /** Uploads the same bytes again, which moves the node's expiry on. Returns the file's CID. */
  async renew(record: KeptFileRecord, signal: AbortSignal): Promise<string> {
    const { catalogue, transit } = this.#parts
    // Checked first: a damaged copy would be stored under another CID while the good one expired.
    await this.read(record, { signal }, sizeOf)
    const cid = await transit.inFolder(async (folder) => {
      await link(this.pathOf(record), join(folder, record.name))
      return transit.storage.upload(join(folder, record.name), { signal })
    })
    if (!catalogue.schedule(record, { cid, renew_at: this.nextRenewalMs(), problem: null })) {
      catalogue.queueRemoval(record.address)
      catalogue.queueRemoval(cid)
    }
    return cid
  }

  /** Deletes the file here and on the node. What cannot be done now is done later by `finishRemovals`. */
  async remove(record: KeptFileRecord): Promise<void> {
    this.#parts.catalogue.delete(record)
    await this.#discard([...new Set([record.address, record.cid])])
  }

  async finishRemovals(cids: string[]): Promise<void> {
    const { catalogue, transit } = this.#parts
    for (const address of cids) await rm(this.pathOf({ address }), { force: true })
    for (const cid of cids) {
      await transit.storage.remove(cid)
      catalogue.finishRemoval(cid)
    }
  }

  /** A node keeps the blocks of an upload that its quota refuses, and no call removes them. So it is asked first. */
  async assertRoomOnNode(size: number): Promise<void> {
    const promisedBytes = this.#uploadingBytes
    const { quotaBytes, usedBytes } = await this.#parts.transit.storage.space()
    const freeBytes = Math.max(0, quotaBytes - usedBytes - promisedBytes)
    if (Math.ceil(size / BLOCK_BYTES) * BLOCK_BYTES < freeBytes) return
    const sizes = `${formatBytes(size)}, and the storage quota has ${formatBytes(freeBytes)} left`
    throw new AgentError('limit_exceeded', `The file holds ${sizes}. Remove files, or raise storage-quota on the node.`)
  }

  /** Whether the kept copy is there, and was whole when it was last renewed. */
  isSound(record: KeptFileRecord): boolean {
    return record.problem === null && existsSync(this.pathOf(record))
  }

  /** The size of the kept copy. A new file is in the index a moment before it is in its place, so this waits for that. */
  async keptBytes(record: KeptFileRecord): Promise<number> {
    if (this.#arriving.has(record.name)) await this.#parts.core.store.durable()
    const { size } = await stat(this.pathOf(record)).catch((error: unknown) => {
      throw hasCode(error, 'ENOENT') ? new AgentError('damaged', 'The kept copy is missing.') : error
    })
    return size
  }

  /** Reads all of the kept copy, and mends nothing. */
  async isWhole(record: KeptFileRecord): Promise<boolean> {
    try {
      await verify(this.pathOf(record), record.key, this.#parts.core.background.signal)
      return true
    } catch (error) {
      if (hasCode(error, 'damaged', 'locked', 'EIO', 'ENOENT')) return false
      throw error
    }
  }

  nextRenewalMs(): number {
    return Math.floor(this.#parts.core.clock.now()) + this.#parts.renewDays.get() * DAY_MS
  }

  /** Versions keep their order even if the clock has been set back. */
  #timeOfNew({ label, party, isPack }: AboutFile): number {
    const { core, catalogue } = this.#parts
    const latest = !label || party ? undefined : isPack ? catalogue.unlistedSnapshots()[0] : catalogue.version(label)
    return Math.max(Math.floor(core.clock.now()), latest ? latest.stored_at + 1 : 0)
  }

  async #upload(path: string, size: number, options: TransferOptions): Promise<string> {
    // A single block is taken or refused whole.
    const checked = size > BLOCK_BYTES ? this.assertRoomOnNode(size) : undefined
    this.#uploadingBytes += size
    try {
      await checked
      return await this.#parts.transit.storage.upload(path, options)
    } finally {
      this.#uploadingBytes -= size
    }
  }

  async #discard(cids: string[]): Promise<void> {
    const { core, catalogue } = this.#parts
    for (const cid of cids) catalogue.queueRemoval(cid)
    await core.store.durable()
    await core.background.run('vault removal', () => this.finishRemovals(cids))
  }

  /** Lets `stage` write a file, and then puts it in the index and in the vault's folder, or in neither. */
  async #admit(
    name: string,
    stage: (path: string) => Promise<Omit<NewFileRecord, 'address' | 'name'>>,
  ): Promise<AddedFile> {
    const { core, catalogue } = this.#parts
    const path = join(this.#staging, name)
    this.#arriving.add(name)
    try {
      const staged = await stage(path)
      const record = { ...staged, address: staged.cid, name }
      catalogue.add(record)
      await core.store.durable()
      this.#settle(name)
      return record
    } catch (error) {
      // The row goes before the file, so that a crash in between leaves no row without its file.
      const listed = catalogue.named(name)
      if (listed) catalogue.delete(listed)
      await core.store.durable()
      await rm(path, { force: true })
      throw error
    } finally {
      this.#arriving.delete(name)
    }
  }

  /** Moves a staged file into the vault if the index has it. Otherwise no caller was given its address, so it goes. */
  #settle(name: string): void {
    const record = this.#parts.catalogue.named(name)
    if (record) renameSync(join(this.#staging, name), this.pathOf(record))
    else rmSync(join(this.#staging, name), { force: true })
  }

  async #mend(record: KeptFileRecord, cause: unknown, { signal }: TransferOptions): Promise<void> {
    const { core, catalogue, transit } = this.#parts
    if (!hasCode(cause, 'damaged', 'locked', 'EIO')) throw cause
    if (!catalogue.named(record.name)) throw new AgentError('not_found', `${record.address} has just been removed.`)
    const fromNetwork = (): Promise<void> =>
      transit.fetch(record.cid, { signal, maxBytes: maxSealedBytes(record.size) }, async (fetched) => {
        await verify(fetched, record.key, signal)
        await keep(fetched, this.pathOf(record))
      })
    try {
      await (this.elsewhere?.mend(record, fromNetwork, signal) ?? fromNetwork())
      core.counters.add('vault_copies_mended')
    } catch (error) {
      signal?.throwIfAborted()
      const problem = `The kept copy of ${record.address} is missing or damaged, and the network gave no good one`
      throw new AgentError('damaged', `${problem} (${messageOf(error)}) A backup may hold it.`, { cause: error })
    }
  }

  pathOf({ address }: { address: string }): string {
    return join(this.folder, `${address}.age`)
  }
}

function columnsOf({
  label,
  party,
  folder,
  isPack,
}: AboutFile): Pick<AddedFile, 'kind' | 'label' | 'party' | 'folder'> {
  return { kind: isPack ? 'pack' : party ? 'peer' : 'own', label, party, folder }
}

/** Reads all of a sealed file, and returns the size of its content. */
function verify(path: string, opener: Opener, signal?: AbortSignal): Promise<number> {
  return sizeOf(unseal(readBlocks(path, { signal }), [opener]))
}

async function sizeOf(batches: Batches): Promise<number> {
  let size = 0
  for await (const batch of batches) for (const part of batch) size += part.length
  return size
}

/** Puts a file that was fetched in its place, for good. */
export async function keep(fetched: string, path: string): Promise<void> {
  await chmod(fetched, READ_ONLY)
  await rename(fetched, path)
  await syncWithFolder(path)
}

function syncWithFolder(path: string): Promise<unknown> {
  return Promise.all([syncPath(path), syncPath(dirname(path))])
}
