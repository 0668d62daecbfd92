import * as z from 'zod'
import { jsonColumn } from '../../base/store/rows.ts'
import type { Store } from '../../base/store/store.ts'
import type { DatedNotice } from './frames.ts'

/** Of each kind, so that no number of payments or shares can push out an alert. */
export const KEPT_NOTICES = 1000

/** Gives a table of `number` and `notice` each notice's kind, and its place among those of that kind. */
export function byKindMigration(table: string): string {
  return `ALTER TABLE ${table} ADD kind TEXT NOT NULL DEFAULT '';
    ALTER TABLE ${table} ADD place INTEGER NOT NULL DEFAULT 0;
    UPDATE ${table} SET kind = notice ->> 'kind', place = number;
    CREATE INDEX ${table}_by_kind ON ${table} (kind, place)`
}

/** A bounded log of notices. Its numbers have no holes but for what was dropped, so a reader learns what it missed. */
export class NoticeTable<Notice extends DatedNotice> {
  readonly #store: Store
  readonly #table: string
  readonly #row: z.ZodType<{ number: number; notice: Notice }>

  constructor(store: Store, table: string, schema: z.ZodType<Notice>) {
    this.#store = store
    this.#table = table
    this.#row = z.object({ number: z.number(), notice: jsonColumn(schema) })
  }

  add(notice: Notice): void {
    const { kind } = notice
    const place = this.#store.count(`SELECT max(place) FROM ${this.#table} WHERE kind = ?`, kind) + 1
    this.#store.insert(this.#table, { notice: JSON.stringify(notice), kind, place })
    this.#store.run(`DELETE FROM ${this.#table} WHERE kind = ? AND place <= ?`, kind, place - KEPT_NOTICES)
  }

  /** Where a reader starts who wants only the latest `count`. */
  startOfLatest(count: number): number {
    const sql = `SELECT min(number) FROM (SELECT number FROM ${this.#table} ORDER BY number DESC LIMIT ?)`
    const first = this.#store.count(sql, count)
    return first > 0 ? first - 1 : this.#store.count('SELECT seq FROM sqlite_sequence WHERE name = ?', this.#table)
  }

  /** Up to `limit` notices above `after`. They reach up to `through`, and `missed` of that range are gone. */
  read(after: number, limit: number, upTo?: number): { notices: Notice[]; through: number; missed: number } {
    const sql = `SELECT number, notice FROM ${this.#table} WHERE number > ? AND number <= ? ORDER BY number LIMIT ?`
    const rows = this.#store.rows(this.#row, sql, after, upTo ?? Number.MAX_SAFE_INTEGER, limit)
    const through = upTo ?? rows.at(-1)?.number ?? after
    return { notices: rows.map(({ notice }) => notice), through, missed: through - after - rows.length }
  }
}

export function gapNotice(missed: number, at: string): DatedNotice {
  const text = `Notices that were dropped before they reached you: ${missed}. The latest ${KEPT_NOTICES} of each kind are kept, and \`wallet.history\` lists every payment.`
  return { kind: 'gap', text, data: { missed }, at }
}
