import * as z from 'zod'
import type { Background } from '../../base/async/background.ts'
import { type Clock, DAY_MS } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import type { Retention } from '../../base/store/retention.ts'
import { jsonColumn } from '../../base/store/rows.ts'
import type { Store } from '../../base/store/store.ts'
import { callerSchema } from '../../base/values/caller.ts'
import type { Reply } from '../../base/values/reply.ts'
import { jsonSchema, replySchema } from '../../base/values/schemas.ts'
import type { Progress } from './skill.ts'

/** What is needed to take a call up again. */
const storedCallSchema = z.object({
  caller: callerSchema,
  params: jsonSchema.default(null),
  approved: z.boolean(),
  /** The key that an approved call had when it was held. */
  heldKey: z.string().optional(),
  handedPaths: z.array(z.string()).readonly(),
  /** The id of the home's latest restore when the call was made. */
  restore: z.string().optional(),
  /** It only carries on after a spend that the journal has, so no restore puts it in doubt. */
  followsSpend: z.boolean().optional(),
})
export type StoredCall = z.infer<typeof storedCallSchema>

export type Job = { id: string; skill: string } & (
  | { status: 'running'; progress?: Progress }
  | { status: 'finished'; reply: Reply }
)

export const KEEP_FINISHED_MS = 30 * DAY_MS
const UNDECIDED = ['paused', 'interrupted']

const MIGRATIONS = [
  `CREATE TABLE jobs (id TEXT PRIMARY KEY, skill TEXT NOT NULL, call TEXT, reply TEXT, finished_at INTEGER) STRICT;
   CREATE INDEX jobs_by_end ON jobs (finished_at)`,
  'ALTER TABLE jobs ADD COLUMN digest TEXT',
]

const outcomeRow = z.object({ skill: z.string(), reply: jsonColumn(replySchema).nullable() })
const termsRow = z.object({ skill: z.string(), digest: z.string().nullable() })
const unfinishedRow = z.object({ id: z.string(), skill: z.string(), call: jsonColumn(storedCallSchema).nullable() })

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
    retention.keep(KEEP_FINISHED_MS, 'DELETE FROM jobs WHERE finished_at < ?')
  }

  find(id: string): Job | undefined {
    const row = this.#store.row(outcomeRow, 'SELECT skill, reply FROM jobs WHERE id = ?', id)
    if (!row) return undefined
    if (row.reply === null)
      return { id, skill: row.skill, status: 'running', progress: this.#running.get(id)?.progress }
    return { id, skill: row.skill, status: 'finished', reply: row.reply }
  }

  /** What the call under this id asked for. */
  termsOf(id: string): z.infer<typeof termsRow> | undefined {
    return this.#store.row(termsRow, 'SELECT skill, digest FROM jobs WHERE id = ?', id)
  }

  /** The outcome of a job that has finished or that runs in this process. */
  outcome(id: string): Promise<Reply> | Reply | undefined {
    const job = this.#running.has(id) ? undefined : this.find(id)
    return job?.status === 'finished' ? job.reply : this.#running.get(id)?.outcome
  }

  /** Records that a job has begun. Without `call`, a crash ends it as interrupted. */
  begin(id: string, skill: string, call?: StoredCall, digest: string | null = null): void {
    this.#store.insert('jobs', { id, skill, digest, call: call ? JSON.stringify(call) : null })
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
    const sql = `INSERT INTO jobs (id, skill, reply, finished_at) VALUES (?, ?, ?, ?)
      ON CONFLICT DO UPDATE SET call = NULL, reply = excluded.reply, finished_at = excluded.finished_at`
    this.#store.run(sql, id, skill, JSON.stringify(reply), this.#clock.now())
    this.finished.emit({ id, skill, reply })
  }

  /** Frees the key of a job that a pause refused, or whose outcome is unknown. */
  forgetIfUndecided(id: string, outlivesCall = false): void {
    const job = this.find(id)
    if (job?.status !== 'finished' || job.reply.ok) return
    if (!UNDECIDED.includes(job.reply.code) && !(outlivesCall && job.reply.code === 'canceled')) return
    this.#store.run('DELETE FROM jobs WHERE id = ?', id)
  }

  report(id: string, progress: Progress): void {
    const running = this.#running.get(id)
    if (running) running.progress = progress
  }

  /** Jobs that an earlier process began and did not finish. */
  abandoned(): z.infer<typeof unfinishedRow>[] {
    return this.#store
      .rows(unfinishedRow, 'SELECT id, skill, call FROM jobs WHERE finished_at IS NULL ORDER BY rowid')
      .filter(({ id }) => !this.#running.has(id))
  }
}
