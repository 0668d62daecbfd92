import type { Address } from '../../../base/values/address.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { parseWith } from '../../../base/values/schemas.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import { isOwner } from '../../../core/gate/authority.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Setting } from '../../../core/gate/settings.ts'
import { paymentOf } from '../../../core/payments/entry.ts'
import type { Payment, PaymentRequest } from '../../../core/payments/payments.ts'
import type { Spending } from '../../../core/payments/spending.ts'
import type { Deposit, Escrow } from '../../../networks/escrow.ts'
import type { Buyer } from '../buying/buyer.ts'
import { isOpen, isWanted, type Purchase, paymentKeyOf } from '../buying/purchase.ts'
import type { Deposits, Move, Sight, Watch } from './deposits.ts'
import { depositNameOf, ESCROW_SCHEME, type PurchaseEscrow, providerTermsSchema, RECEIVED_FRAME } from './terms.ts'

type Parts = {
  core: Core
  channel: Channel
  spending: Spending
  escrow: Escrow
  program: Setting<string>
  deposits: Deposits
}

/** The buyer's side: it makes the deposit, and takes it back unless it has the result. */
export class EscrowBuying {
  readonly #parts: Parts
  readonly #startedAtMs: number

  constructor(parts: Parts) {
    this.#parts = parts
    this.#startedAtMs = parts.core.clock.elapsedMs()
  }

  serve(buyer: Buyer): void {
    const { deposits } = this.#parts
    deposits.roles.buyer = (watch, sight) => this.#move(buyer, watch, sight)
    buyer.changed.on(({ before, task }) => {
      if (task.terms?.escrow && task.stage.name !== before.stage.name) deposits.alert(task.id)
    })
  }

  /** The terms for a task that is wanted within `timeoutMs`. The wallet must be open. */
  async terms(timeoutMs: number): Promise<PurchaseEscrow> {
    const { core, escrow, program } = this.#parts
    const own = escrow.ownAccounts()
    if (!own) throw new AgentError('unsupported', 'The escrow program needs LEZ v0.3. Hire without escrow.')
    // Twice a call's fee, so that the wallet can afford the refund too.
    const maxFee = String(2n * (await escrow.maxFee()))
    const deadlineMs = String(Math.floor(core.clock.now() + timeoutMs + core.timings.escrowMarginMs))
    return {
      maxFee,
      refundTo: { scheme: ESCROW_SCHEME, program: program.get(), buyer: own.signer, account: own.payout, deadlineMs },
    }
  }

  /** Called in the commit that records the task. */
  begin(taskId: string, { refundTo }: PurchaseEscrow): void {
    const name = depositNameOf(taskId, refundTo)
    this.#parts.deposits.expect({ name, role: 'buyer', taskId, spendKey: paymentKeyOf(taskId) })
  }

  /** Like `payments.pay`, for the provider's side of the terms. */
  pay(taskId: string, terms: PurchaseEscrow, { invoice, authorised, ...request }: PaymentRequest): Payment {
    const { spending, escrow, deposits } = this.#parts
    const { provider, account: payTo } = parseWith(providerTermsSchema, invoice, 'The quote')
    const { account: refundTo, deadlineMs } = terms.refundTo
    const name = depositNameOf(taskId, terms.refundTo)
    if (provider === name.buyer || payTo === escrow.accountOf(name) || request.amount === 0n) {
      throw new AgentError('invalid_argument', 'The escrow program would refuse that quote. Nothing was paid.')
    }
    const deposit = { provider, payTo, refundTo, amount: request.amount, deadlineMs: Number(deadlineMs) }
    const maxFee = BigInt(terms.maxFee)
    const entry = spending.submit({
      ...request,
      action: escrow.action(name, { name: 'open', terms: deposit }),
      maxFee,
      purpose: `${request.purpose}, in a public escrow`,
      // A price that the owner only approved named no fee.
      allowedBy: authorised && (maxFee === 0n || isOwner(request.caller)) ? 'owner' : 'limits',
      skill: 'agent.task',
    })
    const watch = deposits.ofTask(taskId)
    if (watch) deposits.save({ ...watch, seller: request.recipient })
    return paymentOf(entry)
  }

  /** A restored agent may have made a deposit that its journal gives up on. Until the chain has said, it is pending. */
  believed(task: Purchase, payment: Payment): Payment {
    const { core, deposits } = this.#parts
    if (!task.terms?.escrow || !('error' in payment)) return payment
    const { key, amount } = payment
    if (task.payment.state === 'executed') return { key, ...task.payment }
    return core.restorations.latest() && deposits.ofTask(task.id) ? { key, amount, state: 'pending' } : payment
  }

  #move(buyer: Buyer, watch: Watch, sight: Sight): Move {
    const { deposit, chainTimeMs } = sight
    const known = watch.taskId === undefined ? undefined : buyer.tasks.find(watch.taskId)
    if (!deposit) return known ? this.#withoutDeposit(buyer, known, sight) : 'done'
    if (known && !this.#report(buyer, known, deposit)) return 'wait'
    const task = known && buyer.tasks.latest(known)
    if (deposit.released === deposit.amount || deposit.state === 'refunded') return 'done'
    if (deposit.state === 'returned') return { name: 'refund', deposit }
    const hasResult = task?.stage.name === 'completed' && task.stage.receipt !== undefined
    if (hasResult && !watch.isReceived) {
      this.#parts.channel.send(task.peer as Address, RECEIVED_FRAME, { taskId: task.id })
      this.#parts.deposits.save({ ...watch, isReceived: true })
    }
    // A provider that did the work and then missed the deadline is paid all the same.
    return chainTimeMs < deposit.deadlineMs ? 'wait' : { name: hasResult ? 'release' : 'refund', deposit }
  }

  /** Tells the purchase what the chain shows. Returns false while our own wallet has not seen the deposit land. */
  #report(buyer: Buyer, task: Purchase, deposit: Deposit): boolean {
    const key = paymentKeyOf(task.id)
    if (task.payment.state !== 'executed') {
      if (this.#parts.spending.cancel(key)?.state === 'pending') return false
      buyer.apply(task.id, { type: 'payment-changed', payment: { key, amount: deposit.amount, state: 'executed' } })
    }
    if (deposit.state === 'refunded' && task.refund.state !== 'received') {
      buyer.apply(task.id, { type: 'refund-arrived', amount: deposit.amount - deposit.released })
    }
    return true
  }

  #withoutDeposit(buyer: Buyer, task: Purchase, { chainTimeMs, isBusy }: Sight): Move {
    const { core, spending } = this.#parts
    const payment = spending.find(paymentKeyOf(task.id))
    if (isBusy) return 'wait'
    if (payment && 'error' in payment && task.payment.state === 'pending') {
      const mayStillLand = core.clock.elapsedMs() - this.#startedAtMs < core.timings.inclusionWaitMs
      if (mayStillLand && isWanted(task)) return 'wait'
      buyer.apply(task.id, { type: 'payment-changed', payment })
    }
    if (isOpen(buyer.tasks.latest(task).stage)) return 'wait'
    const mayExist = core.restorations.latest() !== undefined || payment?.state === 'executed'
    return mayExist && chainTimeMs < Number(task.terms?.escrow?.refundTo.deadlineMs) ? 'wait' : 'done'
  }
}
