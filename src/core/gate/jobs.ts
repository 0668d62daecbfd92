import type { Background } from '../../base/async/background.ts'
import { type Clock, DAY_MS, HOUR_MS, MINUTE_MS } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import type { Retention } from '../../base/store/retention.ts'
import type { Store } from '../../base/store/store.ts'
import type { Caller } from '../../base/values/caller.ts'
import type { Json } from '../../base/values/json.ts'
import type { Reply } from '../../base/values/reply.ts'
import type { Progress } from './skill.ts'

/** What is needed to take a call up again. */
export type StoredCall = { caller: Caller; params: Json; approved: boolean; handedPaths: readonly string[] }

export type Job = { id: string; skill: string } & (
  | { status: 'running'; progress?: Progress }
  | { status: 'finished'; reply: Reply }
)

export const KEEP_FINISHED_MS = 30 * DAY_MS

const MIGRATIONS = [
  `CREATE TABLE jobs (id TEXT PRIMARY KEY, skill TEXT NOT NULL, call TEXT, reply TEXT, finished_at INTEGER) STRICT;
   CREATE INDEX jobs_by_end ON jobs (finished_at)`,
]

type Row = { id: string; skill: string; call: string | null; reply: string | null }

/** An operator's keys are kept apart from the jobs of the owner and the model. */
export function operatorKey(key: string | undefined): string | undefined {
  return key === undefined ? undefined : `operator:${key}`
}

/** Calls whose outcome is kept, so that it can be asked for later and is never worked out twice. */
export class Jobs {
  /** Listeners write in the same commit as the outcome. */
  readonly finished = new Emitter<{ id: string; skill: string; reply: Reply }>()
  readonly #store: Store
  readonly #clock: Clock
  readonly #stopping: AbortSignal
  readonly #running = new Map<string, { outcome: Promise<Reply>; progress?: Progress }>()

  constructor(store: Store, clock: Clock, background: Background, retention: Retention) {
    this.#store = store
    this.#clock = clock
    this.#stopping = background.signal
    store.migrate('jobs', MIGRATIONS)
    const forget = (): unknown =>
      store.run('DELETE FROM jobs WHERE finished_at < ?', retention.now() - KEEP_FINISHED_MS)
    background.every('job retention', HOUR_MS, forget, MINUTE_MS)
  }

  find(id: string): Job | undefined {
    const row = this.#store.get<Row>('SELECT * FROM jobs WHERE id = ?', id)
    if (!row) return undefined
    if (row.reply === null)
      return { id, skill: row.skill, status: 'running', progress: this.#running.get(id)?.progress }
    return { id, skill: row.skill, status: 'finished', reply: JSON.parse(row.reply) as Reply }
  }

  /** The outcome of a job that has finished or that runs in this process. */
  outcome(id: string): Promise<Reply> | Reply | undefined {
    const job = this.#running.has(id) ? undefined : this.find(id)
    return job?.status === 'finished' ? job.reply : this.#running.get(id)?.outcome
  }

  /** Records that a job has begun. Without `call`, a crash ends it as interrupted. */
  begin(id: string, skill: string, call?: StoredCall): void {
    this.#store.run('INSERT INTO jobs VALUES (?, ?, ?, NULL, NULL)', id, skill, call ? JSON.stringify(call) : null)
  }

  /** Keeps the outcome of a begun job. One that stopping cuts short stays unfinished, to be taken up at the next start. */
  follow(id: string, skill: string, work: Promise<Reply>): Promise<Reply> {
    const outcome = work.then((reply) => {
      this.#running.delete(id)
      if (reply.ok || !this.#stopping.aborted) this.finish(id, skill, reply)
      return reply
    })
    outcome.catch(() => {})
    this.#running.set(id, { outcome })
    return outcome
  }

  finish(id: string, skill: string, reply: Reply): void {
    const sql = 'INSERT OR REPLACE INTO jobs VALUES (?, ?, NULL, ?, ?)'
    this.#store.run(sql, id, skill, JSON.stringify(reply), this.#clock.now())
    this.finished.emit({ id, skill, reply })
  }

  report(id: string, progress: Progress): void {
    const running = this.#running.get(id)
    if (running) running.progress = progress
  }

  /** Jobs that an earlier process began and did not finish. */
  abandoned(): { id: string; skill: string; call: StoredCall | undefined }[] {
    return this.#store
      .all<Row>('SELECT * FROM jobs WHERE finished_at IS NULL ORDER BY rowid')
      .filter(({ id }) => !this.#running.has(id))
      .map(({ id, skill, call }) => ({ id, skill, call: call === null ? undefined : (JSON.parse(call) as StoredCall) }))
  }
}
