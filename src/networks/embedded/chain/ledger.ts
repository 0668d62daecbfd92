import { randomUUID } from 'node:crypto'
import { mkdirSync } from 'node:fs'
import { join } from 'node:path'
import Database from 'better-sqlite3-multiple-ciphers'
import { fromHex, type Id, littleEndian, sha256, ZERO_ID } from '../../logos/wallet/ids.ts'

/** `owner` is the program that an account belongs to on LEZ v0.2, where the all-zero id means unclaimed. */
export type Account = { balance: bigint; nonce: bigint; owner: Id; data: Record<Id, string> }
export type Note = { id: Id; npk: string; balance: bigint; nonce: bigint; owner: Id }

const SCHEMA = `
  CREATE TABLE IF NOT EXISTS blocks (height INTEGER PRIMARY KEY, raw BLOB NOT NULL);
  CREATE TABLE IF NOT EXISTS transactions (hash TEXT PRIMARY KEY, height INTEGER NOT NULL, wire BLOB NOT NULL);
  CREATE TABLE IF NOT EXISTS nullifiers (nullifier TEXT PRIMARY KEY);
  CREATE TABLE IF NOT EXISTS accounts (id TEXT PRIMARY KEY, account TEXT NOT NULL);
  CREATE TABLE IF NOT EXISTS programs (id TEXT PRIMARY KEY);
  CREATE TABLE IF NOT EXISTS notes (npk TEXT NOT NULL, height INTEGER NOT NULL, note TEXT NOT NULL);
  CREATE INDEX IF NOT EXISTS notes_by_key ON notes (npk, height);
  CREATE TABLE IF NOT EXISTS mempool (due_at INTEGER NOT NULL, entry TEXT NOT NULL)`

const SIGNATURE_BYTES = 64
const FULL_BLOCK = 20
/** The status with which a block of LEZ v0.4 ends. */
const PENDING = Buffer.alloc(1)

const TABLES = ['blocks', 'transactions', 'nullifiers', 'accounts', 'programs', 'notes', 'mempool']

/** JSON in which a `bigint` survives. */
export function encode(value: unknown): string {
  return JSON.stringify(value, (_, item: unknown) => (typeof item === 'bigint' ? { bigint: String(item) } : item))
}

export function decode<Value>(text: string): Value {
  return JSON.parse(text, (_, item: { bigint?: string } | null) => (item?.bigint ? BigInt(item.bigint) : item))
}

/** The simulated chain's state, in a database that processes share. Nothing in it is really hidden. */
export class Ledger {
  readonly #database: Database.Database
  readonly #statements = new Map<string, Database.Statement>()

  constructor(dir: string | undefined) {
    if (dir) mkdirSync(dir, { recursive: true, mode: 0o700 })
    this.#database = new Database(dir ? join(dir, 'chain.db') : ':memory:', { timeout: 10_000 })
    this.#database.pragma('journal_mode = WAL')
    this.#database.exec(SCHEMA)
  }

  /** Runs `work` with every other process locked out, and undoes it if it throws. It nests. */
  exclusively<Result>(work: () => Result): Result {
    return this.#database.transaction(work).immediate()
  }

  height(): number {
    return this.#value<number>('SELECT max(height) FROM blocks') ?? 0
  }

  block(height: number): Buffer | undefined {
    return this.#value('SELECT raw FROM blocks WHERE height = ?', height)
  }

  /** The time of the latest block. */
  timeMs(): number {
    return Number(this.block(this.height())?.readBigUInt64LE(72) ?? 0)
  }

  /** How long the blocks from `first` to `last` are in base64. */
  encodedBytes(first: number, last: number): number {
    const sql = 'SELECT sum(length(raw) + 2) * 4 / 3 FROM blocks WHERE height BETWEEN ? AND ?'
    return this.#value<number>(sql, first, last) ?? 0
  }

  /** Only a block of LEZ v0.4 has `receipts`, one for each transaction. */
  addBlock(timeMs: number, transactions: ReadonlyMap<Id, Buffer>, receipts?: Buffer[]): void {
    const height = this.height() + 1
    const previous = this.block(height - 1)
    const time = littleEndian(BigInt(Math.max(timeMs, Number(previous?.readBigUInt64LE(72) ?? 0))), 8)
    const previousHash = previous?.subarray(40, 72) ?? fromHex(ZERO_ID)
    // A real block leaves transactions waiting only if it is full, and always has one of the chain's own for the clock.
    const count = this.hasDue(Number.MAX_SAFE_INTEGER) ? FULL_BLOCK : transactions.size + 1
    const counted = (length: number, items: Iterable<Buffer>): Buffer[] => [littleEndian(BigInt(length), 4), ...items]
    const body = Buffer.concat(
      receipts
        ? [...counted(receipts.length, transactions.values()), ...counted(receipts.length, receipts), PENDING]
        : [Buffer.alloc(SIGNATURE_BYTES), ...counted(count, transactions.values())],
    )
    const hash = fromHex(sha256(previous ? previousHash : randomUUID(), time, body))
    const raw = Buffer.concat([littleEndian(BigInt(height), 8), previousHash, hash, time, body])
    this.#run('INSERT INTO blocks (height, raw) VALUES (?, ?)', height, raw)
    for (const [id, wire] of transactions)
      this.#run('INSERT INTO transactions (hash, height, wire) VALUES (?, ?, ?)', id, height, wire)
  }

  transaction(hash: Id): { wire: Buffer; height: number } | undefined {
    const sql = 'SELECT wire, height FROM transactions WHERE hash = ?'
    return this.#prepare(sql).get(hash) as { wire: Buffer; height: number } | undefined
  }

  /** Whether the nullifier was new. */
  publish(nullifier: Id): boolean {
    return this.#run('INSERT OR IGNORE INTO nullifiers (nullifier) VALUES (?)', nullifier) > 0
  }

  account(id: Id): Account {
    const stored = this.#value<string>('SELECT account FROM accounts WHERE id = ?', id)
    return stored ? decode(stored) : { balance: 0n, nonce: 0n, owner: ZERO_ID, data: {} }
  }

  hasAccount(id: Id): boolean {
    return this.#value('SELECT 1 FROM accounts WHERE id = ?', id) !== undefined
  }

  putAccount(id: Id, account: Account): void {
    this.#run('INSERT OR REPLACE INTO accounts (id, account) VALUES (?, ?)', id, encode(account))
  }

  hasProgram(id: Id): boolean {
    return this.#value('SELECT 1 FROM programs WHERE id = ?', id) !== undefined
  }

  /** Whether the program was new. */
  addProgram(id: Id): boolean {
    return this.#run('INSERT OR IGNORE INTO programs (id) VALUES (?)', id) > 0
  }

  /** Adds a state of the note to the block that is being built. */
  putNote(note: Note): void {
    this.#run('INSERT INTO notes (npk, height, note) VALUES (?, ?, ?)', note.npk, this.height() + 1, encode(note))
  }

  /** The states of a key's notes in the blocks after `after` up to `upTo`, oldest first. */
  notes(npk: string, after: number, upTo: number): Note[] {
    const sql = 'SELECT note FROM notes WHERE npk = ? AND height > ? AND height <= ? ORDER BY height, rowid'
    return (this.#prepare(sql).pluck().all(npk, after, upTo) as string[]).map((note) => decode(note))
  }

  enqueue(dueAtMs: number, entry: string): void {
    this.#run('INSERT INTO mempool (due_at, entry) VALUES (?, ?)', dueAtMs, entry)
  }

  hasDue(nowMs: number): boolean {
    return this.#value('SELECT 1 FROM mempool WHERE due_at <= ?', nowMs) !== undefined
  }

  takeDue(nowMs: number): string[] {
    const due = this.#prepare('SELECT entry FROM mempool WHERE due_at <= ? ORDER BY due_at, rowid').pluck().all(nowMs)
    this.#run('DELETE FROM mempool WHERE due_at <= ?', nowMs)
    return due as string[]
  }

  wipe(): void {
    for (const table of TABLES) this.#run(`DELETE FROM ${table}`)
  }

  close(): void {
    this.#database.close()
  }

  #value<Value>(sql: string, ...parameters: unknown[]): Value | undefined {
    return this.#prepare(sql)
      .pluck()
      .get(...parameters) as Value | undefined
  }

  #run(sql: string, ...parameters: unknown[]): number {
    return this.#prepare(sql).run(...parameters).changes
  }

  #prepare(sql: string): Database.Statement {
    const statement = this.#statements.get(sql) ?? this.#database.prepare(sql)
    this.#statements.set(sql, statement)
    return statement
  }
}
