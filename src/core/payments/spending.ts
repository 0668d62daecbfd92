import type * as z from 'zod'
import { SECOND_MS, within } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import { atLeastZero } from '../../base/store/tally.ts'
import { looksLikeAddress } from '../../base/values/address.ts'
import { LEZ } from '../../base/values/amount.ts'
import { AgentError, hasCode } from '../../base/values/errors.ts'
import { flagSchema } from '../../base/values/schemas.ts'
import type { Failure, Rail, Reference } from '../../networks/rail.ts'
import type { Channel } from '../channel/channel.ts'
import type { Decision } from '../gate/approvals.ts'
import type { Core } from '../gate/core.ts'
import type { Setting } from '../gate/settings.ts'
import type { SkillContext } from '../gate/skill.ts'
import { Accountant } from './accountant.ts'
import { shareNameOf } from './coalescing/agreement.ts'
import { Coalescing } from './coalescing/coalescing.ts'
import { type Entry, isPending, paymentOf } from './entry.ts'
import { Invoices } from './invoices.ts'
import { Invoicing } from './invoicing.ts'
import { Journal } from './journal.ts'
import { LeftOverSpends, MAY_BE_UNWANTED } from './left-over.ts'
import { Limits } from './limits.ts'
import { costsOf, hasSameTerms, type NewOrder, type Order } from './order.ts'
import { type Outlook, Outlooks } from './outlook.ts'
import type { Payment, PaymentRequest, Payments } from './payments.ts'
import { type Hold, Policy } from './policy/policy.ts'
import { Prepaid } from './prepaid.ts'
import { WalletQueue } from './queue.ts'
import { Waiters } from './waiters.ts'
import { unlessLez, Wallets } from './wallets.ts'

export const MAX_QUEUED = 1000

/** A read waits this long for the chain before it answers from what is stored. */
const FRESHNESS_WAIT_MS = 2 * SECOND_MS

const MAY_HAVE_PAID = 'The agent may have paid it before it was restored, so ask the payee before you pay again.'

/** The one path out for money: the limits, the owner's approval, the journal, and each rail's queue. */
export class Spending implements Payments {
  readonly changed = new Emitter<Payment>()
  readonly invoicing: Invoicing
  readonly prepaid: Prepaid
  readonly receivables: Payments['receivables'] = []
  readonly prices: Payments['prices'] = new Map()
  web: Payments['web']
  /** For prices that come and go while the agent runs. */
  readonly pricesChanged = new Emitter<void>()
  readonly wallets = new Wallets()
  /** The rail for LEZ, and its queue. */
  readonly rail: Rail
  readonly queue: WalletQueue
  readonly journal: Journal
  readonly limits: Limits
  readonly policy: Policy
  readonly #core: Core
  readonly #accountant: Accountant
  readonly #waiters: Waiters
  readonly #leftOver: LeftOverSpends
  readonly #coalescing: Coalescing
  readonly #mergesNotes: Setting<boolean>
  /** By each rail's own asset. */
  readonly #outlooks = new Map<string, Outlooks>()

  constructor(core: Core, rail: Rail, channel: Channel) {
    const { wallets } = this
    const journal = new Journal(core.store, core.clock)
    const limits = new Limits(core, wallets)
    const invoices = new Invoices(core.store, wallets)
    this.#accountant = new Accountant({ core, wallets, journal, limits, invoices })
    journal.changed.on((entry) => this.#accountant.report(entry))
    this.#core = core
    this.#leftOver = new LeftOverSpends(core, journal)
    this.#waiters = new Waiters({
      core,
      journal,
      cancel: (key) => this.cancel(key),
      outlook: (key) => this.outlook(key),
    })
    const coalescing = new Coalescing({ core, channel, rail, journal, invoices })
    this.#coalescing = coalescing
    this.#mergesNotes = core.settings.define({
      key: 'merge_notes',
      description: 'Merges small notes while the wallet is idle, so that a large payment takes one proof.',
      schema: flagSchema,
      initial: true,
    })
    this.journal = journal
    this.limits = limits
    this.policy = new Policy(core, wallets, limits)
    journal.changed.on((entry) => this.policy.follow(entry))
    const availableIn = (asset: string): bigint => this.availableIn(asset)
    this.prepaid = new Prepaid({ core, journal, limits, policy: this.policy, availableIn })
    this.rail = rail
    this.queue = this.addRail(rail)
    this.invoicing = new Invoicing({
      core,
      wallets,
      journal,
      invoices,
      coalescing,
      windows: this.policy.windows,
      check: (order) => this.#check(order),
    })

    core.approvals.decided.on((decision) => this.#afterDecision(decision))
    journal.changed.on((entry) => {
      if (isPending(entry)) wallets.find(entry.order.feeAsset)?.queue.wake()
      this.#tell(this.changed, paymentOf(entry))
    })
  }

  /** Puts another rail under the same journal, limits and approvals. */
  addRail(rail: Rail): WalletQueue {
    const coalescing = rail === this.rail ? this.#coalescing : undefined
    const parts = { core: this.#core, rail, journal: this.journal }
    rail.events.on((whole) => {
      for (const event of coalescing?.split(whole) ?? [whole]) this.#accountant.record(rail, event)
    })
    const entryKeysOf = (key: string): string[] => [key, ...(coalescing?.transfers.memberKeys(key) ?? [])]
    this.#outlooks.set(rail.asset, new Outlooks({ ...parts, entryKeysOf }))
    rail.events.on((event) => this.#waiters.tellProgress(event))
    rail.events.on((event) => event.type === 'loss' && this.policy.noteLoss(event.amount, event.asset ?? rail.asset))
    const queue = new WalletQueue({
      ...parts,
      coalescing,
      doubtAbout: (entry) => this.#doubtAbout(entry),
      hasLostAllowance: (key) =>
        entryKeysOf(key)
          .flatMap((one) => this.journal.find(one) ?? [])
          .some((entry) => this.#overLimitAfterLoss(entry)),
      hold: ({ order }, hold) => this.journal.apply(order.key, { type: 'held', approvalId: this.#ask(order, hold) }),
      mayTidy: () => this.#mergesNotes.get(),
    })
    this.wallets.all.push({ rail, queue })
    return queue
  }

  async ready(asset = LEZ.symbol, toSpend = 0n): Promise<void> {
    const { rail, queue } = this.wallets.of(asset)
    if (!rail.isReady() || queue.problem) await queue.refresh()
    else if (toSpend > 0n && toSpend > this.availableIn(asset)) await this.catchUp(asset)
  }

  /** Brings the balance up to date, unless the wallet is busy or slow. Rejects if the chain cannot be read. */
  async catchUp(asset?: string): Promise<void> {
    const { rail, queue } = this.wallets.of(asset)
    if (rail.isBusy()) return
    const slow = 'The wallet is still opening, which takes a while on a long chain. Try again shortly.'
    const busy = Promise.withResolvers<void>()
    const stopListening = rail.events.on(() => rail.isBusy() && busy.resolve())
    try {
      await within(this.#core.clock, FRESHNESS_WAIT_MS, Promise.race([queue.refresh(), busy.promise]), slow)
    } catch (error) {
      if (!hasCode(error, 'timeout') || !rail.isReady()) throw error
    } finally {
      stopListening()
    }
  }

  /** What a skill does before it spends: waits for the wallet to open, and takes in any new income. */
  prepare(asset?: string): Promise<void> {
    const { rail, queue } = this.wallets.of(asset)
    return rail.isReady() ? this.catchUp(asset) : queue.refresh()
  }

  /** What is neither set aside nor promised to a spend on its way. */
  availableIn(asset: string, promised = this.journal.inFlight(asset).all): bigint {
    const { total, setAside } = this.wallets.of(asset).rail.funds(asset)
    return atLeastZero(total - setAside - promised)
  }

  available(promised?: bigint): bigint {
    return this.availableIn(LEZ.symbol, promised)
  }

  /** Records a spend, held or queued. Throws, recording nothing, if it cannot be made. */
  submit({ asset = LEZ.symbol, ...terms }: NewOrder): Entry {
    const { rail, queue } = this.wallets.of(asset)
    const order = { ...terms, asset, feeAsset: rail.asset }
    const earlier = this.journal.find(order.key)
    if (earlier) {
      if (hasSameTerms(earlier.order, order)) return earlier
      const { recipient } = earlier.order
      const amount = this.wallets.show(earlier.order.amount, earlier.order.asset)
      throw new AgentError('conflict', `That key belongs to a spend of ${amount} for ${recipient}. Use a new one.`)
    }
    const reference = this.#check(order)
    if (this.#core.config.paused.get()) {
      throw new AgentError('paused', 'The agent is paused, so it spends nothing. The owner can set `paused` to false.')
    }
    if (queue.problem?.blocking) throw queue.problem.error
    const inFlight = this.journal.inFlight(rail.asset)
    if ((order.allowedBy === 'exempt' ? inFlight.exempt : inFlight.count - inFlight.exempt) >= MAX_QUEUED) {
      throw new AgentError('limit_exceeded', `${MAX_QUEUED} spends are queued already, which is the limit.`)
    }
    const shortfall = this.#shortfall(order)
    if (shortfall) throw new AgentError(shortfall.code, shortfall.message)
    const over = this.reasonToHold(order)
    const doubt = rail.doubtAbout?.(order.action)
    const hold = doubt ? { limit: 0n, asset, ...over, reason: over ? `${doubt} ${over.reason}` : doubt } : over
    return this.journal.add(order, reference, hold && this.#ask(order, hold, order.decideByMs))
  }

  /** Why the limits or the policy would hold the order, if it were submitted now. */
  reasonToHold(order: Order): Hold | undefined {
    return this.#overLimit(order, false) ?? this.policy.reasonToHold(order)
  }

  /** A skill's result for `entry`, once it is executed or held. Rejects if it ends in any other way. */
  async outcome<Result>(entry: Entry, context: SkillContext, schema: z.ZodType<Result>): Promise<Result> {
    return schema.parse(await this.#waiters.outcome(entry, context))
  }

  pay({ invoice, authorised, ...request }: PaymentRequest): Payment {
    const { rail } = this.wallets.of(request.asset)
    const action = rail.payment(invoice, request.asset, request.key)
    const { maxFee } = rail.estimate(action)
    const allowedBy = authorised ? 'owner' : 'limits'
    const name = rail.sharing && looksLikeAddress(request.recipient) ? shareNameOf(invoice) : undefined
    const share = name === undefined ? undefined : { name }
    return paymentOf(
      this.submit({ ...request, share, action, maxFee, allowedBy, skill: request.skill ?? 'agent.task' }),
    )
  }

  find(key: string): Payment | undefined {
    const entry = this.journal.find(key)
    return entry && paymentOf(entry)
  }

  outlook(key: string): Outlook | undefined {
    return [...this.#outlooks.values()].map((outlooks) => outlooks.of(key)).find((outlook) => outlook !== undefined)
  }

  isBusy(): boolean {
    return this.rail.isBusy()
  }

  remind(key: string): void {
    this.#coalescing.remind(key)
  }

  cancel(key: string): Payment | undefined {
    const entry = this.journal.find(key)
    if (entry?.state === 'held') {
      this.#core.approvals.withdraw(entry.approvalId)
    } else if (entry && isPending(entry) && this.#canBeStopped(entry)) {
      this.#endUnmade(entry, 'canceled', 'It was canceled.')
    }
    return this.find(key)
  }

  #canBeStopped({ state, order: { key, feeAsset } }: Entry): boolean {
    const rail = this.wallets.find(feeAsset)?.rail
    if (!rail) return state === 'queued'
    const underWay = rail.underWay()
    const transfer = this.#coalescing.transfers.keyFor(key) ?? key
    return underWay?.key === transfer ? underWay.canBeStopped : !rail.outstanding?.().includes(key)
  }

  /** Without its rail, nothing shows that it does not. */
  #predatesLoss({ id, order }: Entry): boolean {
    return this.wallets.find(order.feeAsset)?.rail.predatesLoss(id) ?? true
  }

  /** A listener that throws must not keep the books from being written, or the wallet would stop for good. */
  #tell<Event>(emitter: Emitter<Event>, event: Event): void {
    void this.#core.background.run('payment listener', () => emitter.emit(event))
  }

  /** Throws unless the order can be carried out. Returns the reference that it uses up, if it has one. */
  #check({ action, amount, feeAsset }: Order): Reference | undefined {
    const { rail } = this.wallets.of(feeAsset)
    if (amount <= 0n && rail.isPayment(action)) {
      throw new AgentError('invalid_argument', 'The amount must be at least 1.')
    }
    const reference = rail.check(action)
    if (reference === undefined || !this.journal.pays(reference)) return reference
    throw new AgentError('conflict', 'That invoice has a payment already, and takes only one. Ask for a new invoice.')
  }

  #shortfall(order: Order): Failure | undefined {
    for (const [asset, cost] of costsOf(order)) {
      const hasWallet = this.wallets.find(asset) !== undefined
      const available = hasWallet ? this.availableIn(asset) : 0n
      if (cost <= available) continue
      // The funds may be missing because the lost home made this very spend. Of a task, its seller says so.
      const mayBeMade = hasWallet && order.amount > 0n && !order.share && this.#core.restorations.callersMayRepeat()
      // The rail finds that out. It is asked only if it could not pay with money that is promised to other spends.
      if (mayBeMade && cost > this.availableIn(asset, 0n)) return undefined
      const show = (amount: bigint): string => this.wallets.show(amount, asset)
      const fee = order.maxFee && asset === order.feeAsset ? `, with ${show(order.maxFee)} held for the fee,` : ''
      const advice = order.feeAsset === LEZ.symbol ? 'See `agent fund`.' : `Send the agent more ${asset}.`
      const lack = `It needs ${show(cost)}${fee} and ${show(available)} is available.`
      if (mayBeMade) return { code: 'interrupted', message: `${lack} ${MAY_HAVE_PAID}` }
      return { code: 'insufficient_funds', message: `${lack} ${advice}` }
    }
    return undefined
  }

  /** Another home may have given a pending spend up, or used up the allowance for it. It has passed the policy. */
  #doubtAbout(entry: Entry): Hold | undefined {
    if (this.#leftOver.has(entry)) return { reason: MAY_BE_UNWANTED, limit: 0n, asset: entry.order.asset }
    return this.#overLimitAfterLoss(entry)
  }

  #overLimitAfterLoss(entry: Entry): Hold | undefined {
    return this.#predatesLoss(entry) ? this.#overLimit(entry.order, true) : undefined
  }

  /** Whether the order is over a limit of its asset or of its fee's. */
  #overLimit(order: Order, isReserved: boolean): Hold | undefined {
    if (order.allowedBy !== 'limits') return undefined
    const [over] = costsOf(order).flatMap(([asset, cost]) => {
      const others = this.journal.inFlight(asset).counted - (isReserved ? cost : 0n)
      const hold = this.limits.reasonToHold(cost, others, asset)
      return hold ? [{ ...hold, asset }] : []
    })
    return over
  }

  /** Returns the id of the request for approval. */
  #ask(order: Order, over: Hold, decideByMs = Infinity): string {
    const { amount, asset, maxFee, feeAsset, recipient, purpose, caller } = order
    const expiresAtMs = Math.min(order.expiresAtMs ?? Infinity, decideByMs)
    const fee = maxFee ? String(maxFee) : undefined
    const terms = {
      ...order.terms,
      amount: String(amount),
      asset: unlessLez(asset),
      max_fee: fee,
      fee_asset: unlessLez(feeAsset),
      recipient,
      purpose,
      limit: String(over.limit),
      limit_asset: unlessLez(over.asset),
    }
    const summary = `Pay ${this.wallets.show(amount, asset)}${fee ? ` and a fee of up to ${this.wallets.show(maxFee, feeAsset)}` : ''} to ${recipient}: ${purpose}`
    return this.#core.approvals.hold({ kind: 'spend', terms, summary, reason: over.reason, caller, expiresAtMs })
      .approval_id
  }

  /** To say that nothing was spent invites a second payment, so it is not said of one that a lost home may have made. */
  #endUnmade(entry: Entry, ending: 'canceled' | 'denied' | 'expired', what: string): void {
    const failure: Failure =
      this.#predatesLoss(entry) || this.#core.restorations.callersMayRepeat()
        ? { code: 'interrupted', message: `${what} ${MAY_HAVE_PAID}` }
        : { code: ending, message: `${what} Nothing was spent.` }
    this.journal.apply(entry.order.key, { type: 'ended', ending, failure })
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
    const shortfall = this.#predatesLoss(entry) ? undefined : this.#shortfall(entry.order)
    this.journal.apply(key, shortfall ? { type: 'ended', ending: 'failed', failure: shortfall } : { type: 'approved' })
  }
}
