import { Emitter } from '../../base/async/emitter.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Invoice, Rail, Reference } from '../../networks/rail.ts'
import type { Core } from '../gate/core.ts'
import { paymentOf } from './entry.ts'
import type { Invoices, Origin } from './invoices.ts'
import type { Journal } from './journal.ts'
import type { Order } from './order.ts'
import type { Payment } from './payments.ts'
import type { WalletQueue } from './queue.ts'

interface Parts {
  core: Core
  rail: Rail
  journal: Journal
  invoices: Invoices
  queue: WalletQueue
  /** Throws unless the order can be carried out. Returns the reference that it uses up, if it has one. */
  check(order: Order): Reference | undefined
}

/** Asks for money, matches what comes in, and keeps it or sends it back. Each method writes in the open commit. */
export class Invoicing {
  /** Money for an invoice is set aside, and pays for nothing else, until `keep` or `refund`. */
  readonly arrived = new Emitter<{ key: string; amount: bigint }>()
  readonly #parts: Parts

  constructor(parts: Parts) {
    this.#parts = parts
    // A listener that throws must not keep the books from being written, or the wallet would stop for good.
    parts.invoices.arrived.on(
      (arrival) => void parts.core.background.run('payment listener', () => this.arrived.emit(arrival)),
    )
  }

  /** The invoice for `key`: the same on every call. Throws if the wallet has never been opened. */
  invoice(key: string, sender: string, purpose: string): Invoice {
    const { rail, invoices } = this.#parts
    const invoice = rail.invoice(`invoice/${key}`)
    invoices.issue(key, rail.referenceOf(invoice), { sender, purpose })
    return invoice
  }

  /** Throws `invalid_argument` unless a refund could reach `refundTo`, and it is not ours as the invoice `own` is. */
  assertRefundable(refundTo: Invoice, own: Invoice): void {
    this.#parts.rail.assertRefundable(refundTo, own)
  }

  /** Says that the invoice's payment is due about now, so that the chain is watched closely. */
  expect(key: string): void {
    const { invoices, queue } = this.#parts
    if (invoices.find(key)?.state === 'open') queue.watchClosely()
  }

  /** Labels a payment that is not for an invoice, whether or not it has arrived. */
  announce(reference: Reference, origin: Origin): void {
    const { invoices, journal, queue } = this.#parts
    invoices.announce(reference, origin)
    journal.attribute(reference, origin.sender)
    queue.watchClosely()
  }

  /** What our own wallet has seen arrive for the invoice. */
  received(key: string): bigint | undefined {
    const invoice = this.#parts.invoices.find(key)
    return invoice?.state === 'open' ? undefined : invoice?.amount
  }

  keep(key: string): void {
    const { invoices } = this.#parts
    const invoice = invoices.find(key)
    if (invoice?.state === 'arrived') invoices.close(invoice, 'kept')
  }

  /**
   * Sends back all that arrived for the invoice, once, outside the limits, and tries until it lands.
   * The payment's key is `refund:` and the invoice's key. Throws if nothing arrived, or it was kept.
   */
  refund(key: string, to: Invoice): Payment {
    const { rail, journal, invoices, check } = this.#parts
    const earlier = journal.find(`refund:${key}`)
    if (earlier) return paymentOf(earlier)
    const invoice = invoices.find(key)
    if (invoice?.state !== 'arrived') {
      throw new AgentError(
        'conflict',
        `There is nothing to refund: ${invoice?.state === 'kept' ? 'the payment was kept' : 'no payment arrived'}.`,
      )
    }
    const action = rail.payment(to)
    const order: Order = {
      key: `refund:${key}`,
      action,
      amount: invoice.amount,
      maxFee: rail.estimate(action).maxFee,
      recipient: invoice.sender,
      purpose: `a refund for ${invoice.purpose}`,
      caller: { kind: 'peer', address: invoice.sender },
      allowedBy: 'exempt',
      skill: 'agent.cancel',
    }
    const reference = check(order)
    invoices.close(invoice, 'refunded')
    return paymentOf(journal.add(order, reference, undefined))
  }
}
