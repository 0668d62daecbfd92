import * as z from 'zod'
import { DAY_MS, isoTime } from '../../../base/async/clock.ts'
import { Emitter } from '../../../base/async/emitter.ts'
import { jsonColumn } from '../../../base/store/rows.ts'
import type { Address } from '../../../base/values/address.ts'
import type { Approval } from '../../../core/gate/approval-terms.ts'
import type { Core } from '../../../core/gate/core.ts'
import { addressOutput } from '../../messaging/results.ts'
import { APPROVAL_ENDED, APPROVAL_HELD, datedNoticeSchema, ROUTINE_KINDS, receivedApprovalSchema } from '../frames.ts'
import { byKindMigration, gapNotice, KEPT_NOTICES, NoticeTable } from '../notice-table.ts'

export const agentNoticeSchema = datedNoticeSchema.extend({ agent: addressOutput })
export type AgentNotice = z.infer<typeof agentNoticeSchema>

const noticeColumn = jsonColumn(agentNoticeSchema)
const termsColumn = jsonColumn(receivedApprovalSchema)

const NOT_ALERTS = JSON.stringify([...ROUTINE_KINDS, APPROVAL_HELD, APPROVAL_ENDED])
/** How long an alert is listed even though later notices have filled the list. */
const ALERT_STAYS_MS = 90 * DAY_MS
const ALERTS_OF_A_KIND = 5

const MIGRATIONS = [
  `CREATE TABLE inbox_notices (number INTEGER PRIMARY KEY AUTOINCREMENT, notice TEXT NOT NULL) STRICT;
   CREATE TABLE inbox_terms (
     agent TEXT NOT NULL, id TEXT NOT NULL, approval TEXT NOT NULL, expires_at INTEGER NOT NULL, PRIMARY KEY (agent, id)
   ) STRICT`,
  byKindMigration('inbox_notices'),
]

/** What this device has heard from its agents: recent notices, and the terms of held requests. */
export class NoticeLog {
  readonly #arrived = new Emitter<void>()
  readonly #core: Core
  readonly #table: NoticeTable<AgentNotice>

  constructor(core: Core) {
    this.#core = core
    core.store.migrate('owner inbox', MIGRATIONS)
    this.#table = new NoticeTable(core.store, 'inbox_notices', agentNoticeSchema)
    core.retention.keep(DAY_MS, 'DELETE FROM inbox_terms WHERE expires_at < ?')
  }

  add(notice: AgentNotice): void {
    if (notice.kind === APPROVAL_HELD) this.keepTerms(notice.agent, receivedApprovalSchema.parse(notice.data))
    this.#table.add(notice)
    this.#arrived.emit()
  }

  /** The latest `limit` notices, after the latest few of each kind of alert that came before them. */
  recent(limit: number): AgentNotice[] {
    const { store, clock } = this.#core
    const start = this.#table.startOfLatest(limit)
    const alerts = store.values(
      noticeColumn,
      `SELECT notice FROM (
         SELECT number, notice, row_number() OVER (PARTITION BY kind ORDER BY number DESC) AS age FROM inbox_notices
         WHERE number <= ? AND kind NOT IN (SELECT value FROM json_each(?)) AND notice ->> 'at' >= ?)
       WHERE age <= ${ALERTS_OF_A_KIND} ORDER BY number`,
      start,
      NOT_ALERTS,
      isoTime(clock.now() - ALERT_STAYS_MS),
    )
    return [...alerts, ...this.#table.read(start, limit).notices]
  }

  /** Gives `listener` the notices that no watcher has had, then each new one. */
  watch(listener: (notice: AgentNotice) => void): () => void {
    const { store } = this.#core
    const watched = store.cell('owner.notices_watched', z.number())
    let through = watched.get() ?? 0
    const catchUp = (): void => {
      for (;;) {
        const read = this.#table.read(through, KEPT_NOTICES)
        const [first] = read.notices
        if (!first) return
        through = read.through
        watched.set(through)
        if (read.missed > 0) listener({ ...gapNotice(read.missed, first.at), agent: first.agent })
        for (const notice of read.notices) listener(notice)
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
