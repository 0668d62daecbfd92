import * as z from 'zod'
import { Emitter } from '../../../../base/async/emitter.ts'
import type { Asset } from '../../../../base/values/amount.ts'
import { AgentError } from '../../../../base/values/errors.ts'
import { parseWith } from '../../../../base/values/schemas.ts'
import {
  type Action,
  type Block,
  type DirectPayments,
  type Estimate,
  type Invoice,
  ownWalletError,
  type RailEvent,
  type Reference,
  type Spends,
  type Turn,
} from '../../../rail.ts'
import type { Token, TokenRail } from '../../../tokens.ts'
import { type Id, parseId, publicName, sha256, toHex } from '../ids.ts'
import { markerSchema } from '../public/transaction.ts'
import { type Reading, TokenBooks } from './books.ts'
import { holdingIn } from './layout.ts'
import { TokenObserver } from './observer.ts'
import {
  hexIdSchema,
  type Keys,
  type Parts,
  referenceFor,
  type TokenRailOptions,
  tokenInvoiceSchema,
  tokenKeys,
} from './parts.ts'
import { TokenSender } from './sender.ts'

const keysSchema = z.object({ holding: hexIdSchema })
const tagSchema = z.object({ marker: markerSchema })

/**
 * One token of LEZ's token program, in one public holding. The holding's key comes from the recovery phrase and the
 * chain's name, and is never given to the wallet module, so no program call can sign for it.
 *
 * Each payment is signed by the holding and by a marker, whose key is in the invoice or comes from the spend's key. The
 * chain takes the marker's first nonce only once, so it takes the payment only once, whichever home sends it.
 */
export class LezTokenRail implements TokenRail {
  readonly asset: string
  readonly events = new Emitter<RailEvent>()
  readonly direct: DirectPayments
  #parts: Parts
  #observer: TokenObserver
  #sender: TokenSender
  #lastFailure: unknown

  constructor(options: TokenRailOptions, token: Token) {
    this.asset = token.symbol
    this.#parts = this.#partsFor(options, token)
    this.#observer = new TokenObserver(this.#parts)
    this.#sender = new TokenSender(this.#parts, this.#observer)
    const ownKeys = () => ({ holding: this.holding })
    this.direct = {
      keysSchema,
      tagSchema,
      addressesSchema: z.object({ holding: z.string() }),
      addresses: () => ({ holding: publicName(this.holding) }),
      ownKeys,
      keysFor: async () => ownKeys(),
      parsePayee(given) {
        const holding = parseId(parseWith(z.string(), given, 'recipient'))
        return { name: publicName(holding), keys: { holding } }
      },
      knownKeys: () => undefined,
      rememberKeys() {},
      // It does not depend on the token, so that one key makes one payment of any.
      tag: (label) => ({ marker: toHex(options.identity.derive(`token-marker/${sha256(label)}`)) }),
      tagOf: (action) => tagSchema.parse(action),
      referenceOf: (tag) => referenceFor(tagSchema.parse(tag).marker),
      payment: async (keys, tag) => this.payment({ definition: this.token.definition, ...keys, ...tag }),
    }
  }

  get token(): Token {
    return this.#parts.token
  }

  get holding(): Id {
    return this.#keys().holding
  }

  relist(token: Token): void {
    this.#parts = this.#partsFor(this.#parts, token)
    this.#observer = new TokenObserver(this.#parts)
    this.#sender = new TokenSender(this.#parts, this.#observer)
  }

  async assertIsHolding(account: Id): Promise<void> {
    const held = holdingIn(await this.#parts.sequencer.account(account), this.#reading().program)
    if (held?.definition === this.token.definition) return
    throw new AgentError(
      'invalid_argument',
      `${publicName(account)} is not a holding of ${this.asset}. Check the id, or have its owner open one for that token.`,
    )
  }

  assets(): Asset[] {
    return [this.token]
  }

  async open(spends: Spends): Promise<Turn> {
    const [observer, sender] = [this.#observer, this.#sender]
    return {
      look: () => observer.look(spends),
      tend: () => sender.openHolding(this.#reading()),
      follow: () => sender.follow(this.#reading(), spends),
      endIfMade: async (spend) => void (spends.get(spend.key).isWanted && sender.endIfMade(spend)),
      send: (spend) => sender.send(spend, spends),
    }
  }

  noteFailure(error: unknown): void {
    this.#lastFailure = error
  }

  async rescan(): Promise<void> {
    if (!(await this.#observer.isAnotherChain())) return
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
    return `${this.asset} in ${publicName(this.holding)}`
  }

  async probe(): Promise<{ block: Block; address: string }> {
    const { sequencer } = this.#parts
    const block = await sequencer.header(await sequencer.height())
    if (block) return { block, address: 'the sequencer' }
    throw new AgentError('unavailable', 'The sequencer has no blocks yet. Wait for its first one.')
  }

  head(): Block | undefined {
    return this.#parts.books.reading.get()?.head
  }

  funds(): { total: bigint; setAside: bigint } {
    return this.#parts.books.funds()
  }

  underWay(): { key: string; canBeStopped: boolean } | undefined {
    const attempt = this.#parts.books.attempt.get()
    return attempt && { key: attempt.key, canBeStopped: false }
  }

  predatesLoss(spendId: number): boolean {
    const reading = this.#parts.books.reading.get()
    return reading?.restoration !== this.#parts.restoration() || spendId <= (reading?.lossAfterSpend ?? 0)
  }

  invoice(label: string): Invoice {
    const marker = toHex(this.#keys().secretOf(`invoice/${label}`))
    return { definition: this.token.definition, holding: this.holding, marker }
  }

  referenceOf(invoice: Invoice): Reference {
    return referenceFor(parseWith(tokenInvoiceSchema, invoice, 'invoice').marker)
  }

  hasArrived(reference: Reference): boolean {
    return this.#parts.books.find('in', reference) !== undefined
  }

  setAside(reference: Reference, isSetAside: boolean): void {
    this.#parts.books.setAside(reference, isSetAside)
  }

  assertRefundable(refundTo: Invoice): void {
    this.payment(refundTo)
  }

  payment(given: Invoice): Action {
    const invoice = parseWith(tokenInvoiceSchema, given, 'invoice')
    if (invoice.holding === this.holding) throw ownWalletError()
    if (invoice.definition === this.token.definition) return invoice
    throw new AgentError(
      'invalid_argument',
      `The two agents list different tokens as ${this.asset}: ${publicName(this.token.definition)} and ${publicName(invoice.definition)}.`,
    )
  }

  check(action: Action): Reference {
    this.#reading()
    return referenceFor(parseWith(tokenInvoiceSchema, action, `A payment of ${this.asset}`).marker)
  }

  isPayment(): boolean {
    return true
  }

  estimate(): Estimate {
    return { maxFee: 0n, proofs: 0, blocks: 1 }
  }

  #partsFor(options: TokenRailOptions, token: Token): Parts {
    const books = new TokenBooks(options.store, token.definition)
    const emit = (event: RailEvent): void => this.events.emit(event)
    return { ...options, token, books, keysOn: tokenKeys(options.identity, token), emit }
  }

  #keys(): Keys {
    return this.#parts.keysOn(this.#reading().chain)
  }

  #reading(): Reading {
    const reading = this.#parts.books.reading.get()
    if (reading) return reading
    throw this.#lastFailure ?? new AgentError('unavailable', `${this.asset} has not been read yet. Try again shortly.`)
  }
}
