import * as z from 'zod'
import { jsonColumn, textColumn } from '../../../base/store/rows.ts'
import { jsonObjectSchema } from '../../../base/values/schemas.ts'
import type { Action, Rail, RailEvent, Spend } from '../../../networks/rail.ts'
import type { Core } from '../../gate/core.ts'
import { type Entry, hasEnded } from '../entry.ts'
import type { Journal } from '../journal.ts'
import { type Agreement, agreementSchema, totalOf } from './agreement.ts'

/** A transfer's key is this and its reference. No caller's key has a space in front. */
const PREFIX = ' coalesced:'

/** A transfer that is given up keeps its row, which the rail may still ask for, and loses its members. */
const MIGRATIONS = [
  `CREATE TABLE coalesced_transfers (key TEXT PRIMARY KEY, terms TEXT NOT NULL) STRICT;
   CREATE TABLE coalesced_members (key TEXT PRIMARY KEY, transfer TEXT NOT NULL) STRICT, WITHOUT ROWID;
   CREATE INDEX coalesced_members_by_transfer ON coalesced_members (transfer)`,
]

const termsSchema = z.object({
  agreement: agreementSchema,
  action: jsonObjectSchema,
  firstId: z.number(),
  expiresAtMs: z.number().optional(),
  /** See `Doubts.era`. */
  era: z.string(),
})
const termsColumn = jsonColumn(termsSchema)
type Terms = z.infer<typeof termsSchema>

type Parts = { core: Core; rail: Rail; journal: Journal; era(): string }

/** Transfers that pay several entries of the journal. The rail sees one spend, and the journal only its entries. */
export class Transfers {
  readonly #parts: Parts

  constructor(parts: Parts) {
    parts.core.store.migrate('coalesced_transfers', MIGRATIONS)
    this.#parts = parts
    parts.journal.changed.on((entry) => {
      const key = entry.state === 'canceled' ? this.keyFor(entry.order.key) : undefined
      if (key !== undefined) this.#giveUp(key)
    })
  }

  /** Returns false, and begins nothing, if the agreement's invoice has been used before. */
  begin(agreement: Agreement, action: Action, members: Entry[]): boolean {
    const { core, rail, journal, era } = this.#parts
    const reference = rail.check(action) ?? ''
    const key = PREFIX + reference
    if (journal.pays(reference) || this.#terms(key)) return false
    const expiries = members.flatMap(({ order }) => order.expiresAtMs ?? [])
    const terms: Terms = {
      agreement,
      action,
      firstId: Math.min(...members.map(({ id }) => id)),
      expiresAtMs: expiries.length > 0 ? Math.min(...expiries) : undefined,
      era: era(),
    }
    core.store.insert('coalesced_transfers', { key, terms: JSON.stringify(terms) })
    for (const { order } of members) {
      core.store.insert('coalesced_members', { key: order.key, transfer: key })
      journal.apply(order.key, { type: 'begun' })
    }
    return true
  }

  /** The key of the transfer that pays the entry, or has paid it. */
  keyFor(entryKey: string): string | undefined {
    return this.#parts.core.store.value(textColumn, 'SELECT transfer FROM coalesced_members WHERE key = ?', entryKey)
  }

  agreementOf(key: string): Agreement | undefined {
    return this.#terms(key)?.agreement
  }

  spend(key: string): Spend | undefined {
    const terms = this.#terms(key)
    if (!terms) return undefined
    const { agreement, action, firstId: id, expiresAtMs } = terms
    const { asset } = this.#parts.rail
    const amount = totalOf(agreement.request.shares)
    const isWanted = this.memberKeys(key).length > 0
    return { id, key, action, asset, amount, maxFee: 0n, expiresAtMs, round: 0, moves: 0, isWanted }
  }

  /** A home that was lost may have paid the members in other ways. Returns whether the entry was queued again. */
  giveUpIfFromLostHome(entryKey: string): boolean {
    const key = this.keyFor(entryKey)
    if (key === undefined || this.#terms(key)?.era === this.#parts.era()) return false
    this.#giveUp(key)
    return true
  }

  /** What an event about a transfer means for each of its entries. Any other event is given as it is. */
  split(event: RailEvent): RailEvent[] {
    if (!('key' in event) || !event.key.startsWith(PREFIX)) return [event]
    const { core, journal } = this.#parts
    const keys = this.memberKeys(event.key)
    switch (event.type) {
      case 'landed':
      case 'landed_earlier':
        return keys.map((key) => ({ ...event, key, cost: { amount: journal.get(key).order.amount, fee: 0n } }))
      case 'moved':
      case 'progress':
        return keys.map((key) => ({ ...event, key }))
      case 'dropped': {
        const { era, expiresAtMs = Infinity } = this.#terms(event.key) ?? {}
        if (core.clock.now() >= expiresAtMs || era !== this.#parts.era()) break
        this.#release(event.key)
        return keys.map((key) => ({ ...event, key }))
      }
    }
    // The fault lies with the transfer, and each entry still has an invoice of its own.
    this.#giveUp(event.key)
    return []
  }

  #giveUp(key: string): void {
    const { journal } = this.#parts
    const waiting = this.memberKeys(key).filter((member) => !hasEnded(journal.get(member)))
    this.#release(key)
    for (const member of waiting) journal.apply(member, { type: 'requeued', notBeforeMs: 0 })
  }

  #release(key: string): void {
    this.#parts.core.store.run('DELETE FROM coalesced_members WHERE transfer = ?', key)
  }

  memberKeys(key: string): string[] {
    const sql = 'SELECT key FROM coalesced_members JOIN journal USING (key) WHERE transfer = ? ORDER BY id'
    return this.#parts.core.store.values(textColumn, sql, key)
  }

  #terms(key: string): Terms | undefined {
    if (!key.startsWith(PREFIX)) return undefined
    return this.#parts.core.store.value(termsColumn, 'SELECT terms FROM coalesced_transfers WHERE key = ?', key)
  }
}
