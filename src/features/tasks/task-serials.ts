import * as z from 'zod'
import type { Cell, Store } from '../../base/store/store.ts'
import { prefixOf, type TableName } from './task-tables.ts'

/** A start after a kill reads at most this many ids. */
export const INDEXED_AT_ONCE = 4096

const serialColumn = z.number()
const idRow = z.object({ id: z.string(), serial: z.number() })

/**
 * Finds the row of a task's id. Ids are hashes, so an ordinary index would have each new task write a page of its own,
 * which is several times the task's size. The newest ids are therefore found in memory, and go into the index together.
 */
export class TaskSerials {
  readonly #store: Store
  readonly #table: TableName
  readonly #findSql: string
  readonly #indexedUpTo: Cell<number>
  #unindexed: Map<string, number>
  #last: number
  /** A new task is looked for before it is saved, and this spares the second search. */
  #lastMissed: string | undefined

  constructor(store: Store, table: TableName) {
    this.#store = store
    this.#table = table
    this.#findSql = `SELECT serial FROM ${table}_ids CROSS JOIN ${table} USING (serial) WHERE prefix = ${prefixOf('?')} AND id = ?`
    this.#indexedUpTo = store.cell(`${table}.indexed`, serialColumn)
    const upTo = this.#indexedUpTo.get() ?? 0
    const rows = store.rows(idRow, `SELECT id, serial FROM ${table} WHERE serial > ? ORDER BY serial`, upTo)
    this.#unindexed = new Map(rows.map(({ id, serial }) => [id, serial]))
    this.#last = rows.at(-1)?.serial ?? upTo
  }

  /** The row may have been removed since. */
  find(id: string): number | undefined {
    if (id === this.#lastMissed) return undefined
    const serial = this.#unindexed.get(id) ?? this.#store.value(serialColumn, this.#findSql, id, id)
    if (serial === undefined) {
      this.#lastMissed = id
      // The row may only seem to be gone, if its removal is undone.
      this.#store.onUndo(this.#forgetMiss)
    }
    return serial
  }

  add(id: string): number {
    this.#forgetMiss()
    this.#unindexed.set(id, ++this.#last)
    this.#store.onUndo(() => this.#unindexed.delete(id))
    return this.#last
  }

  /** Call when every task is written, and nothing can be undone any more. */
  indexIfAtLeast(count: number): void {
    if (this.#unindexed.size < count) return
    const sql = `INSERT INTO ${this.#table}_ids SELECT ${prefixOf('id')}, serial FROM ${this.#table} WHERE serial > ? ORDER BY 1`
    this.#store.run(sql, this.#indexedUpTo.get() ?? 0)
    this.#indexedUpTo.set(this.#last)
    this.#unindexed = new Map()
  }

  readonly #forgetMiss = (): void => {
    this.#lastMissed = undefined
  }
}
