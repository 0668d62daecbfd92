import * as z from 'zod'
import { Emitter } from '../../base/async/emitter.ts'
import { jsonColumn } from '../../base/store/rows.ts'
import type { Store } from '../../base/store/store.ts'
import { AgentError } from '../../base/values/errors.ts'
import { type Routine, type RoutineKind, routineSchema } from './routine.ts'

export const MAX_ROUTINES = 100

const MIGRATIONS = [
  // `next_at` is null while a routine's turn is open, which is what keeps its runs from overlapping.
  `CREATE TABLE routines (id TEXT PRIMARY KEY, tainted INTEGER NOT NULL, next_at INTEGER, routine TEXT NOT NULL) STRICT;
   CREATE INDEX routines_by_time ON routines (next_at)`,
]

const routineColumn = jsonColumn(routineSchema)
const dueRow = z.object({ id: z.string(), next_at: z.number() })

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
  add(routine: Routine, firstAtMs: number): void {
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

  /** Marks every run that was due by `nowMs` as one that may have been made. Returns how many routines there are. */
  doubtRunsDueBy(nowMs: number): number {
    const sql = `UPDATE routines SET routine = json_set(routine, '$.mayHaveRun', json('true')) WHERE next_at <= ?`
    this.#store.run(sql, nowMs)
    return this.#store.count('SELECT count(*) FROM routines')
  }

  remove(id: string): void {
    this.#store.run('DELETE FROM routines WHERE id = ?', id)
  }
}
