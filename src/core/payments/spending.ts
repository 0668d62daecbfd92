import * as z from 'zod'
import { MINUTE_MS, SECOND_MS, within } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import { AgentError, hasCode } from '../../base/values/errors.ts'
import type { Json } from '../../base/values/json.ts'
import { parseWith } from '../../base/values/schemas.ts'
import { type Id, isHex, isViewingKey, type Invoice as NoteInvoice, noteId } from '../../networks/logos/wallet/ids.ts'
import { IDENTIFIER_BYTES, type Profile, type Wallet } from '../../networks/logos/wallet/port.ts'
import type { Sequencer } from '../../networks/logos/wallet/sequencer.ts'
import type { Decision } from '../gate/approvals.ts'
import type { Core } from '../gate/core.ts'
import type { SkillContext } from '../gate/skill.ts'
import { Accountant, type Records } from './accountant.ts'
import { Books } from './books.ts'
import { costOf, type Entry, isOpen, isPending, type Order, paymentOf, termsOf } from './entry.ts'
import { Invoices, type Origin } from './invoices.ts'
import { Journal } from './journal.ts'
import { Limits } from './limits.ts'
import { Observer } from './observer.ts'
import type { Invoice, Payment, PaymentRequest, Payments } from './payments.ts'
import { WalletQueue } from './queue.ts'
import { Sender } from './sender.ts'
import { ownInvoice, type Step } from './step.ts'
import { atLeastZero } from './tally.ts'
import { Waiters } from './waiters.ts'

export const MAX_QUEUED = 1000

/** A read waits this long for the chain before it answers from the books. */
const FRESHNESS_WAIT_MS = 2 * SECOND_MS

/** The public chain makes a block each minute, and often takes several to include a transaction. */
const PACE = {
  local: { shortestNapMs: 5, patienceMs: 1.5 * SECOND_MS },
  logos: { shortestNapMs: SECOND_MS, patienceMs: 10 * MINUTE_MS },
}

const hexSchema = z.string().regex(/^(?:[0-9a-f]{2}){1,2048}$/, 'Expected lower-case hex.')
const noteInvoiceSchema = z.object({ npk: hexSchema, vpk: hexSchema, identifier: hexSchema })

/** The one path out for money: the limits, the owner's approval, the journal, and the wallet's queue. */
export class Spending implements Payments {
  readonly changed = new Emitter<Payment>()
  readonly arrived: Payments['arrived'] = new Emitter()
  readonly sequencer: Sequencer
  readonly books: Books
  readonly journal: Journal
  readonly limits: Limits
  readonly queue: WalletQueue
  readonly #core: Core
  readonly #records: Records
  readonly #sender: Sender
  readonly #waiters: Waiters

  constructor(core: Core, wallet: Wallet, sequencer: Sequencer) {
    const books = new Books(core.store)
    const journal = new Journal(core)
    const limits = new Limits(core, () => books.mark.get()?.timeMs ?? 0)
    const invoices = new Invoices(core, books)
    const records = { core, books, journal, limits, invoices, step: core.store.cell<Step>('spending.step') }
    const { shortestNapMs, patienceMs } = PACE[core.network]
    const parts = {
      ...{ ...records, wallet, sequencer, patienceMs },
      observer: new Observer(wallet, sequencer, books),
      accountant: new Accountant(records),
      holdIfOverLimit: (entry: Entry) => {
        const approvalId = this.#holdIfOverLimit(entry, journal.inFlight().counted - costOf(entry))
        if (approvalId) journal.hold(entry, approvalId)
        return approvalId !== undefined
      },
    }
    this.#core = core
    this.#records = records
    this.#sender = new Sender(parts)
    this.#waiters = new Waiters(core, journal, this.#sender, (key) => this.cancel(key))
    this.queue = new WalletQueue(parts, this.#sender, shortestNapMs)
    this.sequencer = sequencer
    this.books = books
    this.journal = journal
    this.limits = limits

    core.approvals.decided.on((decision) => this.#afterDecision(decision))
    journal.changed.on((entry) => {
      if (isPending(entry.state)) this.queue.wake()
      this.#tell(this.changed, paymentOf(entry))
    })
    invoices.arrived.on((arrival) => this.#tell(this.arrived, arrival))
  }

  async ready(): Promise<void> {
    if (!this.books.profile.get() || this.queue.problem) await this.queue.refresh()
  }

  /** Brings the books up to date, unless the wallet is busy or slow. Rejects if the chain cannot be read. */
  async catchUp(): Promise<void> {
    if (this.#sender.proving) return
    const slow = 'The wallet is still opening, which takes a while on a long chain. Try again shortly.'
    const busy = Promise.withResolvers<void>()
    const stopListening = this.#sender.progress.on(() => this.#sender.proving && busy.resolve())
    try {
      await within(this.#core.clock, FRESHNESS_WAIT_MS, Promise.race([this.queue.refresh(), busy.promise]), slow)
    } catch (error) {
      if (!hasCode(error, 'timeout') || !this.books.profile.get()) throw error
    } finally {
      stopListening()
    }
  }

  /** What a skill does before it spends: waits for the wallet to open, and takes in any new income. */
  async prepare(): Promise<Profile> {
    if (this.books.profile.get()) await this.catchUp()
    else await this.queue.refresh()
    return this.profile()
  }

  profile(): Profile {
    const profile = this.books.profile.get()
    if (profile) return profile
    throw this.queue.problem?.error ?? new AgentError('unavailable', 'The wallet is still opening. Try again shortly.')
  }

  /** What is neither set aside nor promised to a spend on its way. */
  available(promised = this.journal.inFlight().all): bigint {
    return atLeastZero(this.books.total.get() - this.books.setAside.get() - promised)
  }

  /** An invoice for our own keys, the same for each use of `label`. */
  ownInvoice(label: string): NoteInvoice {
    return ownInvoice(this.#core.identity, this.profile(), label)
  }

  /** Records a spend, held or queued. Throws, recording nothing, if it cannot be made. */
  submit(order: Order): Entry {
    const earlier = this.journal.find(order.key)
    if (earlier) {
      if (termsOf(earlier) === termsOf(order)) return earlier
      throw new AgentError(
        'conflict',
        `That key belongs to a spend of ${earlier.amount} for ${earlier.recipient}. Use a new one.`,
      )
    }
    const note = this.#checkedNote(order)
    if (this.#core.config.paused.get()) {
      throw new AgentError('paused', 'The agent is paused, so it spends nothing. The owner can set `paused` to false.')
    }
    if (this.queue.problem?.blocking) throw this.queue.problem.error
    const inFlight = this.journal.inFlight()
    if ((order.basis === 'exempt' ? inFlight.exempt : inFlight.count - inFlight.exempt) >= MAX_QUEUED) {
      throw new AgentError('limit_exceeded', `${MAX_QUEUED} spends are queued already, which is the limit.`)
    }
    const shortfall = this.#shortfall(order)
    if (shortfall) throw new AgentError(shortfall.code, shortfall.message)
    return this.journal.add(order, note, this.#holdIfOverLimit(order, inFlight.counted))
  }

  /** A skill's result for `entry`, once it has ended or is held. */
  outcome(entry: Entry, context: SkillContext): Promise<Json> {
    return this.#waiters.outcome(entry, context)
  }

  pay({ invoice, authorised, ...request }: PaymentRequest): Payment {
    const action = { kind: 'shielded', invoice: parseWith(noteInvoiceSchema, invoice, 'invoice') } as const
    return paymentOf(this.submit({ ...request, action, basis: authorised ? 'owner' : 'limits', skill: 'agent.task' }))
  }

  find(key: string): Payment | undefined {
    const entry = this.journal.find(key)
    return entry && paymentOf(entry)
  }

  cancel(key: string): Payment | undefined {
    const entry = this.journal.find(key)
    const step = this.#records.step.get()
    if (entry?.state === 'held') {
      this.#core.approvals.withdraw(entry.approvalId ?? '')
    } else if (entry && isOpen(entry.state) && !(step?.key === key && step.final)) {
      this.journal.end(entry, 'canceled', { code: 'canceled', message: 'It was canceled. Nothing was spent.' })
    }
    return this.find(key)
  }

  invoice(key: string, sender: string, purpose: string): Invoice {
    const invoice = this.ownInvoice(`invoice/${key}`)
    this.#records.invoices.issue(key, noteId(invoice), { sender, purpose })
    return invoice
  }

  assertRefundable(refundTo: Invoice, own: Invoice): void {
    const { npk, vpk, identifier } = parseWith(noteInvoiceSchema, refundTo, 'refundTo')
    if (npk.length !== own.npk?.length || identifier.length !== own.identifier?.length || !isViewingKey(vpk)) {
      throw new AgentError(
        'invalid_argument',
        'refundTo is malformed, or is for another LEZ release, so no refund could reach it.',
      )
    }
    // Each refund would pay the next task, so one payment could keep our wallet proving for days.
    if (npk === own.npk) throw new AgentError('invalid_argument', "refundTo is one of this agent's own invoices.")
  }

  expect(key: string): void {
    if (this.#records.invoices.find(key)?.state === 'open') this.queue.watchClosely()
  }

  /** Labels a payment that is not for an invoice, whether or not it has arrived. */
  announce(note: Id, origin: Origin): void {
    this.#records.invoices.announce(note, origin)
    this.journal.attribute(note, origin.sender)
    this.queue.watchClosely()
  }

  received(key: string): bigint | undefined {
    const amount = this.#records.invoices.find(key)?.amount
    return amount ? BigInt(amount) : undefined
  }

  keep(key: string): void {
    const invoice = this.#records.invoices.find(key)
    if (invoice?.state === 'arrived') this.#records.invoices.release(invoice, 'kept')
  }

  refund(key: string, to: Invoice): Payment {
    const earlier = this.find(`refund:${key}`)
    if (earlier) return earlier
    const invoice = this.#records.invoices.find(key)
    if (invoice?.state !== 'arrived') {
      throw new AgentError(
        'conflict',
        `There is nothing to refund: ${invoice?.state === 'kept' ? 'the payment was kept' : 'no payment arrived'}.`,
      )
    }
    const order: Order = {
      key: `refund:${key}`,
      action: { kind: 'shielded', invoice: parseWith(noteInvoiceSchema, to, 'refundTo') },
      amount: BigInt(invoice.amount ?? 0),
      recipient: invoice.sender,
      purpose: `a refund for ${invoice.purpose}`,
      caller: { kind: 'peer', address: invoice.sender },
      basis: 'exempt',
      skill: 'agent.cancel',
    }
    const note = this.#checkedNote(order)
    this.#records.invoices.release(invoice, 'refunded')
    return paymentOf(this.journal.add(order, note, undefined))
  }

  /** A listener that throws must not keep the books from being written, or the wallet would stop for good. */
  #tell<Event>(emitter: Emitter<Event>, event: Event): void {
    void this.#core.background.run('payment listener', () => emitter.emit(event))
  }

  /** The note that the order creates, if it is one that can be created. */
  #checkedNote({ action, amount }: Order): Id | undefined {
    const { dialect } = this.profile()
    if (amount <= 0n && action.kind !== 'call' && action.kind !== 'deploy') {
      throw new AgentError('invalid_argument', 'The amount must be at least 1.')
    }
    if (!('invoice' in action)) return undefined
    const { npk, vpk, identifier } = action.invoice
    if (!isHex(npk, 32) || !isViewingKey(vpk) || !isHex(identifier, IDENTIFIER_BYTES[dialect])) {
      throw new AgentError(
        'invalid_argument',
        "The payee's keys or identifier are malformed, or are for another LEZ release.",
      )
    }
    const note = noteId(action.invoice)
    if (!this.journal.pays(note)) return note
    throw new AgentError('conflict', 'That invoice has a payment already, and takes only one. Ask for a new invoice.')
  }

  #shortfall(order: Order): { code: 'insufficient_funds'; message: string } | undefined {
    const [cost, available] = [costOf(order), this.available()]
    if (cost <= available) return undefined
    const fee = order.maxFee ? `, with ${order.maxFee} held for the fee,` : ''
    return {
      code: 'insufficient_funds',
      message: `It needs ${cost}${fee} and ${available} is available. See \`agent fund\`.`,
    }
  }

  #holdIfOverLimit(order: Order, inFlight: bigint): string | undefined {
    const over = order.basis === 'limits' ? this.limits.reasonToHold(costOf(order), inFlight) : undefined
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

  #afterDecision({ approval, verdict }: Decision): void {
    const entry = this.journal.heldBy(approval.approval_id)
    if (!entry) return
    if (verdict !== 'approved') {
      const state = verdict === 'withdrawn' ? 'canceled' : verdict
      this.journal.end(entry, state, {
        code: state,
        message: `The request ${approval.approval_id} ended as ${state}. Nothing was spent.`,
      })
      return
    }
    const shortfall = this.#shortfall(entry)
    // Across a gap the funds may be missing because it was paid already, which the queue finds out.
    if (shortfall && entry.id > (this.books.gap.get()?.lastEntry ?? 0)) this.journal.end(entry, 'failed', shortfall)
    else this.journal.approve(entry)
  }
}
