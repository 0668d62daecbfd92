import { Throttle } from '../../../base/async/throttle.ts'
import type { Channel, Device } from '../../../core/channel/channel.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Invoice, Payments } from '../../../core/payments/payments.ts'
import { PAYMENT, termsSchema } from '../protocol/payment-extension.ts'
import {
  NEW_ADDRESS_RATE,
  RECORD_FRAME,
  recordSchema,
  type SignedQuote,
  type TradeRecord,
  verifiedQuote,
} from '../protocol/trade-record.ts'
import { isTerminal, type Message } from '../protocol/wire.ts'
import { taskIdIn } from '../task-record.ts'
import type { Provider } from './provider.ts'
import { invoiceKeyOf, type Sale } from './sale.ts'
import { LOST } from './sale-recovery.ts'

type Parts = { core: Core; channel: Channel; payments: Payments; provider: Provider }
type Proof = { quote: SignedQuote; refundTo: Invoice }

/**
 * Matches payments with sales, also when the sale has been forgotten: dropped for room, or lost in a restore. A task's
 * id always gives the same invoice, so the chain shows whether it was paid, and the signed quote shows on what terms.
 */
export class Claims {
  readonly #parts: Parts
  readonly #newAddresses: Throttle

  constructor(parts: Parts) {
    this.#parts = parts
    this.#newAddresses = new Throttle(parts.core.clock, NEW_ADDRESS_RATE)
    const { channel, payments } = parts
    channel.handle(RECORD_FRAME, recordSchema, ({ from, body }) => this.#takeRecord(from, body))
    payments.invoicing.arrived.on(({ key, amount }) => {
      const id = taskIdIn(key, invoiceKeyOf)
      if (id) this.#takeMoney(id, amount)
    })
  }

  /** The quote in a first message that has come again, if the agent dropped it and cannot have worked on it. */
  quoteToHonour(id: string, peer: string, { metadata }: Message, known: Sale | undefined): SignedQuote | undefined {
    const { identity, restorations } = this.#parts.core
    const isPlaceholder = known?.unsure && known.history.length === 0 && !isTerminal(known.stage.state)
    if (metadata?.[PAYMENT.quote] === undefined || (known && !isPlaceholder)) return undefined
    const refundTo = termsSchema.safeParse(metadata[PAYMENT.terms]).data?.refundTo ?? {}
    const quote = verifiedQuote(identity.address, { taskId: id, buyer: peer, refundTo }, metadata[PAYMENT.quote])
    if (!quote || quote.skill !== metadata.skill) return undefined
    return quote.issuedAtMs > (restorations.latest()?.atMs ?? -1) ? quote : undefined
  }

  /** Gives a sale that was taken on again the money that has arrived for it, now or as soon as the wallet sees it. */
  applyPayment(id: string): void {
    const { payments, provider } = this.#parts
    const key = invoiceKeyOf(id)
    const amount = payments.invoicing.received(key)
    if (amount !== undefined) provider.apply(id, { type: 'money-arrived', amount })
    payments.invoicing.matchEarlierPayment(key)
    payments.invoicing.expect(key)
  }

  /** For a task that has no record. If it was paid for, it gets one, so that the money is refunded or owed. */
  recoverIfPaid(id: string, peer: string, skill?: string): Sale | undefined {
    const { payments, provider } = this.#parts
    const key = invoiceKeyOf(id)
    if (!this.#hasBeenPaid(key) || (payments.invoicing.payerOf(key) ?? peer) !== peer) return undefined
    this.#rebuild(id, peer, undefined, skill)
    payments.invoicing.matchEarlierPayment(key)
    return provider.tasks.find(id)
  }

  /** The asset in which the invoice was paid, unless that is LEZ or it is unpaid. */
  #otherAssetPaid(key: string): string | undefined {
    const { invoicing, prices } = this.#parts.payments
    return [...prices].find(([asset]) => invoicing.hasBeenPaid(key, asset))?.[0]
  }

  #hasBeenPaid(key: string): boolean {
    return this.#parts.payments.invoicing.hasBeenPaid(key) || this.#otherAssetPaid(key) !== undefined
  }

  #takeMoney(id: string, amount: bigint): void {
    const { payments, provider } = this.#parts
    const task = provider.tasks.find(id)
    if (task && 'refundTo' in task.payment) {
      provider.apply(id, { type: 'money-arrived', amount })
      return
    }
    const payer = payments.invoicing.payerOf(invoiceKeyOf(id))
    if (!payer) return
    // A free task has taken the id of a quote that was dropped, and gives way to the record of the money.
    if (task) provider.end(task, LOST.state, LOST.reason)
    this.#rebuild(id, payer)
    provider.apply(id, { type: 'money-arrived', amount })
  }

  #takeRecord(from: Device, record: TradeRecord): void {
    const { taskId, outcome, refundTo, newRefundTo, refunded, charged, quote: given } = record
    const { core, payments, provider } = this.#parts
    const peer = from.address
    const key = invoiceKeyOf(taskId)
    const known = provider.tasks.find(taskId)
    const signed = verifiedQuote(core.identity.address, { taskId, buyer: peer, refundTo }, given)
    const quote = signed?.asset === (known ? known.asset : this.#otherAssetPaid(key)) ? signed : undefined
    if (known && known.peer !== peer) return
    if (known && newRefundTo && !this.#newAddresses.take(taskId)) return
    // Strangers' requests can push a quote's invoice out of the wallet's memory.
    if (
      known?.payment.state === 'unpaid' &&
      !payments.invoicing.payerOf(key) &&
      payments.invoicing.hasBeenPaid(key, known.asset)
    ) {
      payments.invoicing.invoice(key, peer, `task ${taskId} (${known.skill})`, known.asset)
    }
    if (known) payments.invoicing.remindOfRefund(key)
    if (!known) {
      // Anyone can have a quote, so it earns a record only once it is paid. The buyer says its word again later.
      if (!quote || !this.#hasBeenPaid(key)) return
      this.#rebuild(taskId, peer, { quote, refundTo })
    }
    payments.invoicing.matchEarlierPayment(key)
    provider.apply(taskId, {
      type: 'buyer-said',
      outcome,
      newRefundTo,
      refunded,
      charged,
      quoted: quote && { price: BigInt(quote.price), refundTo },
    })
    // The stream that would have told the buyer was lost with the record.
    const task = provider.tasks.find(taskId)
    if (task && isTerminal(task.stage.state) && outcome !== 'completed') {
      provider.replies.result(from, taskId, { task: provider.replies.snapshot(task, 0) })
    }
  }

  /**
   * A sale that waits for the buyer's word, or for its request to come again. Without a proof, its age is unknown, and
   * its price is at best that of the `skill` which the buyer names.
   */
  #rebuild(id: string, peer: string, proof?: Proof, skill = ''): void {
    const { core, payments, provider } = this.#parts
    const nowMs = core.clock.now()
    // A task of unknown age may be older than the last restore.
    const createdAtMs = proof?.quote.issuedAtMs ?? core.restorations.latest()?.atMs ?? nowMs
    const asset = this.#otherAssetPaid(invoiceKeyOf(id))
    const offers = asset ? payments.prices.get(asset) : core.config.offers
    const task: Sale = {
      asset,
      id,
      peer,
      contextId: id,
      skill: proof?.quote.skill ?? '',
      stage: { name: 'quoted', state: 'input-required' },
      payment: {
        state: 'unpaid',
        price: BigInt(proof?.quote.price ?? offers?.get().get(skill) ?? 0),
        refundTo: proof?.refundTo ?? {},
      },
      createdAtMs,
      updatedAtMs: nowMs,
      wantedByMs: nowMs,
      deadlineMs: nowMs,
      history: [],
      artifacts: [],
      subscribers: [],
      answers: [],
      streams: 0,
      begun: false,
    }
    payments.invoicing.invoice(invoiceKeyOf(id), peer, `task ${id}`, asset)
    provider.tasks.save(task)
    provider.apply(id, { type: 'restored', repeatable: false })
  }
}
