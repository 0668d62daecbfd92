import { type Backoff, backoffMs } from '../../base/async/backoff.ts'
import { MINUTE_MS } from '../../base/async/clock.ts'
import type { Cost, Income, Rail, RailEvent } from '../../networks/rail.ts'
import type { Core } from '../gate/core.ts'
import { type EndedEntry, type Entry, hasEnded, isPending, replyFor } from './entry.ts'
import type { Invoices } from './invoices.ts'
import type { Journal } from './journal.ts'
import type { Limits } from './limits.ts'

type Parts = { core: Core; rail: Rail; journal: Journal; limits: Limits; invoices: Invoices }

const REFUND_RETRIES: Backoff = { firstMs: MINUTE_MS, longestMs: 2 ** 12 * MINUTE_MS }

/** Writes what the rail reports into the journal and the limits, and tells the owner. */
export class Accountant {
  readonly #parts: Parts

  constructor(parts: Parts) {
    this.#parts = parts
  }

  record(event: RailEvent): void {
    const { core, journal } = this.#parts
    switch (event.type) {
      case 'submitted':
        core.counters.add('wallet_transactions')
        break
      case 'moved':
        journal.apply(event.key, { type: 'moved' })
        break
      case 'postponed':
        this.#requeue(event.key, event.delayMs)
        break
      case 'landed':
        this.#countInPeriod(event.key, event.cost)
        journal.apply(event.key, { type: 'executed', cost: event.cost, txHash: event.txHash, details: event.details })
        break
      case 'landed_earlier':
        this.#countOnce(event.cost)
        journal.apply(event.key, { type: 'executed', cost: event.cost, details: event.details })
        break
      case 'dropped':
        this.#afterDrop(journal.get(event.key), event.reason)
        break
      case 'failed':
        if (event.cost) this.#countInPeriod(event.key, event.cost)
        journal.apply(event.key, { type: 'ended', ending: 'failed', failure: event.failure, cost: event.cost })
        break
      case 'income':
        this.#receive(event.income)
        break
      case 'loss':
        this.#lose(event.amount)
        break
      case 'reset':
        this.#failAllPending()
    }
  }

  /** Once a spend has ended, tells the owner and whoever asks after its approval. */
  report(entry: Entry): void {
    if (!hasEnded(entry)) return
    const { core } = this.#parts
    this.#notify(entry)
    core.counters.add(`spends_${entry.state}`)
    if (entry.approvalId) core.jobs.finish(entry.approvalId, entry.order.skill, replyFor(entry))
  }

  #countInPeriod(key: string, { amount, fee }: Cost): void {
    const { journal, limits } = this.#parts
    if (journal.get(key).order.allowedBy !== 'exempt') limits.record(amount + fee)
  }

  /** The spend is about to get a line of its own in the history, which must still add up to the balance. */
  #countOnce({ amount, fee }: Cost): void {
    const { journal } = this.#parts
    const neverSeen = journal.explainLoss(amount + fee)
    if (neverSeen > 0n)
      journal.observe({
        direction: 'in',
        amount: neverSeen,
        purpose: 'funds that came and were spent before a restore',
      })
  }

  #requeue(key: string, delayMs: number): void {
    const { core, journal } = this.#parts
    journal.apply(key, { type: 'requeued', notBeforeMs: Math.floor(core.clock.now()) + delayMs })
  }

  /** A refund is owed, so it is tried again later. A spend that was canceled meanwhile stays so. */
  #afterDrop(entry: Entry, reason: string): void {
    if (!isPending(entry)) return
    const { core, rail, journal } = this.#parts
    const { key, action, allowedBy, expiresAtMs = Infinity } = entry.order
    const isRefund = allowedBy === 'exempt' && rail.isPayment(action)
    if (isRefund) {
      this.#requeue(key, backoffMs(REFUND_RETRIES, entry.round + 1))
    } else if (core.clock.now() >= expiresAtMs) {
      const message = 'It was not paid in time. Nothing was spent.'
      journal.apply(key, { type: 'ended', ending: 'expired', failure: { code: 'expired', message } })
    } else {
      journal.apply(key, { type: 'ended', ending: 'failed', failure: { code: 'payment_failed', message: reason } })
    }
  }

  #failAllPending(): void {
    const { journal } = this.#parts
    const failure = { code: 'payment_failed', message: 'The chain was reset before it was seen there.' } as const
    for (const key of journal.openKeys()) {
      if (isPending(journal.get(key))) journal.apply(key, { type: 'ended', ending: 'failed', failure })
    }
  }

  #receive({ amount, description, reference, isWhole }: Income): void {
    const { core, journal, invoices } = this.#parts
    const origin = reference === undefined ? undefined : invoices.originOf(reference)
    const from = origin?.sender
    const purpose = origin && isWhole ? origin.purpose : description
    journal.observe({ direction: 'in', amount, party: from, purpose, reference })
    const text = `Received ${amount}${from ? ` from ${from}` : ''}: ${purpose}.`
    core.notices.emit({ kind: 'income', text, data: { amount: String(amount), from, purpose } })
    if (reference === undefined) return
    core.counters.add('payments_received')
    if (isWhole) invoices.receive(reference, amount)
  }

  #lose(amount: bigint | 'unknown'): void {
    const { core, journal, limits } = this.#parts
    limits.record(amount)
    if (amount === 'unknown') {
      const text =
        'The wallet was used since the state that the agent was restored to. For one period, every spend needs you.'
      core.notices.emit({ kind: 'wallet', text })
      return
    }
    const purpose = 'left the wallet unrecorded: before a restore, or by another user of its keys'
    journal.observe({ direction: 'out', amount, purpose })
    core.notices.emit({ kind: 'spend', text: `${amount} ${purpose}.`, data: { amount: String(amount), purpose } })
  }

  #notify(entry: EndedEntry): void {
    const { core, rail } = this.#parts
    const { action, recipient, purpose } = entry.order
    if (entry.state === 'executed') {
      const [amount, fee] = [String(entry.cost.amount), String(entry.cost.fee)]
      const what = rail.isPayment(action) ? `Paid ${amount} to` : `Spent ${amount} on`
      const text = `${what} ${recipient}${entry.cost.fee > 0n ? `, and a fee of ${fee}` : ''}: ${purpose}.`
      core.notices.emit({ kind: 'spend', text, data: { amount, fee, recipient, purpose, tx_hash: entry.txHash } })
    } else if (entry.state === 'failed') {
      const amount = String(entry.order.amount)
      const text = `A spend of ${amount} for ${recipient} failed. ${entry.failure.message}`
      core.notices.emit({ kind: 'spend_failed', text, data: { amount, recipient } })
    }
  }
}
