import { realpath } from 'node:fs/promises'
import { posix } from 'node:path'
import { type Batches, flatten } from '../../../base/store/blocks.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { followLinks, isHome } from '../../../core/gate/paths.ts'
import type { SkillContext } from '../../../core/gate/skill.ts'
import { type FileRecord, type FolderSummary, isKept, type KeptFileRecord } from '../catalogue.ts'
import type { Downloads } from '../downloads.ts'
import type { Files, Ticket, TransferObserver } from '../files.ts'
import type { KeptFiles, VaultParts } from '../kept-files.ts'
import type { SealedFile } from '../large-files.ts'
import { explained } from '../local-files.ts'
import type { Upkeep } from '../upkeep.ts'
import { badManifest, type Head, LARGEST_MANIFEST_BYTES } from './manifest.ts'
import { bytesOf, ROOT } from './names.ts'
import { type FolderThreads, Packs, withFolderThreads } from './packs.ts'
import { fileIn, type OpenSnapshot, type Restored, restoreFolder } from './restore.ts'
import { sharedCopyOf } from './shared-copy.ts'
import { isFramed } from './sizes.ts'
import { type Taken, takeSnapshot } from './snapshot.ts'
import type { Tree } from './thread/walk.ts'

/** A snapshot to read. It has `open` read its manifest, and says what it is meant to hold. */
export type SnapshotSource = (
  open: (file: SealedFile) => Promise<Head>,
) => Promise<Pick<OpenSnapshot, 'head' | 'summary' | 'isForeign'>>

/** The names that `temporaryPathFor` gives, as a pattern to exclude. */
const DRAFTS = '.????????-????-????-????-????????????.part'

/** Folders as snapshots: a manifest of the whole folder, and packs with the content that no earlier pack had. */
export class Folders {
  readonly packs: Packs
  readonly #parts: VaultParts
  readonly #keptFiles: KeptFiles
  readonly #files: Files
  readonly #downloads: Downloads

  constructor(parts: VaultParts, others: { keptFiles: KeptFiles; upkeep: Upkeep; files: Files; downloads: Downloads }) {
    this.#parts = parts
    this.#keptFiles = others.keptFiles
    this.#files = others.files
    this.#downloads = others.downloads
    this.packs = new Packs(parts, others.keptFiles, others.upkeep)
  }

  put(path: string, { label, exclude }: { label: string; exclude?: string[] }, context: SkillContext): Promise<Taken> {
    const { core, catalogue } = this.#parts
    return explained(`store ${path}`, async () => {
      const wanted = { tree: await this.treeAt(path, exclude), label, findLast: () => catalogue.version(label) }
      const taken = await takeSnapshot(this.#parts, this.packs, wanted, context)
      core.counters.add('vault_bytes_stored', taken.addedBytes)
      return taken
    })
  }

  async treeAt(path: string, exclude: string[] = []): Promise<Tree> {
    const root = await realpath(path)
    if (isHome(root))
      throw new AgentError('invalid_argument', `${path} is an agent's home. Use \`agent backup\` for it.`)
    return { root: bytesOf(root), exclude, closed: await this.#closedFolders() }
  }

  /** Stores a folder of the home itself, where no caller can read, remove or replace it. */
  putUnlisted(path: string, label: string, findLast: () => KeptFileRecord | undefined): Promise<Taken> {
    const observer = { signal: this.#parts.core.background.signal, progress() {} }
    return explained(`store ${path}`, async () => {
      const tree = { ...(await this.treeAt(path, [DRAFTS])), closed: [] }
      return takeSnapshot(this.#parts, this.packs, { tree, label, findLast, isPack: true }, observer)
    })
  }

  /** Restores such a snapshot, also into a folder that is closed to callers. It replaces nothing. */
  restoreUnlisted(record: KeptFileRecord, target: string): Promise<Restored> {
    const { signal } = this.#parts.core.background
    const summary = record.folder ?? { files: 0, bytes: 0 }
    return explained(`write ${target}`, () =>
      this.packs.holding(signal, async (threads) => {
        const head = await this.packs.open(record, threads[0], signal)
        const snapshot = { threads, head, summary, source: this.packs.own, isForeign: false }
        return restoreFolder(
          snapshot,
          this.#downloads,
          { target, only: ROOT, overwrite: false, closed: [] },
          { signal },
        )
      }),
    )
  }

  /** A snapshot that the vault lists. */
  listed({ address }: FileRecord, context: SkillContext): SnapshotSource {
    return async (open) => {
      const { record, value: head } = await this.#files.read(address, context, open, LARGEST_MANIFEST_BYTES)
      if (!record?.folder) throw badManifest('it is a file, though someone shared it as a folder')
      return { head, summary: record.folder, isForeign: !isKept(record) }
    }
  }

  /** A snapshot that an agent has given its owner the key to. */
  ticketed(ticket: Ticket, summary: FolderSummary, signal?: AbortSignal): SnapshotSource {
    return async (open) => {
      if (ticket.size > LARGEST_MANIFEST_BYTES) throw badManifest('its manifest is too large')
      return {
        head: await this.#parts.transit.receive(ticket, { signal }, (_, file) => open(file)),
        summary,
        isForeign: true,
      }
    }
  }

  /** What was fetched by its address alone, if it is a snapshot. Its packs are fetched in the same way. */
  async unlisted(file: SealedFile): Promise<SnapshotSource | undefined> {
    const summary = { files: Number.MAX_SAFE_INTEGER, bytes: Number.MAX_SAFE_INTEGER }
    for await (const start of flatten(file)) {
      return isFramed(start) ? async (open) => ({ head: await open(file), summary, isForeign: true }) : undefined
    }
    return undefined
  }

  restore(
    source: SnapshotSource,
    target: string,
    options: { only?: string; overwrite?: boolean },
    observer: TransferObserver,
  ): Promise<Restored> {
    const { only, overwrite = false } = options
    return explained(`write ${target}`, () =>
      this.packs.holding(observer.signal, async (threads) => {
        const where = { target, only: pathInFolder(only), overwrite, closed: await this.#closedFolders() }
        return restoreFolder(await this.#open(source, threads), this.#downloads, where, observer)
      }),
    )
  }

  /** Hands `use` the content of one file of a snapshot, and its size. */
  readFile<T>(
    source: SnapshotSource,
    only: string | undefined,
    signal: AbortSignal,
    use: (plain: Batches, size: number) => Promise<T>,
  ): Promise<T> {
    // It holds no packs, because a reader that stalls must not hold up backups.
    return withFolderThreads(signal, async (threads) => {
      const snapshot = await this.#open(source, threads)
      const pieces = await snapshot.threads[0].call('piecesOfFile', pathInFolder(only), snapshot.summary)
      return use(
        fileIn(snapshot, pieces, signal),
        pieces.reduce((sum, { length }) => sum + length, 0),
      )
    })
  }

  /** What lets someone else fetch a file, or a path of a snapshot, and nothing more. */
  async ticket(record: FileRecord, only: string | undefined, context: SkillContext): Promise<Ticket> {
    const path = pathInFolder(only)
    if (record.folder && isKept(record)) {
      const copy = await explained('copy the folder', () =>
        sharedCopyOf(this.#parts, this.#keptFiles, this.packs, { record, only: path }, context.signal),
      )
      return { ...(await this.#files.ticket(copy.address, context)), label: copy.label }
    }
    if (path === ROOT) return this.#files.ticket(record.address, context)
    const why = record.folder ? "Someone else's folder can be passed on only whole" : 'That is a file, not a folder'
    throw new AgentError('invalid_argument', `${why}. Leave out --path (only).`)
  }

  async #open(source: SnapshotSource, threads: FolderThreads): Promise<OpenSnapshot> {
    threads[0].start()
    const opened = await source(async (file) => threads[0].call('open', await file.open()))
    return { ...opened, threads, source: opened.isForeign ? this.packs.foreign : this.packs.own }
  }

  async #closedFolders(): Promise<string[]> {
    const { home, closedFolders } = this.#parts.core
    return (await Promise.all([home, ...closedFolders.map((get) => get())].map(followLinks))).map(bytesOf)
  }
}

/** A path in a snapshot as people type it: also with `./` or `/` before it, or `/` after it. */
function pathInFolder(typed = ''): string {
  return bytesOf(posix.normalize(`./${typed}`).replace(/\/$/, ''))
}
