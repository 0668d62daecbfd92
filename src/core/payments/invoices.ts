import * as z from 'zod'
import { Emitter } from '../../base/async/emitter.ts'
import { storedAmount, textColumn } from '../../base/store/rows.ts'
import type { Store } from '../../base/store/store.ts'
import type { Rail, Reference } from '../../networks/rail.ts'

/** Past these, the oldest are forgotten, and their money counts as income from an unknown sender. */
const MAX_UNPAID = 100_000
const MAX_ANNOUNCED = 1000

/** In both tables, the column `note` holds the payment's reference. */
const MIGRATIONS = [
  `CREATE TABLE invoices (
     key TEXT PRIMARY KEY, note TEXT NOT NULL UNIQUE, sender TEXT NOT NULL, purpose TEXT NOT NULL,
     state TEXT NOT NULL, amount TEXT
   ) STRICT;
   CREATE INDEX invoices_by_state ON invoices (state);
   CREATE TABLE announced_payments (note TEXT PRIMARY KEY, sender TEXT NOT NULL, purpose TEXT NOT NULL) STRICT`,
]

const originRow = z.object({ sender: z.string(), purpose: z.string() })
export type Origin = z.infer<typeof originRow>

const issuedRow = originRow.extend({ key: z.string(), reference: z.string() })
const invoiceRow = z.discriminatedUnion('state', [
  issuedRow.extend({ state: z.literal('open') }),
  issuedRow.extend({ state: z.enum(['arrived', 'owed', 'kept', 'refunded']), amount: storedAmount }),
])
type IssuedInvoice = z.infer<typeof invoiceRow>

/** A payment need not name its sender. These are the payments that we know to expect, and from whom. */
export class Invoices {
  readonly arrived = new Emitter<{ key: string; amount: bigint }>()
  readonly #store: Store
  readonly #rail: Rail

  constructor(store: Store, rail: Rail) {
    store.migrate('invoices', MIGRATIONS)
    this.#store = store
    this.#rail = rail
  }

  issue(key: string, reference: Reference, { sender, purpose }: Origin): void {
    const row = { key, note: reference, sender, purpose, state: 'open' }
    const { changes, lastInsertRowid } = this.#store.insert('invoices', row, 'ignore')
    if (changes === 0) return
    this.#store.run("DELETE FROM invoices WHERE state = 'open' AND rowid <= ?", Number(lastInsertRowid) - MAX_UNPAID)
  }

  /** Remembers who says that they will pay under `reference`. It is only a label for the history. */
  announce(reference: Reference, { sender, purpose }: Origin): void {
    this.#store.insert('announced_payments', { note: reference, sender, purpose }, 'ignore')
    const sql = 'DELETE FROM announced_payments WHERE rowid <= (SELECT max(rowid) FROM announced_payments) - ?'
    this.#store.run(sql, MAX_ANNOUNCED)
  }

  find(key: string): IssuedInvoice | undefined {
    return this.#store.row(invoiceRow, 'SELECT *, note AS reference FROM invoices WHERE key = ?', key)
  }

  originOf(reference: Reference): Origin | undefined {
    return (
      this.#store.row(originRow, 'SELECT sender, purpose FROM invoices WHERE note = ?', reference) ??
      this.#store.row(originRow, 'SELECT sender, purpose FROM announced_payments WHERE note = ?', reference)
    )
  }

  /** Sets new money aside, if an invoice waits for it. */
  receive(reference: Reference, amount: bigint): void {
    const key = this.#store.value(textColumn, "SELECT key FROM invoices WHERE note = ? AND state = 'open'", reference)
    if (key === undefined) return
    this.#store.run("UPDATE invoices SET state = 'arrived', amount = ? WHERE key = ?", String(amount), key)
    this.#rail.setAside(reference, true)
    this.arrived.emit({ key, amount })
  }

  /** Sets the money aside, for as long as it can be neither kept nor sent back. */
  owe({ key, reference }: IssuedInvoice): void {
    this.#store.run("UPDATE invoices SET state = 'owed' WHERE key = ?", key)
    this.#rail.setAside(reference, true)
  }

  owedAmounts(): bigint[] {
    return this.#store.values(storedAmount, "SELECT amount FROM invoices WHERE state = 'owed'")
  }

  /** Frees the money that was set aside. */
  close({ key, reference }: IssuedInvoice, state: 'kept' | 'refunded'): void {
    this.#store.run('UPDATE invoices SET state = ? WHERE key = ?', state, key)
    this.#rail.setAside(reference, false)
  }
}
