import { isoTime } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import type { Store } from '../../base/store/store.ts'
import type { ErrorCode } from '../../base/values/errors.ts'
import type { JsonObject } from '../../base/values/json.ts'
import type { Id } from '../../networks/logos/wallet/ids.ts'
import type { Core } from '../gate/core.ts'
import {
  type Basis,
  type Cost,
  type Ending,
  type Entry,
  isOpen,
  isPending,
  type Order,
  replyFor,
  type State,
} from './entry.ts'
import { Tally } from './tally.ts'

const MIGRATIONS = [
  `CREATE TABLE journal (
     id INTEGER PRIMARY KEY, direction TEXT NOT NULL, state TEXT NOT NULL, amount TEXT NOT NULL,
     fee TEXT NOT NULL DEFAULT '0', party TEXT, purpose TEXT NOT NULL, created_at INTEGER NOT NULL, tx_hash TEXT,
     note TEXT, key TEXT UNIQUE, basis TEXT, approval_id TEXT UNIQUE, not_before INTEGER NOT NULL DEFAULT 0,
     round INTEGER NOT NULL DEFAULT 0, moves INTEGER NOT NULL DEFAULT 0, failure TEXT, result TEXT, "order" TEXT
   ) STRICT;
   CREATE INDEX journal_by_state ON journal (state);
   CREATE INDEX journal_by_note ON journal (note) WHERE note IS NOT NULL`,
]

type Line = {
  id: number
  direction: 'in' | 'out'
  state: State
  amount: string
  fee: string
  party: string | null
  purpose: string
  created_at: number
  tx_hash: string | null
  approval_id: string | null
  failure: string | null
}
type Row = Line & { basis: Basis; round: number; moves: number; result: string | null; order: string }

/** Every movement of money, kept for good. A spend is written here before the wallet hears of it. */
export class Journal {
  readonly changed = new Emitter<Entry>()
  readonly #core: Core
  readonly #store: Store
  readonly #inFlight: Record<'count' | 'exempt' | 'all' | 'counted', Tally>

  constructor(core: Core) {
    core.store.migrate('journal', MIGRATIONS)
    this.#core = core
    this.#store = core.store
    const tally = (name: string): Tally => new Tally(core.store, `spending.in_flight.${name}`)
    this.#inFlight = { count: tally('count'), exempt: tally('exempt'), all: tally('all'), counted: tally('counted') }
  }

  /** `note` is the note that it creates, if any. */
  add(order: Order, note: Id | undefined, approvalId: string | undefined): Entry {
    const { key, amount, maxFee = 0n, recipient, purpose, basis } = order
    this.#store.run(
      `INSERT INTO journal (direction, state, amount, fee, party, purpose, created_at, note, key, basis, approval_id, "order")
       VALUES ('out', ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)`,
      ...[approvalId ? 'held' : 'queued', String(amount), String(maxFee), recipient, purpose, this.#now()],
      ...[note ?? null, key, basis, approvalId ?? null],
      JSON.stringify({ ...order, amount: String(amount), maxFee: String(maxFee) }),
    )
    this.#reserve(key, 1n)
    return this.#announce(key)
  }

  /** Records money that the chain shows to have come or gone, with no order of ours behind it. */
  observe(direction: 'in' | 'out', amount: bigint, about: { party?: string; purpose: string; note?: Id }): void {
    const { party = null, purpose, note = null } = about
    this.#store.run(
      "INSERT INTO journal (direction, state, amount, party, purpose, created_at, note) VALUES (?, 'executed', ?, ?, ?, ?, ?)",
      ...[direction, String(amount), party, purpose, this.#now(), note],
    )
    const text =
      direction === 'in' ? `Received ${amount}${party ? ` from ${party}` : ''}: ${purpose}.` : `${amount} ${purpose}.`
    const data = { amount: String(amount), from: party ?? undefined, purpose }
    this.#core.notices.emit({ kind: direction === 'in' ? 'income' : 'spend', text, data })
  }

  /** Names the sender of income that had none. */
  attribute(note: Id, sender: string): void {
    this.#store.run("UPDATE journal SET party = ? WHERE note = ? AND direction = 'in' AND party IS NULL", sender, note)
  }

  find(key: string): Entry | undefined {
    return this.#entry('key = ?', key)
  }

  heldBy(approvalId: string): Entry | undefined {
    return this.#entry("approval_id = ? AND state = 'held'", approvalId)
  }

  /** Whether a spend that has not failed creates this note. */
  pays(note: Id): boolean {
    const sql = "SELECT 1 FROM journal WHERE note = ? AND direction = 'out' AND failure IS NULL"
    return this.#store.get(sql, note) !== undefined
  }

  /**
   * The spend whose turn it is. One that has begun is finished before any other begins. Strangers can cause refunds and
   * stamps, so those come last.
   */
  next(): Entry | undefined {
    const due = "state = 'queued' AND not_before <= ?"
    return (
      this.#entry("state = 'sending'") ??
      this.#entry(`${due} AND basis != 'exempt'`, this.#now()) ??
      this.#entry(due, this.#now())
    )
  }

  /** The spends that are held or on their way. */
  openKeys(): string[] {
    const sql = "SELECT key FROM journal WHERE state IN ('held', 'queued', 'sending')"
    return this.#store.all<{ key: string }>(sql).map(({ key }) => key)
  }

  /** The spends on their way: how many, how many are exempt, their cost, and the cost that counts in the period. */
  inFlight(): { count: number; exempt: number; all: bigint; counted: bigint } {
    const { count, exempt, all, counted } = this.#inFlight
    return { count: Number(count.get()), exempt: Number(exempt.get()), all: all.get(), counted: counted.get() }
  }

  lastId(): number {
    return this.#store.get<{ id: number | null }>('SELECT max(id) AS id FROM journal')?.id ?? 0
  }

  hold({ key }: Entry, approvalId: string): void {
    this.#update(key, "state = 'held', approval_id = ?", approvalId)
    this.#announce(key)
  }

  approve({ key }: Entry): void {
    this.#update(key, "state = 'queued', basis = 'owner'")
    this.#announce(key)
  }

  begin({ key }: Entry): void {
    this.#store.run("UPDATE journal SET state = 'sending' WHERE key = ?", key)
  }

  countMove({ key }: Entry): void {
    this.#store.run('UPDATE journal SET moves = moves + 1 WHERE key = ?', key)
  }

  requeue({ key }: Entry, delayMs: number): void {
    const sql = "UPDATE journal SET state = 'queued', round = round + 1, not_before = ? WHERE key = ?"
    this.#store.run(sql, this.#now() + delayMs, key)
  }

  execute(entry: Entry, cost: Cost, txHash: Id | undefined, result: JsonObject = {}): void {
    const { key, recipient, purpose } = entry
    const [amount, fee] = [String(cost.amount), String(cost.fee)]
    const receipt = {
      status: 'executed',
      amount,
      fee,
      to: recipient,
      recipient,
      tx_hash: txHash,
      ...entry.result,
      ...result,
    }
    const changes = "state = 'executed', amount = ?, fee = ?, tx_hash = ?, result = ?"
    this.#update(key, changes, amount, fee, txHash ?? null, JSON.stringify(receipt))
    const what =
      entry.action.kind === 'shielded' || entry.action.kind === 'public' ? `Paid ${amount} to` : `Spent ${amount} on`
    const text = `${what} ${recipient}${cost.fee > 0n ? `, and a fee of ${fee}` : ''}: ${purpose}.`
    this.#core.notices.emit({ kind: 'spend', text, data: { amount, fee, recipient, purpose, tx_hash: txHash } })
    this.#announce(key)
  }

  /** `cost` is what a transaction that was included, and failed, took all the same. */
  end(entry: Entry, state: Ending, failure: { code: ErrorCode; message: string }, cost?: Cost): void {
    const { key, recipient } = entry
    const [amount, fee] = [String(cost?.amount ?? entry.amount), String(cost?.fee ?? 0n)]
    this.#update(key, 'state = ?, failure = ?, amount = ?, fee = ?', state, JSON.stringify(failure), amount, fee)
    if (state === 'failed') {
      const text = `A spend of ${entry.amount} for ${recipient} failed. ${failure.message}`
      this.#core.notices.emit({ kind: 'spend_failed', text, data: { amount: String(entry.amount), recipient } })
    }
    this.#announce(key)
  }

  /** Newest first. */
  page(limit: number, before = Number.MAX_SAFE_INTEGER): JsonObject[] {
    const columns = 'id, direction, state, amount, fee, party, purpose, created_at, tx_hash, approval_id, failure'
    const lines = this.#store.all<Line>(
      `SELECT ${columns} FROM journal WHERE id < ? ORDER BY id DESC LIMIT ?`,
      before,
      limit,
    )
    return lines.map((line) => ({
      id: line.id,
      direction: line.direction,
      state: line.state,
      amount: line.amount,
      fee: line.fee,
      [line.direction === 'in' ? 'from' : 'to']: line.party,
      purpose: line.purpose,
      time: isoTime(line.created_at),
      tx_hash: line.tx_hash ?? undefined,
      approval_id: line.approval_id ?? undefined,
      error: line.failure === null ? undefined : JSON.parse(line.failure).message,
    }))
  }

  /** Makes a change that may put the entry on its way, or end that. */
  #update(key: string, changes: string, ...values: (string | null)[]): void {
    this.#reserve(key, -1n)
    this.#store.run(`UPDATE journal SET ${changes} WHERE key = ?`, ...values, key)
    this.#reserve(key, 1n)
  }

  #reserve(key: string, sign: bigint): void {
    const row = this.#store.get<Row>('SELECT state, amount, fee, basis FROM journal WHERE key = ?', key)
    if (!row || !isPending(row.state)) return
    const cost = sign * (BigInt(row.amount) + BigInt(row.fee))
    this.#inFlight.count.add(sign)
    this.#inFlight.all.add(cost)
    if (row.basis === 'exempt') this.#inFlight.exempt.add(sign)
    if (row.basis !== 'exempt') this.#inFlight.counted.add(cost)
  }

  #announce(key: string): Entry {
    const entry = this.find(key) as Entry
    if (!isOpen(entry.state)) {
      this.#core.counters.add(`spends_${entry.state}`)
      if (entry.approvalId) this.#core.jobs.finish(entry.approvalId, entry.skill, replyFor(entry))
    }
    this.changed.emit(entry)
    return entry
  }

  #entry(where: string, ...parameters: (string | number)[]): Entry | undefined {
    const row = this.#store.get<Row>(`SELECT * FROM journal WHERE ${where} ORDER BY id LIMIT 1`, ...parameters)
    if (!row) return undefined
    const order = JSON.parse(row.order)
    return {
      ...order,
      ...{ id: row.id, state: row.state, basis: row.basis, round: row.round, moves: row.moves },
      amount: BigInt(order.amount),
      maxFee: BigInt(order.maxFee),
      approvalId: row.approval_id ?? undefined,
      txHash: row.tx_hash ?? undefined,
      failure: row.failure === null ? undefined : JSON.parse(row.failure),
      result: row.result === null ? order.result : JSON.parse(row.result),
    }
  }

  #now(): number {
    return Math.floor(this.#core.clock.now())
  }
}
