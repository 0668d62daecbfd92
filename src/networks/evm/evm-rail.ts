import { type Address, bytesToHex, type Hex, keccak256, stringToBytes } from 'viem'
import { mnemonicToAccount } from 'viem/accounts'
import * as z from 'zod'
import { Emitter } from '../../base/async/emitter.ts'
import { atLeastZero } from '../../base/store/tally.ts'
import { type Asset, ETH } from '../../base/values/amount.ts'
import { AgentError } from '../../base/values/errors.ts'
import { parseWith } from '../../base/values/schemas.ts'
import {
  type Action,
  type Block,
  type DirectPayments,
  type Estimate,
  type Invoice,
  ownWalletError,
  type Rail,
  type RailEvent,
  type Reference,
  type Spends,
  type Turn,
} from '../rail.ts'
import { actionSchema, callOf, type EvmAction, leavesNoLog } from './action.ts'
import { Books, type Cursor, type SignedAuthorization } from './books.ts'
import { Chain, type Log } from './chain.ts'
import { feeToReserve, PAYMENT_SIZE } from './fees.ts'
import { Observer } from './observer.ts'
import type { EvmOptions, Parts } from './parts.ts'
import { Sender } from './sender.ts'
import { tokenArrival } from './survey.ts'
import { evmAddressSchema, shown, type Token, wordSchema } from './values.ts'

const keysSchema = z.object({ address: evmAddressSchema })
const tagSchema = z.object({ reference: wordSchema })
/** `money` names the chain and the token, since a symbol means something else on each chain. */
const invoiceSchema = z.object({
  money: z.string(),
  address: evmAddressSchema,
  reference: wordSchema,
  secret: wordSchema,
})

/** ETH and the listed tokens on one EVM chain, in the account at m/44'/60'/0'/0/0 of the recovery phrase. */
export class EvmRail implements Rail {
  readonly asset = ETH.symbol
  readonly events = new Emitter<RailEvent>()
  readonly direct: DirectPayments
  readonly pollMs: number
  readonly chain: Chain
  /** In lower case. */
  readonly address: Address
  readonly #parts: Parts
  readonly #observer: Observer
  readonly #sender: Sender

  constructor(options: EvmOptions) {
    const account = mnemonicToAccount(options.identity.phrase())
    this.pollMs = options.pollMs
    this.chain = new Chain(options.rpc)
    this.address = account.address.toLowerCase() as Address
    this.#parts = {
      ...options,
      account,
      chain: this.chain,
      books: new Books(options.store),
      self: this.address,
      secretOf: (reference, asset) => this.#derive(`secret/${asset}/${reference}`),
      emit: (event) => this.events.emit(event),
    }
    this.#observer = new Observer(this.#parts)
    this.#sender = new Sender(this.#parts)
    const ownKeys = () => ({ address: shown(this.address) })
    this.direct = {
      keysSchema,
      tagSchema,
      addressesSchema: z.object({ address: z.string() }),
      addresses: ownKeys,
      ownKeys,
      keysFor: async () => ownKeys(),
      parsePayee(given) {
        const address = parseWith(evmAddressSchema, given, 'recipient')
        return { name: shown(address), keys: { address } }
      },
      knownKeys: () => undefined,
      rememberKeys() {},
      tag: (label) => ({ reference: this.referenceFor(label) }),
      tagOf: (action) => ({ reference: actionSchema.parse(action).reference }),
      referenceOf: (tag) => tag.reference,
      payment: async (keys, tag) =>
        this.transfer(ETH.symbol, keysSchema.parse(keys).address, tagSchema.parse(tag).reference),
    }
  }

  assets(): Asset[] {
    return [ETH, ...this.tokens()]
  }

  tokens(): readonly Token[] {
    return this.#parts.tokens()
  }

  token(symbol: string): Token {
    const token = this.tokens().find((listed) => listed.symbol === symbol)
    if (token) return token
    throw new AgentError('unsupported', `${symbol} is not in evm_tokens. The owner can list it there.`)
  }

  async open(spends: Spends): Promise<Turn> {
    return {
      look: () => this.#observer.look(spends),
      tend: async () => false,
      follow: () => this.#sender.follow(spends, this.#cursor()),
      endIfMade: async (spend) => void this.#sender.endIfMade(spend),
      send: (spend) => this.#sender.send(spends, this.#cursor(), spend),
    }
  }

  noteFailure(): void {
    this.#observer.distrust()
  }

  async rescan(): Promise<void> {
    this.#observer.distrust()
    if (!(await this.#observer.isAnotherChain())) return
    this.#parts.books.forgetChain()
    this.events.emit({ type: 'reset' })
  }

  isReady(): boolean {
    return this.head() !== undefined
  }

  isBusy(): boolean {
    return false
  }

  chainId(): number {
    return this.#cursor().chainId
  }

  describe(): string {
    return `EVM chain ${this.chainId()}`
  }

  /** Why the node has not taken the transaction under way, if it has not. */
  refusal(): string | undefined {
    return this.underWay() && this.#sender.refusal
  }

  async probe(): Promise<{ block: Block; address: string }> {
    return { block: await this.chain.header('latest'), address: this.#parts.host }
  }

  head(): Block | undefined {
    return this.#parts.books.cursor.get()
  }

  funds(asset: string = this.asset): { total: bigint; setAside: bigint } {
    const { books } = this.#parts
    return { total: atLeastZero(books.balance(asset)), setAside: books.setAsideOf(asset) }
  }

  underWay(): { key: string; canBeStopped: boolean } | undefined {
    const attempt = this.#parts.books.attempt.get()
    return attempt && { key: attempt.key, canBeStopped: false }
  }

  outstanding(): string[] {
    return this.#parts.books.openAuthorizations()
  }

  /** The signature that was made for the spend. Wait for the disk before handing it out. */
  authorizationFor(key: string): SignedAuthorization | undefined {
    return this.#parts.books.authorization(key)
  }

  predatesLoss(spendId: number): boolean {
    const { books, restoration } = this.#parts
    const losses = books.losses.get()
    return losses?.restoration !== restoration() || spendId <= (losses?.lastId ?? 0)
  }

  doubtAbout(given: Action): string | undefined {
    const { books } = this.#parts
    const action = actionSchema.parse(given)
    if (!books.gap.get() || !leavesNoLog(action, this.tokens()) || books.made(action.reference)) return undefined
    return (
      'The agent may have made this before it was restored, and its EVM node no longer shows that. Look the account up in a ' +
      'block explorer, or start the agent once with the --evm-rpc of an archive node.'
    )
  }

  /** Whether this transfer of a token pays an invoice or cashes an authorization, and so may be sent back. */
  async mayBeRefunded(log: Log): Promise<boolean> {
    return (await tokenArrival(this.#parts, log)).some(({ reference }) => reference !== undefined)
  }

  /** The recovery phrase and `label` always give the same one. */
  referenceFor(label: string): Hex {
    return this.#derive(`spend/${label}`)
  }

  invoice(label: string, _issuedAs?: Reference, asset: string = this.asset): Invoice {
    return this.invoiceOf(this.address, label, asset)
  }

  /** For another address, this is where to pay someone who has given no invoice, once under `label`. */
  invoiceOf(address: Address, label: string, asset: string): Invoice {
    const reference = this.#derive(`invoice/${label}`)
    return { money: this.#moneyOf(asset), address, reference, secret: this.#parts.secretOf(reference, asset) }
  }

  referenceOf(invoice: Invoice): Reference {
    return parseWith(invoiceSchema, invoice, 'The invoice').reference
  }

  hasArrived(reference: Reference): boolean {
    return this.#parts.books.hasArrived(reference)
  }

  setAside(reference: Reference, isSetAside: boolean): void {
    this.#parts.books.setAside(reference, isSetAside)
  }

  assertRefundable(refundTo: Invoice, own: Invoice): void {
    assertSameMoney(refundTo, own.money)
    this.assertPayable(parseWith(invoiceSchema, refundTo, 'The address for a refund').address)
  }

  assertPayable(address: Address): void {
    if (address === this.address) throw ownWalletError()
    const token = this.tokens().find((listed) => listed.address === address)
    if (!token) return
    throw new AgentError('invalid_argument', `That is the contract of ${token.symbol}, and what is sent to it is lost.`)
  }

  payment(invoice: Invoice, asset: string = this.asset): Action {
    assertSameMoney(invoice, this.#moneyOf(asset))
    const { address, reference, secret } = parseWith(invoiceSchema, invoice, 'The invoice')
    return { ...this.transfer(asset, address, reference), secret }
  }

  transfer(asset: string, to: Address, reference: Hex): EvmAction {
    this.assertPayable(to)
    return { kind: 'transfer', asset, to, reference, ...(asset !== ETH.symbol && { token: this.token(asset).address }) }
  }

  check(action: Action): Reference {
    this.#cursor()
    return actionSchema.parse(action).reference
  }

  isPayment(action: Action): boolean {
    return action.kind === 'transfer' || action.kind === 'authorization'
  }

  estimate(): Estimate {
    return { maxFee: this.feeFor(PAYMENT_SIZE.gas), proofs: 0, blocks: 1 }
  }

  /** The fee to reserve for this much gas, at the prices of the last look. */
  feeFor(gas: bigint): bigint {
    const { books, feeCap } = this.#parts
    const { baseFee = 0, tip = 0, surcharge = 0 } = books.prices.get() ?? {}
    return feeToReserve({ baseFee: BigInt(baseFee), tip: BigInt(tip), surcharge: BigInt(surcharge) }, gas, feeCap())
  }

  /** Asks the node what fee to reserve. Throws if the action would be reverted, or its fee is over the cap. */
  async quote(action: EvmAction, amount: bigint): Promise<bigint> {
    if (this.#parts.books.made(action.reference)) return 0n
    return this.#sender.quote(callOf(action, amount))
  }

  /**
   * Signs text with the prefix of EIP-191, which no transaction has. Some contracts take a prefixed signature of a
   * digest as an order, so nothing of a digest's length is signed.
   */
  signText(text: string): Promise<Hex> {
    if (Buffer.byteLength(text) !== 32) return this.#parts.account.signMessage({ message: text })
    throw new AgentError('forbidden', 'A message of exactly 32 bytes could be a digest. Make it longer or shorter.')
  }

  #moneyOf(asset: string): string {
    return `eip155:${this.chainId()}${asset === ETH.symbol ? '' : `/erc20:${this.token(asset).address}`}`
  }

  #derive(label: string): Hex {
    return bytesToHex(this.#parts.identity.derive(`evm/${keccak256(stringToBytes(label))}`))
  }

  #cursor(): Cursor {
    const cursor = this.#parts.books.cursor.get()
    if (cursor) return cursor
    throw new AgentError('unavailable', 'The EVM chain has not been read yet. See `agent doctor`.')
  }
}

function assertSameMoney(invoice: Invoice, money: string | undefined): void {
  if (invoice.money === money) return
  throw new AgentError('invalid_argument', `The two agents use different chains or tokens. One of them uses ${money}.`)
}
