import type { Id, Invoice } from '../logos/wallet/ids.ts'
import type { Core } from '../skills/core.ts'
import type { Store } from '../store/store.ts'
import type { Caller } from '../values/caller.ts'
import { isoTime } from '../values/clock.ts'
import { Emitter } from '../values/emitter.ts'
import type { ErrorCode } from '../values/errors.ts'
import type { JsonObject } from '../values/json.ts'
import type { Reply } from '../values/reply.ts'
import type { Postcondition } from './effects.ts'

/** What an entry does on the chain. Bytes are in hex. A stamp is a payment to our own keys. */
export type Action =
  | { kind: 'shielded' | 'stamp'; invoice: Invoice }
  | { kind: 'public'; account: Id }
  | { kind: 'call'; program: Id; accounts: Id[]; instruction: string; postcondition?: Postcondition }
  | { kind: 'deploy'; binary: string }

export type Ending = 'failed' | 'denied' | 'expired' | 'canceled'
export type State = 'held' | 'queued' | 'sending' | 'executed' | Ending

/** What allows a spend. A refund or a stamp is `exempt`: it does not count in the period. */
export type Basis = 'limits' | 'owner' | 'exempt'

/** The terms of a spend, which never change. */
export interface Order {
  key: string
  action: Action
  amount: bigint
  /** The most that its fees may come to. */
  maxFee?: bigint
  recipient: string
  purpose: string
  caller: Caller
  basis: Basis
  skill: string
  expiresAtMs?: number
  /** More for the owner to approve. */
  terms?: JsonObject
  /** More for the result. */
  result?: JsonObject
}

export type Entry = Order & {
  id: number
  state: State
  maxFee: bigint
  approvalId?: string
  /** How many times it was taken back and queued again. */
  round: number
  /** How many moves between our own accounts it has needed. */
  moves: number
  txHash?: Id
  failure?: { code: ErrorCode; message: string }
}

/** What really left the wallet. */
export type Cost = { amount: bigint; fee: bigint }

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

export const isPending = (state: State): state is 'queued' | 'sending' => state === 'queued' || state === 'sending'
export const isOpen = (state: State): boolean => state === 'held' || isPending(state)

/** Every movement of money, kept for good. A spend is written here before the wallet hears of it. */
export class Journal {
  readonly changed = new Emitter<Entry>()
  readonly #core: Core
  readonly #store: Store

  constructor(core: Core) {
    core.store.migrate('journal', MIGRATIONS)
    this.#core = core
    this.#store = core.store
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

  /** The spend whose turn it is. One that has begun is finished before any other begins. */
  next(): Entry | undefined {
    return this.#entry("state = 'sending'") ?? this.#entry("state = 'queued' AND not_before <= ?", this.#now())
  }

  /** The spends that are held or on their way. */
  openKeys(): string[] {
    const sql = "SELECT key FROM journal WHERE state IN ('held', 'queued', 'sending')"
    return this.#store.all<{ key: string }>(sql).map(({ key }) => key)
  }

  /** What the spends on their way may cost: in all, and of those that count in the period. */
  inFlight(): { count: number; all: bigint; counted: bigint } {
    const rows = this.#store.all<Row>("SELECT amount, fee, basis FROM journal WHERE state IN ('queued', 'sending')")
    const sum = (some: Row[]): bigint => some.reduce((total, row) => total + BigInt(row.amount) + BigInt(row.fee), 0n)
    return { count: rows.length, all: sum(rows), counted: sum(rows.filter(({ basis }) => basis !== 'exempt')) }
  }

  lastId(): number {
    return this.#store.get<{ id: number | null }>('SELECT max(id) AS id FROM journal')?.id ?? 0
  }

  hold({ key }: Entry, approvalId: string): void {
    this.#store.run("UPDATE journal SET state = 'held', approval_id = ? WHERE key = ?", approvalId, key)
    this.#announce(key)
  }

  approve({ key }: Entry): void {
    this.#store.run("UPDATE journal SET state = 'queued', basis = 'owner' WHERE key = ?", key)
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
    const sql = "UPDATE journal SET state = 'executed', amount = ?, fee = ?, tx_hash = ?, result = ? WHERE key = ?"
    this.#store.run(sql, amount, fee, txHash ?? null, JSON.stringify(receipt), key)
    const what =
      entry.action.kind === 'shielded' || entry.action.kind === 'public' ? `Paid ${amount} to` : `Spent ${amount} on`
    const text = `${what} ${recipient}${cost.fee > 0n ? `, and a fee of ${fee}` : ''}: ${purpose}.`
    this.#core.notices.emit({ kind: 'spend', text, data: { amount, fee, recipient, purpose, tx_hash: txHash } })
    this.#announce(key)
  }

  /** `cost` is what a transaction that was included, and failed, took all the same. */
  end(entry: Entry, state: Ending, failure: { code: ErrorCode; message: string }, cost?: Cost): void {
    const { key, recipient } = entry
    const sql = 'UPDATE journal SET state = ?, failure = ?, amount = ?, fee = ? WHERE key = ?'
    const amount = String(cost?.amount ?? entry.amount)
    this.#store.run(sql, state, JSON.stringify(failure), amount, String(cost?.fee ?? 0n), key)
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

/** The answer for an entry that has ended. */
export function replyFor({ failure, result = {} }: Entry): Reply {
  return failure ? { ok: false, code: failure.code, error: failure.message } : { ok: true, result }
}
