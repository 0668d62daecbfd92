import { Emitter } from '../../../../base/async/emitter.ts'
import { restoredCell } from '../../../../base/store/restored.ts'
import { formatAmount } from '../../../../base/values/amount.ts'
import { AgentError } from '../../../../base/values/errors.ts'
import { parseWith } from '../../../../base/values/schemas.ts'
import type { Programs } from '../../../programs.ts'
import type {
  Action,
  Block,
  DirectPayments,
  Estimate,
  Invoice,
  Rail,
  RailEvent,
  Reference,
  Spends,
  Turn,
} from '../../../rail.ts'
import { type Id, sha256, toHex } from '../ids.ts'
import { WALLET_MODULE } from '../lez-module.ts'
import { ACTOR_RELEASE } from '../releases/releases.ts'
import { type ActorAction, actionSchema, invoiceSchema } from './action.ts'
import { Books, type Cursor, onceOpen } from './books.ts'
import { actorDirectPayments, assertPayable, assertSameChain } from './direct.ts'
import { feeFor, feeWithRoom, TRANSFER } from './fees.ts'
import { accountOfKey, type OwnKeys, ownKeysOn } from './keys.ts'
import { referenceOf } from './marks.ts'
import { Observer } from './observer.ts'
import type { ActorRailOptions, Parts } from './parts.ts'
import { notAllowedError } from './privacy.ts'
import { actorPrograms } from './programs.ts'
import { Sender } from './sender.ts'

/**
 * LEZ v0.4, the release in which programs became actors. Its money is in one public account, for which the agent signs
 * itself: see privacy.ts. An invoice is that account and a label, which the payment carries as its mark.
 */
export class ActorRail implements Rail {
  readonly asset = 'LEZ'
  readonly events = new Emitter<RailEvent>()
  readonly direct: DirectPayments
  readonly programs: Programs
  readonly mint: Rail['mint']
  readonly #parts: Parts
  readonly #observer: Observer
  readonly #sender: Sender
  #lastFailure: unknown

  constructor(options: ActorRailOptions, olderPrograms: Programs) {
    const { store, identity } = options
    const restored = restoredCell(store)
    const derive = (label: string): Id => toHex(identity.derive(`actors/${sha256(label)}`))
    const books = new Books(store)
    let keys: OwnKeys | undefined
    function ownKeys(): OwnKeys {
      const chain = onceOpen(books.chain.get())
      if (keys?.chain !== chain) keys = ownKeysOn(identity, chain)
      return keys
    }
    this.#parts = {
      ...options,
      get chain() {
        return ownKeys().chain
      },
      get purse() {
        return ownKeys().purse
      },
      get signer() {
        return ownKeys().signer
      },
      books,
      derive,
      secretOf: (label) => derive(`secret/${label}`),
      restoration: () => restored.get()?.id,
      emit: (event) => this.events.emit(event),
    }
    this.#observer = new Observer(this.#parts)
    this.#sender = new Sender(this.#parts)
    this.direct = actorDirectPayments(this.#parts)
    this.programs = actorPrograms(this.#parts, olderPrograms)
    this.mint = options.mint
  }

  async open(spends: Spends): Promise<Turn> {
    return {
      look: () => this.#observer.look(spends),
      tend: async () => false,
      follow: () => this.#sender.follow(spends),
      endIfMade: async (spend) => void this.#sender.endIfMade(spend),
      send: (spend) => this.#sender.send(spends, spend),
    }
  }

  noteFailure(error: unknown): void {
    this.#lastFailure = error
    this.#observer.distrust()
  }

  async rescan(): Promise<void> {
    this.#observer.distrust()
    if (await this.#observer.isAnotherChain()) this.forgetChain()
  }

  forgetChain(): void {
    this.#parts.books.clear()
    this.events.emit({ type: 'reset' })
  }

  isReady(): boolean {
    return this.head() !== undefined
  }

  isBusy(): boolean {
    return false
  }

  describe(): string {
    return `${WALLET_MODULE} ${ACTOR_RELEASE}, with public payments only`
  }

  probe(): Promise<{ block: Block; address: string }> {
    return this.#parts.sequencer.probe(this.#parts.sequencerUrl)
  }

  head(): Block | undefined {
    return this.#parts.books.cursor.get()?.head
  }

  funds(): { total: bigint; setAside: bigint } {
    const { books } = this.#parts
    return { total: books.total(), setAside: books.setAside.get() }
  }

  underWay(): { key: string; canBeStopped: boolean } | undefined {
    const attempt = this.#parts.books.attempt.get()
    return attempt && { key: attempt.key, canBeStopped: attempt.tries[0]?.role !== 'spend' }
  }

  predatesLoss(spendId: number): boolean {
    const { books, restoration } = this.#parts
    const losses = books.losses.get()
    return losses?.restoration !== restoration() || spendId <= (losses?.lastId ?? 0)
  }

  assertAllowed(): void {
    if (!this.#parts.isOn()) throw notAllowedError()
  }

  invoice(name: string): Invoice {
    this.#cursor()
    const { chain, purse, derive, secretOf } = this.#parts
    const label = derive(`invoice/${name}`)
    return { chain, key: purse.initialKey, label, secret: secretOf(label) }
  }

  referenceOf(invoice: Invoice): Reference {
    const { key, label } = invoiceIn(invoice, 'The invoice')
    return referenceOf(accountOfKey(key), label, true)
  }

  hasArrived(reference: Reference): boolean {
    return this.#parts.books.hasArrived(reference)
  }

  setAside(reference: Reference, isSetAside: boolean): void {
    this.#parts.books.markSetAside(reference, isSetAside)
  }

  assertRefundable(refundTo: Invoice): void {
    const { chain, key } = invoiceIn(refundTo, 'refundTo')
    assertSameChain(this.#parts, chain, 'refundTo')
    assertPayable(this.#parts, accountOfKey(key))
    const { maxFee } = this.estimate()
    if (maxFee === 0n || this.#parts.books.free() >= maxFee) return
    const problem = `The seller lacks the ${formatAmount(maxFee)} that the fee of a refund may take`
    throw new AgentError('unavailable', `${problem}, so it takes no payment until it has been funded.`)
  }

  depositTerms(payTo: Invoice): { payTo: Invoice; fee: bigint } {
    return { payTo, fee: feeFor(this.#cursor(), TRANSFER) }
  }

  payment(invoice: Invoice, _asset?: string, spendKey = ''): ActorAction {
    if (!this.#parts.isRefund(spendKey)) this.assertAllowed()
    const { chain, key, label, secret } = invoiceIn(invoice, 'The invoice')
    assertSameChain(this.#parts, chain, 'The invoice')
    return { kind: 'transfer', account: accountOfKey(key), key, label, secret }
  }

  check(given: Action): Reference | undefined {
    this.#cursor()
    const action = actionSchema.safeParse(given).data
    if (!action) throw new AgentError('invalid_argument', 'That spend was made for another LEZ release. Use a new key.')
    if (action.kind !== 'transfer') return undefined
    assertPayable(this.#parts, action.account)
    return referenceOf(action.account, action.label, action.secret !== undefined)
  }

  isPayment({ kind }: Action): boolean {
    return kind === 'transfer'
  }

  estimate(): Estimate {
    return { maxFee: feeWithRoom(this.#cursor(), TRANSFER), proofs: 0, blocks: 1 }
  }

  #cursor(): Cursor {
    if (!this.isReady() && this.#lastFailure) throw this.#lastFailure
    return this.#parts.books.latest()
  }
}

function invoiceIn(given: Invoice, name: string): { chain: string; key: string; label: Id; secret: Id } {
  if (given.npk === undefined) return parseWith(invoiceSchema, given, name)
  throw new AgentError(
    'invalid_argument',
    `${name} is for an earlier LEZ release: the two agents use different chains.`,
  )
}
