import * as z from 'zod'
import { DAY_MS } from '../../base/async/clock.ts'
import type { Timer } from '../../base/async/timer.ts'
import { jsonColumn } from '../../base/store/rows.ts'
import type { SqlValue } from '../../base/store/store.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Json } from '../../base/values/json.ts'
import type { Core } from '../../core/gate/core.ts'
import { MAX_PAYLOAD_BYTES } from '../../core/gate/gate.ts'
import { MAX_CHUNKS, STATES, type State } from './protocol/wire.ts'
import type { TaskRecord } from './task-record.ts'

/**
 * - `open`: something is still to happen. It is held in memory too.
 * - `free`: ended, and no money was asked for.
 * - `quoted`: ended unpaid. A late payment may come at any time, so only their number limits how long they are kept.
 * - `paid`: ended, and money moved. After 30 days it loses its content and becomes `archived`, which is kept for good.
 */
export type Standing = 'open' | 'free' | 'quoted' | 'paid'

interface Rules<Task, Line> {
  /** Reads the JSON that `store` gives. */
  schema: z.ZodType<Task>
  store(task: Task): unknown
  logSchema: z.ZodType<Line>
  standing(task: Task): Standing
  /** When `wake` is due for an open task. */
  wakeAtMs(task: Task): number | undefined
  wake(id: string): void
  /** How many streams of the largest size a task's log has room for. */
  logScale: number
  /** Past this many bytes, the oldest `free` tasks go early. */
  freeBytes?: number
}

export type TaskFilter = { peer?: string; contextId?: string; state?: State; sinceMs?: number }

const KEEP_MS = 30 * DAY_MS
export const MAX_ENDED_QUOTES = 10_000
/** About what a row's indexes and columns take, so that many small rows count too. */
const ROW_BYTES = 512

const migrations = (table: string): string[] => [
  `CREATE TABLE ${table} (
     id TEXT NOT NULL UNIQUE, peer TEXT NOT NULL, context TEXT NOT NULL, state TEXT NOT NULL, standing TEXT NOT NULL,
     updated_at INTEGER NOT NULL, bytes INTEGER NOT NULL, record TEXT NOT NULL
   ) STRICT;
   CREATE INDEX ${table}_by_peer ON ${table} (peer, updated_at);
   CREATE INDEX ${table}_by_state ON ${table} (state, updated_at);
   CREATE INDEX ${table}_by_standing ON ${table} (standing, updated_at, bytes);
   CREATE TABLE ${table}_log (
     task TEXT NOT NULL, position INTEGER NOT NULL, bytes_so_far INTEGER NOT NULL, entry TEXT NOT NULL,
     PRIMARY KEY (task, position)
   ) STRICT`,
]

const numberColumn = z.number()
const logEndRow = z.object({ length: z.number(), bytes: z.number() })
const pageRow = z.object({ id: z.string(), position: z.string(), bytes: z.number() })

type Open<Task> = { task: Task; bytes: number; logBytes: number; wakeAtMs?: number; timer?: Timer }

/** One side's tasks: a row each, with a log of what was streamed, a timer for each open one, and retention. */
export class TaskTable<Task extends TaskRecord, Line extends Json> {
  readonly #core: Core
  readonly #table: string
  readonly #rules: Rules<Task, Line>
  readonly #recordColumn: z.ZodType<Task>
  readonly #lineColumn: z.ZodType<Line>
  readonly #saveSql: string
  readonly #findSql: string
  readonly #bytesSql: string
  readonly #logEndSql: string
  readonly #open = new Map<string, Open<Task>>()
  readonly #openByPeer = new Map<string, number>()
  readonly #unsaved = new Map<string, Task>()
  #openBytes = 0
  #bytesSincePruning = 0

  constructor(core: Core, table: 'a2a_served' | 'a2a_hired', rules: Rules<Task, Line>) {
    this.#core = core
    this.#table = table
    this.#rules = rules
    this.#recordColumn = jsonColumn(rules.schema)
    this.#lineColumn = jsonColumn(rules.logSchema)
    this.#saveSql = `INSERT INTO ${table} (id, peer, context, state, standing, updated_at, bytes, record)
      VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET
      state = excluded.state, standing = excluded.standing, updated_at = excluded.updated_at,
      bytes = excluded.bytes, record = excluded.record`
    this.#findSql = `SELECT record FROM ${table} WHERE id = ?`
    this.#bytesSql = `SELECT bytes FROM ${table} WHERE id = ?`
    this.#logEndSql = `SELECT position + 1 AS length, bytes_so_far AS bytes FROM ${table}_log
      WHERE task = ? ORDER BY position DESC LIMIT 1`
    core.store.migrate(table, migrations(table))
    const openRow = z.object({ record: this.#recordColumn, size: z.number() })
    const openSql = `SELECT record, length(record) AS size FROM ${table} WHERE standing = 'open'`
    for (const { record, size } of core.store.rows(openRow, openSql)) {
      this.#hold(record, size).logBytes = this.logEnd(record.id).bytes
    }
    core.store.committing.on(() => this.#flush())
    core.background.onStart(() => {
      for (const open of this.#open.values()) this.#schedule(open)
    })
    core.retention.keep(KEEP_MS, (beforeMs) => this.#prune(beforeMs))
  }

  get openBytes(): number {
    return this.#openBytes
  }

  openCount(peer?: string): number {
    return peer === undefined ? this.#open.size : (this.#openByPeer.get(peer) ?? 0)
  }

  open(): Task[] {
    return [...this.#open.values()].map(({ task }) => task)
  }

  find(id: string): Task | undefined {
    return this.#open.get(id)?.task ?? this.#core.store.value(this.#recordColumn, this.#findSql, id)
  }

  /** What has become of a task that was read earlier. */
  latest(task: Task): Task {
    return this.find(task.id) ?? task
  }

  isOpen(id: string): boolean {
    return this.#open.has(id)
  }

  /** The size of a task and its log, found without reading them. */
  bytesOf(id: string): number | undefined {
    const open = this.#open.get(id)
    if (open) return open.bytes + open.logBytes
    return this.#core.store.value(numberColumn, this.#bytesSql, id)
  }

  /** Saves an open task just before the commit that is under way, so one that ends sooner is written only once. */
  saveWithCommit(task: Task): void {
    this.#hold(task, this.#open.get(task.id)?.bytes ?? 0)
    this.#unsaved.set(task.id, task)
  }

  save(task: Task): void {
    const { id, peer, contextId, updatedAtMs } = task
    const { state } = task.stage
    this.#unsaved.delete(id)
    const standing = this.#rules.standing(task)
    const record = JSON.stringify(this.#rules.store(task))
    const bytes = ROW_BYTES + record.length + (this.#open.get(id)?.logBytes ?? 0)
    this.#core.store.run(this.#saveSql, id, peer, contextId, state, standing, Math.floor(updatedAtMs), bytes, record)
    if (standing === 'open') {
      this.#schedule(this.#hold(task, record.length))
      return
    }
    this.#release(id)
    this.#bytesSincePruning += bytes
    if (this.#bytesSincePruning > (this.#rules.freeBytes ?? Infinity) / 8)
      this.#prune(this.#core.retention.now() - KEEP_MS)
  }

  /** How many lines the task's log has, and their size. */
  logEnd(id: string): { length: number; bytes: number } {
    return this.#core.store.row(logEndRow, this.#logEndSql, id) ?? { length: 0, bytes: 0 }
  }

  /** Returns the first line's position, from 0. Throws `limit_exceeded`, and adds none, unless all of them fit. */
  append(id: string, lines: Line[]): number {
    const end = this.logEnd(id)
    let { bytes } = end
    const rows = lines.map((line, index) => {
      const text = JSON.stringify(line)
      bytes += Buffer.byteLength(text) + 1
      return { task: id, position: end.length + index, bytes_so_far: bytes, entry: text }
    })
    const { logScale } = this.#rules
    if (end.length + lines.length > MAX_CHUNKS * logScale || bytes > MAX_PAYLOAD_BYTES * logScale) {
      throw new AgentError('limit_exceeded', `The stream is over the limit of ${MAX_CHUNKS} chunks or 64 MiB.`)
    }
    for (const row of rows) this.#core.store.insert(`${this.#table}_log`, row)
    const open = this.#open.get(id)
    if (open) open.logBytes = bytes
    return end.length
  }

  log(id: string, from = 0): Line[] {
    const sql = `SELECT entry FROM ${this.#table}_log WHERE task = ? AND position >= ? ORDER BY position`
    return this.#core.store.values(this.#lineColumn, sql, id, from)
  }

  clearLog(id: string): void {
    this.#core.store.run(`DELETE FROM ${this.#table}_log WHERE task = ?`, id)
  }

  /** Last changed first. `cursor` is the `next` of the page before. A page ends early once it is large. */
  page(filter: TaskFilter, size: number, cursor?: string): { tasks: Task[]; next?: string } {
    const [, atMs = Number.MAX_SAFE_INTEGER, row = 0] = cursor ? (/^(\d{1,15})-(\d{1,15})$/.exec(cursor) ?? []) : []
    if (cursor && row === 0) throw new AgentError('invalid_argument', 'That page token is not one that a list gave.')
    this.#flush()
    const [where, values] = conditions(filter)
    const rows = this.#core.store.rows(
      pageRow,
      `SELECT id, bytes, updated_at || '-' || rowid AS position FROM ${this.#table}
       WHERE ${where} AND (updated_at, rowid) < (?, ?) ORDER BY updated_at DESC, rowid DESC LIMIT ?`,
      ...values,
      Number(atMs),
      Number(row),
      size + 1,
    )
    let bytes = 0
    const kept = rows.filter((found, index) => {
      bytes += found.bytes
      return index === 0 || (index < size && bytes < MAX_PAYLOAD_BYTES / 4)
    })
    const next = kept.length < rows.length ? kept.at(-1)?.position : undefined
    return { tasks: kept.flatMap(({ id }) => this.find(id) ?? []), next }
  }

  count(filter: TaskFilter): number {
    this.#flush()
    const [where, values] = conditions(filter)
    return this.#core.store.count(`SELECT count(*) FROM ${this.#table} WHERE ${where}`, ...values)
  }

  /** Drops a task as if it had never been. */
  forget(id: string): void {
    this.#unsaved.delete(id)
    this.#release(id)
    this.#core.store.run(`DELETE FROM ${this.#table} WHERE id = ?`, id)
  }

  #flush(): void {
    for (const task of this.#unsaved.values()) this.save(task)
  }

  #hold(task: Task, bytes: number): Open<Task> {
    let open = this.#open.get(task.id)
    if (!open) {
      open = { task, bytes: 0, logBytes: 0 }
      this.#open.set(task.id, open)
      this.#openByPeer.set(task.peer, this.openCount(task.peer) + 1)
    }
    this.#openBytes += bytes - open.bytes
    open.task = task
    open.bytes = bytes
    return open
  }

  #release(id: string): void {
    const open = this.#open.get(id)
    if (!open) return
    const { peer } = open.task
    open.timer?.clear()
    this.#open.delete(id)
    this.#openBytes -= open.bytes
    if (this.openCount(peer) > 1) this.#openByPeer.set(peer, this.openCount(peer) - 1)
    else this.#openByPeer.delete(peer)
  }

  #schedule(open: Open<Task>): void {
    const { background, clock } = this.#core
    const atMs = this.#rules.wakeAtMs(open.task)
    if (atMs === open.wakeAtMs) return
    open.wakeAtMs = atMs
    open.timer ??= background.timer('task deadline', () => this.#rules.wake(open.task.id))
    if (atMs === undefined) open.timer.clear()
    else open.timer.set(atMs - clock.now())
  }

  #prune(oldMs: number): void {
    const { store } = this.#core
    const table = this.#table
    this.#bytesSincePruning = 0
    const overBudgetAtMs = store.value(
      numberColumn,
      `SELECT at FROM (SELECT updated_at AS at, sum(bytes) OVER (ORDER BY updated_at DESC ROWS UNBOUNDED PRECEDING) AS total
       FROM ${table} WHERE standing = 'free' AND :budget IS NOT NULL) WHERE total > :budget LIMIT 1`,
      { budget: this.#rules.freeBytes ?? null },
    )
    const lastQuoteToGoAtMs = store.value(
      numberColumn,
      `SELECT updated_at FROM ${table} WHERE standing = 'quoted' ORDER BY updated_at DESC LIMIT 1 OFFSET ?`,
      MAX_ENDED_QUOTES,
    )
    const due = { free: Math.max(oldMs, overBudgetAtMs ?? 0), quoted: lastQuoteToGoAtMs ?? -1, paid: oldMs }
    const where = 'standing = ? AND updated_at <= ?'
    const archive = `UPDATE ${table} SET standing = 'archived', bytes = ${ROW_BYTES},
      record = json_set(record, '$.history', json('[]'), '$.artifacts', json('[]'), '$.archived', json('true'))`
    for (const [standing, atMs] of Object.entries(due)) {
      store.run(`DELETE FROM ${table}_log WHERE task IN (SELECT id FROM ${table} WHERE ${where})`, standing, atMs)
      store.run(`${standing === 'paid' ? archive : `DELETE FROM ${table}`} WHERE ${where}`, standing, atMs)
    }
  }
}

function conditions({ peer, contextId, state, sinceMs }: TaskFilter): [string, SqlValue[]] {
  const all = { 'peer = ?': peer, 'context = ?': contextId, 'state = ?': state, 'updated_at >= ?': sinceMs ?? 0 }
  const given = Object.entries(all).filter((pair): pair is [string, string | number] => pair[1] !== undefined)
  const clauses = given.map(([condition]) => condition)
  // Naming every state lets the index by state serve a list of all tasks too.
  if (peer === undefined && state === undefined) clauses.push(`state IN ('${STATES.join("', '")}')`)
  return [clauses.join(' AND '), given.map(([, value]) => value)]
}
