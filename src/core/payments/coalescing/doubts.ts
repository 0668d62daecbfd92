// The chain takes each invoice once, which keeps a restored agent from paying it twice. But a coalesced payment leaves
// the invoices of its shares unused. So a restored agent first asks the payee for the agreements that it has signed
// itself, and looks for those on the chain. Where that leaves a doubt, the owner decides.
import * as z from 'zod'
import { backoffMs } from '../../../base/async/backoff.ts'
import { DAY_MS, HOUR_MS } from '../../../base/async/clock.ts'
import type { Cell } from '../../../base/store/store.ts'
import { formatAmount } from '../../../base/values/amount.ts'
import { digestOfJson } from '../../../base/values/canonical.ts'
import type { Rail, Turn } from '../../../networks/rail.ts'
import type { Core } from '../../gate/core.ts'
import { type Entry, spendOf } from '../entry.ts'
import type { Journal } from '../journal.ts'
import type { Agreement } from './agreement.ts'

/** For so long after a restore, a transaction of the lost home may still land. */
const IN_FLIGHT_MS = HOUR_MS
/** No quote holds for longer, so nothing that the lost home paid is asked for after this. */
const QUOTED_MS = DAY_MS
/** How often an agreement that is not on the chain is looked for again before the owner is asked. */
const MAX_WAITS = 3

const DOUBT =
  'It may have been paid together with others before the agent was restored, and the payee has not shown that.'

type Parts = { core: Core; rail: Rail; journal: Journal }

export class Doubts {
  readonly #parts: Parts
  readonly #losses: Cell<{ count: number; hasUnknown: boolean }>

  constructor(parts: Parts) {
    this.#parts = parts
    this.#losses = parts.core.store.cell('coalescing.losses', z.object({ count: z.int(), hasUnknown: z.boolean() }))
  }

  noteLoss(amount: bigint | 'unknown'): void {
    const { count = 0, hasUnknown = false } = this.#losses.get() ?? {}
    this.#losses.set({ count: count + 1, hasUnknown: hasUnknown || amount === 'unknown' })
  }

  /** Changes whenever the home finds itself behind. The journal knows what became of each request of this era. */
  era(): string {
    const { identity, restorations } = this.#parts.core
    const secret = identity.derive('coalescing/era', 16).toString('hex')
    return digestOfJson([secret, restorations.latest()?.id ?? null, this.#losses.get()?.count ?? 0]).slice(0, 16)
  }

  /** Whether the payee must be asked even if the entry is paid alone. */
  mustAsk(entry: Entry): boolean {
    return this.#isOld(entry) || this.#sinceRestoreMs() < QUOTED_MS
  }

  /** Whether the lost home may be paying the entry's own invoice, so that only that invoice is safe. */
  mustGoAlone(entry: Entry): boolean {
    return this.#isOld(entry) || this.#sinceRestoreMs() < IN_FLIGHT_MS
  }

  /** With no answer from the payee, an entry waits for as long as it may have been paid. */
  afterSilence(entry: Entry): void {
    if (!this.mustAsk(entry) || this.#isOverruled(entry)) return
    if (this.#sinceRestoreMs() < IN_FLIGHT_MS || this.#mayBeLost(entry)) this.#wait(entry)
  }

  /** Ends the entry if one of these agreements has paid it. */
  async endIfPaid(turn: Turn, entry: Entry, agreements: Agreement[]): Promise<void> {
    const { rail, journal } = this.#parts
    for (const { invoice } of agreements) {
      if (journal.get(entry.order.key).state !== 'queued') return
      await turn.endIfMade({ ...spendOf(entry), action: rail.payment(invoice) })
    }
  }

  /** For an entry that the chain does not show to be paid. It stays queued and due only if it is safe to pay. */
  judge(entry: Entry, payee: { showsAgreement: boolean; mayHaveForgotten: boolean }): void {
    if (this.#isOverruled(entry)) return
    if (payee.showsAgreement && entry.round < MAX_WAITS) this.#wait(entry)
    else if (payee.showsAgreement) this.#askOwner(entry)
    // A payee could cheat on a new entry anyway, by giving another invoice. On an old one it must gain nothing by a lie.
    else if (this.mustAsk(entry) && this.#mayBeLost(entry) && (this.#isOld(entry) || payee.mayHaveForgotten)) {
      this.#askOwner(entry)
    }
  }

  #isOld({ id, order }: Entry): boolean {
    const { core, rail } = this.#parts
    const restoredAtMs = core.restorations.latest()?.atMs ?? -1
    return rail.predatesLoss(id) || (order.share?.source?.issuedAtMs ?? Infinity) <= restoredAtMs
  }

  #mayBeLost({ order }: Entry): boolean {
    const { rail, journal } = this.#parts
    return this.#losses.get()?.hasUnknown === true || journal.unexplainedLoss(rail.asset) >= order.amount
  }

  #isOverruled({ approvalId }: Entry): boolean {
    return approvalId !== undefined && this.#parts.core.approvals.find(approvalId)?.approval.terms.doubt === DOUBT
  }

  #sinceRestoreMs(): number {
    const { clock, restorations } = this.#parts.core
    return clock.now() - (restorations.latest()?.atMs ?? -Infinity)
  }

  #wait({ order, round }: Entry): void {
    const { core, journal } = this.#parts
    const delayMs = backoffMs({ firstMs: core.timings.inclusionWaitMs, longestMs: HOUR_MS }, round + 1)
    journal.apply(order.key, { type: 'begun' })
    journal.apply(order.key, { type: 'requeued', notBeforeMs: Math.floor(core.clock.now() + delayMs) })
  }

  #askOwner({ order }: Entry): void {
    const { core, journal } = this.#parts
    const { key, amount, recipient, purpose, caller, expiresAtMs } = order
    const { approval_id: approvalId } = core.approvals.hold({
      kind: 'spend',
      terms: { amount: String(amount), recipient, purpose, doubt: DOUBT },
      summary: `Pay ${formatAmount(amount)} to ${recipient}: ${purpose}`,
      reason: DOUBT,
      caller,
      expiresAtMs,
    })
    journal.apply(key, { type: 'held', approvalId })
  }
}
