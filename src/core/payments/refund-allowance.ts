// A buyer can cause a refund at will, and on some rails the seller pays its fee. That fee may be in another asset than the
// refund, so it cannot always be kept back. The number of such refunds is bounded instead, and the rest wait their turn.
import * as z from 'zod'
import { DAY_MS, MINUTE_MS } from '../../base/async/clock.ts'
import type { Timer } from '../../base/async/timer.ts'
import { jsonColumn, storedAmount } from '../../base/store/rows.ts'
import { wholeNumber } from '../../base/values/schemas.ts'
import type { Invoice } from '../../networks/rail.ts'
import type { Core, Finding } from '../gate/core.ts'
import type { Setting } from '../gate/settings.ts'
import type { Window, Windows } from './policy/windows.ts'

const LOOK_AGAIN_MS = 10 * MINUTE_MS
const MEND = 'They go out as the day passes, or at once if the owner raises `refunds_per_day`.'

const MIGRATIONS = [
  `CREATE TABLE waiting_refunds (
     key TEXT PRIMARY KEY, refund_to TEXT NOT NULL, amount TEXT NOT NULL, fee_asset TEXT NOT NULL, cause TEXT NOT NULL
   ) STRICT;
   CREATE INDEX waiting_refunds_by_line ON waiting_refunds (fee_asset, cause)`,
]

/** Each cause has an allowance and a line of its own, so buyers who cancel delay no refund for the seller's failure. */
const lineRow = z.object({ feeAsset: z.string(), cause: z.enum(['buyer', 'seller']) })
type Line = z.infer<typeof lineRow>
export type RefundCause = Line['cause']

const refundRow = z.object({ key: z.string(), to: jsonColumn(z.record(z.string(), z.string())), amount: storedAmount })
export type WaitingRefund = { key: string; to: Invoice; amount: bigint }

type Parts = {
  core: Core
  windows: Windows
  /** Queues a refund that has waited. Returns its key in the journal, unless it is no longer to be made. */
  send(refund: WaitingRefund): string | undefined
}

export class RefundAllowance {
  readonly #parts: Parts
  readonly #perDay: Setting<number>
  readonly #nextLook: Timer

  constructor(parts: Parts) {
    const { store, settings, background, checks } = parts.core
    store.migrate('waiting_refunds', MIGRATIONS)
    this.#parts = parts
    this.#perDay = settings.define({
      key: 'refunds_per_day',
      description:
        "For how many refunds a day the agent bears a fee: this many for its own failures, and as many for buyers' doings. Further ones wait their turn.",
      schema: wholeNumber(1, 1_000_000),
      initial: 20,
    })
    this.#nextLook = background.timer('waiting refunds', () => this.#sendDue())
    this.#perDay.changed.on(() => this.#nextLook.set(0))
    background.onStart(() => this.#nextLook.set(0))
    checks.push(() => this.#check())
  }

  /** Counts the refund with this key in the journal, and returns true, if it is its turn. */
  take(line: Line, refundKey: string): boolean {
    if (this.#first(line) || !this.#hasRoom(line)) return false
    this.#parts.windows.add(windowOf(line), refundKey, 1n)
    return true
  }

  wait(line: Line, { key, to, amount }: WaitingRefund): void {
    const { store, notices } = this.#parts.core
    const { feeAsset, cause } = line
    if (!this.#first(line)) {
      const which = cause === 'seller' ? 'for tasks that failed' : 'that buyers caused'
      const text = `The agent has borne the fee in ${feeAsset} of ${this.#perDay.get()} refunds ${which} within a day, so further ones wait. ${MEND}`
      notices.emit({ kind: 'refund_failed', text })
    }
    const row = { key, refund_to: JSON.stringify(to), amount: String(amount), fee_asset: feeAsset, cause }
    store.insert('waiting_refunds', row, 'ignore')
    this.#nextLook.setWithin(LOOK_AGAIN_MS)
  }

  #sendDue(): void {
    const { core, windows, send } = this.#parts
    const lines = core.store.rows(lineRow, 'SELECT DISTINCT fee_asset AS feeAsset, cause FROM waiting_refunds')
    if (lines.length > 0) this.#nextLook.set(LOOK_AGAIN_MS)
    for (const line of lines) {
      // A rail that is missing, or still opening, throws. Its refunds wait on, and hold up no other rail's.
      void core.background.run('waiting refunds', () => {
        for (let refund = this.#first(line); refund && this.#hasRoom(line); refund = this.#first(line)) {
          const refundKey = send(refund)
          core.store.run('DELETE FROM waiting_refunds WHERE key = ?', refund.key)
          if (refundKey !== undefined) windows.add(windowOf(line), refundKey, 1n)
        }
      })
    }
  }

  #first({ feeAsset, cause }: Line): WaitingRefund | undefined {
    const sql = `SELECT key, refund_to AS "to", amount FROM waiting_refunds WHERE fee_asset = ? AND cause = ? ORDER BY rowid LIMIT 1`
    return this.#parts.core.store.row(refundRow, sql, feeAsset, cause)
  }

  #hasRoom(line: Line): boolean {
    return this.#parts.windows.total(windowOf(line)) < this.#perDay.get()
  }

  #check(): Finding[] {
    const count = this.#parts.core.store.count('SELECT count(*) FROM waiting_refunds')
    if (count === 0) return []
    const detail = `The day's allowance for refunds with a fee is used, and some wait: ${count} in all.`
    return [{ check: 'refund fees', state: 'warning', detail, mend: MEND }]
  }
}

function windowOf({ feeAsset, cause }: Line): Window {
  return { name: `refunds/${feeAsset}/${cause}`, asset: feeAsset, periodMs: DAY_MS }
}
