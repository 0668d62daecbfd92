import { backoffMs } from '../../../base/async/backoff.ts'
import { DAY_MS, MINUTE_MS, SECOND_MS } from '../../../base/async/clock.ts'
import { formatAmount, LEZ } from '../../../base/values/amount.ts'
import { digestOfJson } from '../../../base/values/canonical.ts'
import { AgentError, messageOf } from '../../../base/values/errors.ts'
import { parseWith } from '../../../base/values/schemas.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { Setting } from '../../../core/gate/settings.ts'
import type { NewOrder } from '../../../core/payments/order.ts'
import type { Invoice } from '../../../core/payments/payments.ts'
import type { Spending } from '../../../core/payments/spending.ts'
import type { Deposit, Escrow } from '../../../networks/escrow.ts'
import { isTerminal } from '../protocol/wire.ts'
import type { Provider } from '../selling/provider.ts'
import type { Sale } from '../selling/sale.ts'
import { isUnderWay } from '../selling/sale-steps.ts'
import { type Deposits, feeTerms, type Move, type Sight, type Watch } from './deposits.ts'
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
/** A call is charged far less than the most that it may cost: about a sixtieth, by its author's figures. */
const FEES_IN_A_MAX_FEE = 16n

type Parts = {
  core: Core
  channel: Channel
  spending: Spending
  escrow: Escrow
  program: Setting<string>
  isAccepted: Setting<boolean>
  deposits: Deposits
  provider: Provider
}

/** The provider's side: it works only for a deposit on the agreed terms, and then claims it or hands it back. */
export class EscrowSelling {
  readonly #parts: Parts
  /** As last read, since an order is answered at once. */
  #maxFee = 0n
  #failedReadings = 0
  /** The deadlines, by task, of the deposits that are still to be delivered or returned. */
  readonly #openUntilMs = new Map<string, number>()

  constructor(parts: Parts) {
    const { core, channel, spending, escrow, isAccepted, deposits, provider } = parts
    this.#parts = parts
    deposits.roles.provider = (watch, sight) => this.#move(watch, sight)
    provider.changed.on(({ task }) => deposits.alert(task.id))
    channel.handle(RECEIVED_FRAME, receivedSchema, ({ from, body: { taskId } }) => {
      const watch = deposits.ofTask(taskId)
      if (!watch || watch.isReceived || provider.tasks.find(taskId)?.peer !== from.address) return
      deposits.save({ ...watch, isReceived: true })
      deposits.alert(taskId)
    })
    const readFee = async (): Promise<void> => {
      if (!isAccepted.get()) return
      try {
        await spending.ready()
        this.#maxFee = await escrow.maxFee()
        this.#failedReadings = 0
      } catch (error) {
        if (core.background.signal.aborted) return
        if (this.#failedReadings++ === 0) core.log.warn({ error: messageOf(error) }, 'escrow problem')
        nextReading.set(backoffMs({ firstMs: SECOND_MS, longestMs: MINUTE_MS }, this.#failedReadings))
      }
    }
    const nextReading = core.background.timer('escrow fee', readFee)
    core.background.onStart(() => void readFee())
    isAccepted.changed.on(() => void readFee())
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
    const problem = this.#feeProblem(task.id, price)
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

  /** A delivery that waits for the owner or for funds could miss its deadline. */
  #feeProblem(taskId: string, price: bigint): string | undefined {
    const { core, spending, program } = this.#parts
    const maxFee = this.#maxFee
    if (this.#failedReadings > 0) return "This agent cannot read the escrow's fees from the chain now."
    if (price < maxFee) return `This agent takes escrow only from a price of ${formatAmount(maxFee)}.`
    // Each sale that has been taken on still needs its two calls, unless it is too late for them.
    for (const [id, untilMs] of this.#openUntilMs) if (untilMs <= core.clock.now()) this.#openUntilMs.delete(id)
    const otherSales = this.#openUntilMs.size - Number(this.#openUntilMs.has(taskId))
    const promised = (2n * maxFee * BigInt(otherSales)) / FEES_IN_A_MAX_FEE
    const amount = 2n * maxFee + promised
    const charge = { ...feeTerms(program.get()), key: '', amount, asset: LEZ.symbol }
    const others = spending.journal.inFlight().counted + amount - maxFee
    const isOverLimit = maxFee > 0n && spending.limits.reasonToHold(maxFee, others)
    const isHeld = isOverLimit || spending.policy.reasonToHoldCharge(charge)
    return isHeld || spending.available() < amount ? "This agent cannot pay the escrow's fees now." : undefined
  }

  #move(watch: Watch, sight: Sight): Move {
    const { core, provider, escrow } = this.#parts
    const { deposit, chainTimeMs, maxFee } = sight
    this.#maxFee = maxFee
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
        : this.#feeProblem(id, deposit.amount)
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
    if (isOpen && leftMs > 0) this.#openUntilMs.set(task.id, deposit.deadlineMs)
    else this.#openUntilMs.delete(task.id)
    const deliver: Move = { name: 'deliver', deposit, result: digestOfJson(task.artifacts[0]?.parts ?? []) }
    // A buyer that has been getting a stream must not get its money back by outwaiting it.
    if (isUnderWay(task) && provider.hasDelivered(task.id))
      return isOpen && leftMs > 0 && leftMs < escrowMarginMs / 2 ? deliver : 'wait'
    // A buyer could release crumbs, and their claims must neither cost more than they bring nor hold up a delivery.
    const unclaimed = deposit.released - deposit.claimed
    const isClaimDue = isWhole ? unclaimed > 0n : coversFee(unclaimed, maxFee) && !(isOpen && leftMs > 0)
    if (isClaimDue) return { name: 'claim', deposit }
    if (state !== 'kept' && state !== 'refunded') return 'wait'
    if (!isOpen) return this.#close(task, watch, deposit)
    if (leftMs <= 0) return 'wait'
    if (state === 'refunded') return { name: 'return', deposit }
    // Delivering ends the buyer's right to a refund, so it waits until the result has arrived, for as long as it can.
    return watch.isReceived || leftMs <= escrowMarginMs ? deliver : 'wait'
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

function coversFee(amount: bigint, maxFee: bigint): boolean {
  return amount > maxFee / FEES_IN_A_MAX_FEE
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
