import * as z from 'zod'
import { DAY_MS } from '../../../base/async/clock.ts'
import { Emitter } from '../../../base/async/emitter.ts'
import { jsonColumn } from '../../../base/store/rows.ts'
import type { Address } from '../../../base/values/address.ts'
import type { Approval } from '../../../core/gate/approval-terms.ts'
import type { Core } from '../../../core/gate/core.ts'
import { addressOutput } from '../../messaging/results.ts'
import { APPROVAL_HELD, datedNoticeSchema, receivedApprovalSchema } from '../frames.ts'

export const agentNoticeSchema = datedNoticeSchema.extend({ agent: addressOutput })
export type AgentNotice = z.infer<typeof agentNoticeSchema>

const noticeRow = z.object({ number: z.number(), notice: jsonColumn(agentNoticeSchema) })
const termsColumn = jsonColumn(receivedApprovalSchema)

const KEPT_NOTICES = 1000

const MIGRATIONS = [
  `CREATE TABLE inbox_notices (number INTEGER PRIMARY KEY AUTOINCREMENT, notice TEXT NOT NULL) STRICT;
   CREATE TABLE inbox_terms (
     agent TEXT NOT NULL, id TEXT NOT NULL, approval TEXT NOT NULL, expires_at INTEGER NOT NULL, PRIMARY KEY (agent, id)
   ) STRICT`,
]

/** What this device has heard from its agents: recent notices, and the terms of held requests. */
export class NoticeLog {
  readonly #arrived = new Emitter<void>()
  readonly #core: Core

  constructor(core: Core) {
    this.#core = core
    core.store.migrate('owner inbox', MIGRATIONS)
    core.retention.keep(DAY_MS, 'DELETE FROM inbox_terms WHERE expires_at < ?')
  }

  add(notice: AgentNotice): void {
    const { store } = this.#core
    if (notice.kind === APPROVAL_HELD) this.keepTerms(notice.agent, receivedApprovalSchema.parse(notice.data))
    const added = store.insert('inbox_notices', { notice: JSON.stringify(notice) })
    store.run('DELETE FROM inbox_notices WHERE number <= ?', Number(added.lastInsertRowid) - KEPT_NOTICES)
    this.#arrived.emit()
  }

  recent(limit: number): AgentNotice[] {
    const sql = 'SELECT notice FROM inbox_notices ORDER BY number DESC LIMIT ?'
    return this.#core.store.values(noticeRow.shape.notice, sql, limit).reverse()
  }

  /** Gives `listener` the notices that no watcher has had, then each new one. */
  watch(listener: (notice: AgentNotice) => void): () => void {
    const { store } = this.#core
    const watched = store.cell('owner.notices_watched', z.number())
    let through = watched.get() ?? 0
    const catchUp = (): void => {
      const sql = 'SELECT * FROM inbox_notices WHERE number > ? ORDER BY number'
      for (const { number, notice } of store.rows(noticeRow, sql, through)) {
        through = number
        watched.set(number)
        listener(notice)
      }
    }
    catchUp()
    return this.#arrived.on(catchUp)
  }

  /** The first terms heard under an id are the ones shown and signed, so that they cannot change in between. */
  keepTerms(agent: Address, approval: Approval): Approval {
    const kept = this.terms(agent, approval.approval_id)
    if (kept) return kept
    this.#core.store.insert('inbox_terms', {
      agent,
      id: approval.approval_id,
      approval: JSON.stringify(approval),
      expires_at: Date.parse(approval.expires_at),
    })
    return approval
  }

  terms(agent: Address, id: string): Approval | undefined {
    const sql = 'SELECT approval FROM inbox_terms WHERE agent = ? AND id = ?'
    return this.#core.store.value(termsColumn, sql, agent, id)
  }
}
