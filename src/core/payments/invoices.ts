import { Emitter } from '../../base/async/emitter.ts'
import type { Store } from '../../base/store/store.ts'
import type { Id } from '../../networks/logos/wallet/ids.ts'
import type { Core } from '../gate/core.ts'
import type { Books } from './books.ts'

/** Past these, the oldest are forgotten, and their money counts as income from an unknown sender. */
const MAX_UNPAID = 100_000
const MAX_ANNOUNCED = 1000

const MIGRATIONS = [
  `CREATE TABLE invoices (
     key TEXT PRIMARY KEY, note TEXT NOT NULL UNIQUE, sender TEXT NOT NULL, purpose TEXT NOT NULL,
     state TEXT NOT NULL, amount TEXT
   ) STRICT;
   CREATE INDEX invoices_by_state ON invoices (state);
   CREATE TABLE announced_payments (note TEXT PRIMARY KEY, sender TEXT NOT NULL, purpose TEXT NOT NULL) STRICT`,
]

export type Origin = { sender: string; purpose: string }
type Row = Origin & { key: string; note: Id; state: 'open' | 'arrived' | 'kept' | 'refunded'; amount: string | null }

/** A note does not name its sender. These are the notes that we know to expect, and from whom. */
export class Invoices {
  readonly arrived = new Emitter<{ key: string; amount: bigint }>()
  readonly #store: Store
  readonly #books: Books

  constructor({ store }: Core, books: Books) {
    store.migrate('invoices', MIGRATIONS)
    this.#store = store
    this.#books = books
  }

  issue(key: string, note: Id, { sender, purpose }: Origin): void {
    const sql = "INSERT OR IGNORE INTO invoices VALUES (?, ?, ?, ?, 'open', NULL)"
    const { changes, lastInsertRowid } = this.#store.run(sql, key, note, sender, purpose)
    if (changes === 0) return
    this.#store.run("DELETE FROM invoices WHERE state = 'open' AND rowid <= ?", Number(lastInsertRowid) - MAX_UNPAID)
  }

  /** Remembers who says that they will create `note`. It is only a label for the history. */
  announce(note: Id, { sender, purpose }: Origin): void {
    this.#store.run('INSERT OR IGNORE INTO announced_payments VALUES (?, ?, ?)', note, sender, purpose)
    const sql = 'DELETE FROM announced_payments WHERE rowid <= (SELECT max(rowid) FROM announced_payments) - ?'
    this.#store.run(sql, MAX_ANNOUNCED)
  }

  find(key: string): Row | undefined {
    return this.#store.get<Row>('SELECT * FROM invoices WHERE key = ?', key)
  }

  originOf(note: Id): Origin | undefined {
    return (
      this.#store.get<Origin>('SELECT sender, purpose FROM invoices WHERE note = ?', note) ??
      this.#store.get<Origin>('SELECT sender, purpose FROM announced_payments WHERE note = ?', note)
    )
  }

  /** Sets a new note aside, if an invoice waits for it. */
  receive(note: Id, amount: bigint): void {
    const key = this.#store.get<Row>("SELECT key FROM invoices WHERE note = ? AND state = 'open'", note)?.key
    if (key === undefined) return
    this.#store.run("UPDATE invoices SET state = 'arrived', amount = ? WHERE key = ?", String(amount), key)
    this.#books.markSetAside(note, true)
    this.arrived.emit({ key, amount })
  }

  release({ key, note }: Row, state: 'kept' | 'refunded'): void {
    this.#store.run('UPDATE invoices SET state = ? WHERE key = ?', state, key)
    this.#books.markSetAside(note, false)
  }
}
