import * as z from 'zod'
import { storedAmount } from '../../../base/store/rows.ts'
import type { Store } from '../../../base/store/store.ts'
import { Tally } from '../../../base/store/tally.ts'
import { type Limits, momentRow } from '../limits.ts'

const MIGRATIONS = [
  `CREATE TABLE policy_spends (
     key TEXT NOT NULL, name TEXT NOT NULL, amount TEXT NOT NULL,
     running_ms INTEGER NOT NULL, wall_ms INTEGER NOT NULL, chain_ms INTEGER NOT NULL, UNIQUE (key, name)
   ) STRICT;
   CREATE INDEX policy_spends_by_window ON policy_spends (name)`,
]

const spendRow = momentRow.extend({ id: z.number(), name: z.string(), amount: storedAmount })

/** A running sum of the spends of one asset in the last `periodMs`. */
export type Window = { name: string; asset: string; periodMs: number }

/** Sliding windows that keep time as the period limit does, so no change of the clock empties them. */
export class Windows {
  readonly #store: Store
  readonly #limits: Limits

  constructor(store: Store, limits: Limits) {
    this.#store = store
    this.#limits = limits
    store.migrate('policy', MIGRATIONS)
  }

  /** A key counts once in each window. */
  add({ name, asset }: Window, key: string, amount: bigint): void {
    const row = { key, name, amount: String(amount), ...this.#limits.moment(asset) }
    if (this.#store.insert('policy_spends', row, 'ignore').changes > 0) this.#tally(name).add(amount)
  }

  /** Takes a spend that was not made, or not in full, out of every window, but for `kept`. */
  release(key: string, kept = 0n): void {
    for (const row of this.#store.rows(spendRow, 'SELECT rowid AS id, * FROM policy_spends WHERE key = ?', key)) {
      this.#reduce(row, kept < row.amount ? kept : row.amount)
    }
  }

  total({ name, asset, periodMs }: Window): bigint {
    const sql = 'SELECT rowid AS id, * FROM policy_spends WHERE name = ? ORDER BY rowid LIMIT 1'
    for (;;) {
      const oldest = this.#store.row(spendRow, sql, name)
      if (!oldest || this.#limits.msSince(oldest, asset) < periodMs) return this.#tally(name).get()
      this.#reduce(oldest, 0n)
    }
  }

  clear({ name }: Window): void {
    this.#store.run('DELETE FROM policy_spends WHERE name = ?', name)
    this.#tally(name).add(-this.#tally(name).get())
  }

  #reduce({ id, name, amount }: z.infer<typeof spendRow>, left: bigint): void {
    if (left === 0n) this.#store.run('DELETE FROM policy_spends WHERE rowid = ?', id)
    else this.#store.run('UPDATE policy_spends SET amount = ? WHERE rowid = ?', String(left), id)
    this.#tally(name).add(left - amount)
  }

  #tally(name: string): Tally {
    return new Tally(this.#store, `policy.${name}`)
  }
}
