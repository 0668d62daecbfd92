import { type Backoff, backoffMs } from '../../base/async/backoff.ts'
import { MINUTE_MS } from '../../base/async/clock.ts'
import type { Cost, Income, Rail, RailEvent } from '../../networks/rail.ts'
import type { Core } from '../gate/core.ts'
import { type EndedEntry, type Entry, hasEnded, isPending, PAID_EARLIER, replyFor } from './entry.ts'
import type { Invoices } from './invoices.ts'
import { REFUND_KEY } from './invoicing.ts'
import type { Journal } from './journal.ts'
import type { Limits } from './limits.ts'
import { costsOf } from './order.ts'
import { isSpendKey } from './skill-spends.ts'
import { unlessLez, type Wallets } from './wallets.ts'

type Parts = { core: Core; wallets: Wallets; journal: Journal; limits: Limits; invoices: Invoices }

const REFUND_RETRIES: Backoff = { firstMs: MINUTE_MS, longestMs: 2 ** 12 * MINUTE_MS }

/** Writes what the rails report into the journal and the limits, and tells the owner. */
export class Accountant {
  readonly #parts: Parts

  constructor(parts: Parts) {
    this.#parts = parts
  }

  record(rail: Rail, event: RailEvent): void {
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
        // A payee's invoice or quote fixes its sum. Under a caller's own key, the lost home may have paid any.
        if (event.hidesSum && isSpendKey(event.key)) {
          journal.apply(event.key, { type: 'paid_earlier' })
          break
        }
        this.#countOnce(event.key, event.cost)
        journal.apply(event.key, { type: 'executed', cost: event.cost, details: event.details })
        break
      case 'dropped':
        this.#afterDrop(rail, journal.get(event.key), event.reason)
        break
      case 'failed':
        if (event.cost) this.#countInPeriod(event.key, event.cost)
        journal.apply(event.key, { type: 'ended', ending: 'failed', failure: event.failure, cost: event.cost })
        break
      case 'income':
        this.#receive(rail, event.income)
        break
      case 'loss':
        this.#lose(rail, event.amount, event.asset)
        break
      case 'upkeep':
        this.#keepUp(rail, event.cost, event.purpose)
        break
      case 'reset':
        this.#writeOff(rail)
        this.#voidInvoices(rail)
        this.#endAllOpen(rail)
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

  #countInPeriod(key: string, cost: Cost): void {
    const { journal, limits } = this.#parts
    const { order } = journal.get(key)
    if (order.allowedBy !== 'exempt') for (const [asset, amount] of costsOf(order, cost)) limits.record(amount, asset)
    // A refund is never held, but buyers can cause any number of them, and so its fee counts.
    else limits.record(cost.fee, order.feeAsset)
  }

  /** The spend is about to get a line of its own in the history, which must still add up to the balance. */
  #countOnce(key: string, cost: Cost): void {
    const { journal } = this.#parts
    const { order } = journal.get(key)
    const purpose = 'funds that came and were spent before a restore'
    for (const [asset, spent] of costsOf(order, cost)) {
      const amount = journal.explainLoss(spent, asset)
      if (amount > 0n) journal.observe({ direction: 'in', amount, asset, feeAsset: order.feeAsset, purpose })
    }
  }

  #requeue(key: string, delayMs: number): void {
    const { core, journal } = this.#parts
    journal.apply(key, { type: 'requeued', notBeforeMs: Math.floor(core.clock.now()) + delayMs })
  }

  /** A refund is owed, so it is tried again later. A spend that was canceled meanwhile stays so. */
  #afterDrop(rail: Rail, entry: Entry, reason: string): void {
    if (!isPending(entry)) return
    const { core, journal } = this.#parts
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

  /** The history must add up to the balance on the new chain. It is no spend, so it counts in no limit. */
  #writeOff({ asset: feeAsset }: Rail): void {
    const { core, wallets, journal } = this.#parts
    const lost = [...wallets.of(feeAsset).queue.fundsBeforeRescan].filter(([, amount]) => amount > 0n)
    for (const [asset, amount] of lost) {
      journal.observe({ direction: 'out', amount, asset, feeAsset, purpose: 'left behind on a chain that was reset' })
    }
    const sums = lost.map(([asset, amount]) => wallets.show(amount, asset)).join(' and ') || `No ${feeAsset}`
    core.notices.emit({
      kind: 'wallet',
      text: `The agent has started over on a new chain. ${sums} stayed on the old one.`,
    })
  }

  /** It comes before the refunds on their way fail, which would make them debts. */
  #voidInvoices({ asset }: Rail): void {
    const { wallets, journal, invoices } = this.#parts
    const refunds = journal
      .openKeys()
      .filter((key) => REFUND_KEY.test(key) && journal.get(key).order.feeAsset === asset)
    const assets = [...wallets.of(asset).queue.fundsBeforeRescan.keys()]
    invoices.voidAll(
      assets,
      refunds.map((key) => key.replace(REFUND_KEY, '')),
    )
  }

  /** A spend that waits for the owner was made for the old chain too, which may have been of another release. */
  #endAllOpen(rail: Rail): void {
    const { core, journal } = this.#parts
    const failure = { code: 'payment_failed', message: 'The chain was reset before it was seen there.' } as const
    for (const key of journal.openKeys()) {
      const entry = journal.get(key)
      if (entry.order.feeAsset !== rail.asset) continue
      if (entry.state === 'held') core.approvals.withdraw(entry.approvalId)
      else if (isPending(entry)) journal.apply(key, { type: 'ended', ending: 'failed', failure })
    }
  }

  #receive(rail: Rail, income: Income): void {
    const { amount, asset = rail.asset, description, reference, isWhole } = income
    const { core, wallets, journal, invoices } = this.#parts
    const origin = reference === undefined ? undefined : invoices.originOf(reference)
    const from = origin?.sender ?? income.from
    const purpose = origin && isWhole ? origin.purpose : description
    journal.observe({ direction: 'in', amount, asset, feeAsset: rail.asset, party: from, purpose, reference })
    const text = `Received ${wallets.show(amount, asset)}${from ? ` from ${from}` : ''}: ${purpose}.`
    core.notices.emit({
      kind: 'income',
      text,
      data: { amount: String(amount), asset: unlessLez(asset), from, purpose },
    })
    if (reference === undefined) return
    core.counters.add('payments_received')
    if (isWhole) invoices.receive(reference, amount, asset)
    else invoices.noteSpentFrom(reference)
  }

  #keepUp({ asset }: Rail, { amount, fee }: Cost, purpose: string): void {
    const { journal, limits } = this.#parts
    limits.record(fee, asset)
    if (amount + fee > 0n)
      journal.observe({
        direction: 'out',
        amount: amount + fee,
        asset,
        feeAsset: asset,
        party: 'the agent itself',
        purpose,
      })
  }

  #lose(rail: Rail, amount: bigint | 'unknown', asset = rail.asset): void {
    const { core, wallets, journal, limits } = this.#parts
    limits.record(amount, asset)
    if (amount === 'unknown') {
      const text =
        'The wallet was used since the state that the agent was restored to. For one period, every spend needs you.'
      core.notices.emit({ kind: 'wallet', text })
      return
    }
    const purpose = 'left the wallet unrecorded: before a restore, or by another user of its keys'
    journal.observe({ direction: 'out', amount, asset, feeAsset: rail.asset, purpose })
    const data = { amount: String(amount), asset: unlessLez(asset), purpose }
    core.notices.emit({ kind: 'spend', text: `${wallets.show(amount, asset)} ${purpose}.`, data })
  }

  #notify(entry: EndedEntry): void {
    const { core, wallets } = this.#parts
    const { action, asset, feeAsset, recipient, purpose } = entry.order
    const assets = { asset: unlessLez(asset), fee_asset: unlessLez(feeAsset) }
    if (entry.state === 'executed' && entry.receipt.status === 'paid_earlier') {
      const text = `A spend of ${wallets.show(entry.order.amount, asset)} for ${recipient} was asked for. ${PAID_EARLIER}`
      core.notices.emit({ kind: 'wallet', text, data: { recipient, purpose } })
    } else if (entry.state === 'executed') {
      const [amount, fee] = [String(entry.cost.amount), String(entry.cost.fee)]
      const sum = wallets.show(entry.cost.amount, asset)
      const what = wallets.of(feeAsset).rail.isPayment(action) ? `Paid ${sum} to` : `Spent ${sum} on`
      const text = `${what} ${recipient}${entry.cost.fee > 0n ? `, and a fee of ${wallets.show(entry.cost.fee, feeAsset)}` : ''}: ${purpose}.`
      core.notices.emit({
        kind: 'spend',
        text,
        data: { amount, fee, ...assets, recipient, purpose, tx_hash: entry.txHash },
      })
    } else if (entry.state === 'failed') {
      const amount = String(entry.order.amount)
      const text = `A spend of ${wallets.show(entry.order.amount, asset)} for ${recipient} failed. ${entry.failure.message}`
      core.notices.emit({ kind: 'spend_failed', text, data: { amount, asset: assets.asset, recipient } })
    }
  }
}
