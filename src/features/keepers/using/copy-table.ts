import * as z from 'zod'
import { jsonColumn, textColumn } from '../../../base/store/rows.ts'
import type { Store } from '../../../base/store/store.ts'
import type { Catalogue } from '../../vault/catalogue.ts'
import { BATCH, placeSchema, rateSchema, roomSchema } from '../wire.ts'

const MIGRATIONS = [
  `CREATE TABLE keepers (id TEXT PRIMARY KEY, state TEXT NOT NULL) STRICT;
   CREATE TABLE keeper_copies (
     keeper TEXT NOT NULL, name TEXT NOT NULL, state TEXT NOT NULL, due_at INTEGER NOT NULL, UNIQUE (name, keeper)
   ) STRICT;
   CREATE INDEX keeper_copies_due ON keeper_copies (keeper, state, due_at)`,
]

/**
 * Where one object stands with one keeper:
 * - `send`: the keeper lacks it.
 * - `claimed`: the keeper may have it, and has yet to prove that.
 * - `proved`: the only state that counts as a copy. It is due for its next check.
 * - `back`: this home lacks it, and wants the keeper's.
 * - `drop`: it was deleted here. Only this state ever removes anything from a keeper.
 */
export type CopyState = 'send' | 'claimed' | 'proved' | 'back' | 'drop'

const leaseSchema = z.object({ bytes: z.number(), untilMs: z.number() })
export type Lease = z.infer<typeof leaseSchema>

/** The terms of a task that hires room. With `isPaidFor`, it only reminds the keeper of a lease. */
const orderSchema = z.object({
  key: z.string(),
  bytes: z.number(),
  maxPrice: z.string(),
  atMs: z.number(),
  isPaidFor: z.boolean(),
  isOpen: z.boolean(),
})
export type Order = z.infer<typeof orderSchema>

const keeperStateSchema = z.object({
  place: placeSchema,
  /** The line of this home's history in which it last listed what it holds. */
  listedIn: z.string().optional(),
  /** It has been used, so each object has a row for it. */
  isTracked: z.boolean().optional(),
  isOnThisMachine: z.boolean().optional(),
  /** What it last said. */
  room: roomSchema.optional(),
  head: z.string().optional(),
  /** What this agent has hired, by its own record. */
  lease: leaseSchema.optional(),
  order: orderSchema.optional(),
  /** What it asked when it was first hired. It is paid no more for as long as `keepers` names it. */
  firstRate: rateSchema.optional(),
  /** The name of the backup that it has proved to hold. */
  backup: z.string().optional(),
  trouble: z.object({ sinceMs: z.number(), problem: z.string() }).optional(),
  failedAtMs: z.number().optional(),
})
export type KeeperState = z.infer<typeof keeperStateSchema>
const stateColumn = jsonColumn(keeperStateSchema)

const NEVER = Number.MAX_SAFE_INTEGER
const isLone = (name: string): string =>
  `NOT EXISTS (SELECT 1 FROM keeper_copies WHERE name = ${name} AND state = 'proved')`

export function keeperId({ address, device }: KeeperState['place']): string {
  return device === undefined ? address : `${address}/${device}`
}

/** Which keeper has which object. It follows the catalogue in the same commit. */
export class CopyTable {
  readonly #store: Store
  readonly #catalogue: Catalogue
  /** The count of files with no copy, until anything changes. */
  #single: number | undefined

  constructor(store: Store, catalogue: Catalogue) {
    this.#store = store
    this.#catalogue = catalogue
    store.migrate('keepers', MIGRATIONS)
    catalogue.added.on(({ name }) => {
      this.#write(
        `INSERT OR IGNORE INTO keeper_copies SELECT id, ?, 'send', 0 FROM keepers WHERE state ->> 'isTracked'`,
        name,
      )
    })
    catalogue.removed.on(({ name }) => {
      this.#write(`UPDATE keeper_copies SET state = 'drop', due_at = ? WHERE name = ?`, NEVER, name)
    })
  }

  keepers(): KeeperState[] {
    return this.#store.values(stateColumn, 'SELECT state FROM keepers')
  }

  /** Notes all that is stored as to be sent, unless the keeper has listed it. */
  track(keeper: string): void {
    const sql = `INSERT OR IGNORE INTO keeper_copies SELECT ?, name, 'send', 0 FROM vault_files WHERE name IS NOT NULL ORDER BY id`
    this.#write(sql, keeper)
  }

  save(state: KeeperState): void {
    this.#store.insert('keepers', { id: keeperId(state.place), state: JSON.stringify(state) }, 'replace')
  }

  due(keeper: string, state: CopyState, byMs: number, limit = BATCH): string[] {
    const sql = 'SELECT name FROM keeper_copies WHERE keeper = ? AND state = ? AND due_at <= ? ORDER BY due_at, rowid'
    return this.#store.values(textColumn, `${sql} LIMIT ?`, keeper, state, byMs, limit)
  }

  has(keeper: string, state: CopyState): boolean {
    return this.due(keeper, state, NEVER, 1).length > 0
  }

  /** The content that it has yet to be sent. */
  unsentBytes(keeper: string): number {
    const sql = `SELECT sum(size) FROM keeper_copies JOIN vault_files USING (name) WHERE keeper = ? AND state = 'send'`
    return this.#store.count(sql, keeper)
  }

  is(keeper: string, name: string, state: CopyState): boolean {
    return this.#store.has(
      'SELECT 1 FROM keeper_copies WHERE name = ? AND keeper = ? AND state = ?',
      name,
      keeper,
      state,
    )
  }

  /** An object that was deleted meanwhile stays deleted. */
  set(keeper: string, name: string, state: CopyState, dueAtMs = 0): void {
    const sql = `INSERT INTO keeper_copies VALUES (?, ?, ?, ?)
      ON CONFLICT DO UPDATE SET state = excluded.state, due_at = excluded.due_at WHERE state != 'drop'`
    this.#write(sql, keeper, name, state, Math.floor(dueAtMs))
  }

  delete(keeper: string, name: string): void {
    this.#write('DELETE FROM keeper_copies WHERE name = ? AND keeper = ?', name, keeper)
  }

  /** Whether any keeper has yet to hear that it was deleted. */
  isDeleted(name: string): boolean {
    return this.#store.has(`SELECT 1 FROM keeper_copies WHERE name = ? AND state = 'drop'`, name)
  }

  /** The object is here again, so no keeper need give it back. */
  arrived(name: string): void {
    this.#write(`UPDATE keeper_copies SET state = 'claimed', due_at = 0 WHERE name = ? AND state = 'back'`, name)
  }

  /** Its copies count for nothing until it proves them again. */
  doubt(keeper: string): void {
    this.#write(`UPDATE keeper_copies SET state = 'claimed', due_at = 0 WHERE keeper = ? AND state = 'proved'`, keeper)
  }

  /** What was put off is tried again now. */
  hurry(keeper: string): void {
    const sql = `UPDATE keeper_copies SET due_at = 0 WHERE keeper = ? AND state IN ('send', 'claimed', 'back') AND due_at > 0`
    this.#store.run(sql, keeper)
  }

  /** A deletion waits for a backup that knows of it, so that no backup lists a file that its keeper has dropped. */
  releaseDrops(): void {
    const sql = `UPDATE keeper_copies SET due_at = 0 WHERE keeper IN (SELECT id FROM keepers) AND state = 'drop'`
    this.#store.run(sql)
  }

  /** How many files are on no other machine. A folder is, unless its manifest and each of its packs has a copy. */
  single(): number {
    const isAnyProved = `SELECT 1 FROM keeper_copies WHERE keeper IN (SELECT id FROM keepers) AND state = 'proved'`
    if (!this.#store.has(isAnyProved)) return this.#catalogue.totals('own', 'peer').files
    this.#single ??= this.#store.count(`SELECT count(*) FROM vault_files AS file WHERE kind IN ('own', 'peer') AND (
      ${isLone('file.name')} OR EXISTS (SELECT 1 FROM vault_pack_uses WHERE snapshot = file.name AND ${isLone('pack')}))`)
    return this.#single
  }

  #write(sql: string, ...parameters: (string | number)[]): void {
    this.#single = undefined
    this.#store.run(sql, ...parameters)
  }
}
