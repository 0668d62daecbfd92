// The journal's table, and how its rows read as entries and as lines of the history.
import * as z from 'zod'
import { isoTime } from '../../base/async/clock.ts'
import { jsonColumn, storedAmount } from '../../base/store/rows.ts'
import type { SqlValue } from '../../base/store/store.ts'
import { errorCodeSchema, jsonObjectSchema } from '../../base/values/schemas.ts'
import type { Cost } from '../../networks/rail.ts'
import { ENDINGS, type Entry } from './entry.ts'
import { allowedBySchema, storedOrderSchema } from './order.ts'
import { unlessLez } from './wallets.ts'

/** The column `note` holds the payment's reference, and `basis` what allows the spend. Income has no `key` or `order`. */
export const MIGRATIONS = [
  `CREATE TABLE journal (
     id INTEGER PRIMARY KEY, direction TEXT NOT NULL, state TEXT NOT NULL, amount TEXT NOT NULL,
     fee TEXT NOT NULL DEFAULT '0', party TEXT, purpose TEXT NOT NULL, created_at INTEGER NOT NULL, tx_hash TEXT,
     note TEXT, key TEXT UNIQUE, basis TEXT, approval_id TEXT UNIQUE, not_before INTEGER NOT NULL DEFAULT 0,
     round INTEGER NOT NULL DEFAULT 0, moves INTEGER NOT NULL DEFAULT 0, failure TEXT, result TEXT, "order" TEXT
   ) STRICT;
   CREATE INDEX journal_by_state ON journal (state);
   CREATE INDEX journal_by_note ON journal (note) WHERE note IS NOT NULL`,
  // Each index costs a page in every commit that adds to it, so the lines that have no key or approval stay out of those.
  `CREATE TABLE journal_with_assets (
     id INTEGER PRIMARY KEY, direction TEXT NOT NULL, state TEXT NOT NULL, amount TEXT NOT NULL,
     fee TEXT NOT NULL DEFAULT '0', party TEXT, purpose TEXT NOT NULL, created_at INTEGER NOT NULL, tx_hash TEXT,
     note TEXT, key TEXT, basis TEXT, approval_id TEXT, not_before INTEGER NOT NULL DEFAULT 0,
     round INTEGER NOT NULL DEFAULT 0, moves INTEGER NOT NULL DEFAULT 0, failure TEXT, result TEXT, "order" TEXT,
     asset TEXT NOT NULL DEFAULT 'LEZ', fee_asset TEXT NOT NULL DEFAULT 'LEZ'
   ) STRICT;
   INSERT INTO journal_with_assets SELECT *, 'LEZ', 'LEZ' FROM journal;
   DROP TABLE journal;
   ALTER TABLE journal_with_assets RENAME TO journal;
   CREATE UNIQUE INDEX journal_by_key ON journal (key) WHERE key IS NOT NULL;
   CREATE UNIQUE INDEX journal_by_approval ON journal (approval_id) WHERE approval_id IS NOT NULL;
   CREATE INDEX journal_by_state ON journal (state);
   CREATE INDEX journal_by_note ON journal (note) WHERE note IS NOT NULL`,
]

const stateSchema = z.enum(['held', 'queued', 'sending', 'executed', 'paid_earlier', 'on_tab', ...ENDINGS])
const failureColumn = jsonColumn(z.object({ code: errorCodeSchema, message: z.string() }))

const spendRow = z.object({
  id: z.number(),
  order: jsonColumn(storedOrderSchema),
  basis: allowedBySchema,
  approval_id: z.string().nullable(),
  round: z.number(),
  moves: z.number(),
  amount: storedAmount,
  fee: storedAmount,
})

export const entryRow: z.ZodType<Entry> = z
  .discriminatedUnion('state', [
    spendRow.extend({ state: z.literal('held'), approval_id: z.string() }),
    spendRow.extend({ state: z.literal('queued'), not_before: z.number() }),
    spendRow.extend({ state: z.literal('sending') }),
    spendRow.extend({
      state: z.literal('executed'),
      tx_hash: z.string().nullable(),
      result: jsonColumn(jsonObjectSchema),
    }),
    spendRow.extend({ state: z.enum(ENDINGS), failure: failureColumn }),
  ])
  .transform((row): Entry => {
    const { id, round, moves, amount, fee } = row
    const order = { ...row.order, allowedBy: row.basis }
    const entry = { id, order, approvalId: row.approval_id ?? undefined, round, moves }
    switch (row.state) {
      case 'held':
        return { ...entry, state: 'held', approvalId: row.approval_id }
      case 'queued':
        return { ...entry, state: 'queued', notBeforeMs: row.not_before }
      case 'sending':
        return { ...entry, state: 'sending' }
      case 'executed':
        return {
          ...entry,
          state: 'executed',
          cost: { amount, fee },
          txHash: row.tx_hash ?? undefined,
          receipt: row.result,
        }
      default:
        return { ...entry, state: row.state, failure: row.failure, shown: { amount, fee } }
    }
  })

/** The columns that change as an entry goes from state to state. */
export function changingColumns(entry: Entry): Record<string, SqlValue> {
  const { amount, fee } = shownFor(entry)
  return {
    state: entry.state,
    basis: entry.order.allowedBy,
    approval_id: entry.approvalId ?? null,
    round: entry.round,
    moves: entry.moves,
    amount: String(amount),
    fee: String(fee),
    not_before: entry.state === 'queued' ? entry.notBeforeMs : 0,
    tx_hash: entry.state === 'executed' ? (entry.txHash ?? null) : null,
    result: entry.state === 'executed' ? JSON.stringify(entry.receipt) : null,
    failure: 'failure' in entry ? JSON.stringify(entry.failure) : null,
  }
}

function shownFor(entry: Entry): Cost {
  if (entry.state === 'executed') return entry.cost
  return 'shown' in entry ? entry.shown : { amount: entry.order.amount, fee: entry.order.maxFee }
}

/** Income has `from`, and a spend `to`. Either is `null` if the agent does not know who it was. */
export const historyLineSchema = z.object({
  id: z.number(),
  direction: z.enum(['in', 'out']),
  state: stateSchema,
  amount: z.string(),
  fee: z.string(),
  /** What `amount` and `fee` count. Each is missing for LEZ. */
  asset: z.string().optional(),
  fee_asset: z.string().optional(),
  from: z.string().nullable().optional(),
  to: z.string().nullable().optional(),
  purpose: z.string(),
  time: z.string(),
  tx_hash: z.string().optional(),
  approval_id: z.string().optional(),
  error: z.string().optional(),
})
export type HistoryLine = z.infer<typeof historyLineSchema>

export const HISTORY_COLUMNS = `id, direction, iif(result ->> 'status' = 'paid_earlier', 'paid_earlier', state) AS state,
  amount, fee, asset, fee_asset, party, purpose, created_at, tx_hash, approval_id, failure`

export const historyRow = historyLineSchema
  .pick({ id: true, direction: true, state: true, amount: true, fee: true, purpose: true })
  .extend({
    asset: z.string(),
    fee_asset: z.string(),
    party: z.string().nullable(),
    created_at: z.number(),
    tx_hash: z.string().nullable(),
    approval_id: z.string().nullable(),
    failure: failureColumn.nullable(),
  })
  .transform(
    (row): HistoryLine => ({
      id: row.id,
      direction: row.direction,
      state: row.state,
      amount: row.amount,
      fee: row.fee,
      asset: unlessLez(row.asset),
      fee_asset: unlessLez(row.fee_asset),
      [row.direction === 'in' ? 'from' : 'to']: row.party,
      purpose: row.purpose,
      time: isoTime(row.created_at),
      tx_hash: row.tx_hash ?? undefined,
      approval_id: row.approval_id ?? undefined,
      error: row.failure?.message,
    }),
  )
