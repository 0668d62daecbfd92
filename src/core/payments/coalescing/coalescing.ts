import { randomUUID } from 'node:crypto'
import { SECOND_MS } from '../../../base/async/clock.ts'
import { Throttle } from '../../../base/async/throttle.ts'
import type { Address } from '../../../base/values/address.ts'
import { hasCode } from '../../../base/values/errors.ts'
import { flagSchema } from '../../../base/values/schemas.ts'
import type { Action, Rail, RailEvent, Turn } from '../../../networks/rail.ts'
import type { Channel } from '../../channel/channel.ts'
import { Questions } from '../../channel/questions.ts'
import type { Core } from '../../gate/core.ts'
import type { Setting } from '../../gate/settings.ts'
import { type Entry, isPending } from '../entry.ts'
import type { Invoices } from '../invoices.ts'
import type { Journal } from '../journal.ts'
import {
  type Agreement,
  type Answer,
  agreementSchema,
  answerSchema,
  type CoalesceRequest,
  isSignedAgreement,
  MAX_SHARES,
  requestSchema,
  signRequest,
} from './agreement.ts'
import { Doubts } from './doubts.ts'
import { Shares } from './shares.ts'
import { Transfers } from './transfers.ts'

export const COALESCE_FRAMES = {
  request: 'payment.coalesce-request',
  answer: 'payment.coalesce-answer',
  reminder: 'payment.coalesce-reminder',
} as const

/** The wallet waits while a payee is asked. So one that refuses, or gives bad invoices, is soon paid one by one. */
const MAX_REQUESTS = 2
const MAX_ROUNDS = 3
/** A payee that was silent is not waited for again until this many times the wait has passed. */
const RESTS_AFTER_SILENCE = 10
const REMINDER_GAP_MS = 5 * SECOND_MS

type Parts = { core: Core; channel: Channel; rail: Rail; journal: Journal; invoices: Invoices }

/** Pays by one transfer the entries that wait for the same payee, once that payee has signed an invoice for them all. */
export class Coalescing {
  readonly shares: Shares
  readonly transfers: Transfers
  readonly #parts: Parts
  readonly #doubts: Doubts
  readonly #isOn: Setting<boolean>
  readonly #questions: Questions<CoalesceRequest, Answer>
  readonly #silences: Throttle
  readonly #reminders: Throttle
  /** The keys of entries that their payee would not take together with others. */
  readonly #alone = new Set<string>()
  /** By key, the era in which each entry was last let begin. */
  readonly #begunIn = new Map<string, string>()

  constructor(parts: Parts) {
    const { core, channel, journal } = parts
    const { clock, timings, settings } = core
    this.#parts = parts
    this.#doubts = new Doubts(parts)
    this.shares = new Shares(parts)
    this.transfers = new Transfers({ ...parts, era: () => this.#doubts.era() })
    this.#silences = new Throttle(clock, { burst: 1, intervalMs: RESTS_AFTER_SILENCE * timings.sellerSilenceMs })
    this.#reminders = new Throttle(clock, { burst: 1, intervalMs: REMINDER_GAP_MS })
    this.#isOn = settings.define({
      key: 'coalesce_payments',
      description: 'Pays tasks that wait for the same seller by one transfer, and likewise refunds to one buyer.',
      schema: flagSchema,
      initial: true,
    })
    this.#questions = new Questions(core, channel, {
      question: { frame: COALESCE_FRAMES.request, schema: requestSchema },
      answer: { frame: COALESCE_FRAMES.answer, schema: answerSchema },
      timeoutMs: timings.sellerSilenceMs,
      respond: ({ from, body }) => this.shares.answer(from.address, body),
      silence: (address) => `${address} did not answer a request to be paid for several invoices at once.`,
    })
    channel.handle(COALESCE_FRAMES.reminder, agreementSchema, ({ from, body }) =>
      this.shares.recall(from.address, body),
    )
    journal.changed.on((entry) => {
      if (isPending(entry)) return
      this.#alone.delete(entry.order.key)
      this.#begunIn.delete(entry.order.key)
    })
  }

  /** The rail's event, as events about single entries and invoices. Each must be recorded before the next is taken. */
  *split(event: RailEvent): Generator<RailEvent> {
    if (event.type === 'loss') this.#doubts.noteLoss(event.amount)
    if (event.type !== 'income') return yield* this.transfers.split(event)
    for (const income of this.shares.split(event.income)) yield { type: 'income', income }
  }

  /** If the entry is paid together with others, shows the agreement to its payee, which may have forgotten it. */
  remind(entryKey: string): void {
    const { channel, journal } = this.#parts
    const key = this.transfers.keyFor(entryKey)
    const agreement = key !== undefined && this.#reminders.take(key) && this.transfers.agreementOf(key)
    if (agreement) channel.send(payeeOf(journal.get(entryKey)), COALESCE_FRAMES.reminder, agreement)
  }

  /**
   * Begins a transfer for `first` and those that can go with it, or else leaves `first` queued, to be paid alone. After
   * a restore it may also be ended, held or put off. `admit` says whether another entry may begin now.
   */
  async begin(turn: Turn, first: Entry, admit: (entry: Entry) => Promise<boolean>): Promise<void> {
    if (!first.order.share) return
    this.#begunIn.set(first.order.key, this.#doubts.era())
    for (let requests = 0; requests < MAX_REQUESTS && this.#isDue(first); requests++) {
      const group = [first]
      for (const other of this.#companionsOf(first)) if (await admit(other)) group.push(other)
      if (group.length === 1 && !this.#doubts.mustAsk(first)) return
      const request = this.#requestFor(first, group)
      const answer = await this.#ask(payeeOf(first), request)
      if (!answer) return this.#isDue(first) ? this.#doubts.afterSilence(first) : undefined
      await this.#learn(turn, first, group, answer)
      if (group.length === 1) return
      const isWhole = group.every((entry) => this.#isDue(entry) && !this.#alone.has(entry.order.key))
      const { agreement } = answer
      if (!isWhole || agreement?.request.signature !== request.signature) continue
      const action = this.#actionFor(first, agreement)
      if (action && this.transfers.begin(agreement, action, group)) return
    }
  }

  /** For an entry that has begun, if the home has found itself behind since then. Returns whether it is queued again. */
  requeueIfInDoubt(entry: Entry): boolean {
    const { key, share } = entry.order
    if (!share) return false
    if (this.transfers.keyFor(key) !== undefined) return this.transfers.giveUpIfFromLostHome(key)
    if (!this.#doubts.mustAsk(entry) || this.#begunIn.get(key) === this.#doubts.era()) return false
    this.#parts.journal.apply(key, { type: 'requeued', notBeforeMs: 0 })
    return true
  }

  #companionsOf(first: Entry): Entry[] {
    const { core, journal } = this.#parts
    const mayJoin = (entry: Entry): boolean =>
      entry.round < MAX_ROUNDS &&
      (entry.order.expiresAtMs ?? Infinity) > core.clock.now() &&
      !this.#alone.has(entry.order.key) &&
      !this.#doubts.mustGoAlone(entry)
    if (!this.#isOn.get() || !mayJoin(first)) return []
    const names = new Set([first.order.share?.name])
    const fits = ({ order: { share } }: Entry): boolean =>
      share !== undefined &&
      share.source?.reference === first.order.share?.source?.reference &&
      !names.has(share.name) &&
      names.add(share.name).size <= MAX_SHARES
    return journal.dueFor(first.order.recipient).filter((entry) => mayJoin(entry) && fits(entry))
  }

  #requestFor(first: Entry, group: Entry[]): CoalesceRequest {
    const shares = group.map(({ order }) => ({ name: order.share?.name ?? '', amount: String(order.amount) }))
    const { core, rail } = this.#parts
    const id = `${this.#doubts.era()}/${randomUUID()}`
    return signRequest(core.identity, payeeOf(first), { id, shares, returnTo: rail.direct.ownKeys() })
  }

  async #ask(payee: Address, request: CoalesceRequest): Promise<Answer | undefined> {
    if (this.#silences.waitMs(payee) > 0) return undefined
    try {
      // The payee answers each repeat of an earlier request too.
      for (let answers = 0; answers < 2 * MAX_REQUESTS; answers++) {
        const answer = await this.#questions.ask(payee, request)
        if (answer.id === request.id) return answer
      }
    } catch (error) {
      if (!hasCode(error, 'timeout')) throw error
    }
    this.#silences.take(payee)
    return undefined
  }

  /** Takes in what the payee refused, and what other homes of this agent have agreed with it. */
  async #learn(turn: Turn, first: Entry, group: Entry[], answer: Answer): Promise<void> {
    const era = this.#doubts.era()
    const unknown = answer.earlier.filter(
      (agreement) => !agreement.request.id.startsWith(era) && this.#actionFor(first, agreement),
    )
    const naming = ({ order }: Entry): Agreement[] =>
      unknown.filter(({ request }) => request.shares.some(({ name }) => name === order.share?.name))
    // An agreement of one share is never paid. It says that its entry is being paid alone.
    const coalescing = (entry: Entry): Agreement[] => naming(entry).filter(({ request }) => request.shares.length > 1)
    for (const entry of group) await this.#doubts.endIfPaid(turn, entry, coalescing(entry))
    for (const entry of group.filter((one) => this.#isDue(one))) {
      const { key, share } = entry.order
      if (naming(entry).length > 0 || answer.refused.includes(share?.name ?? '')) this.#alone.add(key)
      const { mayHaveForgotten } = answer
      this.#doubts.judge(entry, { showsAgreement: coalescing(entry).length > 0, mayHaveForgotten })
    }
  }

  /** The payment of the agreement's invoice, if both sides signed it and it can be paid. */
  #actionFor(first: Entry, agreement: Agreement): Action | undefined {
    const { core, rail } = this.#parts
    if (!isSignedAgreement({ payer: core.identity.address, payee: payeeOf(first) }, agreement)) return undefined
    try {
      rail.assertRefundable(agreement.invoice, rail.invoice('coalescing'))
      return rail.sharing?.payment(agreement.invoice, first.order.share?.source?.reference)
    } catch (error) {
      if (!hasCode(error, 'invalid_argument')) throw error
      return undefined
    }
  }

  /** Any entry can be canceled during an `await`. */
  #isDue({ order, round }: Entry): boolean {
    const latest = this.#parts.journal.get(order.key)
    return latest.state === 'queued' && latest.round === round
  }
}

/** Only an order for an agent's address has a share. */
function payeeOf({ order }: Entry): Address {
  return order.recipient as Address
}
