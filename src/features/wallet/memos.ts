import * as z from 'zod'
import { textColumn } from '../../base/store/rows.ts'
import { looksLikeAddress, parseAddress } from '../../base/values/address.ts'
import { LEZ } from '../../base/values/amount.ts'
import { oneLine } from '../../base/values/text.ts'
import type { Channel } from '../../core/channel/channel.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Order } from '../../core/payments/order.ts'
import type { Spending } from '../../core/payments/spending.ts'
import type { Reference } from '../../networks/rail.ts'

const FRAME = 'wallet.memo'
const MAX_MEMO_CHARACTERS = 280
/** Anyone can send a memo and pay nothing, so only this many wait for their payment. */
export const MAX_WAITING_MEMOS = 1000

const MIGRATIONS = [
  `CREATE TABLE memos (
     reference TEXT NOT NULL, sender TEXT NOT NULL, memo TEXT NOT NULL, is_paid INTEGER NOT NULL,
     UNIQUE (reference, sender)
   ) STRICT;
   CREATE INDEX memos_waiting ON memos (is_paid) WHERE is_paid = 0`,
]

export const memoSchema = z
  .string()
  .trim()
  .max(MAX_MEMO_CHARACTERS, `A memo has at most ${MAX_MEMO_CHARACTERS} characters.`)

const waitingRow = z.object({ id: z.number(), reference: z.string(), sender: z.string(), memo: z.string() })

export function memoIn(order: Order): string | undefined {
  return typeof order.terms?.memo === 'string' ? order.terms.memo : undefined
}

/** A payer's words about a payment. They travel over the channel once it has landed, and never on the chain. */
export class Memos {
  readonly #core: Core
  readonly #spending: Spending

  constructor(core: Core, channel: Channel, spending: Spending) {
    const { store, notices } = core
    const { direct } = spending.rail
    store.migrate('memos', MIGRATIONS)
    this.#core = core
    this.#spending = spending

    spending.journal.changed.on(({ state, order }) => {
      const memo = memoIn(order)
      if (state !== 'executed' || memo === undefined || !looksLikeAddress(order.recipient)) return
      const tag = direct.tagOf(order.action)
      if (tag) channel.send(parseAddress(order.recipient), FRAME, { tag, memo })
    })
    channel.handle(FRAME, z.object({ tag: direct.tagSchema, memo: memoSchema }), ({ from, body }) => {
      const reference = direct.referenceOf(body.tag)
      if (reference === undefined) return
      store.insert('memos', { reference, sender: from.address, memo: body.memo, is_paid: 0 }, 'ignore')
      this.#match('reference = ?', reference)
      const tooOld = 'SELECT rowid FROM memos WHERE is_paid = 0 ORDER BY rowid DESC LIMIT -1 OFFSET ?'
      store.run(`DELETE FROM memos WHERE rowid IN (${tooOld})`, MAX_WAITING_MEMOS)
    })
    notices.on(({ kind, data }) => {
      if (kind === 'income' && typeof data?.from === 'string') this.#match('sender = ?', data.from)
    })
  }

  /** What the payer of this income wrote. It is outside text. */
  of(reference: Reference, payer: string): string | undefined {
    const sql = 'SELECT memo FROM memos WHERE reference = ? AND sender = ?'
    return this.#core.store.value(textColumn, sql, reference, payer)
  }

  /** The owner hears of a memo only once our own wallet has seen the money, so that none can feign a payment. */
  #match(where: string, value: string): void {
    const { store, notices } = this.#core
    const { journal, wallets } = this.#spending
    const sql = `SELECT rowid AS id, * FROM memos WHERE is_paid = 0 AND ${where}`
    for (const { id, reference, sender, memo } of store.rows(waitingRow, sql, value)) {
      const amount = journal.incomeUnder(reference, LEZ.symbol)
      if (amount === undefined || store.has('SELECT 1 FROM memos WHERE reference = ? AND is_paid = 1', reference))
        continue
      store.run('UPDATE memos SET is_paid = 1 WHERE rowid = ?', id)
      const text = `With the ${wallets.show(amount, LEZ.symbol)} that it paid, ${sender} wrote: ${oneLine(JSON.stringify(memo))}`
      notices.emit({ kind: 'memo', text, data: { from: sender, amount: String(amount), memo, outside_text: true } })
    }
  }
}
