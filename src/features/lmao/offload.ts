import { randomUUID } from 'node:crypto'
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import * as z from 'zod'
import { DAY_MS } from '../../base/async/clock.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Storage } from '../../networks/logos/storage/port.ts'
import { encode, readJson, type Task, taskSchema } from './wire.ts'

export const MAX_TASK_BYTES = 4 * 1024 * 1024
/** Each transfer takes room on the storage node, so anonymous senders get only so many. */
export const ANONYMOUS_TRANSFERS_PER_DAY = 32

const SCHEMA = `
  CREATE TABLE lmao_transfers (at_ms INTEGER NOT NULL, anonymous INTEGER NOT NULL, uploaded_cid TEXT) STRICT;
  CREATE INDEX lmao_transfers_by_time ON lmao_transfers (anonymous, at_ms);`

/** Who caused a transfer: an `anonymous` sender's task, or `our` own. */
export type Cause = 'anonymous' | 'our'

/** Tasks too large for one message travel through Storage. LMAO reads them only unencrypted. */
export class Offload {
  readonly #core: Core
  readonly #storage: Storage

  constructor(core: Core, storage: Storage) {
    this.#core = core
    this.#storage = storage
    core.store.migrate('lmao.transfers', [SCHEMA])
    core.retention.keep(DAY_MS, (beforeMs) => this.#forget(beforeMs))
  }

  /** Removes the files that a crash left. */
  async tidy(): Promise<void> {
    await rm(this.#core.workFolder('lmao'), { recursive: true, force: true })
  }

  /** Stores the task, and returns the stub that names it. */
  async put(task: Task, cause: Cause): Promise<Task> {
    const bytes = encode(task)
    if (bytes.length > MAX_TASK_BYTES) throw new AgentError('limit_exceeded', "It is over LMAO's limit here of 4 MiB.")
    const row = this.#record(cause)
    const cid = await this.#withFile(async (path) => {
      await writeFile(path, bytes, { mode: 0o600 })
      return this.#storage.upload(path, { signal: this.#core.background.signal })
    })
    this.#core.store.run('UPDATE lmao_transfers SET uploaded_cid = ? WHERE rowid = ?', cid, row)
    const result = task.result && { ...task.result, parts: [] }
    return { ...task, message: { ...task.message, parts: [] }, result, payload_cid: cid }
  }

  /** The whole task that `stub` names, or `stub` itself if it names none. */
  async get(stub: Task, cause: Cause, signal: AbortSignal): Promise<Task> {
    const cid = stub.payload_cid
    if (!cid) return stub
    this.#record(cause)
    // Our node's copy is left to expire: the sender chose the CID, and it may be that of a file which we keep.
    const bytes = await this.#withFile(async (path) => {
      await this.#storage.download(cid, path, { signal, maxBytes: MAX_TASK_BYTES })
      return readFile(path)
    })
    const task = taskSchema.safeParse(readJson(bytes)).data
    if (task?.id !== stub.id) throw new AgentError('damaged', 'The payload_cid does not name this task.')
    return { ...stub, message: task.message, result: task.result, payload_cid: undefined }
  }

  #record(cause: Cause): number | bigint {
    const { store, clock } = this.#core
    const sql = 'SELECT count(*) FROM lmao_transfers WHERE anonymous = 1 AND at_ms > ?'
    const used = store.count(sql, clock.now() - DAY_MS)
    if (cause === 'anonymous' && used >= ANONYMOUS_TRANSFERS_PER_DAY) {
      throw new AgentError('limit_exceeded', `The limit of ${used} offloaded payloads a day is reached. Try later.`)
    }
    const row = { at_ms: Math.floor(clock.now()), anonymous: Number(cause === 'anonymous') }
    return store.insert('lmao_transfers', row).lastInsertRowid
  }

  async #withFile<T>(use: (path: string) => Promise<T>): Promise<T> {
    const folder = this.#core.workFolder('lmao')
    await mkdir(folder, { recursive: true, mode: 0o700 })
    const path = join(folder, `${randomUUID()}.json`)
    return use(path).finally(() => rm(path, { force: true }))
  }

  async #forget(beforeMs: number): Promise<void> {
    const { store } = this.#core
    const old = 'FROM lmao_transfers WHERE anonymous IN (0, 1) AND at_ms <= ?'
    const uploads = store.values(z.string().nullable(), `SELECT uploaded_cid ${old}`, beforeMs)
    if (uploads.length > 0) store.run(`DELETE ${old}`, beforeMs)
    // One that cannot be removed now expires on the node.
    await Promise.allSettled(uploads.map((cid) => cid && this.#storage.remove(cid)))
  }
}
