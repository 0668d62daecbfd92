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
import { artifactsSchema, type Content, historySchema, type TaskRecord } from './task-record.ts'
import { INDEXED_AT_ONCE, TaskSerials } from './task-serials.ts'
import { migrationsOf, type TableName } from './task-tables.ts'

/**
 * - `open`: something is still to happen. It is held in memory too.
 * - `free`: ended, and no money was asked for.
 * - `quoted`: ended unpaid. A late payment may come at any time, so only their number limits how long they are kept.
 * - `paid`: ended, and money moved. After 30 days it loses its content and becomes `archived`, which is kept for good.
 */
export type Standing = 'open' | 'free' | 'quoted' | 'paid'

/** How one side's tasks are stored. */
export interface StoredForm<Task> {
  schema: z.ZodType<Task>
  contentOf(task: Task): Partial<Content>
  withContent(task: Task, content: Content): Task
  standing(task: Task): Standing
}

interface Rules<Task, Line> extends StoredForm<Task> {
  logSchema: z.ZodType<Line>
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

const NO_CONTENT: Content = { history: [], artifacts: [] }

const numberColumn = z.number()
const logEndRow = z.object({ length: z.number(), bytes: z.number() })
const pageRow = z.object({ id: z.string(), position: z.string(), bytes: z.number() })
const contentRow = z.object({
  history: jsonColumn(historySchema).nullable(),
  artifacts: jsonColumn(artifactsSchema).nullable(),
})

/** A task that is in memory, because it is open or not written yet. `dueAtMs` is `wakeAtMs` in elapsed time. */
type Held<Task> = {
  task: Task
  serial: number
  standing: Standing
  historyBytes: number
  artifactBytes: number
  logBytes: number
  wakeAtMs: number | undefined
  dueAtMs: number
}

/** What the next commit writes. The content is JSON already, or null where the row has it. */
type Unwritten<Task> = { held: Held<Task>; history: string | null; artifacts: string | null }

const contentBytes = (held: Held<unknown> | undefined): number => (held ? held.historyBytes + held.artifactBytes : 0)
const amountsAsText = (_: string, value: unknown): unknown => (typeof value === 'bigint' ? String(value) : value)

/**
 * One side's tasks: a row each, with a log of what was streamed, a timer for the open ones, and retention. However
 * often a task changes, its row is written once in a commit, at the end.
 */
export class TaskTable<Task extends TaskRecord, Line extends Json> {
  readonly #core: Core
  readonly #table: TableName
  readonly #rules: Rules<Task, Line>
  readonly #serials: TaskSerials
  readonly #taskRow: z.ZodType<Task>
  readonly #lineColumn: z.ZodType<Line>
  readonly #saveSql: string
  readonly #saveContentSql: string
  readonly #findSql: string
  readonly #logEndSql: string
  readonly #timer: Timer
  readonly #open = new Map<string, Held<Task>>()
  readonly #openByPeer = new Map<string, number>()
  #unwritten = new Map<string, Unwritten<Task>>()
  #openBytes = 0
  #bytesSincePruning = 0

  constructor(core: Core, table: TableName, rules: Rules<Task, Line>) {
    const { store, background, retention } = core
    this.#core = core
    this.#table = table
    this.#rules = rules
    this.#taskRow = contentRow
      .extend({ record: jsonColumn(rules.schema) })
      .transform(({ record, history, artifacts }) =>
        rules.withContent(record, { history: history ?? [], artifacts: artifacts ?? [] }),
      )
    this.#lineColumn = jsonColumn(rules.logSchema)
    this.#saveSql = `INSERT INTO ${table} (serial, id, peer, context, state, standing, updated_at, bytes, record)
      VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
      state = excluded.state, standing = excluded.standing, updated_at = excluded.updated_at,
      bytes = excluded.bytes, record = excluded.record`
    this.#saveContentSql = `INSERT INTO ${table}_content (serial, history, artifacts) VALUES (?, ?, ?) ON CONFLICT DO UPDATE
      SET history = coalesce(excluded.history, history), artifacts = coalesce(excluded.artifacts, artifacts)`
    const joined = `FROM ${table} LEFT JOIN ${table}_content USING (serial)`
    this.#findSql = `SELECT record, history, artifacts ${joined} WHERE serial = ?`
    this.#logEndSql = `SELECT position + 1 AS length, bytes_so_far AS bytes FROM ${table}_log
      WHERE task = ? ORDER BY position DESC LIMIT 1`
    this.#timer = background.timer('task deadline', () => this.#wakeDue())
    store.migrate(table, migrationsOf(table))
    this.#serials = new TaskSerials(store, table)
    const openSql = `SELECT serial, coalesce(octet_length(history), 0) AS historyBytes,
      coalesce(octet_length(artifacts), 0) AS artifactBytes ${joined} WHERE standing = 'open'`
    const openRow = z.object({ serial: z.number(), historyBytes: z.number(), artifactBytes: z.number() })
    for (const row of store.rows(openRow, openSql)) {
      const task = store.row(this.#taskRow, this.#findSql, row.serial)
      if (!task) continue
      const logBytes = this.logEnd(task.id).bytes
      this.#setOpen(task.id, { task, ...row, standing: 'open', logBytes, wakeAtMs: undefined, dueAtMs: Infinity })
    }
    store.committing.on(() => {
      this.#write()
      this.#serials.indexIfAtLeast(INDEXED_AT_ONCE)
    })
    background.onStart(() => {
      for (const held of this.#open.values()) this.#schedule(held)
    })
    background.onStop(() => {
      this.#write()
      this.#serials.indexIfAtLeast(1)
    })
    retention.keep(KEEP_MS, (beforeMs) => this.#prune(beforeMs))
  }

  /** The size of the open tasks' content. */
  get openBytes(): number {
    return this.#openBytes
  }

  openCount(peer?: string): number {
    return peer === undefined ? this.#open.size : (this.#openByPeer.get(peer) ?? 0)
  }

  open(): Task[] {
    return [...this.#open.values()].map(({ task }) => task)
  }

  /** The table's name, for a query. It holds every change so far. */
  table(): TableName {
    this.#write()
    return this.#table
  }

  find(id: string): Task | undefined {
    const held = this.#held(id)
    if (held) return held.task
    const serial = this.#serials.find(id)
    return serial === undefined ? undefined : this.#core.store.row(this.#taskRow, this.#findSql, serial)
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
    const held = this.#held(id)
    if (held) return ROW_BYTES + contentBytes(held) + held.logBytes
    const serial = this.#serials.find(id)
    if (serial === undefined) return undefined
    return this.#core.store.value(numberColumn, `SELECT bytes FROM ${this.#table} WHERE serial = ?`, serial)
  }

  save(task: Task): void {
    const { id } = task
    const before = this.#held(id)
    const known = before?.serial ?? this.#serials.find(id)
    // A task that is read back from its row shares nothing with what is in memory, so all its content is written again.
    const was = before ? this.#rules.contentOf(before.task) : undefined
    const content = this.#rules.contentOf(task)
    const textIfChanged = (now: unknown[] | undefined, earlier: unknown[] | undefined): string | null =>
      now === undefined || now === earlier || (known === undefined && now.length === 0) ? null : JSON.stringify(now)
    const history = textIfChanged(content.history, was?.history)
    const artifacts = textIfChanged(content.artifacts, was?.artifacts)
    const held: Held<Task> = {
      task,
      serial: known ?? this.#serials.add(id),
      standing: this.#rules.standing(task),
      historyBytes: history?.length ?? before?.historyBytes ?? 0,
      artifactBytes: artifacts?.length ?? before?.artifactBytes ?? 0,
      logBytes: before?.logBytes ?? (known === undefined ? 0 : this.logEnd(id).bytes),
      wakeAtMs: before?.wakeAtMs,
      dueAtMs: before?.dueAtMs ?? Infinity,
    }
    const waiting = this.#unwritten.get(id)
    this.#replace(id, {
      held,
      history: history ?? waiting?.history ?? null,
      artifacts: artifacts ?? waiting?.artifacts ?? null,
    })
    this.#schedule(held)
    if (held.standing !== 'open') this.#bytesSincePruning += 2 * ROW_BYTES + contentBytes(held) + held.logBytes
    if (this.#bytesSincePruning > (this.#rules.freeBytes ?? Infinity) / 8) {
      this.#prune(this.#core.retention.now() - KEEP_MS)
    }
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
    const [where, values] = conditions(filter)
    const rows = this.#core.store.rows(
      pageRow,
      `SELECT id, bytes, updated_at || '-' || rowid AS position FROM ${this.table()}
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
    const [where, values] = conditions(filter)
    return this.#core.store.count(`SELECT count(*) FROM ${this.table()} WHERE ${where}`, ...values)
  }

  /** Drops a task as if it had never been. */
  forget(id: string): void {
    const serial = this.#held(id)?.serial ?? this.#serials.find(id) ?? null
    this.#replace(id, undefined)
    this.#core.store.run(`DELETE FROM ${this.#table} WHERE serial = ?`, serial)
  }

  #held(id: string): Held<Task> | undefined {
    return this.#open.get(id) ?? this.#unwritten.get(id)?.held
  }

  /** Like a write to the store, this is part of the open commit, and is undone with the work that it belongs to. */
  #replace(id: string, next: Unwritten<Task> | undefined): void {
    const { store } = this.#core
    const [open, unwritten] = [this.#open.get(id), this.#unwritten.get(id)]
    store.begin()
    this.#setOpen(id, next?.held.standing === 'open' ? next.held : undefined)
    this.#setUnwritten(id, next)
    store.onUndo(() => {
      this.#setOpen(id, open)
      this.#setUnwritten(id, unwritten)
      if (open) this.#arm(open.dueAtMs)
    })
  }

  #setUnwritten(id: string, unwritten: Unwritten<Task> | undefined): void {
    if (unwritten) this.#unwritten.set(id, unwritten)
    else this.#unwritten.delete(id)
  }

  #setOpen(id: string, held: Held<Task> | undefined): void {
    const before = this.#open.get(id)
    this.#openBytes += contentBytes(held) - contentBytes(before)
    if (held) this.#open.set(id, held)
    else this.#open.delete(id)
    const peer = (held ?? before)?.task.peer
    if (peer === undefined || (held && before)) return
    const count = this.openCount(peer) + (held ? 1 : -1)
    if (count > 0) this.#openByPeer.set(peer, count)
    else this.#openByPeer.delete(peer)
  }

  #write(): void {
    const { store } = this.#core
    const written = this.#unwritten
    if (written.size === 0) return
    this.#unwritten = new Map()
    store.onUndo(() => {
      this.#unwritten = written
    })
    for (const { held, history, artifacts } of written.values()) {
      const { task, serial, standing } = held
      const { id, peer, contextId, stage, updatedAtMs } = task
      const record = JSON.stringify(this.#rules.withContent(task, NO_CONTENT), amountsAsText)
      const bytes = ROW_BYTES + record.length + contentBytes(held) + held.logBytes
      store.run(
        this.#saveSql,
        serial,
        id,
        peer,
        contextId,
        stage.state,
        standing,
        Math.floor(updatedAtMs),
        bytes,
        record,
      )
      if (history !== null || artifacts !== null) store.run(this.#saveContentSql, serial, history, artifacts)
    }
  }

  #schedule(held: Held<Task>): void {
    const { clock } = this.#core
    const atMs = held.standing === 'open' ? this.#rules.wakeAtMs(held.task) : undefined
    if (atMs === held.wakeAtMs) return
    held.wakeAtMs = atMs
    held.dueAtMs = atMs === undefined ? Infinity : clock.elapsedMs() + atMs - clock.now()
    this.#arm(held.dueAtMs)
  }

  #arm(dueAtMs: number): void {
    if (dueAtMs < Infinity) this.#timer.setWithin(dueAtMs - this.#core.clock.elapsedMs())
  }

  #wakeDue(): void {
    const { clock, background } = this.#core
    let nextAtMs = Infinity
    for (const id of [...this.#open.keys()]) {
      const held = this.#open.get(id)
      // A timer counts in whole milliseconds.
      if (held && held.dueAtMs < clock.elapsedMs() + 1) {
        held.dueAtMs = Infinity
        void background.run('task deadline', () => this.#rules.wake(id))
      } else nextAtMs = Math.min(nextAtMs, held?.dueAtMs ?? Infinity)
    }
    this.#arm(nextAtMs)
  }

  #prune(oldMs: number): void {
    const { store } = this.#core
    const table = this.table()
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
    const where = 'standing = ? AND updated_at <= ?'
    store.run(`DELETE FROM ${table} WHERE ${where}`, 'free', Math.max(oldMs, overBudgetAtMs ?? 0))
    store.run(`DELETE FROM ${table} WHERE ${where}`, 'quoted', lastQuoteToGoAtMs ?? -1)
    const archiving = [
      `DELETE FROM ${table}_log WHERE task IN (SELECT id FROM ${table} WHERE ${where})`,
      `DELETE FROM ${table}_content WHERE serial IN (SELECT serial FROM ${table} WHERE ${where})`,
      `UPDATE ${table} SET standing = 'archived', bytes = ${ROW_BYTES}, record = json_set(record, '$.archived', json('true'))
       WHERE ${where}`,
    ]
    for (const sql of archiving) store.run(sql, 'paid', oldMs)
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
