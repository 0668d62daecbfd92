import * as z from 'zod'
import type { Clock } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import { storedAmount, textColumn } from '../../base/store/rows.ts'
import type { Store } from '../../base/store/store.ts'
import { atLeastZero, Tally } from '../../base/store/tally.ts'
import type { Reference } from '../../networks/rail.ts'
import { type Entry, type EntryEvent, isPending, nextEntry, type Status } from './entry.ts'
import { changingColumns, entryRow, HISTORY_COLUMNS, type HistoryLine, historyRow, MIGRATIONS } from './journal-rows.ts'
import { maxCostOf, type Order, storedOrder } from './order.ts'

/** Money that came or went with no order of ours behind it. */
export type Observation = {
  direction: 'in' | 'out'
  amount: bigint
  party?: string
  purpose: string
  reference?: Reference
}

/** The spends on their way: how many, how many are exempt, their cost, and the cost that counts in the period. */
export type InFlight = { count: number; exempt: number; all: bigint; counted: bigint }

/** Every movement of money, kept for good. A spend is written here before the rail hears of it. */
export class Journal {
  /** Emitted when a spend is added, held, approved or ended, but not for each step of one that is on its way. */
  readonly changed = new Emitter<Entry>()
  readonly #store: Store
  readonly #clock: Clock
  readonly #inFlight: Record<keyof InFlight, Tally>

  constructor(store: Store, clock: Clock) {
    store.migrate('journal', MIGRATIONS)
    this.#store = store
    this.#clock = clock
    const tally = (name: string): Tally => new Tally(store, `spending.in_flight.${name}`)
    this.#inFlight = { count: tally('count'), exempt: tally('exempt'), all: tally('all'), counted: tally('counted') }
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

  observe({ direction, amount, party, purpose, reference }: Observation): void {
    this.#store.insert('journal', {
      direction,
      state: 'executed',
      amount: String(amount),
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
  explainLoss(amount: bigint): bigint {
    let left = amount
    const sql = "SELECT id, amount FROM journal WHERE direction = 'out' AND key IS NULL ORDER BY id DESC"
    for (const loss of this.#store.rows(z.object({ id: z.number(), amount: storedAmount }), sql)) {
      if (left === 0n) break
      const unexplained = atLeastZero(loss.amount - left)
      left -= loss.amount - unexplained
      if (unexplained === 0n) this.#store.run('DELETE FROM journal WHERE id = ?', loss.id)
      else this.#store.run('UPDATE journal SET amount = ? WHERE id = ?', String(unexplained), loss.id)
    }
    return left
  }

  /** Names the sender of income that had none. */
  attribute(reference: Reference, sender: string): void {
    const sql = "UPDATE journal SET party = ? WHERE note = ? AND direction = 'in' AND party IS NULL"
    this.#store.run(sql, sender, reference)
  }

  /** What was seen to arrive under the reference. */
  incomeUnder(reference: Reference): bigint | undefined {
    return this.#store.value(storedAmount, "SELECT amount FROM journal WHERE note = ? AND direction = 'in'", reference)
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
   * The spend whose turn it is. One that has begun is finished before any other begins. Strangers can cause refunds and
   * stamps, so those come last.
   */
  next(): Entry | undefined {
    const due = "state = 'queued' AND not_before <= ?"
    return (
      this.#first("state = 'sending'") ??
      this.#first(`${due} AND basis != 'exempt'`, this.#now()) ??
      this.#first(due, this.#now())
    )
  }

  /** The spends that are held or on their way. */
  openKeys(): string[] {
    return this.#store.values(textColumn, "SELECT key FROM journal WHERE state IN ('held', 'queued', 'sending')")
  }

  inFlight(): InFlight {
    const { count, exempt, all, counted } = this.#inFlight
    return { count: Number(count.get()), exempt: Number(exempt.get()), all: all.get(), counted: counted.get() }
  }

  lastId(): number {
    return this.#store.count('SELECT max(id) FROM journal')
  }

  /** Newest first. */
  page(limit: number, before = Number.MAX_SAFE_INTEGER): HistoryLine[] {
    const sql = `SELECT ${HISTORY_COLUMNS} FROM journal WHERE id < ? ORDER BY id DESC LIMIT ?`
    return this.#store.rows(historyRow, sql, before, limit)
  }

  #reserve(order: Order, sign: bigint): void {
    const cost = sign * maxCostOf(order)
    this.#inFlight.count.add(sign)
    this.#inFlight.all.add(cost)
    if (order.allowedBy === 'exempt') this.#inFlight.exempt.add(sign)
    if (order.allowedBy !== 'exempt') this.#inFlight.counted.add(cost)
  }

  #first(where: string, ...parameters: (string | number)[]): Entry | undefined {
    return this.#store.row(entryRow, `SELECT * FROM journal WHERE ${where} ORDER BY id LIMIT 1`, ...parameters)
  }

  #now(): number {
    return Math.floor(this.#clock.now())
  }
}
