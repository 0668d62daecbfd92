// The port for one kind of money. Limits, approvals, the journal and refunds sit above it, in core/payments.
import type * as z from 'zod'
import type { Emitter } from '../base/async/emitter.ts'
import type { Address } from '../base/values/address.ts'
import type { Asset } from '../base/values/amount.ts'
import { AgentError, type ErrorCode } from '../base/values/errors.ts'
import type { Json, JsonObject } from '../base/values/json.ts'

/** Named pieces of text that only the rail understands. Others store them, and carry them between agents. */
export type Fields = Readonly<Record<string, string>>

/** Where one payment is to go. */
export type Invoice = Fields

/** What a spend does on the chain. The rail makes it, the journal stores it, and only the rail reads it. */
export type Action = JsonObject

/** Names one payment alike for its payer and its payee, so that money can be matched with its invoice. */
export type Reference = string

/** What really left the wallet: `amount` of the spend's asset, and `fee` of the rail's own. */
export type Cost = { amount: bigint; fee: bigint }

/** What a spend takes beyond its amount, if the funds need not be brought together first. */
export type Estimate = { maxFee: bigint; proofs: number; blocks: number }

export type Block = { height: number; timeMs: number }
export type Failure = { code: ErrorCode; message: string }

/** A journal entry, as a rail sees it. */
export interface Spend {
  /** A later spend has a higher id. */
  id: number
  /** The same spend has the same key after a restart, and after a restore. */
  key: string
  action: Action
  /** The symbol of what `amount` counts. */
  asset: string
  amount: bigint
  maxFee: bigint
  /** No new transaction may be made for it after this time. */
  expiresAtMs?: number
  /** What its result holds already. */
  details?: JsonObject
  /** How many times it was `postponed`, or `dropped` and queued again. */
  round: number
  /** How many times it was reported as `moved`. */
  moves: number
  /** False once it has ended, as a canceled spend has. It can turn false during any `await`. */
  isWanted: boolean
}

/** What a rail may read of the journal. */
export interface Spends {
  get(key: string): Spend
  lastId(): number
  /** While the agent is paused, no spend may be handed to the wallet. */
  isPaused(): boolean
  /** Whether another home of the agent has used up the allowance since the spend was let through. */
  hasLostAllowance(key: string): boolean
}

/** What became of a spend. Until one of the last four is reported, its outcome is unknown. */
export type SpendEvent = { key: string } & (
  | { type: 'moved' } // It needs a move between our own accounts first, which is now under way.
  | { type: 'postponed'; delayMs: number } // It cannot begin yet, and lets other spends go first.
  | { type: 'landed'; cost: Cost; txHash?: string; details?: JsonObject }
  // Its cost, if any, was part of a `loss`. If the chain `hidesSum`, that cost is only what the spend now asks for.
  | { type: 'landed_earlier'; cost: Cost; details?: JsonObject; hidesSum?: boolean }
  | { type: 'dropped'; reason: string } // Nothing was paid and no try can land any more, but a new one might.
  | { type: 'failed'; failure: Failure; cost?: Cost } // It must not be tried again.
)

export interface Income {
  /** The rail's own, unless it is named. */
  asset?: string
  amount: bigint
  /** The sender, where the chain shows one. */
  from?: string
  /** For the history, if nothing else is known of it. */
  description: string
  reference?: Reference
  /** False if this is only what is left of a payment, which a restored agent had spent from. It pays no invoice. */
  isWhole: boolean
}

export type RailEvent =
  | SpendEvent
  | { type: 'progress'; key: string; stage: string }
  /** The wallet has answered a request for a transaction. */
  | { type: 'submitted' }
  | { type: 'income'; income: Income }
  /** Money left the wallet with no spend of the journal behind it: before a restore, or by another user of the keys. */
  | { type: 'loss'; amount: bigint | 'unknown'; asset?: string }
  /** The rail has moved money between its own accounts. The `amount`, if any, comes back as `income`. */
  | { type: 'upkeep'; cost: Cost; purpose: string }
  /** The rail starts over on a new chain, so no spend that was on its way can land. */
  | { type: 'reset' }

/** The chain no longer has blocks that the rail has read. Nothing can be spent until `rescan`. */
export class ChainReset extends AgentError {
  constructor(message: string) {
    super('conflict', message)
  }
}

/**
 * Moves the money of one chain: its own asset, and any tokens. Where a method is given no asset, it means its own.
 *
 * A rail pays at most once under a spend's key, whatever is lost, repeated or restored. To that end it has each
 * transaction on the disk before that leaves the process, and calls a spend dropped only when no try of it can land.
 * How it does so is its own affair: with one-time invoices, the nonce of the paying account, or both.
 *
 * The synchronous methods answer from what the rail has stored. Those that need the wallet's keys throw the reason
 * why it could not be opened, until `isReady`.
 */
export interface Rail {
  /** Such as `LEZ`. Fees are paid in it, and the journal knows the rail by it. */
  readonly asset: string
  /** All that it moves, its own first. A rail that moves only LEZ need not say. */
  assets?(): readonly Asset[]
  /** Each is emitted in the same commit as the rail's own record of it, so a listener's writes are never torn from that. */
  readonly events: Emitter<RailEvent>
  readonly direct: DirectPayments
  /** The shortest time between two looks, for a chain that is not the network's own. */
  readonly pollMs?: number

  /** Opens the wallet if need be. One turn is used at a time, and one call of it at a time. */
  open(spends: Spends): Promise<Turn>
  /** Says that a turn ended with `error`, so that the rail takes nothing on trust in the next. */
  noteFailure(error: unknown): void
  /** Reads the chain again from its start. It is called between turns. */
  rescan(): Promise<void>

  /** Whether the wallet has ever been opened and read. */
  isReady(): boolean
  /** Whether the wallet is working on a transaction, so that a look at the chain would wait long. */
  isBusy(): boolean
  /** For `agent doctor`, such as `lez_core 0.5`. */
  describe(): string
  /** Asks the chain for its latest block now, also while the wallet is busy. `address` holds no password. */
  probe(): Promise<{ block: Block; address: string }>
  /** The last block that `funds` reflects. */
  head(): Block | undefined
  /** `setAside` is a part of `total`. */
  funds(asset?: string): { total: bigint; setAside: bigint }
  /** The spend that a transaction is under way for. Unless that only prepares it, the spend cannot be stopped. */
  underWay(): { key: string; canBeStopped: boolean } | undefined
  /** The spends that others can now bring to the chain, as with a cheque. None can be stopped, and none delays another. */
  outstanding?(): readonly string[]
  /** Whether the spend was recorded before a `loss`, or one that may yet be found, and so may be the money that left. */
  predatesLoss(spendId: number): boolean
  /** Why the rail cannot rule out that a lost home has done this very action, if it cannot. The owner then decides. */
  doubtAbout?(action: Action): string | undefined

  /** On a rail that the owner must opt in to, throws until then. Nobody is to be told its keys or an invoice meanwhile. */
  assertAllowed?(): void
  /**
   * An invoice of ours, from the recovery phrase and `label`. Once it is paid, they always give that one. Until then a
   * wallet that has grown may give another, unless `issuedAs` is the reference of the one that it gave before.
   */
  invoice(label: string, issuedAs?: Reference, asset?: string): Invoice
  referenceOf(invoice: Invoice): Reference
  hasArrived(reference: Reference): boolean
  /** Keeps the money that arrived under `reference` from paying for anything, or frees it. */
  setAside(reference: Reference, isSetAside: boolean): void
  /** Throws `invalid_argument` unless a refund could reach `refundTo`, and it is not ours as the invoice `own` is. */
  assertRefundable(refundTo: Invoice, own: Invoice): void

  /**
   * For a deposit whose rest goes back to `refundTo`: the form of `payTo` to hand out, and the fees that its payee will
   * have for taking it in and for sending the rest. A rail on which that costs nothing need not say.
   */
  depositTerms?(payTo: Invoice, refundTo: Invoice): { payTo: Invoice; fee: bigint }

  /** The payment of a peer's invoice. Throws `invalid_argument` if that is malformed. `key` is the spend's. */
  payment(invoice: Invoice, asset?: string, key?: string): Action
  /** Throws unless the action can be made. Returns the reference that it uses up, if it has one. */
  check(action: Action): Reference | undefined
  /** Whether it hands its amount to someone, as a program call or a stamp does not. */
  isPayment(action: Action): boolean
  estimate(payment: Action): Estimate

  /** How many moves between our own accounts a payment of an invoice needs first. Nothing is said of other spends. */
  movesBefore?(spend: Spend): number | undefined
  /** Only on a rail that has this are payments coalesced. Its payments have no fee. */
  readonly sharing?: Sharing

  /** Makes play money, once for each invoice. Only the local network can. */
  readonly mint?: (to: Invoice, amount: bigint) => void
}

/** For a payment that several invoices share. */
export interface Sharing {
  /** Keeps just `amount` of the money that arrived under `reference` from paying for anything. */
  setAside(reference: Reference, amount: bigint): void
  /**
   * Like the rail's own `payment`. It is made out of the money that arrived under `from`, while that has enough, so that
   * of two homes which both refund from it, only one succeeds. A payee's keys together with a tag serve as an invoice.
   */
  payment(invoice: Invoice, from?: Reference): Action
}

/** The work that needs an open wallet. Whatever it finds out is reported through the rail's `events`. */
export interface Turn {
  /** Reads the chain, and reports what has changed since the last look. It comes first in each turn. */
  look(): Promise<void>
  /** Does a chore of the rail's own that moves no money, if one is due. Returns whether one was. */
  tend(): Promise<boolean>
  /** Sends the transaction under way again, or takes it back, if it is overdue. Returns whether it was. */
  follow(): Promise<boolean>
  /** Ends a spend that has not begun, if the chain shows that the agent made it before a restore. */
  endIfMade(spend: Spend): Promise<void>
  /** Makes the next transaction that the spend needs, or ends it. No other may be under way. */
  send(spend: Spend): Promise<void>
  /** With nothing else to do, makes a transaction that spares later spends work, if one is due. Returns whether one was. */
  tidy?(): Promise<boolean>
}

/** Someone who is paid without an invoice. `name` is what the owner reads in approvals and in the history. */
export type Payee = { name: string; keys: Fields }

/**
 * Payments that need no invoice. The payer knows the payee's keys, and may choose a tag, from which the payee can tell
 * which payment was the payer's. A rail whose payments carry no tag uses an empty one.
 */
export interface DirectPayments {
  /** What agents send each other. */
  readonly keysSchema: z.ZodType<Fields>
  readonly tagSchema: z.ZodType<Fields>
  readonly addressesSchema: z.ZodObject<Record<string, z.ZodString>>
  /** Everywhere that this wallet can be paid, for people. */
  addresses(): Fields
  /** The keys to hand out now. They may move on as the wallet grows, and earlier ones stay valid. */
  ownKeys(): Fields
  /** The keys for the payment with this tag. If that was made before, they are the ones that it went to. */
  keysFor(tag: Fields): Promise<Fields>
  /** Reads a recipient as a person typed it, if that is not an agent's address. Throws `invalid_argument`. */
  parsePayee(given: Json): Payee
  /** The keys that an agent has told us before, for one more payment. If `isDue`, it should be asked for new ones first. */
  knownKeys(agent: Address): { keys: Fields; isDue: boolean } | undefined
  rememberKeys(agent: Address, keys: Fields): void
  /** The recovery phrase and `label` always give the same tag. */
  tag(label: string): Fields
  tagOf(action: Action): Fields | undefined
  /** The reference under which a payment to us with this tag arrives. */
  referenceOf(tag: Fields): Reference | undefined
  /** Throws `invalid_argument` if the keys are our own, or cannot be paid. */
  payment(keys: Fields, tag: Fields): Promise<Action>
}

export function ownWalletError(): AgentError {
  return new AgentError('invalid_argument', "That is the agent's own wallet. Give another recipient.")
}
