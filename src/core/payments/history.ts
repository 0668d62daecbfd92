import * as z from 'zod'
import { jsonColumn, storedAmount } from '../../base/store/rows.ts'
import type { SqlValue, Store } from '../../base/store/store.ts'
import type { Span } from '../../base/values/dates.ts'
import type { Reference } from '../../networks/rail.ts'
import { HISTORY_COLUMNS, type HistoryLine, historyRow } from './journal-rows.ts'
import { type Order, storedOrderSchema } from './order.ts'

const MIGRATIONS = [
  `CREATE INDEX journal_by_time ON journal (created_at);
   CREATE INDEX journal_by_party ON journal (party) WHERE party IS NOT NULL`,
]

/** `skill` is that of the task that was paid for, or else the one that spent, such as `wallet.send`. */
export type HistoryFilter = { period?: Span; party?: string; skill?: string }

/** A spend has its order. Income may have the reference under which it came. */
export type FoundLine = { line: HistoryLine; order?: Order; reference?: Reference }

export type AssetTotals = { asset: string; received: bigint; paid: bigint; fees: bigint }

const foundRow = z
  .looseObject({ note: z.string().nullable(), order: jsonColumn(storedOrderSchema).nullable() })
  .transform(
    (row): FoundLine => ({
      line: historyRow.parse(row),
      order: row.order ?? undefined,
      reference: row.note ?? undefined,
    }),
  )

const movedRow = z.object({
  direction: z.enum(['in', 'out']),
  asset: z.string(),
  fee_asset: z.string(),
  amount: storedAmount,
  fee: storedAmount,
  times: z.number().transform(BigInt),
})

/** Searches the journal, and adds it up. */
export class History {
  readonly #store: Store

  /** The journal's table must exist. */
  constructor(store: Store) {
    store.migrate('journal history', MIGRATIONS)
    this.#store = store
  }

  /** Newest first. */
  page(filter: HistoryFilter, limit: number, before = Number.MAX_SAFE_INTEGER): FoundLine[] {
    const [where, values] = conditions(filter)
    const sql = `SELECT ${HISTORY_COLUMNS}, note, "order" FROM journal WHERE ${where} AND id < ? ORDER BY id DESC LIMIT ?`
    return this.#store.rows(foundRow, sql, ...values, before, limit)
  }

  /**
   * Only what entered or left the wallet counts: so a deposit does, and the tasks that it pays for do not. A failed
   * spend has a fee only if the chain took something. SQLite cannot add amounts this large, so it only counts them.
   */
  totals(filter: HistoryFilter): AssetTotals[] {
    const [where, values] = conditions(filter)
    const sql = `SELECT direction, asset, fee_asset, amount, fee, count(*) AS times FROM journal
      WHERE ${where} AND (state = 'executed' OR (state = 'failed' AND fee != '0')) GROUP BY 1, 2, 3, 4, 5`
    const totals = new Map<string, AssetTotals>()
    const totalsOf = (asset: string): AssetTotals => {
      const found = totals.get(asset) ?? { asset, received: 0n, paid: 0n, fees: 0n }
      totals.set(asset, found)
      return found
    }
    for (const { direction, asset, fee_asset, amount, fee, times } of this.#store.rows(movedRow, sql, ...values)) {
      totalsOf(asset)[direction === 'in' ? 'received' : 'paid'] += amount * times
      if (fee > 0n) totalsOf(fee_asset).fees += fee * times
    }
    return [...totals.values()]
  }
}

function conditions({ period, party, skill }: HistoryFilter): [string, SqlValue[]] {
  const given: [string, ...SqlValue[]][] = [['true']]
  if (period) given.push(['created_at >= ? AND created_at < ?', period.fromMs, period.untilMs])
  if (party !== undefined) given.push(['party = ?', party])
  if (skill !== undefined) given.push([`(instr(purpose, ?) > 0 OR "order" ->> 'skill' = ?)`, `(${skill})`, skill])
  return [given.map(([clause]) => clause).join(' AND '), given.flatMap(([, ...values]) => values)]
}
