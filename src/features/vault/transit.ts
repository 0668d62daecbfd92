import { randomUUID } from 'node:crypto'
import { rmSync } from 'node:fs'
import { mkdir, rm } from 'node:fs/promises'
import { join } from 'node:path'
import * as z from 'zod'
import type { Batches } from '../../base/store/blocks.ts'
import { diskFull, SMALL_FILE_BYTES, spareBytes } from '../../base/store/room.ts'
import { hasCode } from '../../base/values/errors.ts'
import type { Parcel } from '../../core/channel/parcels.ts'
import type { Core } from '../../core/gate/core.ts'
import { cidSchema } from '../../networks/logos/storage/node-format.ts'
import type { DownloadOptions, Storage, TransferOptions } from '../../networks/logos/storage/port.ts'
import { maxSealedBytes } from './age.ts'
import { damagedContent } from './age-payload.ts'
import { type Content, SealedFile, sealTo } from './large-files.ts'
import { explained } from './local-files.ts'

/** The folder in a home for ciphertext on its way to or from the node. It is emptied at each start. */
export const TRANSIT_FOLDER = 'transit'

export const parcelSchema = z.object({
  cid: cidSchema,
  key: z.base64().length(24),
  size: z.int().min(0),
})

/** `file` is the same content, without the check of its size. */
type UseContent<T> = (plain: Batches, file: SealedFile) => Promise<T>

/** An age header needs one stanza. A parcel's key is sent over the channel, so this stanza holds no key. */
const NO_READER = { wrapFileKey: () => [{ args: ['logos-agent/parcel'], body: new Uint8Array() }] }

/** Moves encrypted streams of any size through Logos Storage, and keeps no copy. */
export class Transit {
  readonly storage: Storage
  readonly #folder: string
  readonly #background: Core['background']

  constructor(core: Core, storage: Storage) {
    this.storage = storage
    this.#background = core.background
    this.#folder = join(core.home, TRANSIT_FOLDER)
    rmSync(this.#folder, { recursive: true, force: true })
  }

  send(plain: Content, options: TransferOptions = {}): Promise<Parcel> {
    return this.inFolder(async (folder) => {
      const path = join(folder, `${randomUUID()}.age`)
      const { fileKey, size } = await sealTo(path, plain, [NO_READER])
      return { cid: await this.storage.upload(path, options), key: Buffer.from(fileKey).toString('base64'), size }
    })
  }

  /** Hands `use` the content, which throws unless it is whole, authentic and of the stated size. */
  receive<T>(parcel: Parcel, options: TransferOptions, use: UseContent<T>): Promise<T> {
    return this.fetch(parcel.cid, { ...options, maxBytes: maxSealedBytes(parcel.size) }, (path) => {
      const file = new SealedFile(path, [Buffer.from(parcel.key, 'base64')], { signal: options.signal })
      return use(ofSize(file, parcel.size), file)
    })
  }

  /** Like `receive`, and drops the copy that fetching leaves on the node, so that senders cannot use up its quota. */
  async receiveOnce<T>(parcel: Parcel, options: TransferOptions, use: UseContent<T>): Promise<T> {
    // A copy that is there already belongs to a sender who shares this node.
    const wasThere = await this.storage.has(parcel.cid)
    try {
      return await this.receive(parcel, options, use)
    } finally {
      if (!wasThere) await this.drop(parcel.cid)
    }
  }

  /** Never rejects: what cannot be removed now expires by itself. */
  drop(cid: string): Promise<void> {
    return this.#background.run('parcel removal', () => this.storage.remove(cid))
  }

  /** Hands `use` a temporary file with what the network holds under `cid`. */
  fetch<T>(cid: string, options: DownloadOptions, use: (path: string) => Promise<T>): Promise<T> {
    return this.inFolder(async (folder) => {
      const path = join(folder, 'download.age')
      // The node writes this file, so its size is checked before it begins.
      const roomBytes = Math.max(SMALL_FILE_BYTES, await spareBytes(folder))
      const maxBytes = Math.min(roomBytes, options.maxBytes ?? roomBytes)
      await explained(`fetch ${cid}`, () =>
        this.storage.download(cid, path, { ...options, maxBytes }).catch((error: unknown) => {
          throw maxBytes === roomBytes && hasCode(error, 'limit_exceeded') ? diskFull() : error
        }),
      )
      return use(path)
    })
  }

  /** Lends `work` an empty folder. */
  async inFolder<T>(work: (folder: string) => Promise<T>): Promise<T> {
    const folder = join(this.#folder, randomUUID())
    await mkdir(folder, { recursive: true, mode: 0o700 })
    try {
      return await work(folder)
    } finally {
      await rm(folder, { recursive: true, force: true, maxRetries: 3 })
    }
  }
}

async function* ofSize(batches: Batches, size: number): Batches {
  let leftBytes = size
  for await (const batch of batches) {
    for (const part of batch) leftBytes -= part.length
    yield batch
  }
  if (leftBytes !== 0) throw damagedContent()
}
