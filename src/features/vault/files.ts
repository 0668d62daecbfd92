import type { Caller } from '../../base/values/caller.ts'
import { AgentError, hasCode } from '../../base/values/errors.ts'
import { formatBytes } from '../../base/values/size.ts'
import type { Parcel } from '../../core/channel/parcels.ts'
import { isPerson, tenantOf } from '../../core/gate/authority.ts'
import type { Setting } from '../../core/gate/settings.ts'
import type { Progress, SkillContext } from '../../core/gate/skill.ts'
import { BLOCK_BYTES } from '../../networks/logos/storage/node-format.ts'
import type { TransferOptions } from '../../networks/logos/storage/port.ts'
import { maxSealedBytes } from './age.ts'
import { ageSecretKeyOf } from './age-keys.ts'
import { type FileRecord, type FolderSummary, isKept, type NewFileRecord } from './catalogue.ts'
import type { KeptFiles, VaultParts } from './kept-files.ts'
import { type Content, SealedFile } from './large-files.ts'
import { explained } from './local-files.ts'
import type { Upkeep } from './upkeep.ts'

/** All that someone needs to fetch and open one file. */
export type Ticket = Parcel & { label: string; folder?: Pick<FolderSummary, 'files' | 'bytes'> }

export type TransferObserver = { signal?: AbortSignal; progress?: (progress: Progress) => void }

/** From this size on, the quota is checked before any time is spent on encrypting. */
const WORTH_CHECKING_BYTES = 8 * 1024 * 1024

/** The vault as one caller may see it. A peer sees only the files that were stored for it. */
export class Files {
  readonly #parts: VaultParts
  readonly #keptFiles: KeptFiles
  readonly #upkeep: Upkeep
  readonly #peerBytes: Setting<number>
  #arrivingPeerBytes = 0

  constructor(parts: VaultParts, keptFiles: KeptFiles, upkeep: Upkeep, peerBytes: Setting<number>) {
    this.#parts = parts
    this.#keptFiles = keptFiles
    this.#upkeep = upkeep
    this.#peerBytes = peerBytes
  }

  async add(
    plain: Content,
    { label, size }: { label: string; size: number },
    context: SkillContext,
  ): Promise<NewFileRecord> {
    const party = tenantOf(context.caller) ?? ''
    if (size >= WORTH_CHECKING_BYTES) await this.#keptFiles.assertRoomOnNode(size)
    const reservedBytes = party ? this.#reserveForPeer(size) : 0
    try {
      const options = inStage('uploading', context)
      const record = await explained('store the file', () => this.#keptFiles.add(plain, { label, party }, options))
      this.#parts.core.counters.add('vault_bytes_stored', record.size)
      return record
    } finally {
      this.#arrivingPeerBytes -= reservedBytes
    }
  }

  /** Hands `use` the content, and returns what it returns, with the record. Content over `maxBytes` is not fetched. */
  async read<T>(
    address: string,
    context: SkillContext,
    use: (plain: SealedFile) => Promise<T>,
    maxBytes = Number.POSITIVE_INFINITY,
  ): Promise<{ record?: FileRecord; value: T }> {
    const { core, catalogue, keyring, transit } = this.#parts
    const records = await this.visible(address, context.caller)
    const [first] = records
    if (first && records.every(({ size }) => size > maxBytes)) throw tooLargeForData(first.size, maxBytes)
    const decrypting = inStage('decrypting', context)
    if (first && isKept(first)) return { record: first, value: await this.#keptFiles.read(first, decrypting, use) }
    // An address alone is enough for what was encrypted to this home, but only a person may have it look for one.
    if (!first && !isPerson(context.caller)) throw notInVault(address)
    const ownKeys = isPerson(context.caller) ? [keyring.opener(), ageSecretKeyOf(core.identity)] : []
    const size = Math.min(maxBytes, first ? Math.max(...records.map((record) => record.size)) : maxBytes)
    const fetching = { ...inStage('downloading', context), maxBytes: maxSealedBytes(size) }
    return transit.fetch(address, fetching, async (path) => {
      for (const record of records) {
        try {
          const value = await use(new SealedFile(path, [record.key], decrypting))
          catalogue.accept(record)
          return { record, value }
        } catch (error) {
          if (!hasCode(error, 'locked')) throw error
        }
      }
      return { value: await use(new SealedFile(path, ownKeys, decrypting)) }
    })
  }

  /** Makes sure that the node has the file before anyone is sent to look for it. */
  async ticket(address: string, { caller, signal }: SkillContext): Promise<Ticket> {
    const [record] = await this.visible(address, caller)
    if (!record) throw notInVault(address)
    const isServed = !isKept(record) || (await this.#parts.transit.storage.has(record.cid))
    const cid = isServed ? record.cid : await this.#keptFiles.renew(record, signal)
    const folder = record.folder ? { files: record.folder.files, bytes: record.folder.bytes } : undefined
    return {
      cid,
      key: record.key.toString('base64'),
      size: record.size,
      label: record.label,
      ...(folder && { folder }),
    }
  }

  async list(caller: Caller, beforeId: number, limit: number): Promise<FileRecord[]> {
    await this.#upkeep.settled()
    return this.#parts.catalogue.page(beforeId, limit, tenantOf(caller))
  }

  async remove(address: string, caller: Caller): Promise<void> {
    const records = await this.visible(address, caller)
    if (records.length === 0) throw notInVault(address)
    // Someone else's file is only forgotten. The node may be shared, and its copy the only one.
    for (const record of records.filter((one) => !isKept(one))) this.#parts.catalogue.delete(record)
    for (const record of records.filter(isKept)) await this.#keptFiles.remove(record)
  }

  /** The records of an address that this caller may see, the most trusted first. */
  async visible(address: string, caller: Caller): Promise<FileRecord[]> {
    const peer = tenantOf(caller)
    if (this.#parts.catalogue.at(address).length === 0) await this.#upkeep.settled()
    const records = this.#parts.catalogue.at(address)
    if (peer === undefined && records.some(({ kind }) => kind === 'pack')) {
      throw new AgentError('not_found', `${address} is a pack of a folder. Name the folder instead.`)
    }
    return peer === undefined ? records : records.filter(({ kind, party }) => kind === 'peer' && party === peer)
  }

  /** Each file also counts for the block that it takes on the node, however small it is. */
  #reserveForPeer(size: number): number {
    const { files, bytes } = this.#parts.catalogue.totals('peer')
    const wantedBytes = size + BLOCK_BYTES
    if (bytes + files * BLOCK_BYTES + this.#arrivingPeerBytes + wantedBytes > this.#peerBytes.get()) {
      throw new AgentError(
        'limit_exceeded',
        'The room that this agent keeps for peers (storage_peer_bytes) is used up.',
      )
    }
    this.#arrivingPeerBytes += wantedBytes
    return wantedBytes
  }
}

/** Reports a transfer as one stage of a call, at most once for each percent. */
export function inStage(stage: string, { signal, progress }: TransferObserver): TransferOptions {
  let reported = -1
  return {
    signal,
    onProgress(done, total) {
      const percent = Math.floor((100 * done) / Math.max(total, 1))
      if (percent !== reported) progress?.({ stage, done, total })
      reported = percent
    },
  }
}

export function tooLargeForData(size: number, maxBytes: number): AgentError {
  const sizes = `${formatBytes(size)}, over the ${formatBytes(maxBytes)} that can come back as data`
  return new AgentError('limit_exceeded', `The file holds ${sizes}. Give storage.download a path.`)
}

export function notInVault(address: string): AgentError {
  return new AgentError('not_found', `No file in the vault has the address ${address}. See storage.list.`)
}
