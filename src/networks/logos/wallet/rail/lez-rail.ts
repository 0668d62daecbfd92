import * as z from 'zod'
import type { Clock } from '../../../../base/async/clock.ts'
import { Emitter } from '../../../../base/async/emitter.ts'
import type { Identity } from '../../../../base/identity/identity.ts'
import type { Store } from '../../../../base/store/store.ts'
import { AgentError } from '../../../../base/values/errors.ts'
import { parseWith } from '../../../../base/values/schemas.ts'
import type { Programs } from '../../../programs.ts'
import {
  type Action,
  type Block,
  ChainReset,
  type DirectPayments,
  type Estimate,
  type Fields,
  type Rail,
  type RailEvent,
  type Reference,
  type Sharing,
  type Spend,
  type Spends,
  type Turn,
} from '../../../rail.ts'
import type { TokenProgram } from '../../../tokens.ts'
import { type Invoice, invoiceSchema, isHex, isViewingKey, noteId } from '../ids.ts'
import { WALLET_MODULE } from '../lez-module.ts'
import { type Profile, releaseOf, type Wallet } from '../port.ts'
import { lezPrograms } from '../programs/lez-programs.ts'
import type { Sequencer } from '../sequencer.ts'
import type { CallGuard } from '../tokens/call-guard.ts'
import { lezTokenProgram } from '../tokens/token-program.ts'
import { type SequencerUrl, urlFor } from '../wallet-home.ts'
import { actionSchema, type LezAction, lezSpend } from './action.ts'
import { Books } from './books.ts'
import { doubted, isContested } from './contest.ts'
import { lezDirectPayments } from './direct.ts'
import { MERGE_KEY, Merging, withMerging } from './merging.ts'
import { Observer } from './observer.ts'
import { OwnKeys } from './own-keys.ts'
import { joinsFor } from './plan.ts'
import { Reconciler } from './reconciler.ts'
import { Sender } from './sender.ts'

export interface LezRailOptions {
  store: Store
  clock: Clock
  identity: Identity
  wallet: Wallet
  sequencer: Sequencer
  sequencerUrl: SequencerUrl
  inclusionWaitMs: number
  mint?: (to: Invoice, amount: bigint) => void
}

const hexSchema = z.string().regex(/^(?:[0-9a-f]{2}){1,2048}$/, 'Expected lower-case hex.')
const peerInvoiceSchema = z.object({ npk: hexSchema, vpk: hexSchema, identifier: hexSchema })

/**
 * Shielded money on the Logos Execution Zone. Each payment creates a note, which is a private account. An invoice is
 * the payee's keys and a one-time identifier, which together fix the note's id, and that id is the payment's reference.
 */
export class LezRail implements Rail {
  readonly asset = 'LEZ'
  readonly events = new Emitter<RailEvent>()
  readonly direct: DirectPayments
  readonly programs: Programs
  readonly tokens: TokenProgram
  readonly mint: Rail['mint']
  /** Says why a program call must not be made, if it must not. */
  #guard: CallGuard | undefined
  readonly sharing: Sharing = {
    setAside: (note, amount) => this.#books.markSetAside(note, amount > 0n, amount > 0n ? amount : null),
    payment: (invoice, from) => ({ kind: 'shielded', invoice: parseWith(peerInvoiceSchema, invoice, 'invoice'), from }),
  }
  readonly #options: LezRailOptions
  readonly #books: Books
  readonly #ownKeys: OwnKeys
  readonly #observer: Observer
  readonly #reconciler: Reconciler
  /** Records a look at a contested call. */
  readonly #doubtingReconciler: Reconciler
  readonly #sender: Sender
  readonly #merging: Merging
  /** Emits an event to the rail's own parts too. */
  readonly #report: (event: RailEvent) => void
  #lastFailure: unknown

  constructor(options: LezRailOptions) {
    const { store, wallet, sequencer, mint } = options
    const books = new Books(store)
    const observer = new Observer(wallet, sequencer, books)
    const profile = (): Profile => this.profile()
    const ownKeys = new OwnKeys({ ...options, books, profile })
    const events = new Emitter<RailEvent>()
    const parts = { ...options, books, ownKeys, observer, events, profile }
    this.#merging = new Merging(parts)
    events.on((event) => {
      if (this.#merging.hear(event)) this.events.emit(event)
    })
    this.#report = (event) => events.emit(event)
    this.#ownKeys = ownKeys
    this.#options = options
    this.#books = books
    this.#observer = observer
    this.#reconciler = new Reconciler(parts)
    const verdicts = new Emitter<RailEvent>()
    verdicts.on((event) => events.emit(doubted(event)))
    this.#doubtingReconciler = new Reconciler({ ...parts, events: verdicts })
    this.#sender = new Sender(parts)
    this.direct = lezDirectPayments(parts)
    this.programs = lezPrograms(parts)
    const setGuard = (guard: CallGuard): void => {
      this.#guard = guard
    }
    this.tokens = lezTokenProgram({ ...parts, setGuard })
    this.mint = mint && ((to, amount) => mint(invoiceSchema.parse(to), amount))
  }

  /** The wallet's keys and accounts, as of the last look at the chain. */
  profile(): Profile {
    const profile = this.#books.profile.get()
    if (profile) return profile
    throw this.#lastFailure ?? new AgentError('unavailable', 'The wallet is still opening. Try again shortly.')
  }

  async open(journal: Spends): Promise<Turn> {
    const { store, wallet, sequencer } = this.#options
    const spends = withMerging(journal)
    const profile = await wallet.open()
    return {
      look: async () => {
        if (this.#reconciler.hasNewRestore()) this.#observer.distrust()
        const step = this.#books.step.get()
        const view = await this.#observer.look(profile, step, this.#reconciler.isJustRestored())
        if (!view) return
        const mayBeRefused = step !== undefined && releaseOf(profile).refusedCalls === 'included'
        const isInDoubt = mayBeRefused && (await isContested(sequencer, step, view))
        const reconciler = isInDoubt ? this.#doubtingReconciler : this.#reconciler
        store.atomically(() => {
          this.#ownKeys.record(wallet.keySpread())
          reconciler.record(profile, view, spends)
        })
      },
      tend: () => this.#sender.register(),
      follow: () => this.#sender.follow(profile, spends),
      endIfMade: (spend) => this.#sender.endIfMade(lezSpend(spend), spends),
      send: async (spend) => {
        const failure = spend.action.kind === 'call' ? await this.#guard?.(spend.action) : undefined
        if (!failure) await this.#sender.send(profile, lezSpend(spend), spends)
        else if (spends.get(spend.key).isWanted) this.events.emit({ type: 'failed', key: spend.key, failure })
      },
      tidy: async () => {
        if (!this.#merging.isDue(releaseOf(profile).transferFee)) return false
        await this.#sender.send(profile, lezSpend(spends.get(MERGE_KEY)), spends)
        return true
      },
    }
  }

  noteFailure(error: unknown): void {
    this.#lastFailure = error
    this.#observer.distrust()
  }

  async rescan(): Promise<void> {
    const { wallet } = this.#options
    const profile = await wallet.open()
    try {
      await this.#observer.assertSameChain(profile)
    } catch (error) {
      if (!(error instanceof ChainReset)) throw error
      this.forgetChain()
    }
    this.#observer.distrust()
    await wallet.rescan()
  }

  forgetChain(): void {
    this.#books.clear()
    this.#report({ type: 'reset' })
  }

  isReady(): boolean {
    return this.#books.profile.get() !== undefined
  }

  isBusy(): boolean {
    return this.#sender.isProving
  }

  describe(): string {
    return `${WALLET_MODULE} ${this.profile().dialect}`
  }

  async probe(): Promise<{ block: Block; address: string }> {
    const { sequencer, sequencerUrl } = this.#options
    return sequencer.probe(urlFor(sequencerUrl, this.profile().dialect))
  }

  head(): Block | undefined {
    return this.#books.head.get()
  }

  funds(): { total: bigint; setAside: bigint } {
    return { total: this.#books.total.get(), setAside: this.#books.setAside.get() }
  }

  underWay(): { key: string; canBeStopped: boolean } | undefined {
    const step = this.#books.step.get()
    return step && { key: step.key, canBeStopped: !step.final }
  }

  predatesLoss(spendId: number): boolean {
    return this.#reconciler.hasNewRestore() || this.#books.predatesGap(spendId)
  }

  invoice(label: string, issuedAs?: Reference): Invoice {
    return this.#ownKeys.invoice(label, issuedAs)
  }

  referenceOf(invoice: Fields): Reference {
    return noteId(invoiceSchema.parse(invoice))
  }

  hasArrived(note: Reference): boolean {
    return this.#books.get(note) !== undefined
  }

  setAside(note: Reference, isSetAside: boolean): void {
    this.#books.markSetAside(note, isSetAside)
  }

  movesBefore(spend: Spend): number | undefined {
    const { action, amount } = lezSpend(spend)
    return action.kind === 'shielded' ? joinsFor(this.#books, amount) : undefined
  }

  assertRefundable(refundTo: Fields, own: Fields): void {
    const invoice = parseWith(peerInvoiceSchema, refundTo, 'refundTo')
    if (!isPayable(invoice, this.profile())) {
      throw new AgentError(
        'invalid_argument',
        'refundTo is malformed, or is for another LEZ release, so no refund could reach it.',
      )
    }
    // Each refund would pay the next task, so one payment could keep our wallet proving for days.
    if (invoice.npk === own.npk || this.#ownKeys.includes(invoice.npk))
      throw new AgentError('invalid_argument', "refundTo is one of this agent's own invoices.")
  }

  payment(invoice: Fields): LezAction {
    return { kind: 'shielded', invoice: parseWith(peerInvoiceSchema, invoice, 'invoice') }
  }

  check(given: Action): Reference | undefined {
    const profile = this.profile()
    const action = actionSchema.parse(given)
    if (!('invoice' in action)) return undefined
    if (isPayable(action.invoice, profile)) return noteId(action.invoice)
    throw new AgentError(
      'invalid_argument',
      "The payee's keys or identifier are malformed, or are for another LEZ release.",
    )
  }

  isPayment({ kind }: Action): boolean {
    return kind === 'shielded' || kind === 'public'
  }

  estimate({ kind }: Action): Estimate {
    const { transferFee, costs } = releaseOf(this.profile())
    const { proofs, blocks } = kind === 'public' ? costs.publicPayment : costs.shieldedPayment
    return { maxFee: transferFee, proofs, blocks }
  }
}

function isPayable({ npk, vpk, identifier }: Invoice, profile: Profile): boolean {
  return isHex(npk, 32) && isViewingKey(vpk) && isHex(identifier, releaseOf(profile).identifierBytes)
}
