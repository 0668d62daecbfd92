import { DAY_MS, MINUTE_MS } from '../../../base/async/clock.ts'
import { Emitter } from '../../../base/async/emitter.ts'
import type { Address } from '../../../base/values/address.ts'
import type { Approval } from '../../../core/gate/approval-terms.ts'
import type { Core } from '../../../core/gate/core.ts'
import { APPROVAL_HELD, approvalSchema, type DatedNotice } from '../frames.ts'

export type AgentNotice = DatedNotice & { agent: Address }

const KEPT_NOTICES = 1000

const MIGRATIONS = [
  `CREATE TABLE inbox_notices (number INTEGER PRIMARY KEY AUTOINCREMENT, notice TEXT NOT NULL) STRICT;
   CREATE TABLE inbox_terms (
     agent TEXT NOT NULL, id TEXT NOT NULL, approval TEXT NOT NULL, expires_at INTEGER NOT NULL, PRIMARY KEY (agent, id)
   ) STRICT`,
]

/** What this device has heard from its agents: recent notices, and the terms of held requests. */
export class Inbox {
  readonly #arrived = new Emitter<void>()
  readonly #core: Core

  constructor(core: Core) {
    this.#core = core
    const { store, clock, background } = core
    store.migrate('owner inbox', MIGRATIONS)
    const forget = (): unknown => store.run('DELETE FROM inbox_terms WHERE expires_at < ?', clock.now() - DAY_MS)
    background.every('terms retention', DAY_MS, forget, MINUTE_MS)
  }

  add(notice: AgentNotice): void {
    const { store } = this.#core
    if (notice.kind === APPROVAL_HELD) this.keepTerms(notice.agent, approvalSchema.parse(notice.data))
    const added = store.run('INSERT INTO inbox_notices VALUES (NULL, ?)', JSON.stringify(notice))
    store.run('DELETE FROM inbox_notices WHERE number <= ?', Number(added.lastInsertRowid) - KEPT_NOTICES)
    this.#arrived.emit()
  }

  recent(limit: number): AgentNotice[] {
    const sql = 'SELECT notice FROM inbox_notices ORDER BY number DESC LIMIT ?'
    return this.#core.store
      .all<{ notice: string }>(sql, limit)
      .map(({ notice }) => JSON.parse(notice) as AgentNotice)
      .reverse()
  }

  /** Gives `listener` the notices that no watcher has had, then each new one. */
  watch(listener: (notice: AgentNotice) => void): () => void {
    const { store } = this.#core
    const watched = store.cell<number>('owner.notices_watched')
    let through = watched.get() ?? 0
    const catchUp = (): void => {
      const sql = 'SELECT * FROM inbox_notices WHERE number > ? ORDER BY number'
      for (const { number, notice } of store.all<{ number: number; notice: string }>(sql, through)) {
        through = number
        watched.set(number)
        listener(JSON.parse(notice) as AgentNotice)
      }
    }
    catchUp()
    return this.#arrived.on(catchUp)
  }

  /** The first terms heard under an id are the ones shown and signed, so that they cannot change in between. */
  keepTerms(agent: Address, approval: Approval): Approval {
    const kept = this.terms(agent, approval.approval_id)
    if (kept) return kept
    const row = [agent, approval.approval_id, JSON.stringify(approval), Date.parse(approval.expires_at)]
    this.#core.store.run('INSERT INTO inbox_terms VALUES (?, ?, ?, ?)', ...row)
    return approval
  }

  terms(agent: Address, id: string): Approval | undefined {
    const sql = 'SELECT approval FROM inbox_terms WHERE agent = ? AND id = ?'
    const row = this.#core.store.get<{ approval: string }>(sql, agent, id)
    return row && (JSON.parse(row.approval) as Approval)
  }
}
