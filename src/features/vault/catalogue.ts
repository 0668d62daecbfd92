import * as z from 'zod'
import { Emitter } from '../../base/async/emitter.ts'
import { bytesColumn, jsonColumn, textColumn } from '../../base/store/rows.ts'
import type { Store } from '../../base/store/store.ts'

/**
 * - `own`: stored by the agent.
 * - `pack`: a part of the content of the agent's folders, or the manifest of a folder of the home itself. It is kept
 *   like a file, but never listed, and no caller can name it.
 * - `peer`: stored for another agent. No other peer can see it.
 * - `shared`: someone else's file that the owner shared, or that has been downloaded once.
 * - `offered`: someone else's file that nobody here has asked for.
 */
const kindSchema = z.enum(['own', 'pack', 'peer', 'shared', 'offered'])

/** What a snapshot of a folder holds. */
export const folderSchema = z.object({
  files: z.int().min(0),
  bytes: z.int().min(0),
  /** How many of the folder's files could not be read, or changed meanwhile. */
  problems: z.int().min(0).optional(),
  /** For a copy that was made to be shared: the snapshot's address, and the path in it. */
  copyOf: z.string().optional(),
})
export type FolderSummary = z.infer<typeof folderSchema>

const recordSchema = z.object({
  id: z.number(),
  kind: kindSchema,
  /** The CID that the file first had. It never changes. */
  address: z.string(),
  /** The CID that the node gives it now. A node of another version computes another. */
  cid: z.string(),
  /** The peer that it is stored for, or who shared it. Empty for the agent's own. */
  party: z.string(),
  /** Its public name on the node. `null` for someone else's file, which is neither kept nor renewed here. */
  name: z.string().nullable(),
  label: z.string(),
  size: z.number(),
  key: bytesColumn,
  stored_at: z.number(),
  renew_at: z.number().nullable(),
  /** Why its last renewal failed. */
  problem: z.string().nullable(),
  /** Set if the file is the manifest of a snapshot. */
  folder: jsonColumn(folderSchema).nullable(),
})

const keptRecordSchema = recordSchema.extend({ name: z.string() })
const totalsSchema = z.object({ kind: kindSchema, files: z.number(), bytes: z.number() })
const problemsSchema = z.object({ count: z.number(), example: z.string().nullable() })

export type FileKind = z.infer<typeof kindSchema>
export type FileRecord = z.infer<typeof recordSchema>
export type KeptFileRecord = z.infer<typeof keptRecordSchema>
export type NewFileRecord = Omit<FileRecord, 'id' | 'problem' | 'folder'> & { folder?: FolderSummary | null }

const MIGRATIONS = [
  `CREATE TABLE vault_files (
     id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, address TEXT NOT NULL, cid TEXT NOT NULL,
     party TEXT NOT NULL, name TEXT UNIQUE, label TEXT NOT NULL, size INTEGER NOT NULL, key BLOB NOT NULL,
     stored_at INTEGER NOT NULL, renew_at INTEGER, problem TEXT, UNIQUE (address, party)
   ) STRICT;
   CREATE INDEX vault_by_renewal ON vault_files (renew_at) WHERE renew_at IS NOT NULL;
   CREATE INDEX vault_by_peer ON vault_files (party, id) WHERE kind = 'peer';
   CREATE INDEX vault_offers ON vault_files (party, id) WHERE kind = 'offered';
   CREATE INDEX vault_problems ON vault_files (id) WHERE problem IS NOT NULL;
   CREATE TABLE vault_totals (kind TEXT PRIMARY KEY, files INTEGER NOT NULL, bytes REAL NOT NULL) STRICT;
   INSERT INTO vault_totals VALUES ('own', 0, 0), ('peer', 0, 0), ('shared', 0, 0), ('offered', 0, 0);
   CREATE TRIGGER vault_added AFTER INSERT ON vault_files BEGIN
     UPDATE vault_totals SET files = files + 1, bytes = bytes + new.size WHERE kind = new.kind;
   END;
   CREATE TRIGGER vault_removed AFTER DELETE ON vault_files BEGIN
     UPDATE vault_totals SET files = files - 1, bytes = bytes - old.size WHERE kind = old.kind;
   END;
   CREATE TRIGGER vault_moved AFTER UPDATE OF kind ON vault_files BEGIN
     UPDATE vault_totals SET files = files - 1, bytes = bytes - old.size WHERE kind = old.kind;
     UPDATE vault_totals SET files = files + 1, bytes = bytes + new.size WHERE kind = new.kind;
   END;
   CREATE TABLE vault_removals (cid TEXT PRIMARY KEY) STRICT`,
  `ALTER TABLE vault_files ADD COLUMN folder TEXT;
   INSERT INTO vault_totals VALUES ('pack', 0, 0);
   CREATE INDEX vault_listed ON vault_files (id) WHERE kind != 'pack';
   CREATE INDEX vault_unlisted ON vault_files (stored_at) WHERE kind = 'pack' AND folder IS NOT NULL;
   CREATE INDEX vault_by_label ON vault_files (label, stored_at) WHERE kind = 'own'`,
]

const VERSIONS = `SELECT * FROM vault_files WHERE kind = 'own' AND label = ? AND folder ->> 'copyOf' IS NULL`
const NEWEST_FIRST = 'ORDER BY stored_at DESC, id DESC'

export function isKept(record: FileRecord): record is KeptFileRecord {
  return record.name !== null
}

/**
 * The vault's index. All that is stored is an `age` file that never changes, with one row here: a person's file, a
 * snapshot's manifest, or a pack. A row stays until its file is removed; only offers are ever dropped.
 */
export class Catalogue {
  /** Both tell only of what this agent keeps. The ciphertext reaches the vault's folder once the row is on the disk. */
  readonly added = new Emitter<KeptFileRecord>()
  readonly removed = new Emitter<KeptFileRecord>()
  readonly #store: Store

  constructor(store: Store) {
    this.#store = store
    store.migrate('vault', MIGRATIONS)
  }

  /** Does nothing if this party's record for the address is there already. */
  add(record: NewFileRecord): boolean {
    const folder = record.folder ? JSON.stringify(record.folder) : null
    if (this.#store.insert('vault_files', { ...record, folder }, 'ignore').changes === 0) return false
    const kept = record.name === null ? undefined : this.named(record.name)
    if (kept) this.added.emit(kept)
    return true
  }

  /** Several people can share one address, and any of them can lie, so the most trusted record comes first. */
  at(address: string): FileRecord[] {
    const sql = `SELECT * FROM vault_files WHERE address = ? ORDER BY name IS NULL, kind = 'offered', id`
    return this.#store.rows(recordSchema, sql, address)
  }

  named(name: string): KeptFileRecord | undefined {
    return this.#store.row(keptRecordSchema, 'SELECT * FROM vault_files WHERE name = ?', name)
  }

  /** Newest first. With `peer`, only what is stored for that peer. */
  page(beforeId: number, limit: number, peer?: string): FileRecord[] {
    const tail = 'id < ? ORDER BY id DESC LIMIT ?'
    if (peer === undefined)
      return this.#store.rows(
        recordSchema,
        `SELECT * FROM vault_files WHERE kind != 'pack' AND ${tail}`,
        beforeId,
        limit,
      )
    const sql = `SELECT * FROM vault_files WHERE kind = 'peer' AND party = ? AND ${tail}`
    return this.#store.rows(recordSchema, sql, peer, beforeId, limit)
  }

  /** All that this agent keeps, packs too, in the order in which it was added. */
  kept(afterId: number, limit: number): KeptFileRecord[] {
    const sql = 'SELECT * FROM vault_files WHERE id > ? AND name IS NOT NULL ORDER BY id LIMIT ?'
    return this.#store.rows(keptRecordSchema, sql, afterId, limit)
  }

  /** The agent's own files and snapshots with this label, newest first. */
  versions(label: string): KeptFileRecord[] {
    return this.#store.rows(keptRecordSchema, `${VERSIONS} ${NEWEST_FIRST}`, label)
  }

  /** The newest of them that was stored by then. */
  version(label: string, atMs = Number.MAX_SAFE_INTEGER): KeptFileRecord | undefined {
    return this.#store.row(keptRecordSchema, `${VERSIONS} AND stored_at <= ? ${NEWEST_FIRST} LIMIT 1`, label, atMs)
  }

  /** The copies of this label's snapshots that were made to be shared. */
  sharedCopies(label: string): KeptFileRecord[] {
    const sql = `SELECT * FROM vault_files WHERE kind = 'own' AND label = ? AND folder ->> 'copyOf' IS NOT NULL`
    return this.#store.rows(keptRecordSchema, sql, label)
  }

  /** The snapshots of the home's own folders, newest first. */
  unlistedSnapshots(): KeptFileRecord[] {
    const sql = `SELECT * FROM vault_files WHERE kind = 'pack' AND folder IS NOT NULL ${NEWEST_FIRST}`
    return this.#store.rows(keptRecordSchema, sql)
  }

  totals(...kinds: FileKind[]): { files: number; bytes: number } {
    const rows = this.#store.rows(totalsSchema, 'SELECT * FROM vault_totals')
    return rows
      .filter(({ kind }) => kinds.includes(kind))
      .reduce((sum, row) => ({ files: sum.files + row.files, bytes: sum.bytes + row.bytes }), { files: 0, bytes: 0 })
  }

  accept({ id }: FileRecord): void {
    this.#store.run(`UPDATE vault_files SET kind = 'shared' WHERE id = ? AND kind = 'offered'`, id)
  }

  /** Drops the oldest offer of whoever has made the most, so that a flood pushes out only its own. */
  dropOneOffer(): void {
    this.#store.run(`DELETE FROM vault_files WHERE id = (
      SELECT min(id) FROM vault_files WHERE kind = 'offered' GROUP BY party ORDER BY count(*) DESC, min(id) LIMIT 1)`)
  }

  delete(record: FileRecord): void {
    const { changes } = this.#store.run('DELETE FROM vault_files WHERE id = ?', record.id)
    if (changes > 0 && isKept(record)) this.removed.emit(record)
  }

  /** A file to renew. One that is due after `latestMs` was timed by a clock that has since been set back. */
  nextDue(nowMs: number, latestMs: number): KeptFileRecord | undefined {
    return (
      this.#store.row(
        keptRecordSchema,
        'SELECT * FROM vault_files WHERE renew_at <= ? ORDER BY renew_at LIMIT 1',
        nowMs,
      ) ?? this.#store.row(keptRecordSchema, 'SELECT * FROM vault_files WHERE renew_at > ? LIMIT 1', latestMs)
    )
  }

  /** The healthy files that went to the node first and last. */
  oldestAndNewest(): KeptFileRecord[] {
    const sql = 'SELECT * FROM vault_files WHERE renew_at IS NOT NULL AND problem IS NULL ORDER BY renew_at'
    return ['ASC', 'DESC'].flatMap((order) => this.#store.rows(keptRecordSchema, `${sql} ${order} LIMIT 1`))
  }

  makeAllDue(): void {
    this.#store.run('UPDATE vault_files SET renew_at = 0 WHERE renew_at > 0')
  }

  /** Returns false if the record has been removed meanwhile. */
  schedule({ id }: FileRecord, next: { cid: string; renew_at: number; problem: string | null }): boolean {
    const sql = 'UPDATE vault_files SET cid = @cid, renew_at = @renew_at, problem = @problem WHERE id = @id'
    return this.#store.run(sql, { ...next, id }).changes > 0
  }

  problems(): z.infer<typeof problemsSchema> {
    const sql = 'SELECT count(*) AS count, max(problem) AS example FROM vault_files WHERE problem IS NOT NULL'
    return this.#store.row(problemsSchema, sql) ?? { count: 0, example: null }
  }

  /** CIDs that the node still has to be told to drop. */
  removals(): string[] {
    return this.#store.values(textColumn, 'SELECT cid FROM vault_removals')
  }

  isBeingRemoved(cid: string): boolean {
    return this.#store.has('SELECT 1 FROM vault_removals WHERE cid = ?', cid)
  }

  queueRemoval(cid: string): void {
    this.#store.insert('vault_removals', { cid }, 'ignore')
  }

  finishRemoval(cid: string): void {
    this.#store.run('DELETE FROM vault_removals WHERE cid = ?', cid)
  }
}
