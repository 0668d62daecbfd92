import { createHash, type Hash } from 'node:crypto'
import { writeFile } from 'node:fs/promises'
import { type Batches, type Blocks, writeBatches } from '../../../base/store/blocks.ts'
import { AgentError } from '../../../base/values/errors.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { SkillContext } from '../../../core/gate/skill.ts'
import { inStage } from '../../vault/files.ts'
import type { Transit } from '../../vault/transit.ts'
import type { NodeCopies, Use } from './node-copies.ts'
import type { Source } from './sources.ts'
import type { SentFile, StoredFile } from './stored-file.ts'

export type LocalFile = { name: string; size: number; path: string }
type Watch = Pick<SkillContext, 'signal' | 'progress'>

/** Moves a task's files between this machine's disk and Logos Storage, as streams. */
export class Transfers {
  readonly #core: Core
  readonly #transit: Transit
  readonly #copies: NodeCopies

  constructor(core: Core, transit: Transit, copies: NodeCopies) {
    this.#core = core
    this.#transit = transit
    this.#copies = copies
  }

  /** Uploads all of the files, or leaves none. */
  async send(files: Source[], { use, task }: { use: Use; task?: string }, watch: Watch): Promise<StoredFile[]> {
    const sent: StoredFile[] = []
    try {
      for (const { name, read } of files) {
        const hash = createHash('sha256')
        const parcel = await read(inStage('encrypting', watch), (plain) =>
          this.#transit.send(hashedBlocks(plain, hash), inStage('uploading', watch)),
        )
        sent.push({ ...parcel, name, sha256: hash.digest('hex') })
        this.#copies.add(parcel, use, task)
        watch.signal.throwIfAborted()
      }
      return sent
    } catch (error) {
      await this.#copies.remove(sent)
      throw error
    }
  }

  /** Makes a new file at `path`. Throws unless it has the stated size and digest, and fetches no more than that size. */
  async receive(file: SentFile, path: string, watch: Watch): Promise<void> {
    if ('raw' in file) return writeFile(path, file.raw, { encoding: 'base64', flag: 'wx', mode: 0o600 })
    // A copy that is there already is someone else's: a sender who shares this node, or another fetch.
    const fetched = (await this.#transit.storage.has(file.cid)) ? [] : [file]
    for (const copy of fetched) this.#copies.add(copy, 'passing')
    try {
      await this.#core.store.durable()
      const hash = createHash('sha256')
      await this.#transit.receive(file, inStage('downloading', watch), (plain) =>
        writeBatches(path, hashedBatches(plain, hash)),
      )
      if (hash.digest('hex') !== file.sha256) throw new AgentError('damaged', 'It does not have the stated SHA-256.')
    } finally {
      await this.#copies.remove(fetched)
    }
  }
}

async function* hashedBlocks(blocks: Blocks, hash: Hash): AsyncGenerator<Uint8Array> {
  for await (const block of blocks) {
    hash.update(block)
    yield block
  }
}

async function* hashedBatches(batches: Batches, hash: Hash): Batches {
  for await (const batch of batches) {
    for (const part of batch) hash.update(part)
    yield batch
  }
}
