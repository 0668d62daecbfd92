import type * as z from 'zod'
import { SECOND_MS, within } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import { atLeastZero } from '../../base/store/tally.ts'
import { AgentError, hasCode } from '../../base/values/errors.ts'
import type { Failure, Rail, Reference } from '../../networks/rail.ts'
import type { Decision } from '../gate/approvals.ts'
import type { Core } from '../gate/core.ts'
import type { SkillContext } from '../gate/skill.ts'
import { Accountant } from './accountant.ts'
import { type Entry, isPending, paymentOf } from './entry.ts'
import { Invoices } from './invoices.ts'
import { Invoicing } from './invoicing.ts'
import { Journal } from './journal.ts'
import { Limits } from './limits.ts'
import { hasSameTerms, maxCostOf, type Order } from './order.ts'
import type { Payment, PaymentRequest, Payments } from './payments.ts'
import { WalletQueue } from './queue.ts'
import { Waiters } from './waiters.ts'

export const MAX_QUEUED = 1000

/** A read waits this long for the chain before it answers from what is stored. */
const FRESHNESS_WAIT_MS = 2 * SECOND_MS

/** The one path out for money: the limits, the owner's approval, the journal, and the wallet's queue. */
export class Spending implements Payments {
  readonly changed = new Emitter<Payment>()
  readonly invoicing: Invoicing
  readonly receivables: Payments['receivables'] = []
  readonly rail: Rail
  readonly journal: Journal
  readonly limits: Limits
  readonly queue: WalletQueue
  readonly #core: Core
  readonly #waiters: Waiters

  constructor(core: Core, rail: Rail) {
    const journal = new Journal(core.store, core.clock)
    const limits = new Limits(core, () => rail.head()?.timeMs ?? 0)
    const invoices = new Invoices(core.store, rail)
    const accountant = new Accountant({ core, rail, journal, limits, invoices })
    rail.events.on((event) => accountant.record(event))
    journal.changed.on((entry) => accountant.report(entry))
    this.#core = core
    this.#waiters = new Waiters(core, journal, rail, (key) => this.cancel(key))
    this.queue = new WalletQueue({ core, rail, journal, holdIfOverLimit: (entry) => this.#holdIfOverLimit(entry) })
    this.rail = rail
    this.journal = journal
    this.limits = limits
    this.invoicing = new Invoicing({
      core,
      rail,
      journal,
      invoices,
      queue: this.queue,
      check: (order) => this.#check(order),
    })

    core.approvals.decided.on((decision) => this.#afterDecision(decision))
    journal.changed.on((entry) => {
      if (isPending(entry)) this.queue.wake()
      this.#tell(this.changed, paymentOf(entry))
    })
  }

  async ready(): Promise<void> {
    if (!this.rail.isReady() || this.queue.problem) await this.queue.refresh()
  }

  /** Brings the balance up to date, unless the wallet is busy or slow. Rejects if the chain cannot be read. */
  async catchUp(): Promise<void> {
    if (this.rail.isBusy()) return
    const slow = 'The wallet is still opening, which takes a while on a long chain. Try again shortly.'
    const busy = Promise.withResolvers<void>()
    const stopListening = this.rail.events.on(() => this.rail.isBusy() && busy.resolve())
    try {
      await within(this.#core.clock, FRESHNESS_WAIT_MS, Promise.race([this.queue.refresh(), busy.promise]), slow)
    } catch (error) {
      if (!hasCode(error, 'timeout') || !this.rail.isReady()) throw error
    } finally {
      stopListening()
    }
  }

  /** What a skill does before it spends: waits for the wallet to open, and takes in any new income. */
  prepare(): Promise<void> {
    return this.rail.isReady() ? this.catchUp() : this.queue.refresh()
  }

  /** What is neither set aside nor promised to a spend on its way. */
  available(promised = this.journal.inFlight().all): bigint {
    const { total, setAside } = this.rail.funds()
    return atLeastZero(total - setAside - promised)
  }

  /** Records a spend, held or queued. Throws, recording nothing, if it cannot be made. */
  submit(order: Order): Entry {
    const earlier = this.journal.find(order.key)
    if (earlier) {
      if (hasSameTerms(earlier.order, order)) return earlier
      const { amount, recipient } = earlier.order
      throw new AgentError('conflict', `That key belongs to a spend of ${amount} for ${recipient}. Use a new one.`)
    }
    const reference = this.#check(order)
    if (this.#core.config.paused.get()) {
      throw new AgentError('paused', 'The agent is paused, so it spends nothing. The owner can set `paused` to false.')
    }
    if (this.queue.problem?.blocking) throw this.queue.problem.error
    const inFlight = this.journal.inFlight()
    if ((order.allowedBy === 'exempt' ? inFlight.exempt : inFlight.count - inFlight.exempt) >= MAX_QUEUED) {
      throw new AgentError('limit_exceeded', `${MAX_QUEUED} spends are queued already, which is the limit.`)
    }
    const shortfall = this.#shortfall(order)
    if (shortfall) throw new AgentError(shortfall.code, shortfall.message)
    return this.journal.add(order, reference, this.#askIfOverLimit(order, inFlight.counted))
  }

  /** A skill's result for `entry`, once it is executed or held. Rejects if it ends in any other way. */
  async outcome<Result>(entry: Entry, context: SkillContext, schema: z.ZodType<Result>): Promise<Result> {
    return schema.parse(await this.#waiters.outcome(entry, context))
  }

  pay({ invoice, authorised, ...request }: PaymentRequest): Payment {
    const action = this.rail.payment(invoice)
    const { maxFee } = this.rail.estimate(action)
    const allowedBy = authorised ? 'owner' : 'limits'
    return paymentOf(this.submit({ ...request, action, maxFee, allowedBy, skill: 'agent.task' }))
  }

  find(key: string): Payment | undefined {
    const entry = this.journal.find(key)
    return entry && paymentOf(entry)
  }

  cancel(key: string): Payment | undefined {
    const entry = this.journal.find(key)
    const underWay = this.rail.underWay()
    const isTooLate = underWay?.key === key && !underWay.canBeStopped
    if (entry?.state === 'held') {
      this.#core.approvals.withdraw(entry.approvalId)
    } else if (entry && isPending(entry) && !isTooLate) {
      this.#endUnmade(entry, 'canceled', 'It was canceled.')
    }
    return this.find(key)
  }

  /** A listener that throws must not keep the books from being written, or the wallet would stop for good. */
  #tell<Event>(emitter: Emitter<Event>, event: Event): void {
    void this.#core.background.run('payment listener', () => emitter.emit(event))
  }

  /** Throws unless the order can be carried out. Returns the reference that it uses up, if it has one. */
  #check({ action, amount }: Order): Reference | undefined {
    if (amount <= 0n && this.rail.isPayment(action)) {
      throw new AgentError('invalid_argument', 'The amount must be at least 1.')
    }
    const reference = this.rail.check(action)
    if (reference === undefined || !this.journal.pays(reference)) return reference
    throw new AgentError('conflict', 'That invoice has a payment already, and takes only one. Ask for a new invoice.')
  }

  #shortfall(order: Order): Failure | undefined {
    const [cost, available] = [maxCostOf(order), this.available()]
    if (cost <= available) return undefined
    const fee = order.maxFee ? `, with ${order.maxFee} held for the fee,` : ''
    return {
      code: 'insufficient_funds',
      message: `It needs ${cost}${fee} and ${available} is available. See \`agent fund\`.`,
    }
  }

  #holdIfOverLimit({ order }: Entry): boolean {
    const approvalId = this.#askIfOverLimit(order, this.journal.inFlight().counted - maxCostOf(order))
    if (approvalId) this.journal.apply(order.key, { type: 'held', approvalId })
    return approvalId !== undefined
  }

  /** Returns the id of the request for approval, if the order needs one while `inFlight` is already on its way. */
  #askIfOverLimit(order: Order, inFlight: bigint): string | undefined {
    const over = order.allowedBy === 'limits' ? this.limits.reasonToHold(maxCostOf(order), inFlight) : undefined
    if (!over) return undefined
    const { amount, maxFee, recipient, purpose, caller, expiresAtMs } = order
    const fee = maxFee ? String(maxFee) : undefined
    const terms = {
      ...order.terms,
      amount: String(amount),
      max_fee: fee,
      recipient,
      purpose,
      limit: String(over.limit),
    }
    const summary = `Pay ${amount}${fee ? ` and a fee of up to ${fee}` : ''} to ${recipient}: ${purpose}`
    return this.#core.approvals.hold({ kind: 'spend', terms, summary, reason: over.reason, caller, expiresAtMs })
      .approval_id
  }

  /** To say that nothing was spent invites a second payment, so it is not said of one that a lost home may have made. */
  #endUnmade({ id, order }: Entry, ending: 'canceled' | 'denied' | 'expired', what: string): void {
    const doubt = 'The agent may have paid it before it was restored, so ask the payee before you pay again.'
    const failure: Failure = this.rail.predatesLoss(id)
      ? { code: 'interrupted', message: `${what} ${doubt}` }
      : { code: ending, message: `${what} Nothing was spent.` }
    this.journal.apply(order.key, { type: 'ended', ending, failure })
  }

  #afterDecision({ approval, verdict }: Decision): void {
    const entry = this.journal.heldBy(approval.approval_id)
    if (!entry) return
    const { key } = entry.order
    if (verdict !== 'approved') {
      const ending = verdict === 'withdrawn' ? 'canceled' : verdict
      this.#endUnmade(entry, ending, `The request ${approval.approval_id} ended as ${ending}.`)
      return
    }
    // After a loss the funds may be missing because this very spend was made, which the queue finds out.
    const shortfall = this.rail.predatesLoss(entry.id) ? undefined : this.#shortfall(entry.order)
    this.journal.apply(key, shortfall ? { type: 'ended', ending: 'failed', failure: shortfall } : { type: 'approved' })
  }
}
