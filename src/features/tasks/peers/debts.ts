import * as z from 'zod'
import { storedAmount, textColumn } from '../../../base/store/rows.ts'
import type { Store } from '../../../base/store/store.ts'
import { changeOf, costOf, failureIn, type Purchase } from '../buying/purchase.ts'
import { ASSET } from '../protocol/payment-extension.ts'
import { type Sale, unearnedOf } from '../selling/sale.ts'

/** `us` if the other side has money of ours that it has not earned, and `them` the other way round. */
export type Debt = { peer: string; owedTo: 'us' | 'them'; asset: string; amount: bigint }

const MIGRATIONS = [
  `CREATE TABLE peer_debts (
     key TEXT PRIMARY KEY, peer TEXT NOT NULL, owedTo TEXT NOT NULL, asset TEXT NOT NULL, amount TEXT NOT NULL
   ) STRICT;
   CREATE INDEX peer_debts_by_peer ON peer_debts (peer, owedTo);
   CREATE INDEX peer_debts_by_side ON peer_debts (owedTo);
   INSERT INTO peer_debts SELECT 'purchase:' || id, peer, 'us', 'LEZ', record ->> '$.payment.amount' FROM a2a_hired
   WHERE record ->> '$.refund.state' IN ('owed', 'overdue') AND record ->> '$.payment.amount' IS NOT NULL`,
]

const debtRow = z.object({ peer: z.string(), owedTo: z.enum(['us', 'them']), asset: z.string(), amount: storedAmount })

/** What other agents and this one owe each other. Each debt has a key, under which its cause sets and clears it. */
export class Debts {
  readonly #store: Store

  constructor(store: Store) {
    this.#store = store
    store.migrate('peer_debts', MIGRATIONS)
  }

  set(key: string, debt: Debt | undefined): void {
    if (debt) this.#store.insert('peer_debts', { ...debt, key, amount: String(debt.amount) }, 'replace')
    else this.#store.run('DELETE FROM peer_debts WHERE key = ?', key)
  }

  keysIn(asset: string): string[] {
    return this.#store.values(textColumn, 'SELECT key FROM peer_debts WHERE asset = ?', asset)
  }

  /** The ids of the tasks for which a seller has most lately come to owe us. */
  latestPurchases(most: number): string[] {
    const sql = "SELECT key FROM peer_debts WHERE owedTo = 'us' AND key LIKE 'purchase:%' ORDER BY rowid DESC LIMIT ?"
    return this.#store.values(textColumn, sql, most).map((key) => key.slice('purchase:'.length))
  }

  /** The sum in each asset, with one peer or with all. */
  totals(owedTo: Debt['owedTo'], peer?: string): Map<string, bigint> {
    const debts =
      peer === undefined
        ? this.#store.rows(debtRow, 'SELECT * FROM peer_debts WHERE owedTo = ?', owedTo)
        : this.#store.rows(debtRow, 'SELECT * FROM peer_debts WHERE peer = ? AND owedTo = ?', peer, owedTo)
    const totals = new Map<string, bigint>()
    for (const { asset, amount } of debts) totals.set(asset, (totals.get(asset) ?? 0n) + amount)
    return totals
  }
}

/** A seller owes what we paid from the moment that we no longer wait for its work, until all of it is back. */
export function debtOfPurchase(task: Purchase): Debt | undefined {
  if (task.refund.state === 'void') return undefined
  const isUnearned = task.stage.name === 'canceling' || failureIn(task) !== undefined
  // The change from a metered task follows every such task, so it is a debt only once it is late.
  const lateChange = task.refund.state === 'overdue' ? changeOf(task) : 0n
  const amount = isUnearned && task.payment.state === 'executed' ? costOf(task) : lateChange
  return amount > 0n ? { peer: task.peer, owedTo: 'us', asset: task.asset ?? ASSET, amount } : undefined
}

export function debtOfSale({ peer, payment, asset = ASSET }: Sale): Debt | undefined {
  return payment.state === 'owed' ? { peer, owedTo: 'them', asset, amount: unearnedOf(payment) } : undefined
}
