import { Emitter } from '../../base/async/emitter.ts'
import { atLeastZero } from '../../base/store/tally.ts'
import { LEZ } from '../../base/values/amount.ts'
import { AgentError, hasCode, messageOf } from '../../base/values/errors.ts'
import type { Invoice, Reference } from '../../networks/rail.ts'
import type { Core } from '../gate/core.ts'
import { shareNameOf } from './coalescing/agreement.ts'
import type { Coalescing } from './coalescing/coalescing.ts'
import { type Entry, paymentOf } from './entry.ts'
import type { Invoices, Origin, PaidInvoice } from './invoices.ts'
import type { Journal } from './journal.ts'
import type { Order } from './order.ts'
import type { Payment } from './payments.ts'
import type { Windows } from './policy/windows.ts'
import { RefundAllowance, type RefundCause, type WaitingRefund } from './refund-allowance.ts'
import type { Wallets } from './wallets.ts'

interface Parts {
  core: Core
  wallets: Wallets
  journal: Journal
  invoices: Invoices
  coalescing: Coalescing
  windows: Windows
  /** Throws unless the order can be carried out. Returns the reference that it uses up, if it has one. */
  check(order: Order): Reference | undefined
}

type Refund = { invoice: PaidInvoice; order: Order; reference: Reference | undefined }

/** A refund's key is `refund:` and its invoice's key. One that follows a failed refund begins `refund-2:`, and so on. */
export const REFUND_KEY = /^refund(?:-\d+)?:/

/** A refund expires only if the owner was asked about it and gave no answer. The money is then still owed. */
function hasMissed(refund: Entry | undefined): refund is Entry & { state: 'failed' | 'expired' } {
  return refund?.state === 'failed' || refund?.state === 'expired'
}

/** Asks for money, matches what comes in, and keeps it or sends it back. Each method writes in the open commit. */
export class Invoicing {
  /** Money for an invoice is set aside, and pays for nothing else, until `keep` or `refund`. */
  readonly arrived = new Emitter<{ key: string; amount: bigint }>()
  /** A refund could not reach its address, so the money is owed and set aside again. */
  readonly refundFailed = new Emitter<{ key: string; problem: string }>()
  readonly voided: Invoices['voided'] = new Emitter()
  readonly #parts: Parts
  readonly #allowance: RefundAllowance

  constructor(parts: Parts) {
    this.#parts = parts
    this.#allowance = new RefundAllowance({ ...parts, send: (refund) => this.#refundAfterWait(refund) })
    // A listener that throws must not keep the books from being written, or the wallet would stop for good.
    parts.invoices.arrived.on(
      (arrival) => void parts.core.background.run('payment listener', () => this.arrived.emit(arrival)),
    )
    parts.invoices.voided.on(
      (voided) => void parts.core.background.run('payment listener', () => this.voided.emit(voided)),
    )
    parts.journal.changed.on((entry) => this.#oweIfRefundFailed(entry))
  }

  /** The invoice for `key`: the same on every call. Throws if the wallet has never been opened. */
  invoice(key: string, sender: string, purpose: string, asset = LEZ.symbol): Invoice {
    const { wallets, invoices } = this.#parts
    const issued = invoices.find(key)
    if (issued && issued.asset !== asset) throw new AgentError('conflict', `That invoice is in ${issued.asset}.`)
    const { rail } = wallets.of(asset)
    const invoice = rail.invoice(`invoice/${key}`, issued?.reference, asset)
    const reference = rail.referenceOf(invoice)
    // One that was paid before a restore is only being remembered.
    if (rail.assertAllowed && !issued && !rail.hasArrived(reference)) rail.assertAllowed()
    invoices.issue(key, reference, asset, { sender, purpose })
    return invoice
  }

  /** Treats a payment whose reference the payer has chosen as that of an invoice for `key`. */
  adopt(key: string, reference: Reference, asset: string, origin: Origin): void {
    this.#parts.invoices.issue(key, reference, asset, origin)
  }

  /** Throws `invalid_argument` unless a refund could reach `refundTo`, and it is not ours as the invoice `own` is. */
  assertRefundable(refundTo: Invoice, own: Invoice, asset?: string): void {
    this.#parts.wallets.of(asset).rail.assertRefundable(refundTo, own)
  }

  /** The invoice to hand out for a deposit whose rest goes to `refundTo`, and the fees that the two cause its payee. */
  depositTerms(payTo: Invoice, refundTo: Invoice, asset: string): { payTo: Invoice; fee: bigint } {
    return this.#parts.wallets.of(asset).rail.depositTerms?.(payTo, refundTo) ?? { payTo, fee: 0n }
  }

  /** Says that the invoice's payment is due about now, so that the chain is watched closely. */
  expect(key: string): void {
    const { invoices, wallets } = this.#parts
    const invoice = invoices.find(key)
    if (invoice?.state === 'open') wallets.find(invoice.asset)?.queue.watchClosely()
  }

  /** Labels a payment that is not for an invoice, whether or not it has arrived. */
  announce(reference: Reference, origin: Origin, asset?: string): void {
    const { invoices, journal, wallets } = this.#parts
    invoices.announce(reference, origin)
    journal.attribute(reference, origin.sender)
    wallets.of(asset).queue.watchClosely()
  }

  /** What our own wallet has seen arrive for the invoice. */
  received(key: string): bigint | undefined {
    const invoice = this.#parts.invoices.find(key)
    return invoice?.state === 'open' ? undefined : invoice?.amount
  }

  /** Who was given the invoice, if that is still known. */
  payerOf(key: string): string | undefined {
    return this.#parts.invoices.find(key)?.sender
  }

  /**
   * Whether the wallet has seen a payment of the invoice for `key`, even if the invoice has been forgotten. With
   * `skipsZero`, a payment of nothing, which only uses the invoice up, does not count.
   */
  hasBeenPaid(key: string, asset = LEZ.symbol, { skipsZero = false } = {}): boolean {
    const { wallets, coalescing, invoices, journal } = this.#parts
    const rail = wallets.find(asset)?.rail
    if (asset === LEZ.symbol && coalescing.shares.isPaid(key)) return true
    if (!rail?.isReady()) return false
    const reference = rail.referenceOf(rail.invoice(`invoice/${key}`, undefined, asset))
    if (!rail.hasArrived(reference)) return false
    return !skipsZero || invoices.wasSpentFrom(reference) || Boolean(journal.incomeUnder(reference, asset))
  }

  /**
   * Emits `arrived` for a payment that came while its invoice was forgotten. If the agent spent from that payment
   * before a restore, the amount is 0, for the chain does not show how much it was.
   */
  matchEarlierPayment(key: string, { skipsZero = false } = {}): void {
    const { wallets, journal, invoices, coalescing } = this.#parts
    coalescing.shares.match(key)
    this.#followPayment(key)
    const invoice = invoices.find(key)
    if (invoice?.state !== 'open' || !wallets.find(invoice.asset)?.rail.hasArrived(invoice.reference)) return
    const paid = invoices.wasSpentFrom(invoice.reference) ? 0n : journal.incomeUnder(invoice.reference, invoice.asset)
    if (!paid && skipsZero) return
    invoices.receive(invoice.reference, paid ?? 0n, invoice.asset)
    journal.attribute(invoice.reference, invoice.sender)
  }

  /** Marks what arrived as a debt. It stays set aside until `keep` or `refund`. */
  owe(key: string): void {
    const { invoices } = this.#parts
    const invoice = invoices.find(key)
    if (invoice?.state === 'arrived') invoices.owe(invoice)
  }

  /** The payments that have been neither earned nor sent back. */
  owed(asset = LEZ.symbol): { count: number; total: bigint } {
    const amounts = this.#parts.invoices.owedAmounts(asset)
    return { count: amounts.length, total: amounts.reduce((sum, amount) => sum + amount, 0n) }
  }

  keep(key: string): void {
    const invoice = this.#unsettled(key)
    if (invoice) this.#parts.invoices.close(invoice, 'kept')
  }

  /**
   * Sends back all that arrived for the invoice, or keeps all but `part`. It does so once, outside the limits, and tries until it lands.
   * After `refundFailed` it may be called with another address. Throws if nothing arrived, or it was kept.
   */
  refund(key: string, to: Invoice, part?: bigint): Payment {
    const earlier = this.#parts.journal.find(this.#refundKeyOf(key))
    return earlier ? paymentOf(earlier) : this.#queueRefund(this.#checkedRefund(key, to, part))
  }

  /**
   * Like `refund`, where nobody has paid for the refund's fee. Unless there is no fee, or what is kept covers it, the
   * refund takes from the day's allowance for its `cause`. While that is used, the money stays set aside, and goes later.
   */
  refundInTurn(key: string, to: Invoice, cause: RefundCause, part?: bigint): void {
    if (this.#parts.journal.find(this.#refundKeyOf(key))) return
    const refund = this.#checkedRefund(key, to, part)
    const { invoice, order } = refund
    const { amount, asset, feeAsset, maxFee } = order
    const kept = asset === feeAsset ? atLeastZero(invoice.amount - amount) : 0n
    if (maxFee <= kept || this.#allowance.take({ feeAsset, cause }, order.key)) this.#queueRefund(refund)
    else this.#allowance.wait({ feeAsset, cause }, { key, to, amount })
  }

  /** Meanwhile the chain may have been reset, or another refund may have used up the address. */
  #refundAfterWait({ key, to, amount }: WaitingRefund): string | undefined {
    const { core, invoices } = this.#parts
    const invoice = this.#unsettled(key)
    if (!invoice) return undefined
    try {
      return this.refund(key, to, amount).key
    } catch (error) {
      if (!hasCode(error, 'conflict', 'invalid_argument')) throw error
      invoices.owe(invoice)
      void core.background.run('payment listener', () => this.refundFailed.emit({ key, problem: messageOf(error) }))
      return undefined
    }
  }

  #refundKeyOf(key: string): string {
    let refundKey = `refund:${key}`
    for (let round = 2; hasMissed(this.#parts.journal.find(refundKey)); round++) refundKey = `refund-${round}:${key}`
    return refundKey
  }

  /** The invoice, if its money has arrived and has been neither kept nor sent back. */
  #unsettled(key: string): PaidInvoice | undefined {
    const invoice = this.#parts.invoices.find(key)
    return invoice?.state === 'arrived' || invoice?.state === 'owed' ? invoice : undefined
  }

  /** Throws if there is nothing to refund, or if `to` cannot be paid. */
  #checkedRefund(key: string, to: Invoice, part: bigint | undefined): Refund {
    const invoice = this.#unsettled(key)
    if (!invoice) {
      const why = this.#parts.invoices.find(key)?.state === 'kept' ? 'the payment was kept' : 'no payment arrived'
      throw new AgentError('conflict', `There is nothing to refund: ${why}.`)
    }
    const order = this.#refundOrder(invoice, to, part)
    return { invoice, order, reference: this.#parts.check(order) }
  }

  #queueRefund({ invoice, order, reference }: Refund): Payment {
    const { journal, invoices } = this.#parts
    invoices.close(invoice, 'refunded')
    return paymentOf(journal.add(order, reference, undefined))
  }

  #refundOrder(invoice: PaidInvoice, to: Invoice, part: bigint | undefined): Order {
    const { key } = invoice
    const refundKey = this.#refundKeyOf(key)
    const { rail } = this.#parts.wallets.of(invoice.asset)
    const source = this.#parts.coalescing.shares.sourceOf(key)
    const name = shareNameOf(to)
    const action = (source && rail.sharing?.payment(to, source.reference)) ?? rail.payment(to, invoice.asset, refundKey)
    return {
      key: refundKey,
      action,
      amount: part ?? invoice.amount,
      asset: invoice.asset,
      feeAsset: rail.asset,
      maxFee: rail.estimate(action).maxFee,
      recipient: invoice.sender,
      purpose: `a refund for ${invoice.purpose}`,
      caller: { kind: 'peer', address: invoice.sender },
      allowedBy: 'exempt',
      skill: 'agent.cancel',
      // Other refunds go one by one, so that the chain alone keeps a restored agent from making them twice.
      share: source && name !== undefined ? { name, source } : undefined,
    }
  }

  /** If the invoice's refund was coalesced, tells its payee so again. */
  remindOfRefund(key: string): void {
    this.#parts.coalescing.remind(`refund:${key}`)
  }

  /** A wallet that has grown gives a key another invoice. The payer may have paid the one from before it was forgotten. */
  #followPayment(key: string): void {
    const { wallets, invoices } = this.#parts
    const invoice = invoices.find(key)
    const rail = invoice?.state === 'open' ? wallets.find(invoice.asset)?.rail : undefined
    if (!invoice || !rail?.isReady() || rail.hasArrived(invoice.reference)) return
    const paid = rail.referenceOf(rail.invoice(`invoice/${key}`, undefined, invoice.asset))
    if (rail.hasArrived(paid)) invoices.redirect(key, paid)
  }

  #oweIfRefundFailed(entry: Entry): void {
    if (!hasMissed(entry) || !REFUND_KEY.test(entry.order.key)) return
    const { core, invoices } = this.#parts
    const invoice = invoices.find(entry.order.key.replace(REFUND_KEY, ''))
    if (invoice?.state !== 'refunded') return
    invoices.owe(invoice)
    const failed = { key: invoice.key, problem: entry.failure.message }
    void core.background.run('payment listener', () => this.refundFailed.emit(failed))
  }
}
