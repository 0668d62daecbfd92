import * as z from 'zod'
import type { Clock } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import { storedAmount, textColumn } from '../../base/store/rows.ts'
import type { Store } from '../../base/store/store.ts'
import { atLeastZero, Tally } from '../../base/store/tally.ts'
import { LEZ } from '../../base/values/amount.ts'
import type { Reference } from '../../networks/rail.ts'
import { type Entry, type EntryEvent, isPending, nextEntry, type Status } from './entry.ts'
import { changingColumns, entryRow, MIGRATIONS } from './journal-rows.ts'
import { costsOf, type Order, storedOrder } from './order.ts'

/** Money that came or went with no order of ours behind it. */
export type Observation = {
  direction: 'in' | 'out'
  amount: bigint
  asset: string
  /** The rail's own asset. */
  feeAsset: string
  party?: string
  purpose: string
  reference?: Reference
}

/** The spends on their way that take an asset: how many, how many are exempt, their cost, and what of that counts in the period. */
export type InFlight = { count: number; exempt: number; all: bigint; counted: bigint }

export function tallyName(name: string, asset: string): string {
  return asset === LEZ.symbol ? `spending.${name}` : `spending.${name}.${asset}`
}

/** Every movement of money, kept for good. A spend is written here before the rail hears of it. */
export class Journal {
  /** Emitted when a spend is added, held, approved or ended, but not for each step of one that is on its way. */
  readonly changed = new Emitter<Entry>()
  readonly #store: Store
  readonly #clock: Clock
  readonly #inFlight = new Map<string, Record<keyof InFlight, Tally>>()

  constructor(store: Store, clock: Clock) {
    store.migrate('journal', MIGRATIONS)
    this.#store = store
    this.#clock = clock
  }

  /** With an `approvalId` the spend is held, and otherwise it is queued. */
  add(order: Order, reference: Reference | undefined, approvalId: string | undefined): Entry {
    const status: Status = approvalId ? { state: 'held', approvalId } : { state: 'queued', notBeforeMs: 0 }
    const entry: Entry = { ...status, id: this.lastId() + 1, order, round: 0, moves: 0 }
    this.#store.insert('journal', {
      id: entry.id,
      direction: 'out',
      key: order.key,
      order: storedOrder(order),
      asset: order.asset,
      fee_asset: order.feeAsset,
      party: order.recipient,
      purpose: order.purpose,
      created_at: this.#now(),
      note: reference ?? null,
      ...changingColumns(entry),
    })
    if (isPending(entry)) this.#reserve(order, 1n)
    this.changed.emit(entry)
    return entry
  }

  /** The only way in which a spend changes. Its reservation is taken or freed in the same commit. */
  apply(key: string, event: EntryEvent): void {
    const before = this.get(key)
    const after = nextEntry(before, event)
    const columns = changingColumns(after)
    const assignments = Object.keys(columns).map((column) => `${column} = ?`)
    this.#store.run(`UPDATE journal SET ${assignments} WHERE key = ?`, ...Object.values(columns), key)
    if (isPending(before) && isPending(after)) return
    if (isPending(before)) this.#reserve(before.order, -1n)
    if (isPending(after)) this.#reserve(after.order, 1n)
    this.changed.emit(after)
  }

  observe(
    { direction, amount, asset, feeAsset, party, purpose, reference }: Observation,
    state: 'executed' | 'on_tab' = 'executed',
  ): void {
    this.#store.insert('journal', {
      direction,
      state,
      amount: String(amount),
      asset,
      fee_asset: feeAsset,
      party: party ?? null,
      purpose,
      created_at: this.#now(),
      note: reference ?? null,
    })
  }

  /**
   * Takes up to `amount` off the lines for money that left unrecorded, newest first, because a spend has turned out to
   * be that money. Returns the part for which there was no such line.
   */
  explainLoss(amount: bigint, asset: string): bigint {
    let left = amount
    const sql = `SELECT id, amount FROM journal
      WHERE state = 'executed' AND direction = 'out' AND key IS NULL AND party IS NULL AND asset = ? ORDER BY id DESC`
    for (const loss of this.#store.rows(z.object({ id: z.number(), amount: storedAmount }), sql, asset)) {
      if (left === 0n) break
      const unexplained = atLeastZero(loss.amount - left)
      left -= loss.amount - unexplained
      if (unexplained === 0n) this.#store.run('DELETE FROM journal WHERE id = ?', loss.id)
      else this.#store.run('UPDATE journal SET amount = ? WHERE id = ?', String(unexplained), loss.id)
    }
    return left
  }

  /** Names the agent that sent some income, in place of nothing or of the account that a public chain shows. */
  attribute(reference: Reference, sender: string): void {
    const sql =
      "UPDATE journal SET party = ? WHERE note = ? AND direction = 'in' AND ifnull(party, '') NOT GLOB 'logos1*'"
    this.#store.run(sql, sender, reference)
  }

  /** What was seen to arrive under the reference. */
  incomeUnder(reference: Reference, asset: string): bigint | undefined {
    const sql = "SELECT amount FROM journal WHERE note = ? AND direction = 'in' AND asset = ?"
    return this.#store.value(storedAmount, sql, reference, asset)
  }

  find(key: string): Entry | undefined {
    return this.#first('key = ?', key)
  }

  /** For a key that is known to be there. */
  get(key: string): Entry {
    const entry = this.find(key)
    if (entry) return entry
    throw new Error('The journal has no spend under that key.')
  }

  heldBy(approvalId: string): Entry | undefined {
    return this.#first("approval_id = ? AND state = 'held'", approvalId)
  }

  /** Whether a spend that has not failed uses this reference. */
  pays(reference: Reference): boolean {
    return this.#store.has("SELECT 1 FROM journal WHERE note = ? AND direction = 'out' AND failure IS NULL", reference)
  }

  /**
   * The spend whose turn it is on a rail. One that has begun is finished before any other begins, unless it is
   * `outstanding`. Strangers can cause refunds and stamps, so those come last.
   */
  next(feeAsset: string, outstanding: readonly string[] = []): Entry | undefined {
    const begun = "state = 'sending' AND fee_asset = ? AND key NOT IN (SELECT value FROM json_each(?))"
    const due = "state = 'queued' AND fee_asset = ? AND not_before <= ?"
    return (
      this.#first(begun, feeAsset, JSON.stringify(outstanding)) ??
      this.#first(`${due} AND basis != 'exempt'`, feeAsset, this.#now()) ??
      this.#first(due, feeAsset, this.#now())
    )
  }

  /** The first refunds and spends of the owner's that are on their way and due. */
  urgent(feeAsset: string): Entry[] {
    const where = "state IN ('queued', 'sending') AND fee_asset = ? AND not_before <= ? AND basis != 'limits'"
    return this.#store.rows(
      entryRow,
      `SELECT * FROM journal WHERE ${where} ORDER BY id LIMIT 20`,
      feeAsset,
      this.#now(),
    )
  }

  /** The queued spends for one recipient that are due. */
  dueFor(recipient: string): Entry[] {
    const sql = "SELECT * FROM journal WHERE state = 'queued' AND +party = ? AND not_before <= ? ORDER BY id"
    return this.#store.rows(entryRow, sql, recipient, this.#now())
  }

  /** What has left unrecorded, and has not turned out to be a spend since. */
  unexplainedLoss(asset: string): bigint {
    const sql = "SELECT amount FROM journal WHERE direction = 'out' AND key IS NULL AND party IS NULL AND asset = ?"
    return this.#store.values(storedAmount, sql, asset).reduce((sum, amount) => sum + amount, 0n)
  }

  /** The spends that are held or on their way. */
  openKeys(): string[] {
    return this.#store.values(textColumn, "SELECT key FROM journal WHERE state IN ('held', 'queued', 'sending')")
  }

  inFlight(asset = LEZ.symbol): InFlight {
    const { count, exempt, all, counted } = this.#talliesOf(asset)
    return { count: Number(count.get()), exempt: Number(exempt.get()), all: all.get(), counted: counted.get() }
  }

  lastId(): number {
    return this.#store.count('SELECT max(id) FROM journal')
  }

  #reserve(order: Order, sign: bigint): void {
    for (const [asset, cost] of costsOf(order)) {
      const { count, all, exempt, counted } = this.#talliesOf(asset)
      count.add(sign)
      all.add(sign * cost)
      if (order.allowedBy === 'exempt') exempt.add(sign)
      else counted.add(sign * cost)
    }
  }

  #talliesOf(asset: string): Record<keyof InFlight, Tally> {
    const known = this.#inFlight.get(asset)
    if (known) return known
    const tally = (name: string): Tally => new Tally(this.#store, tallyName(`in_flight.${name}`, asset))
    const tallies = { count: tally('count'), exempt: tally('exempt'), all: tally('all'), counted: tally('counted') }
    this.#inFlight.set(asset, tallies)
    return tallies
  }

  #first(where: string, ...parameters: (string | number)[]): Entry | undefined {
    return this.#store.row(entryRow, `SELECT * FROM journal WHERE ${where} ORDER BY id LIMIT 1`, ...parameters)
  }

  #now(): number {
    return Math.floor(this.#clock.now())
  }
}
