import { randomBytes } from 'node:crypto'
import * as z from 'zod'
import type { Background } from '../../base/async/background.ts'
import { type Clock, DAY_MS, isoTime, SECOND_MS } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import type { Timer } from '../../base/async/timer.ts'
import type { Retention } from '../../base/store/retention.ts'
import { jsonColumn, storedAddress } from '../../base/store/rows.ts'
import type { Store } from '../../base/store/store.ts'
import type { Address } from '../../base/values/address.ts'
import { type Caller, callerSchema, describeCaller } from '../../base/values/caller.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { JsonObject } from '../../base/values/json.ts'
import { type Approval, approvalSchema, isApprovedBy } from './approval-terms.ts'
import type { CoreSettings } from './core-settings.ts'
import type { Names } from './names.ts'

export type Verdict = 'approved' | 'denied' | 'expired' | 'withdrawn'
export type Decision = { approval: Approval; verdict: Verdict; caller: Caller; callKey?: string }

export interface HoldRequest {
  kind: string
  terms: JsonObject
  summary: string
  reason: string
  caller: Caller
  /** For terms that lapse sooner than the `approval_seconds` setting, such as a quote. */
  expiresAtMs?: number
  /** The key of the call that is held, which comes back with the decision. */
  callKey?: string
}

/** A request is approved once `need` of these people have signed it. */
export type Quorum = { need: number; people: Address[] }

export interface Approvers {
  named(): Quorum | undefined
  /** Whether the request is theirs to decide, in place of the owner alone. That can change while it waits. */
  mustDecide(request: Pick<Approval, 'kind' | 'terms'>): boolean
}

/** The request is approved if no signature is `missing`. */
export type Signing = { approval: Approval; missing: number }

export const MAX_HELD = 1000
const KEEP_DECIDED_MS = 90 * DAY_MS

const MIGRATIONS = [
  `CREATE TABLE approvals (
     id TEXT PRIMARY KEY, approval TEXT NOT NULL, caller TEXT NOT NULL, expires_at INTEGER NOT NULL,
     state TEXT NOT NULL, signature TEXT
   ) STRICT;
   CREATE INDEX approvals_by_state ON approvals (state, expires_at)`,
  'ALTER TABLE approvals ADD COLUMN call_key TEXT',
  `CREATE TABLE approval_signatures (
     id TEXT, signer TEXT, signature TEXT NOT NULL, PRIMARY KEY (id, signer)
   ) STRICT, WITHOUT ROWID`,
]

const approvalRow = z.object({
  id: z.string(),
  approval: jsonColumn(approvalSchema),
  caller: jsonColumn(callerSchema),
  state: z.enum(['held', 'approved', 'denied', 'expired', 'withdrawn']),
  call_key: z.string().nullable(),
})
type Row = z.infer<typeof approvalRow>
type Parts = {
  store: Store
  clock: Clock
  background: Background
  retention: Retention
  config: CoreSettings
  names: Names
  self: Address
}

/** Requests that wait for the owner. Each ends exactly once, and `decided` listeners write in the same commit. */
export class Approvals {
  readonly held = new Emitter<Approval>()
  readonly decided = new Emitter<Decision>()
  /** One of the approvers has signed a request that needs more of them. */
  readonly signed = new Emitter<{ approval: Approval; signers: Address[] }>()
  approvers: Approvers | undefined
  /** Each may add a sentence to the reason of a request, with what the agent knows that helps to decide it. */
  readonly remarks: ((request: HoldRequest) => string | undefined)[] = []
  readonly #parts: Parts
  readonly #expiry: Timer

  constructor(parts: Parts) {
    this.#parts = parts
    const { store, retention, background } = parts
    store.migrate('approvals', MIGRATIONS)
    background.onStart(() => this.#expire())
    retention.keep(
      KEEP_DECIDED_MS,
      "DELETE FROM approvals WHERE state IN ('denied', 'expired', 'withdrawn') AND expires_at < ?",
    )
    this.#expiry = background.timer('approval expiry', () => this.#expire())
  }

  hold(request: HoldRequest): Approval {
    const { kind, terms, summary, caller, expiresAtMs = Infinity, callKey } = request
    const { store, clock, config } = this.#parts
    if (this.count() >= MAX_HELD) {
      throw new AgentError('limit_exceeded', `${MAX_HELD} requests wait for the owner already, which is the limit.`)
    }
    const expiresAt = Math.min(expiresAtMs, clock.now() + config.approvalSeconds.get() * SECOND_MS)
    const quorum = this.quorumFor(request)
    const remarks = [
      quorum && `It needs ${quorum.need} of the ${quorum.people.length} approvers.`,
      ...this.remarks.map((remark) => remark(request)),
    ]
    const approval: Approval = {
      approval_id: `ap-${randomBytes(6).toString('hex')}`,
      kind,
      terms,
      summary: this.#parts.names.inText(summary),
      reason: [request.reason, ...remarks.flatMap((remark) => remark ?? [])].join(' '),
      requested_by: describeCaller(caller),
      created_at: isoTime(clock.now()),
      expires_at: isoTime(expiresAt),
    }
    store.insert('approvals', {
      id: approval.approval_id,
      approval: JSON.stringify(approval),
      caller: JSON.stringify(caller),
      expires_at: expiresAt,
      state: 'held',
      call_key: callKey ?? null,
    })
    this.#scheduleExpiry()
    this.held.emit(approval)
    return approval
  }

  count(): number {
    return this.#parts.store.count("SELECT count(*) FROM approvals WHERE state = 'held'")
  }

  pending(): Approval[] {
    this.#expire()
    const rows = this.#parts.store.rows(approvalRow, "SELECT * FROM approvals WHERE state = 'held' ORDER BY rowid")
    return rows.map((row) => row.approval)
  }

  find(id: string): { approval: Approval; state: Row['state'] } | undefined {
    const row = this.#row(id)
    return row && { approval: row.approval, state: row.state }
  }

  /** Who made the request with this id. */
  requesterOf(id: string): Caller | undefined {
    return this.#row(id)?.caller
  }

  /** Who must sign the request now, unless that is the owner alone. */
  quorumFor(request: Pick<Approval, 'kind' | 'terms'>): Quorum | undefined {
    return this.approvers?.mustDecide(request) ? this.approvers.named() : undefined
  }

  /** Those who have signed the request as approvers, and are approvers still. */
  signersOf(id: string): Address[] {
    const people = this.approvers?.named()?.people ?? []
    const signers = this.#parts.store.values(storedAddress, 'SELECT signer FROM approval_signatures WHERE id = ?', id)
    return signers.filter((signer) => people.includes(signer))
  }

  /** `signature` comes from `signApproval`, over the stored terms. Each signer counts once, however often they sign. */
  approve(id: string, signature: string, signer = this.#parts.config.owner.get()): Signing {
    const { config, self, store } = this.#parts
    const row = this.#heldRow(id)
    const { approval } = row
    const quorum = this.quorumFor(approval)
    if (!signer || !isApprovedBy(signer, self, approval, signature)) {
      const whose = quorum ? "an approver's" : "the owner's"
      throw new AgentError('forbidden', `That is not ${whose} signature over the terms of ${row.id}.`)
    }
    if (quorum ? !quorum.people.includes(signer) : signer !== config.owner.get()) {
      const who = quorum ? `${quorum.need} of the approvers` : 'the owner'
      throw new AgentError('forbidden', `Only ${who} can approve ${row.id}, and this key is not among them.`)
    }
    if (quorum) {
      const { changes } = store.insert('approval_signatures', { id: row.id, signer, signature }, 'ignore')
      const signers = this.signersOf(row.id)
      if (signers.length < quorum.need) {
        if (changes > 0) this.signed.emit({ approval, signers })
        return { approval, missing: quorum.need - signers.length }
      }
    }
    return { approval: this.#decide(row, 'approved', signature), missing: 0 }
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
    return this.#parts.store.row(approvalRow, 'SELECT * FROM approvals WHERE id = ?', id.trim().toLowerCase())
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
    const { approval, caller } = row
    const sql = "UPDATE approvals SET state = ?, signature = ? WHERE id = ? AND state = 'held'"
    if (store.run(sql, verdict, signature, row.id).changes > 0) {
      this.decided.emit({ approval, verdict, caller, callKey: row.call_key ?? undefined })
    }
    return approval
  }

  #expire(): void {
    const { store, clock } = this.#parts
    const due = store.rows(approvalRow, "SELECT * FROM approvals WHERE state = 'held' AND expires_at <= ?", clock.now())
    for (const row of due) this.#decide(row, 'expired')
    this.#scheduleExpiry()
  }

  #scheduleExpiry(): void {
    const { store, clock } = this.#parts
    const nextMs = store.count("SELECT min(expires_at) FROM approvals WHERE state = 'held'")
    if (nextMs > 0) this.#expiry.set(nextMs - clock.now())
    else this.#expiry.clear()
  }
}

export const heldResultSchema = z.object({
  status: z.literal('needs_owner_approval'),
  approval_id: z.string(),
  reason: z.string(),
  expires_at: z.string(),
})

/** The result of a call that now waits for the owner. */
export function heldResult({ approval_id, reason, expires_at }: Approval): z.infer<typeof heldResultSchema> {
  return { status: 'needs_owner_approval', approval_id, reason, expires_at }
}
