import { randomUUID } from 'node:crypto'
import { mkdirSync, renameSync, rmSync } from 'node:fs'
import { copyFile, link, readdir, rm, stat } from 'node:fs/promises'
import { basename, dirname, extname, join } from 'node:path'
import Database from 'better-sqlite3-multiple-ciphers'
import * as z from 'zod'
import { type Clock, DAY_MS } from '../../../base/async/clock.ts'
import { Lazy } from '../../../base/async/lazy.ts'
import type { ReadOptions } from '../../../base/store/blocks.ts'
import { syncPath } from '../../../base/store/files.ts'
import { manifestCid, treeCid } from './cid.ts'
import { hashFile } from './file-hash.ts'

const manifestSchema = z.object({
  cid: z.string(),
  treeCid: z.string(),
  datasetSize: z.number(),
  blockSize: z.number(),
  filename: z.string(),
  mimetype: z.string(),
})
const totalsSchema = z.object({ blocks: z.number(), bytes: z.number() })
const manifestsSchema = z.array(manifestSchema)
const cidsSchema = z.array(z.string())

export type StoredManifest = z.infer<typeof manifestSchema>

export interface ContentStoreOptions {
  dir: string
  clock: Clock
  quotaBytes: number
  ttlMs: number
}

const MIME_TYPES: Record<string, string> = { '.txt': 'text/plain', '.json': 'application/json' }
const COLUMNS = 'cid, treeCid, datasetSize, blockSize, filename, mimetype'

const SCHEMA = `
  CREATE TABLE IF NOT EXISTS manifests (
    cid TEXT PRIMARY KEY, treeCid TEXT, datasetSize INTEGER, blockSize INTEGER, filename TEXT, mimetype TEXT,
    blocks INTEGER, expiresAtMs INTEGER
  ) STRICT;
  CREATE INDEX IF NOT EXISTS manifests_by_expiry ON manifests (expiresAtMs);
  CREATE TABLE IF NOT EXISTS totals (id INTEGER PRIMARY KEY, blocks INTEGER, bytes INTEGER) STRICT;
  INSERT OR IGNORE INTO totals (id, blocks, bytes) VALUES (1, 0, 0);
  CREATE INDEX IF NOT EXISTS manifests_by_tree ON manifests (treeCid);
  CREATE TABLE IF NOT EXISTS leftovers (bytes INTEGER, expiresAtMs INTEGER) STRICT;
  CREATE TRIGGER IF NOT EXISTS added AFTER INSERT ON manifests BEGIN
    UPDATE totals SET blocks = blocks + new.blocks, bytes = bytes + new.blocks * new.blockSize;
  END;
  CREATE TRIGGER IF NOT EXISTS removed AFTER DELETE ON manifests BEGIN
    UPDATE totals SET blocks = blocks - old.blocks, bytes = bytes - old.blocks * old.blockSize;
  END`

/** One node's files, in a folder that any number of processes share. It keeps whole files and accounts in blocks. */
export class ContentStore {
  readonly #options: ContentStoreOptions
  readonly #database: Database.Database
  readonly #statements = new Map<string, Database.Statement>()
  readonly #incoming: string
  readonly #tidied = new Lazy(() => this.#dropAbandoned())

  constructor(options: ContentStoreOptions) {
    this.#options = options
    this.#incoming = join(options.dir, 'incoming')
    for (const folder of [this.#incoming, join(options.dir, 'content')]) {
      mkdirSync(folder, { recursive: true, mode: 0o700 })
    }
    this.#database = new Database(join(options.dir, 'manifests.db'), { timeout: 20_000 })
    this.#useWriteAheadLog()
    this.#database.pragma('synchronous = FULL')
    this.#exclusively(() => this.#database.exec(SCHEMA))
  }

  /** Stores the file, or renews it, and returns its CID. Errors are worded as a node's are. */
  async put(path: string, blockSize: number, options: ReadOptions): Promise<string> {
    await this.#tidied.get()
    const held = join(this.#incoming, randomUUID())
    try {
      const { size, mode } = await stat(path)
      // A file that nobody may write needs no copy of its own.
      const linked =
        (mode & 0o222) === 0 &&
        (await link(path, held).then(
          () => true,
          () => false,
        ))
      if (!linked) await copyFile(path, held)
      const [tree] = await Promise.all([hashFile(held, blockSize, options), syncPath(held)])
      if (!tree) throw new Error('Empty leaves')
      const [filename, mimetype] = [basename(path), MIME_TYPES[extname(path)] ?? '']
      const cid = manifestCid({ tree, blockSize, size, filename, mimetype })
      this.#admit({ cid, treeCid: treeCid(tree), datasetSize: size, blockSize, filename, mimetype }, held)
      // A large message has no other copy once it is here.
      await syncPath(dirname(this.pathOf(cid)))
      return cid
    } finally {
      await rm(held, { force: true })
    }
  }

  /** Keeps a copy of what another node holds, as a node does with everything that it fetches. */
  async fetch(manifest: StoredManifest, holder: ContentStore): Promise<void> {
    const held = join(this.#incoming, randomUUID())
    try {
      await link(holder.pathOf(manifest.cid), held)
      this.#admit(manifest, held)
      await syncPath(dirname(this.pathOf(manifest.cid)))
    } finally {
      await rm(held, { force: true })
    }
  }

  /** Reading renews nothing. Like a node, it notices content that does not match its CID. */
  async copy(manifest: StoredManifest, target: string, options: ReadOptions): Promise<void> {
    await copyFile(this.pathOf(manifest.cid), target)
    const tree = await hashFile(target, manifest.blockSize, options)
    if (!tree || treeCid(tree) !== manifest.treeCid) throw new Error('Block verification failed')
  }

  pathOf(cid: string): string {
    return join(this.#options.dir, 'content', cid)
  }

  find(cid: string): StoredManifest | undefined {
    this.#sweep()
    return manifestsSchema.parse(this.#sql(`SELECT ${COLUMNS} FROM manifests WHERE cid = ?`).all(cid))[0]
  }

  all(): StoredManifest[] {
    this.#sweep()
    return manifestsSchema.parse(this.#sql(`SELECT ${COLUMNS} FROM manifests ORDER BY rowid`).all())
  }

  /** Files with the same content share their blocks. Like a node, it takes those from the others too, and still lists them. */
  remove(cid: string): void {
    this.#exclusively(() => {
      const sharing = this.#sql(
        'SELECT cid FROM manifests WHERE treeCid = (SELECT treeCid FROM manifests WHERE cid = ?)',
      )
      for (const other of cidsSchema.parse(sharing.pluck().all(cid))) rmSync(this.pathOf(other), { force: true })
      this.#drop(cid)
    })
  }

  space(): { totalBlocks: number; quotaMaxBytes: number; quotaUsedBytes: number; quotaReservedBytes: number } {
    this.#sweep()
    const { blocks, bytes } = totalsSchema.parse(this.#sql('SELECT * FROM totals').get())
    const leftovers = this.#sql('SELECT total(bytes) FROM leftovers WHERE expiresAtMs > ?').pluck()
    return {
      totalBlocks: blocks,
      quotaMaxBytes: this.#options.quotaBytes,
      quotaUsedBytes: bytes + z.number().parse(leftovers.get(this.#options.clock.now())),
      quotaReservedBytes: 0,
    }
  }

  close(): void {
    this.#database.close()
  }

  #admit(manifest: StoredManifest, held: string): void {
    const { clock, ttlMs } = this.#options
    const blocks = Math.ceil(manifest.datasetSize / manifest.blockSize)
    const expiresAtMs = Math.floor(clock.now() + ttlMs)
    this.#sweep()
    const fits = this.#exclusively(() => {
      const { quotaMaxBytes, quotaUsedBytes } = this.space()
      const freeBytes = quotaMaxBytes - quotaUsedBytes
      // The manifest is a small block too, so a file cannot take the quota's last byte.
      if (blocks * manifest.blockSize >= freeBytes && !this.find(manifest.cid)) {
        // The blocks that did fit stay until they expire, and no call removes them.
        const leftBytes = freeBytes - (freeBytes % manifest.blockSize)
        if (leftBytes > 0)
          this.#sql('INSERT INTO leftovers (bytes, expiresAtMs) VALUES (?, ?)').run(leftBytes, expiresAtMs)
        return false
      }
      this.#sql(
        `INSERT INTO manifests (${COLUMNS}, blocks, expiresAtMs)
         VALUES (@cid, @treeCid, @datasetSize, @blockSize, @filename, @mimetype, @blocks, @expiresAtMs)
         ON CONFLICT DO UPDATE SET expiresAtMs = max(expiresAtMs, excluded.expiresAtMs)`,
      ).run({ ...manifest, blocks, expiresAtMs })
      renameSync(held, this.pathOf(manifest.cid))
      return true
    })
    if (!fits) throw new Error(`Unable to store block ${manifest.cid}`)
  }

  #drop(cid: string): void {
    const { changes } = this.#sql('DELETE FROM manifests WHERE cid = ?').run(cid)
    if (changes > 0) rmSync(this.pathOf(cid), { force: true })
  }

  #sweep(): void {
    const expired = (): string[] =>
      cidsSchema.parse(
        this.#sql('SELECT cid FROM manifests WHERE expiresAtMs <= ?').pluck().all(this.#options.clock.now()),
      )
    if (expired().length === 0) return
    this.#exclusively(() => {
      for (const cid of expired()) this.#drop(cid)
    })
  }

  /** What a killed process left behind. File times are the system's, whatever the node's clock says. */
  async #dropAbandoned(): Promise<void> {
    for (const name of await readdir(this.#incoming)) {
      const found = await stat(join(this.#incoming, name)).catch(() => undefined)
      if (found && found.ctimeMs < Date.now() - DAY_MS) await rm(join(this.#incoming, name), { force: true })
    }
  }

  /** SQLite does not wait for the lock when two processes switch a new database to this mode at once. */
  #useWriteAheadLog(): void {
    for (let triesLeft = 100; ; triesLeft--) {
      try {
        this.#database.pragma('journal_mode = WAL')
        return
      } catch (error) {
        if (triesLeft === 0) throw error
        this.#exclusively(() => {})
      }
    }
  }

  #exclusively<Result>(work: () => Result): Result {
    return this.#database.transaction(work).immediate()
  }

  #sql(text: string): Database.Statement {
    const statement = this.#statements.get(text) ?? this.#database.prepare(text)
    this.#statements.set(text, statement)
    return statement
  }
}
