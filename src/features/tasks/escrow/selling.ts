import { DAY_MS } from '../../../base/async/clock.ts'
import { digestOfJson } from '../../../base/values/canonical.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { parseWith } from '../../../base/values/schemas.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import type { NewOrder } from '../../../core/payments/order.ts'
import type { Invoice } from '../../../core/payments/payments.ts'
import type { Deposit } from '../../../networks/escrow.ts'
import { isTerminal } from '../protocol/wire.ts'
import type { Provider } from '../selling/provider.ts'
import type { Sale } from '../selling/sale.ts'
import { isUnderWay } from '../selling/sale-steps.ts'
import type { Deposits, Move, Sight, Watch } from './deposits.ts'
import { coversFee, type FeeParts, SellingFees } from './selling-fees.ts'
import {
  type BuyerTerms,
  buyerTermsSchema,
  depositNameOf,
  ESCROW_SCHEME,
  RECEIVED_FRAME,
  receivedSchema,
} from './terms.ts'

/** A buyer that has the result releases its deposit after the deadline, which may be once it is back. */
const RELEASE_WAIT_MS = 30 * DAY_MS
const LONGEST_TASK_MS = 31 * DAY_MS

type Parts = FeeParts & { channel: Channel; deposits: Deposits; provider: Provider }

/** The provider's side: it works only for a deposit on the agreed terms, and then claims it or hands it back. */
export class EscrowSelling {
  readonly #parts: Parts
  readonly #fees: SellingFees

  constructor(parts: Parts) {
    const { channel, deposits, provider } = parts
    this.#parts = parts
    this.#fees = new SellingFees(parts)
    deposits.roles.provider = (watch, sight) => this.#move(watch, sight)
    provider.changed.on(({ task }) => deposits.alert(task.id))
    channel.handle(RECEIVED_FRAME, receivedSchema, ({ from, body: { taskId } }) => {
      const watch = deposits.ofTask(taskId)
      if (!watch || watch.isReceived || provider.tasks.find(taskId)?.peer !== from.address) return
      deposits.save({ ...watch, isReceived: true })
      deposits.alert(taskId)
    })
  }

  /** Gives the sale with its payment, and our side of the terms. Throws `invalid_argument` if it cannot be taken on. */
  takeOrder(task: Sale, price: bigint, refundTo: Invoice): { task: Sale; invoice: Invoice } {
    const { core, escrow, program, isAccepted, deposits } = this.#parts
    const refuse = (why: string): AgentError => new AgentError('invalid_argument', `${why} Hire it without escrow.`)
    const own = isAccepted.get() && escrow.ownAccounts()
    if (!own) throw refuse('This agent takes no escrow.')
    const terms = parseWith(buyerTermsSchema, refundTo, 'refundTo')
    if (terms.program !== program.get()) throw refuse(`This agent uses the escrow program ${program.get()}.`)
    if (terms.buyer === own.signer) throw refuse("The buyer's account is this agent's own.")
    const problem = this.#fees.problemWith(task.id, price)
    if (problem) throw refuse(problem)
    const lastMs = Number(terms.deadlineMs) - core.timings.escrowMarginMs
    if (lastMs <= task.createdAtMs || lastMs > task.createdAtMs + LONGEST_TASK_MS) {
      throw refuse("The escrow's deadline is too near or too far, by this agent's clock.")
    }
    deposits.expect({ name: depositNameOf(task.id, terms), role: 'provider', taskId: task.id })
    return {
      task: {
        ...task,
        payment: { state: 'unpaid', price, refundTo: terms },
        wantedByMs: Math.min(task.wantedByMs, lastMs),
        deadlineMs: Math.min(task.deadlineMs, lastMs),
      },
      invoice: { scheme: ESCROW_SCHEME, provider: own.signer, account: own.payout },
    }
  }

  #move(watch: Watch, sight: Sight): Move {
    const { core, provider, escrow } = this.#parts
    const { deposit, chainTimeMs, maxFee } = sight
    this.#fees.maxFee = maxFee
    const known = watch.taskId === undefined ? undefined : provider.tasks.find(watch.taskId)
    const terms = known && termsOf(known, watch)
    if (!deposit)
      return terms && Math.max(chainTimeMs, core.clock.now() - DAY_MS) < Number(terms.deadlineMs) ? 'wait' : 'done'
    const own = escrow.ownAccounts()
    const paysUs = deposit.provider === own?.signer && deposit.payTo === own.payout
    if (known && terms && paysUs && isAsAgreed(deposit, known, terms)) {
      this.#report(known, watch, deposit, chainTimeMs)
      return this.#settle(provider.tasks.latest(known), watch, deposit, sight)
    }
    if (known && terms)
      provider.end(known, 'failed', 'The deposit is not on the agreed terms. Refund it after its deadline.')
    // Anyone can name us in a deposit, so one without a sale gets no fee from us but that of a claim which is worth it.
    const isWorthIt = (amount: bigint): boolean => paysUs && coversFee(amount, maxFee)
    if (isWorthIt(deposit.released - deposit.claimed)) return { name: 'claim', deposit }
    return isWorthIt(deposit.amount - deposit.released) && mayBeReleased(deposit, chainTimeMs) ? 'wait' : 'done'
  }

  /** Tells the sale what the chain shows. */
  #report(task: Sale, watch: Watch, deposit: Deposit, chainTimeMs: number): void {
    const { core, provider } = this.#parts
    const { id } = task
    if (task.payment.state === 'unpaid') {
      const wasUsed = watch.state === 'found' || deposit.state !== 'open' || deposit.released > 0n
      const isLate = chainTimeMs >= deposit.deadlineMs - core.timings.escrowMarginMs
      const problem = isLate
        ? "The deposit came too near to the escrow's deadline."
        : this.#fees.problemWith(id, deposit.amount)
      if (wasUsed && !task.unsure && !isTerminal(task.stage.state))
        provider.apply(id, { type: 'restored', repeatable: false })
      else if (problem && !task.unsure) provider.end(task, 'failed', problem)
      provider.apply(id, { type: 'money-arrived', amount: deposit.amount })
    }
    if (deposit.state !== 'returned' && deposit.state !== 'refunded') return
    if (provider.tasks.latest(task).unsure) provider.apply(id, { type: 'buyer-said', outcome: 'withdrawn' })
    else provider.end(task, 'failed', 'The deposit has gone back to the buyer.')
  }

  #settle(task: Sale, watch: Watch, deposit: Deposit, { chainTimeMs, maxFee }: Sight): Move {
    const { core, provider } = this.#parts
    const { state } = task.payment
    const { escrowMarginMs } = core.timings
    const leftMs = deposit.deadlineMs - Math.max(chainTimeMs, core.clock.now())
    const isWhole = deposit.released === deposit.amount
    const isOpen = !isWhole && mayBeReleased(deposit, chainTimeMs)
    const mayDeliver = isOpen && leftMs > 0
    if (mayDeliver) this.#fees.keepRoomFor(task.id, deposit.deadlineMs)
    else this.#fees.freeRoomOf(task.id)
    const deliver = (): Move => ({ name: 'deliver', deposit, result: digestOfJson(task.artifacts[0]?.parts ?? []) })
    // A buyer that has been getting a stream must not get its money back by outwaiting it.
    if (isUnderWay(task) && provider.hasDelivered(task.id))
      return mayDeliver && leftMs < escrowMarginMs / 2 ? deliver() : 'wait'
    // A buyer could release crumbs, and their claims must neither cost more than they bring nor hold up a delivery.
    const unclaimed = deposit.released - deposit.claimed
    const isClaimDue = isWhole ? unclaimed > 0n : coversFee(unclaimed, maxFee) && !mayDeliver
    if (isClaimDue) return { name: 'claim', deposit }
    if (state !== 'kept' && state !== 'refunded') return 'wait'
    if (!isOpen) return this.#close(task, watch, deposit)
    if (leftMs <= 0) return 'wait'
    if (state === 'refunded') return { name: 'return', deposit }
    // Delivering ends the buyer's right to a refund, so it waits until the result has arrived, for as long as it can.
    return watch.isReceived || leftMs <= escrowMarginMs ? deliver() : 'wait'
  }

  /** Nothing more will come from the deposit, so what the sale says and what the agent has got must agree. */
  #close({ id, peer, payment }: Sale, watch: Watch, deposit: Deposit): Move {
    const { escrow, deposits, provider } = this.#parts
    provider.apply(id, { type: 'escrow-ended', paidOut: deposit.claimed })
    if (deposit.state !== 'delivered' || payment.state !== 'refunded') return 'done'
    // The agent has delivered, and then a stream failed or the result was lost with its home.
    const purpose = `a refund for task ${id}`
    const refund: NewOrder = {
      key: `escrow-refund:${id}`,
      action: escrow.payBack(deposit),
      amount: deposit.amount,
      maxFee: 0n,
      recipient: peer,
      purpose,
      caller: { kind: 'peer', address: peer },
      allowedBy: 'exempt',
      skill: 'agent.cancel',
    }
    return deposits.submit(watch, refund, purpose) ? 'done' : 'wait'
  }
}

/** The buyer's terms, if the watched deposit is the one that they name. */
function termsOf({ payment }: Sale, { name }: Watch): BuyerTerms | undefined {
  const terms = 'refundTo' in payment ? buyerTermsSchema.safeParse(payment.refundTo).data : undefined
  return terms?.buyer === name.buyer && terms.program === name.program ? terms : undefined
}

function isAsAgreed(deposit: Deposit, { payment }: Sale, terms: BuyerTerms): boolean {
  return (
    'price' in payment &&
    deposit.amount === payment.price &&
    deposit.deadlineMs === Number(terms.deadlineMs) &&
    deposit.refundTo === terms.account &&
    deposit.controller === undefined
  )
}

function mayBeReleased({ state, deadlineMs }: Deposit, chainTimeMs: number): boolean {
  return state === 'open' && chainTimeMs < deadlineMs + RELEASE_WAIT_MS
}
