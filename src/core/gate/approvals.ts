import { randomBytes } from 'node:crypto'
import type { Background } from '../../base/async/background.ts'
import { type Cancel, type Clock, DAY_MS, isoTime, MINUTE_MS, SECOND_MS } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import type { Store } from '../../base/store/store.ts'
import type { Address } from '../../base/values/address.ts'
import { type Caller, describeCaller } from '../../base/values/caller.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { JsonObject } from '../../base/values/json.ts'
import { type Approval, isApprovedBy } from './approval-terms.ts'
import type { CoreSettings } from './core-settings.ts'

export type Verdict = 'approved' | 'denied' | 'expired' | 'withdrawn'
export type Decision = { approval: Approval; verdict: Verdict; caller: Caller }

export interface HoldRequest {
  kind: string
  terms: JsonObject
  summary: string
  reason: string
  caller: Caller
  /** For terms that lapse sooner than the `approval_seconds` setting, such as a quote. */
  expiresAtMs?: number
}

export const MAX_HELD = 1000
const KEEP_DECIDED_MS = 90 * DAY_MS

const MIGRATIONS = [
  `CREATE TABLE approvals (
     id TEXT PRIMARY KEY, approval TEXT NOT NULL, caller TEXT NOT NULL, expires_at INTEGER NOT NULL,
     state TEXT NOT NULL, signature TEXT
   ) STRICT;
   CREATE INDEX approvals_by_state ON approvals (state, expires_at)`,
]

type Row = { id: string; approval: string; caller: string; expires_at: number; state: 'held' | Verdict }
type Parts = { store: Store; clock: Clock; background: Background; config: CoreSettings; self: Address }

/** Requests that wait for the owner. Each ends exactly once, and `decided` listeners write in the same commit. */
export class Approvals {
  readonly held = new Emitter<Approval>()
  readonly decided = new Emitter<Decision>()
  readonly #parts: Parts
  #cancelExpiry: Cancel | undefined

  constructor(parts: Parts) {
    this.#parts = parts
    const { store, clock, background } = parts
    store.migrate('approvals', MIGRATIONS)
    background.onStart(() => this.#expire())
    background.every(
      'approval retention',
      DAY_MS,
      () => {
        const old = clock.now() - KEEP_DECIDED_MS
        store.run("DELETE FROM approvals WHERE state IN ('denied', 'expired', 'withdrawn') AND expires_at < ?", old)
      },
      MINUTE_MS,
    )
  }

  hold({ kind, terms, summary, reason, caller, expiresAtMs = Infinity }: HoldRequest): Approval {
    const { store, clock, config } = this.#parts
    if (this.count() >= MAX_HELD) {
      throw new AgentError('limit_exceeded', `${MAX_HELD} requests wait for the owner already, which is the limit.`)
    }
    const expiresAt = Math.min(expiresAtMs, clock.now() + config.approvalSeconds.get() * SECOND_MS)
    const approval: Approval = {
      approval_id: `ap-${randomBytes(6).toString('hex')}`,
      kind,
      terms,
      summary,
      reason,
      requested_by: describeCaller(caller),
      created_at: isoTime(clock.now()),
      expires_at: isoTime(expiresAt),
    }
    const sql = "INSERT INTO approvals VALUES (?, ?, ?, ?, 'held', NULL)"
    store.run(sql, approval.approval_id, JSON.stringify(approval), JSON.stringify(caller), expiresAt)
    this.#scheduleExpiry()
    this.held.emit(approval)
    return approval
  }

  count(): number {
    return this.#parts.store.get<{ n: number }>("SELECT count(*) AS n FROM approvals WHERE state = 'held'")?.n ?? 0
  }

  pending(): Approval[] {
    this.#expire()
    const rows = this.#parts.store.all<Row>("SELECT * FROM approvals WHERE state = 'held' ORDER BY rowid")
    return rows.map((row) => JSON.parse(row.approval) as Approval)
  }

  find(id: string): { approval: Approval; state: Row['state'] } | undefined {
    const row = this.#row(id)
    return row && { approval: JSON.parse(row.approval) as Approval, state: row.state }
  }

  /** `signature` comes from `signApproval`, and must be the current owner's over the stored terms. */
  approve(id: string, signature: string): Approval {
    const { config, self } = this.#parts
    const row = this.#heldRow(id)
    const owner = config.owner.get()
    if (!owner || !isApprovedBy(owner, self, JSON.parse(row.approval) as Approval, signature)) {
      throw new AgentError('forbidden', `That is not the owner's signature over the terms of ${row.id}.`)
    }
    return this.#decide(row, 'approved', signature)
  }

  deny(id: string): Approval {
    return this.#decide(this.#heldRow(id), 'denied')
  }

  /** Takes back a request that is no longer wanted. Does nothing if it has ended. */
  withdraw(id: string): void {
    const row = this.#row(id)
    if (row?.state === 'held') this.#decide(row, 'withdrawn')
  }

  #row(id: string): Row | undefined {
    return this.#parts.store.get<Row>('SELECT * FROM approvals WHERE id = ?', id.trim().toLowerCase())
  }

  #heldRow(id: string): Row {
    this.#expire()
    const row = this.#row(id)
    if (!row)
      throw new AgentError('not_found', `No request has the id ${id.slice(0, 40)}. See \`agent owner pending\`.`)
    if (row.state === 'held') return row
    throw new AgentError(
      row.state === 'expired' ? 'expired' : 'conflict',
      `The request ${row.id} is ${row.state} already.`,
    )
  }

  #decide(row: Row, verdict: Verdict, signature: string | null = null): Approval {
    const { store } = this.#parts
    const approval = JSON.parse(row.approval) as Approval
    const sql = "UPDATE approvals SET state = ?, signature = ? WHERE id = ? AND state = 'held'"
    if (store.run(sql, verdict, signature, row.id).changes > 0) {
      this.decided.emit({ approval, verdict, caller: JSON.parse(row.caller) as Caller })
    }
    return approval
  }

  #expire(): void {
    const { store, clock } = this.#parts
    const due = store.all<Row>("SELECT * FROM approvals WHERE state = 'held' AND expires_at <= ?", clock.now())
    for (const row of due) this.#decide(row, 'expired')
    this.#scheduleExpiry()
  }

  #scheduleExpiry(): void {
    const { store, clock, background } = this.#parts
    const next = store.get<{ at: number | null }>(
      "SELECT min(expires_at) AS at FROM approvals WHERE state = 'held'",
    )?.at
    this.#cancelExpiry?.()
    if (next) this.#cancelExpiry = background.after('approval expiry', next - clock.now(), () => this.#expire())
  }
}

/** The result of a call that now waits for the owner. */
export function heldResult({ approval_id, reason, expires_at }: Approval): JsonObject {
  return { status: 'needs_owner_approval', approval_id, reason, expires_at }
}
