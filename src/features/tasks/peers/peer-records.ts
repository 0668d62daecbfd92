import * as z from 'zod'
import { isoTime } from '../../../base/async/clock.ts'
import type { Emitter } from '../../../base/async/emitter.ts'
import type { Address } from '../../../base/values/address.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Purchase } from '../buying/purchase.ts'
import type { Directory } from '../discovery/directory.ts'
import type { Sale } from '../selling/sale.ts'
import type { Change } from '../state-machine.ts'
import { type Debt, Debts, debtOfPurchase, debtOfSale } from './debts.ts'
import { countsOfPurchase, countsOfSale, fellSilent } from './outcomes.ts'
import { Tallies, type Tally } from './tallies.ts'

/** A good record has this many paid tasks completed, and at most one failure for each `TASKS_FOR_A_FAILURE`. */
const PAID_TASKS_FOR_TRUST = 3
const TASKS_FOR_A_FAILURE = 4

export function peerRecordSchema() {
  const side = z.object({
    completed: z.number(),
    paid: z.number(),
    failed: z.number(),
    canceled: z.number(),
    refunded: z.number(),
    average_ms: z.number().optional(),
    last_at: z.string(),
  })
  const byAsset = z.record(z.string(), z.string()).optional()
  return z.object({
    address: z.string(),
    as_seller: side.optional(),
    as_buyer: side.optional(),
    owes_us: byAsset,
    we_owe: byAsset,
    gone_since: z.string().optional(),
  })
}
export type PeerRecord = z.infer<ReturnType<typeof peerRecordSchema>>

type Parts = { core: Core; directory: Directory; purchases: Emitter<Change<Purchase>>; sales: Emitter<Change<Sale>> }

/** This agent's own experience of every seller and buyer. It is told to nobody else, and nobody else adds to it. */
export class PeerRecords {
  readonly debts: Debts
  readonly tallies: Tallies
  readonly #directory: Directory

  constructor({ core, directory, purchases, sales }: Parts) {
    this.debts = new Debts(core.store)
    this.tallies = new Tallies(core)
    this.#directory = directory
    purchases.on(({ before, task }) => {
      this.tallies.change(task.peer, 'seller', countsOfPurchase(before), countsOfPurchase(task))
      this.#changeDebt(`purchase:${task.id}`, debtOfPurchase(before), debtOfPurchase(task))
      if (fellSilent(before, task)) this.tallies.noteSilent(task.peer)
    })
    sales.on(({ before, task }) => {
      this.tallies.change(task.peer, 'buyer', countsOfSale(before), countsOfSale(task))
      this.#changeDebt(`sale:${task.id}`, debtOfSale(before), debtOfSale(task))
    })
  }

  find(address: string): PeerRecord | undefined {
    const seller = this.tallies.find(address, 'seller')
    const goneAtMs = this.#goneAtMs(seller)
    const known = {
      as_seller: describeSide(seller),
      as_buyer: describeSide(this.tallies.find(address, 'buyer')),
      owes_us: describeTotals(this.debts.totals('us', address)),
      we_owe: describeTotals(this.debts.totals('them', address)),
      gone_since: goneAtMs === undefined ? undefined : isoTime(goneAtMs),
    }
    return Object.values(known).some(Boolean) ? { address, ...known } : undefined
  }

  /** Why the agent does not choose this seller by itself, if it does not. */
  reasonToPassOver(seller: string): 'owes' | 'gone' | undefined {
    if (this.debts.totals('us', seller).size > 0) return 'owes'
    return this.#goneAtMs(this.tallies.find(seller, 'seller')) === undefined ? undefined : 'gone'
  }

  /** Whether the agent may pay this seller ahead by itself. Free tasks earn no trust. */
  hasGoodRecord(seller: string): boolean {
    const tally = this.tallies.find(seller, 'seller')
    if (!tally || this.reasonToPassOver(seller)) return false
    return tally.paid >= PAID_TASKS_FOR_TRUST && tally.failed * TASKS_FOR_A_FAILURE <= tally.completed
  }

  /** A seller is gone from when it leaves a request unanswered until it announces itself again. */
  #goneAtMs(seller: Tally | undefined): number | undefined {
    if (!seller?.silent_at) return undefined
    const heardAtMs = this.#directory.known(seller.peer as Address)?.heardAtMs ?? 0
    return heardAtMs > seller.silent_at ? undefined : seller.silent_at
  }

  #changeDebt(key: string, before: Debt | undefined, after: Debt | undefined): void {
    if (before?.amount !== after?.amount) this.debts.set(key, after)
  }
}

function describeSide(tally: Tally | undefined): PeerRecord['as_seller'] {
  if (!tally) return undefined
  const { completed, paid, failed, canceled, refunded } = tally
  const average_ms = completed > 0 ? Math.round(tally.total_ms / completed) : undefined
  return { completed, paid, failed, canceled, refunded, average_ms, last_at: isoTime(tally.last_at) }
}

function describeTotals(totals: Map<string, bigint>): Record<string, string> | undefined {
  return totals.size > 0 ? Object.fromEntries([...totals].map(([asset, sum]) => [asset, String(sum)])) : undefined
}
