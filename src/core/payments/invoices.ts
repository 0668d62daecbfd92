import * as z from 'zod'
import { Emitter } from '../../base/async/emitter.ts'
import { storedAmount, textColumn } from '../../base/store/rows.ts'
import type { Store } from '../../base/store/store.ts'
import type { Reference } from '../../networks/rail.ts'
import type { Wallets } from './wallets.ts'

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
  `ALTER TABLE invoices ADD COLUMN asset TEXT NOT NULL DEFAULT 'LEZ'`,
  'CREATE TABLE payments_spent_from (note TEXT PRIMARY KEY) STRICT, WITHOUT ROWID',
]

const originRow = z.object({ sender: z.string(), purpose: z.string() })
export type Origin = z.infer<typeof originRow>

const issuedRow = originRow.extend({ key: z.string(), reference: z.string(), asset: z.string() })
const invoiceRow = z.discriminatedUnion('state', [
  issuedRow.extend({ state: z.literal('open') }),
  issuedRow.extend({ state: z.enum(['arrived', 'owed', 'kept', 'refunded', 'void']), amount: storedAmount }),
])
type IssuedInvoice = z.infer<typeof invoiceRow>
export type PaidInvoice = Exclude<IssuedInvoice, { state: 'open' }>

/** A payment need not name its sender. These are the payments that we know to expect, and from whom. */
export class Invoices {
  readonly arrived = new Emitter<{ key: string; amount: bigint }>()
  /** The key of an invoice whose money has been set aside or freed. */
  readonly settled = new Emitter<string>()
  /** A chain was reset. The money that had arrived for the invoices `keys` is gone, and can be neither kept nor sent back. */
  readonly voided = new Emitter<{ assets: string[]; keys: string[] }>()
  readonly #store: Store
  readonly #wallets: Wallets

  constructor(store: Store, wallets: Wallets) {
    store.migrate('invoices', MIGRATIONS)
    this.#store = store
    this.#wallets = wallets
  }

  issue(key: string, reference: Reference, asset: string, { sender, purpose }: Origin): void {
    const row = { key, note: reference, asset, sender, purpose, state: 'open' }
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

  keyOf(reference: Reference): string | undefined {
    return this.#store.value(textColumn, 'SELECT key FROM invoices WHERE note = ?', reference)
  }

  originOf(reference: Reference): Origin | undefined {
    return (
      this.#store.row(originRow, 'SELECT sender, purpose FROM invoices WHERE note = ?', reference) ??
      this.#store.row(originRow, 'SELECT sender, purpose FROM announced_payments WHERE note = ?', reference)
    )
  }

  /** The wallet first saw this payment after it had been spent from, so what it holds is not what was paid. */
  noteSpentFrom(reference: Reference): void {
    this.#store.insert('payments_spent_from', { note: reference }, 'ignore')
  }

  wasSpentFrom(reference: Reference): boolean {
    return this.#store.has('SELECT 1 FROM payments_spent_from WHERE note = ?', reference)
  }

  /** Makes an unpaid invoice wait for another reference. */
  redirect(key: string, reference: Reference): void {
    this.#store.run("UPDATE invoices SET note = ? WHERE key = ? AND state = 'open'", reference, key)
  }

  /** Sets new money aside, if an invoice waits for it in that asset. */
  receive(reference: Reference, amount: bigint, asset: string): void {
    const sql = "SELECT key FROM invoices WHERE note = ? AND asset = ? AND state = 'open'"
    const key = this.#store.value(textColumn, sql, reference, asset)
    if (key === undefined) return
    this.#store.run("UPDATE invoices SET state = 'arrived', amount = ? WHERE key = ?", String(amount), key)
    this.#wallets.of(asset).rail.setAside(reference, true)
    this.settled.emit(key)
    this.arrived.emit({ key, amount })
  }

  /** Sets the money aside, for as long as it can be neither kept nor sent back. */
  owe({ key, reference, asset }: IssuedInvoice): void {
    this.#store.run("UPDATE invoices SET state = 'owed' WHERE key = ?", key)
    this.#wallets.of(asset).rail.setAside(reference, true)
    this.settled.emit(key)
  }

  owedAmounts(asset: string): bigint[] {
    return this.#store.values(storedAmount, "SELECT amount FROM invoices WHERE state = 'owed' AND asset = ?", asset)
  }

  /** Voids what is set aside in these assets, and the invoices `refunding`, whose refunds have not landed. */
  voidAll(assets: string[], refunding: string[]): void {
    const sql = "SELECT key FROM invoices WHERE state IN ('arrived', 'owed') AND asset = ?"
    const keys = [...assets.flatMap((asset) => this.#store.values(textColumn, sql, asset)), ...refunding]
    for (const key of keys) this.#store.run("UPDATE invoices SET state = 'void' WHERE key = ?", key)
    this.voided.emit({ assets, keys })
  }

  /** Frees the money that was set aside. */
  close({ key, reference, asset }: IssuedInvoice, state: 'kept' | 'refunded'): void {
    this.#store.run('UPDATE invoices SET state = ? WHERE key = ?', state, key)
    this.#wallets.of(asset).rail.setAside(reference, false)
    this.settled.emit(key)
  }
}
