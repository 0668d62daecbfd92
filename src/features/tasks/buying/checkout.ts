import { randomUUID } from 'node:crypto'
import { HOUR_MS, SECOND_MS } from '../../../base/async/clock.ts'
import type { Address } from '../../../base/values/address.ts'
import { AgentError } from '../../../base/values/errors.ts'
import type { Json, JsonObject } from '../../../base/values/json.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Payment, Payments } from '../../../core/payments/payments.ts'
import { ASSET, PAYMENT, quoteSchema, SCHEME, verifiedReceipt } from '../protocol/payment-extension.ts'
import { isTerminal, type Message } from '../protocol/wire.ts'
import { costOf, type Purchase, paymentKeyOf, refundKeyOf } from './purchase.ts'

/** Time for the provider to see the payment, prove a refund and have it land. */
const REFUND_GRACE_MS = HOUR_MS

/** The money side of a purchase: paying a quote, checking the receipt, and following a refund that is owed. */
export class Checkout {
  readonly #core: Core
  readonly #payments: Payments

  constructor(core: Core, payments: Payments) {
    this.#core = core
    this.#payments = payments
  }

  /** Metadata for a priced task's first message. */
  termsFor({ id, peer, skill, terms }: Purchase): JsonObject | undefined {
    if (!terms) return undefined
    const refundTo = this.#payments.invoice(refundKeyOf(id), peer, `a refund for task ${id} (${skill})`)
    return { [PAYMENT.terms]: { network: this.#core.network, maxAmount: terms.maxAmount, refundTo } }
  }

  /** Throws, with nothing paid, unless the quote is within what the caller agreed to. */
  pay(task: Purchase, quote: Json | undefined): Payment {
    const { network, clock, config } = this.#core
    const { terms } = task
    const option = quoteSchema
      .safeParse(quote)
      .data?.accepts.find((one) => one.scheme === SCHEME && one.network === network && one.asset === ASSET)
    if (!option) throw new AgentError('unsupported', 'The agent asked to be paid in a way that this one cannot pay.')
    const amount = option.maxAmountRequired
    if (!terms || amount > BigInt(terms.maxAmount)) {
      const agreed = terms?.maxAmount ?? 0
      throw new AgentError(
        'limit_exceeded',
        `The agent asked for ${amount}, and its card said ${agreed}. Nothing was paid.`,
      )
    }
    return this.#payments.pay({
      key: paymentKeyOf(task.id),
      invoice: option.payTo,
      amount,
      recipient: task.peer,
      purpose: `task ${task.id} (${task.skill})`,
      caller: terms.caller,
      authorised: terms.authorisedBy === config.owner.get(),
      expiresAtMs: Math.floor(Math.min(task.deadlineMs, clock.now() + option.maxTimeoutSeconds * SECOND_MS)),
    })
  }

  /** Returns the message that tells the provider, the first time that the money is on its way. */
  record(task: Purchase, payment: Payment): Message | undefined {
    const isSent = (state: string | undefined): boolean => state === 'pending' || state === 'executed'
    const isNews = isSent(payment.state) && !isSent(task.payment?.state) && !isTerminal(task.state)
    task.payment = {
      amount: payment.amount.toString(),
      state: payment.state,
      approvalId: payment.state === 'held' ? payment.approvalId : undefined,
      txHash: payment.state === 'executed' ? payment.txHash : undefined,
    }
    if (payment.state === 'held') task.wasHeld = true
    this.trackRefund(task)
    return isNews ? paymentMessage(task, 'payment-submitted') : undefined
  }

  /** Stops a payment that the wallet has not been asked for. */
  stop(task: Purchase): void {
    if (task.payment?.state === 'held' || task.payment?.state === 'pending')
      this.#payments.cancel(paymentKeyOf(task.id))
  }

  takeReceipt(task: Purchase, metadata: JsonObject | undefined): void {
    if (!task.payment) return
    const { identity, network } = this.#core
    const result = task.artifacts.flatMap((artifact) => artifact.parts)
    const parties = { buyer: identity.address, provider: task.peer as Address }
    const deal = { ...parties, network, taskId: task.id, skill: task.skill, amount: task.payment.amount, result }
    task.receipt = verifiedReceipt(metadata?.[PAYMENT.receipts], deal)
    if (!task.receipt && costOf(task) > 0n)
      this.#notify('receipt_missing', task, 'was completed without a valid receipt')
  }

  /** A refund is owed for as long as the money has left and the task has ended without a result. */
  trackRefund(task: Purchase): void {
    if (task.refund?.state === 'received') return
    if (task.state === 'completed') task.refund = undefined
    else if (isTerminal(task.state) && task.payment?.state === 'executed' && !task.refund) {
      task.refund = { state: 'owed', dueAtMs: this.#core.clock.now() + REFUND_GRACE_MS }
      this.#payments.expect(refundKeyOf(task.id))
    }
  }

  refunded(task: Purchase, amount: bigint): void {
    const late = task.refund?.state === 'overdue'
    task.refund = { state: 'received', amount: amount.toString() }
    if (costOf(task) > 0n)
      this.#notify('refund_short', task, `was refunded ${amount} of the ${task.payment?.amount} paid`)
    else if (late) this.#notify('refund_received', task, 'has now been refunded')
  }

  overdue(task: Purchase, dueAtMs: number): void {
    task.refund = { state: 'overdue', dueAtMs }
    this.#core.counters.add('refunds_overdue')
    this.#notify(
      'refund_overdue',
      task,
      `ended as ${task.state}, and the ${task.payment?.amount} paid has not come back`,
    )
  }

  ended(task: Purchase): void {
    if (task.wasHeld && task.payment?.state !== 'denied') this.#notify('task_ended', task, `ended as ${task.state}`)
  }

  #notify(kind: string, { id, skill, peer }: Purchase, what: string): void {
    const text = `The task ${id} (${skill}, by ${peer}) ${what}.`
    this.#core.notices.emit({ kind, text, data: { task_id: id, agent_address: peer } })
  }
}

function paymentMessage({ id }: Purchase, status: string): Message {
  const metadata = { [PAYMENT.status]: status }
  return { messageId: randomUUID(), role: 'ROLE_USER', taskId: id, parts: [{ text: status }], metadata }
}
