import * as z from 'zod'
import { DAY_MS } from '../../../base/async/clock.ts'
import { textColumn } from '../../../base/store/rows.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Storage } from '../../../networks/logos/storage/port.ts'

/** As long as a task keeps its result. */
const KEEP_MS = 30 * DAY_MS
/** The result files of all free tasks together. Past this, the oldest go early. */
export const FREE_RESULT_BYTES = 256 * 1024 * 1024
/** The least that a file counts for, so that many small ones are bounded too. */
const SMALLEST_BYTES = 64 * 1024

/**
 * Why a copy is on the node.
 *
 * - `request`: a hired task that is still open needs it.
 * - `passing`: it is being fetched, or is the result of a task that has not ended. A start removes it.
 * - `paid`, `free`: it is the result of a completed task, for the buyer to fetch.
 * - `spent`: it is to be removed.
 */
export type Use = 'request' | 'passing' | 'paid' | 'free' | 'spent'

const MIGRATIONS = [
  `CREATE TABLE task_files (
     cid TEXT PRIMARY KEY, task TEXT NOT NULL, use TEXT NOT NULL, bytes INTEGER NOT NULL, at INTEGER NOT NULL
   ) STRICT;
   CREATE INDEX task_files_by_use ON task_files (use, at, bytes);
   CREATE INDEX task_files_by_task ON task_files (task)`,
]
const requestRow = z.object({ cid: z.string(), task: z.string() })

/** Records the ciphertext that tasks have put on this agent's storage node, and removes it when its use is over. */
export class NodeCopies {
  readonly #core: Core
  readonly #storage: Storage
  /** The open tasks that have copies, so that the end of any other task costs no query. */
  readonly #tasks = new Set<string>()

  constructor(core: Core, storage: Storage) {
    this.#core = core
    this.#storage = storage
    core.store.migrate('task_files', MIGRATIONS)
    core.retention.keep(KEEP_MS, (beforeMs) => {
      core.store.run(`UPDATE task_files SET use = 'spent' WHERE use IN ('paid', 'free') AND at < ?`, beforeMs)
      // What the node would not remove in all that time has expired there.
      core.store.run(`DELETE FROM task_files WHERE use = 'spent' AND at < ?`, beforeMs - KEEP_MS)
      return this.#removeSpent()
    })
  }

  /** Removes what a kill has left. Call it before any task goes on. */
  tidy(isOpen: (purchaseId: string) => boolean): void {
    const { store } = this.#core
    store.run(`UPDATE task_files SET use = 'spent' WHERE use = 'passing'`)
    for (const { cid, task } of store.rows(requestRow, `SELECT cid, task FROM task_files WHERE use = 'request'`)) {
      if (isOpen(task)) this.#tasks.add(task)
      else this.#spend(cid)
    }
    void this.#removeSpent()
  }

  add({ cid, size }: { cid: string; size: number }, use: Use, task = ''): void {
    const { store, clock } = this.#core
    const bytes = Math.max(size, SMALLEST_BYTES)
    store.insert('task_files', { cid, task, use, bytes, at: Math.floor(clock.now()) }, 'replace')
    if (task) this.#tasks.add(task)
    if (use === 'free') void this.#trimAndRemove()
  }

  async remove(files: readonly { cid: string }[]): Promise<void> {
    for (const { cid } of files) this.#spend(cid)
    for (const { cid } of files) await this.#removeFromNode(cid)
  }

  /** Gives an ended task's copies their last use, in the same commit as that ending. */
  taskEnded(task: string, use: 'paid' | 'free' | 'spent'): void {
    if (!this.#tasks.delete(task)) return
    this.#core.store.run(`UPDATE task_files SET use = ? WHERE task = ? AND use IN ('request', 'passing')`, use, task)
    void this.#trimAndRemove()
  }

  #spend(cid: string): void {
    this.#core.store.run(`UPDATE task_files SET use = 'spent' WHERE cid = ?`, cid)
  }

  #trimAndRemove(): Promise<void> {
    this.#core.store.run(
      `UPDATE task_files SET use = 'spent' WHERE cid IN (SELECT cid FROM (
         SELECT cid, sum(bytes) OVER (ORDER BY at DESC ROWS UNBOUNDED PRECEDING) AS total
         FROM task_files WHERE use = 'free') WHERE total > ?)`,
      FREE_RESULT_BYTES,
    )
    return this.#removeSpent()
  }

  #removeSpent(): Promise<void> {
    const { store, background } = this.#core
    return background.run('task files', async () => {
      const spent = store.values(textColumn, `SELECT cid FROM task_files WHERE use = 'spent'`)
      if (spent.length > 0) await store.durable()
      for (const cid of spent) await this.#removeFromNode(cid)
    })
  }

  /** What the node cannot remove now stays on record for the next time, and holds up no other removal. */
  #removeFromNode(cid: string): Promise<void> {
    const { store, background } = this.#core
    return background.run('task files', async () => {
      await this.#storage.remove(cid)
      store.run(`DELETE FROM task_files WHERE cid = ? AND use = 'spent'`, cid)
    })
  }
}
