import type { Store } from '../../base/store/store.ts'

/** Strangers share one pool, so that they can crowd out only each other. */
export type Pool = 'known' | 'strangers'

export const POOL_BYTES: Record<Pool, number> = { known: 1024 ** 3, strangers: 32 * 1024 ** 2 }
const ROW_BYTES = 512

/**
 * Limits the size of a table that other people's messages fill. The table needs the columns `pool`, `sender` and
 * `body`, and an index on the first two.
 */
export class TableSizeLimit {
  readonly #store: Store
  readonly #table: string

  constructor(store: Store, table: string) {
    this.#store = store
    this.#table = table
    // The row with no sender holds the pool's total.
    const count = (row: string, sign: string): string =>
      `INSERT INTO ${table}_use SELECT ${row}.pool, value, ${sign}(octet_length(${row}.body) + ${ROW_BYTES})
       FROM json_each(json_array(${row}.sender, '')) WHERE true ON CONFLICT DO UPDATE SET bytes = bytes + excluded.bytes;`
    store.migrate(`${table}_use`, [
      `CREATE TABLE ${table}_use (pool TEXT, sender TEXT, bytes INTEGER NOT NULL, PRIMARY KEY (pool, sender)) STRICT;
       CREATE INDEX ${table}_use_by_size ON ${table}_use (pool, bytes DESC);
       CREATE TRIGGER ${table}_added AFTER INSERT ON ${table} BEGIN ${count('new', '+')} END;
       CREATE TRIGGER ${table}_removed AFTER DELETE ON ${table} BEGIN ${count('old', '-')}
         DELETE FROM ${table}_use WHERE pool = old.pool AND bytes = 0; END`,
    ])
  }

  /** While the pool is over its size, whoever has most in it loses their oldest row. */
  enforce(pool: Pool): void {
    const store = this.#store
    const table = this.#table
    const total = `SELECT 1 FROM ${table}_use WHERE pool = ? AND sender = '' AND bytes > ?`
    const largest = `SELECT sender FROM ${table}_use WHERE pool = :pool AND sender != '' ORDER BY bytes DESC LIMIT 1`
    const oldest = `SELECT min(rowid) FROM ${table} WHERE pool = :pool AND sender = (${largest})`
    while (store.has(total, pool, POOL_BYTES[pool]))
      store.run(`DELETE FROM ${table} WHERE rowid = (${oldest})`, { pool })
  }
}
