import { randomUUID } from 'node:crypto'
import * as z from 'zod'
import { flagColumn, jsonColumn, storedAddress } from '../../../base/store/rows.ts'
import type { Address } from '../../../base/values/address.ts'
import { digestOfJson } from '../../../base/values/canonical.ts'
import type { Json } from '../../../base/values/json.ts'
import type { Reply } from '../../../base/values/reply.ts'
import type { Core } from '../../../core/gate/core.ts'
import { KEEP_FINISHED_MS } from '../../../core/gate/jobs.ts'
import { receivedReplySchema } from '../frames.ts'

/** The `frame` column holds the id of the frame that carries the request, or this once the channel has given it up. */
export const NO_FRAME = ''

const MIGRATIONS = [
  `CREATE TABLE owner_requests (
     id TEXT PRIMARY KEY, agent TEXT NOT NULL, skill TEXT NOT NULL, digest TEXT NOT NULL, frame TEXT NOT NULL,
     delivered INTEGER NOT NULL, deadline INTEGER NOT NULL, reply TEXT, keep_until INTEGER NOT NULL
   ) STRICT;
   CREATE INDEX owner_requests_by_digest ON owner_requests (digest);
   CREATE INDEX owner_requests_by_frame ON owner_requests (frame)`,
  `ALTER TABLE owner_requests ADD resembles TEXT NOT NULL DEFAULT '[]'`,
]

const requestRow = z.object({
  id: z.string(),
  agent: storedAddress,
  skill: z.string(),
  digest: z.string(),
  frame: z.string(),
  delivered: flagColumn,
  deadline: z.number(),
  /** The requests that it looked like when it was first sent. A repeat of it names them again. */
  resembles: jsonColumn(z.array(z.string())),
  /** An answer that came when nobody was waiting. */
  reply: jsonColumn(receivedReplySchema).nullable(),
})
export type Request = z.infer<typeof requestRow>

/** The requests of this device whose outcome no caller has had yet. */
export class RequestLog {
  readonly #core: Core

  constructor(core: Core) {
    this.#core = core
    core.store.migrate('owner requests', MIGRATIONS)
    core.retention.keep(0, 'DELETE FROM owner_requests WHERE keep_until < ?')
  }

  /** A request's id is a UUID. A key that is one, as a time-out gives, is its own id. */
  idFor(agent: Address, key: string | undefined): string {
    if (key === undefined) return randomUUID()
    if (z.uuid().safeParse(key).success) return key.toLowerCase()
    const hex = digestOfJson([this.#core.identity.address, agent, key])
    // Version 8 is for UUIDs that an application makes in its own way.
    return hex.replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, '$1-$2-8$3-8$4-$5')
  }

  find(id: string): Request | undefined {
    return this.#core.store.row(requestRow, 'SELECT * FROM owner_requests WHERE id = ?', id)
  }

  /** Oldest first. */
  withDigest(digest: string): Request[] {
    return this.#core.store.rows(requestRow, 'SELECT * FROM owner_requests WHERE digest = ? ORDER BY deadline', digest)
  }

  /** It is kept for as long as the agent keeps an outcome. */
  add(request: Omit<Request, 'delivered' | 'reply'>): void {
    const { store, clock } = this.#core
    const resembles = JSON.stringify(request.resembles)
    const row = { ...request, resembles, delivered: 0, keep_until: clock.now() + KEEP_FINISHED_MS }
    store.insert('owner_requests', row, 'replace')
  }

  settle(frame: string, outcome: 'delivered' | 'expired'): void {
    const { store } = this.#core
    if (outcome === 'delivered') store.run('UPDATE owner_requests SET delivered = 1 WHERE frame = ?', frame)
    // It may have arrived all the same, so its id must stay.
    else store.run('UPDATE owner_requests SET frame = ? WHERE frame = ?', NO_FRAME, frame)
  }

  keepReply(id: string, reply: Reply): void {
    this.#core.store.run('UPDATE owner_requests SET reply = ? WHERE id = ?', JSON.stringify(reply), id)
  }

  remove(id: string): void {
    this.#core.store.run('DELETE FROM owner_requests WHERE id = ?', id)
  }
}

export function digestOf(agent: Address, skill: string, params: Json): string {
  return digestOfJson([agent, skill.trim().toLowerCase(), params])
}
