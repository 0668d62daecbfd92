import type Database from 'better-sqlite3-multiple-ciphers'
import * as z from 'zod'
import type { Clock } from '../async/clock.ts'
import { Emitter } from '../async/emitter.ts'
import { AgentError, messageOf } from '../values/errors.ts'
import { safeParse } from '../values/schemas.ts'
import { codeOf, damagedDatabase, isDamage, openDatabase, unwritableDatabase } from './database.ts'
import type { Encryption } from './encryption.ts'
import { jsonColumn, textColumn } from './rows.ts'
import { leaveSeal } from './seal.ts'

export type SqlValue = string | number | bigint | Uint8Array | null
type Parameters = SqlValue[] | [Record<string, SqlValue>]
type Changes = { changes: number; lastInsertRowid: number | bigint }

/** One small JSON value under a name. */
export interface Cell<Value> {
  get(): Value | undefined
  set(value: Value | undefined): void
}

const NOTHING_PENDING = Promise.resolve()
const CELL_SQL = 'SELECT value FROM cells WHERE name = ?'
const numberColumn = z.number()

function firstColumn(row: unknown): unknown {
  return Object.values(row ?? {})[0]
}

/**
 * A home's database, with group commit.
 *
 * Writes are synchronous and visible at once. They join one open transaction, which commits when the event loop
 * next comes round. So writes with no `await` between them reach the disk together or not at all, and nothing that
 * depends on a write may leave the process before `await durable()`.
 *
 * A failed commit leaves memory ahead of the disk. After that, or after meeting a damaged page, the store refuses all
 * further work and emits `failed`.
 */
export class Store {
  /** Emitted shortly before each commit: work that a listener starts is part of it, if it waits only on promises. */
  readonly closing = new Emitter<void>()
  /** Emitted just before each commit. Writes by a listener are part of that commit. */
  readonly committing = new Emitter<void>()
  readonly failed = new Emitter<AgentError>()
  readonly #database: Database.Database
  readonly #clock: Clock
  readonly #statements = new Map<string, Database.Statement>()
  readonly #cellTexts = new Map<string, string | undefined>()
  readonly #undos: (() => void)[] = []
  /** How many calls of `atomically` are under way, and how many of the outer ones have a savepoint. */
  #depth = 0
  #savepoints = 0
  #batch: PromiseWithResolvers<void> | undefined
  #ended: AgentError | undefined

  /** `path` may be `:memory:`. */
  constructor(path: string, clock: Clock, encryption?: Encryption) {
    this.#database = openDatabase(path, encryption)
    this.#clock = clock
  }

  /** Applies the steps that this home has not had yet. A released step never changes; add a new one. */
  migrate(component: string, steps: readonly string[]): void {
    const applied = this.count('SELECT applied FROM migrations WHERE component = ?', component)
    if (applied >= steps.length) return
    this.atomically(() => {
      this.insert('migrations', { component, applied: steps.length }, 'replace')
      for (const step of steps.slice(applied)) this.#database.exec(step)
      this.#cellTexts.clear()
    })
  }

  /** The first row that the query finds. Like every read, it fails as `damaged` if that does not fit the schema. */
  row<Row>(schema: z.ZodType<Row>, sql: string, ...parameters: Parameters): Row | undefined {
    const found = this.#read(() => this.#query(sql).get(...parameters))
    return found === undefined ? undefined : this.#check(schema, found, sql)
  }

  rows<Row>(schema: z.ZodType<Row>, sql: string, ...parameters: Parameters): Row[] {
    return this.#read(() => this.#query(sql).all(...parameters)).map((found) => this.#check(schema, found, sql))
  }

  /** The first column of the first row. NULL, as `min` gives for no rows, is the same as no row. */
  value<Value>(schema: z.ZodType<Value>, sql: string, ...parameters: Parameters): Value | undefined {
    const found = firstColumn(this.#read(() => this.#query(sql).get(...parameters)))
    return found === undefined || found === null ? undefined : this.#check(schema, found, sql)
  }

  /** The first column of every row. */
  values<Value>(schema: z.ZodType<Value>, sql: string, ...parameters: Parameters): Value[] {
    const found = this.#read(() => this.#query(sql).all(...parameters))
    return found.map((row) => this.#check(schema, firstColumn(row), sql))
  }

  /** For a query that gives one number, such as a count or a sum. No row, or NULL, is 0. */
  count(sql: string, ...parameters: Parameters): number {
    return this.value(numberColumn, sql, ...parameters) ?? 0
  }

  /** Whether the query finds a row. */
  has(sql: string, ...parameters: Parameters): boolean {
    return this.#read(() => this.#query(sql).get(...parameters)) !== undefined
  }

  /** Adds a row, whose fields name its columns. The table and the field names must be our own text, never a caller's. */
  insert(table: string, row: Record<string, SqlValue>, onConflict: 'abort' | 'replace' | 'ignore' = 'abort'): Changes {
    const columns = Object.keys(row).map((column) => `"${column}"`)
    const placeholders = columns.map(() => '?')
    return this.run(
      `INSERT OR ${onConflict} INTO ${table} (${columns}) VALUES (${placeholders})`,
      ...Object.values(row),
    )
  }

  run(sql: string, ...parameters: Parameters): Changes {
    this.#beforeWrite()
    return this.#execute(sql, parameters)
  }

  /** Opens a commit, for a write that a listener of `committing` will make. */
  begin(): void {
    if (this.#batch) return
    this.#prepare('BEGIN').run()
    this.#batch = Promise.withResolvers()
    // A failure is reported through `failed`, whether or not anyone waits for this batch.
    this.#batch.promise.catch(() => {})
    this.#clock.soon(() => this.#batch && this.closing.emit())
    this.#clock.soon(() => this.#commit())
  }

  /** Runs synchronous `work`, and undoes its writes if it throws. */
  atomically<T>(work: () => T): T {
    if (this.#ended) throw this.#ended
    const depth = ++this.#depth
    const undosBefore = this.#undos.length
    try {
      return work()
    } catch (error) {
      if (this.#savepoints === depth) this.#execute('ROLLBACK TO work', [])
      this.#cellTexts.clear()
      for (const undo of this.#undos.splice(undosBefore).reverse()) undo()
      throw error
    } finally {
      if (--this.#depth === 0) this.#undos.length = 0
      if (this.#savepoints === depth) {
        this.#savepoints--
        this.#execute('RELEASE work', [])
      }
    }
  }

  /** For a change in memory that must go if the `atomically` around it fails. The last one added runs first. */
  onUndo(undo: () => void): void {
    if (this.#depth > 0) this.#undos.push(undo)
  }

  /** Resolves once every write so far is on the disk. */
  durable(): Promise<void> {
    if (this.#ended) return Promise.reject(this.#ended)
    return this.#batch?.promise ?? NOTHING_PENDING
  }

  /** Cells are read from memory, so nothing else may write to their table. */
  cell<Value>(name: string, schema: z.ZodType<Value>): Cell<Value> {
    const column = jsonColumn(schema)
    return {
      get: () => {
        if (this.#ended) throw this.#ended
        if (!this.#cellTexts.has(name)) this.#cellTexts.set(name, this.value(textColumn, CELL_SQL, name))
        const text = this.#cellTexts.get(name)
        return text === undefined ? undefined : this.#check(column, text, CELL_SQL)
      },
      set: (value) => {
        const text = value === undefined ? undefined : JSON.stringify(value)
        if (text === undefined) this.run('DELETE FROM cells WHERE name = ?', name)
        else this.run('INSERT OR REPLACE INTO cells (name, value) VALUES (?, ?)', name, text)
        this.#cellTexts.set(name, text)
      },
    }
  }

  /** Writes a consistent copy of the database to a new file, which is encrypted if the database is. */
  snapshot(path: string): void {
    this.#commit()
    this.#read(() => this.#prepare('VACUUM INTO ?').run(path))
  }

  close(): void {
    this.#commit()
    if (this.#ended) return
    this.abandon()
    leaveSeal(this.#database.name)
  }

  /** Closes without committing, which is what a crash does. */
  abandon(reason = new AgentError('not_running', 'The agent has stopped.')): void {
    if (this.#ended) return
    this.#ended = reason
    this.#batch?.reject(reason)
    this.#batch = undefined
    this.#database.close()
  }

  #read<T>(work: () => T): T {
    try {
      return work()
    } catch (error) {
      throw isDamage(error) ? this.#fail(error) : error
    }
  }

  /** The error names the query and the field, and never the stored value, which may be private. */
  #check<Value>(schema: z.ZodType<Value>, found: unknown, sql: string): Value {
    const checked = safeParse(schema, found)
    if (checked.success) return checked.data
    const field = checked.error.issues[0]?.path.join('.') || 'value'
    throw damagedDatabase(this.#database.name, `"${sql.slice(0, 80)}" found an unexpected ${field}`)
  }

  #prepare(sql: string): Database.Statement {
    if (this.#ended) throw this.#ended
    let statement = this.#statements.get(sql)
    if (!statement) {
      statement = this.#database.prepare(sql)
      this.#statements.set(sql, statement)
    }
    return statement
  }

  /** A savepoint is made only once there is a write to undo. */
  #beforeWrite(): void {
    this.begin()
    for (; this.#savepoints < this.#depth; this.#savepoints++) this.#execute('SAVEPOINT work', [])
  }

  /** Inside `atomically`, a query may be a write with `RETURNING`. */
  #query(sql: string): Database.Statement {
    const statement = this.#prepare(sql)
    if (this.#depth > 0 && !statement.readonly) this.#beforeWrite()
    return statement
  }

  #execute(sql: string, parameters: Parameters): Changes {
    const statement = this.#prepare(sql)
    try {
      return statement.run(...parameters)
    } catch (error) {
      // A full disk or an I/O error can roll back the whole transaction, other callers' writes included.
      const refusedByRule = /CONSTRAINT|TOOBIG/.test(codeOf(error))
      const misused = error instanceof TypeError || error instanceof RangeError
      throw refusedByRule || misused ? error : this.#fail(error)
    }
  }

  #commit(): void {
    const batch = this.#batch
    if (!batch) return
    try {
      this.committing.emit()
      this.#prepare('COMMIT').run()
    } catch (error) {
      this.#fail(error)
      return
    }
    this.#batch = undefined
    batch.resolve()
  }

  #fail(cause: unknown): AgentError {
    if (this.#ended) return this.#ended
    const path = this.#database.name
    const error = isDamage(cause) ? damagedDatabase(path, messageOf(cause)) : unwritableDatabase(path, cause)
    this.abandon(error)
    this.failed.emit(error)
    return error
  }
}
