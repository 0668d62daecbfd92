import * as z from 'zod'
import { SECOND_MS } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import { jsonColumn, textColumn } from '../../base/store/rows.ts'
import type { Store } from '../../base/store/store.ts'
import { AgentError } from '../../base/values/errors.ts'
import { type EventWatcher, eventWatcherSchema, type Routine, type RoutineKind, routineSchema } from './routine.ts'
import type { EventKind } from './trigger.ts'

export const MAX_ROUTINES = 100
const MAX_QUEUED_EVENTS = 1000
const EVENTS_PER_RUN = 20

const MIGRATIONS = [
  // `next_at` is null while a routine's turn is open, which is what keeps its runs from overlapping.
  `CREATE TABLE routines (id TEXT PRIMARY KEY, tainted INTEGER NOT NULL, next_at INTEGER, routine TEXT NOT NULL) STRICT;
   CREATE INDEX routines_by_time ON routines (next_at)`,
  // A watcher of events is due only while it has some here.
  'CREATE TABLE routine_events (serial INTEGER PRIMARY KEY, routine TEXT NOT NULL, text TEXT NOT NULL) STRICT',
]

const routineColumn = jsonColumn(routineSchema)
const dueRow = z.object({ id: z.string(), next_at: z.number() })

const eventWatcherColumn = jsonColumn(eventWatcherSchema)

/** The stored schedules and watchers, each with the time at which it is next due. */
export class RoutineTable {
  readonly saved = new Emitter<void>()
  readonly #store: Store

  constructor(store: Store) {
    this.#store = store
    store.migrate('routines', MIGRATIONS)
  }

  find(id: string): Routine | undefined {
    return this.#store.value(routineColumn, 'SELECT routine FROM routines WHERE id = ?', id)
  }

  /** Whether the routine has not been removed or replaced. Ask after every wait. */
  isCurrent(routine: Routine): boolean {
    return this.find(routine.id)?.madeBy === routine.madeBy
  }

  list<Listed>(kind: RoutineKind, schema: z.ZodType<Listed>): { routine: Listed; next_at: number | null }[] {
    const row = z.object({ routine: jsonColumn(schema), next_at: z.number().nullable() })
    return this.#store.rows(row, 'SELECT routine, next_at FROM routines WHERE id GLOB ? ORDER BY id', `${kind}:*`)
  }

  firstDue(except: ReadonlySet<string>): z.infer<typeof dueRow> | undefined {
    const sql = 'SELECT id, next_at FROM routines WHERE next_at IS NOT NULL ORDER BY next_at LIMIT ?'
    return this.#store.rows(dueRow, sql, except.size + 1).find(({ id }) => !except.has(id))
  }

  /** Does nothing if the same call has added it before. */
  add(routine: Routine, firstAtMs: number | null): void {
    const existing = this.find(routine.id)
    if (existing?.madeBy === routine.madeBy) return
    if (existing) {
      throw new AgentError('conflict', `${routine.id} exists already. Remove it first, or choose another name.`)
    }
    // Tainted routines are counted apart, so that others cannot use up the owner's room.
    if (this.#store.count('SELECT count(*) FROM routines WHERE tainted = ?', Number(routine.tainted)) >= MAX_ROUTINES) {
      throw new AgentError('limit_exceeded', `${MAX_ROUTINES} schedules and watchers is the limit. Remove one.`)
    }
    this.save(routine, firstAtMs)
  }

  save(routine: Routine, nextAtMs: number | null): void {
    const row = {
      id: routine.id,
      tainted: Number(routine.tainted),
      next_at: nextAtMs,
      routine: JSON.stringify(routine),
    }
    this.#store.insert('routines', row, 'replace')
    this.saved.emit()
  }

  watchersOf(kind: EventKind): EventWatcher[] {
    const sql = "SELECT routine FROM routines WHERE routine ->> '$.trigger.on' = ?"
    return this.#store.values(eventWatcherColumn, sql, kind)
  }

  /** Keeps an event for the watcher, and makes it due unless it is already, or is running. */
  queue(watcher: EventWatcher, text: string, nowMs: number): void {
    const { id, turnId, last, trigger } = watcher
    this.#store.insert('routine_events', { routine: id, text })
    this.#store.run(
      `DELETE FROM routine_events
       WHERE serial IN (SELECT serial FROM routine_events WHERE routine = ? ORDER BY serial DESC LIMIT -1 OFFSET ?)`,
      id,
      MAX_QUEUED_EVENTS,
    )
    if (turnId !== undefined) return
    const dueMs = Math.max(nowMs, last ? Date.parse(last.at) + trigger.every_seconds * SECOND_MS : 0)
    this.#store.run('UPDATE routines SET next_at = ? WHERE id = ? AND next_at IS NULL', Math.ceil(dueMs), id)
    this.saved.emit()
  }

  hasEvents(id: string): boolean {
    return this.#store.has('SELECT 1 FROM routine_events WHERE routine = ?', id)
  }

  /** Takes the oldest events out of the queue. */
  takeEvents(id: string): string[] {
    const oldest = 'FROM routine_events WHERE routine = ? ORDER BY serial LIMIT ?'
    const texts = this.#store.values(textColumn, `SELECT text ${oldest}`, id, EVENTS_PER_RUN)
    this.#store.run(`DELETE FROM routine_events WHERE serial IN (SELECT serial ${oldest})`, id, EVENTS_PER_RUN)
    return texts
  }

  /** Marks every run that was due by `nowMs` as one that may have been made. Returns how many routines there are. */
  doubtRunsDueBy(nowMs: number): number {
    const sql = `UPDATE routines SET routine = json_set(routine, '$.mayHaveRun', json('true')) WHERE next_at <= ?`
    this.#store.run(sql, nowMs)
    return this.#store.count('SELECT count(*) FROM routines')
  }

  remove(id: string): void {
    this.#store.run('DELETE FROM routines WHERE id = ?', id)
    this.#store.run('DELETE FROM routine_events WHERE routine = ?', id)
  }
}
