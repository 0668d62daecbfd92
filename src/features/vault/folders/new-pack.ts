import { diskFull, SMALL_FILE_BYTES, spareBytes } from '../../../base/store/room.ts'
import type { Pack } from './manifest.ts'
import type { FolderThread, PackWriter } from './packs.ts'
import { FRAMES_IN_PACK } from './sizes.ts'

/** A pack that one thread is writing. It is stored once it is full, or closed. */
export class NewPack {
  readonly number: number
  readonly stored: Promise<Pack>
  isClosed = false
  readonly #thread: FolderThread
  readonly #folder: string
  readonly #begun = Promise.withResolvers<void>()
  readonly #filled = Promise.withResolvers<unknown>()
  readonly #appends: Promise<void>[] = []
  #bytes = 0

  constructor(packs: PackWriter, thread: FolderThread, number: number, signal: AbortSignal) {
    this.number = number
    this.#thread = thread
    this.#folder = packs.folder
    const fill = (): Promise<unknown> => {
      this.#begun.resolve()
      return this.#filled.promise
    }
    this.stored = packs
      .add(thread, number, fill, signal)
      .then((file) => ({ ...file, number, bytes: this.#bytes, usedBytes: 0 }))
    void Promise.allSettled([this.stored, this.#filled.promise])
  }

  /** Resolves once `members` may be overwritten. */
  append(members: Uint8Array): Promise<void> {
    this.#bytes += members.length
    const appended = Promise.race([this.stored, this.#begun.promise]).then(async () => {
      const size = await this.#thread.call('append', this.number, members)
      if (size > SMALL_FILE_BYTES && (await spareBytes(this.#folder)) < 0) throw diskFull()
    })
    if (this.#appends.push(appended) === FRAMES_IN_PACK) this.close()
    return appended
  }

  close(): void {
    this.isClosed = true
    Promise.all(this.#appends).then(this.#filled.resolve, this.#filled.reject)
  }

  abandon(reason: unknown): void {
    this.#filled.reject(reason)
  }
}
