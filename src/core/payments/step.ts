import type { Identity } from '../../base/identity/identity.ts'
import type { Json } from '../../base/values/json.ts'
import { fromHex, type Id, type Invoice, noteId, sha256, toHex } from '../../networks/logos/wallet/ids.ts'
import {
  type AccountRef,
  type Destination,
  IDENTIFIER_BYTES,
  type Profile,
  type Submission,
  type Wallet,
} from '../../networks/logos/wallet/port.ts'
import type { Effect } from './effects.ts'
import type { Entry } from './entry.ts'

export type Act =
  | { kind: 'transfer'; to: Destination; amount: string }
  /** The entry's call or deployment. `accounts` are the unused ones that a deployment fills. */
  | { kind: 'program'; effect: Effect; before: Json; accounts: Id[] }

/**
 * The one transaction that is under way, stored before the wallet is asked for it.
 *
 * The chain never says that it dropped a transaction. But only one transaction can use a given state of an account,
 * so `guard` decides it: while its nonce is the same nothing has landed, every retry rules out the others, and moving
 * its funds to `voidTo` rules out them all.
 */
export interface Step {
  key: string
  act: Act
  /** Whether it is the spend itself, rather than a move between our own accounts that the spend needs first. */
  final: boolean
  /** Only an unsigned transaction has none, and that can move no money. */
  guard?: AccountRef & { nonce: string }
  voidTo: Invoice
  voiding: boolean
  /** Our own accounts that it may change. */
  touches: Id[]
  afterBlock: number
  /** How often the wallet was asked, and how often it answered. */
  sends: number
  answers: number
  hashes: Id[]
  /** What a program transaction has taken so far from the signer and from the fee payer. */
  taken: { amount: string; fee: string }
}

/** A secret identifier that the recovery phrase and `label` always give, so that no restore makes a second one. */
export function identifierFor(identity: Identity, profile: Profile, label: string): string {
  return toHex(identity.derive(`payment/${sha256(label)}`, IDENTIFIER_BYTES[profile.dialect]))
}

export function ownInvoice(identity: Identity, profile: Profile, label: string): Invoice {
  return { npk: profile.npk, vpk: profile.vpk, identifier: identifierFor(identity, profile, label) }
}

export function idOf(to: Destination): Id {
  return 'invoice' in to ? noteId(to.invoice) : to.id
}

export function submitStep(wallet: Wallet, { act, guard }: Step, { action }: Entry): Promise<Submission> {
  if (act.kind === 'transfer' && guard) return wallet.transfer(guard, act.to, BigInt(act.amount))
  if (action.kind === 'call') return wallet.call(action.program, action.accounts, fromHex(action.instruction))
  if (action.kind === 'deploy' && act.kind === 'program') return wallet.deploy(fromHex(action.binary), act.accounts)
  throw new Error('The stored step does not fit its journal entry.')
}
