import type { Caller } from '../../base/values/caller.ts'
import type { ErrorCode } from '../../base/values/errors.ts'
import type { JsonObject } from '../../base/values/json.ts'
import type { Reply } from '../../base/values/reply.ts'
import type { Id, Invoice } from '../../networks/logos/wallet/ids.ts'
import type { Postcondition } from './effects.ts'
import type { Payment } from './payments.ts'

/** What an entry does on the chain. Bytes are in hex. A stamp is a payment to our own keys. */
export type Action =
  | { kind: 'shielded' | 'stamp'; invoice: Invoice }
  | { kind: 'public'; account: Id }
  | { kind: 'call'; program: Id; accounts: Id[]; instruction: string; postcondition?: Postcondition }
  | { kind: 'deploy'; binary: string }

export type Ending = 'failed' | 'denied' | 'expired' | 'canceled'
export type State = 'held' | 'queued' | 'sending' | 'executed' | Ending

/** What allows a spend. A refund or a stamp is `exempt`: it does not count in the period. */
export type Basis = 'limits' | 'owner' | 'exempt'

/** The terms of a spend, which never change. */
export interface Order {
  key: string
  action: Action
  amount: bigint
  /** The most that its fees may come to. */
  maxFee?: bigint
  recipient: string
  purpose: string
  caller: Caller
  basis: Basis
  skill: string
  expiresAtMs?: number
  /** More for the owner to approve. */
  terms?: JsonObject
  /** More for the result. */
  result?: JsonObject
}

export type Entry = Order & {
  id: number
  state: State
  maxFee: bigint
  approvalId?: string
  /** How many times it was taken back and queued again. */
  round: number
  /** How many moves between our own accounts it has needed. */
  moves: number
  txHash?: Id
  failure?: { code: ErrorCode; message: string }
}

/** What really left the wallet. */
export type Cost = { amount: bigint; fee: bigint }

export const isPending = (state: State): state is 'queued' | 'sending' => state === 'queued' || state === 'sending'
export const isOpen = (state: State): boolean => state === 'held' || isPending(state)

/** The answer for an entry that has ended. */
export function replyFor({ failure, result = {} }: Entry): Reply {
  return failure ? { ok: false, code: failure.code, error: failure.message } : { ok: true, result }
}

export function costOf({ amount, maxFee = 0n }: Order): bigint {
  return amount + maxFee
}

export function termsOf({ action, amount, recipient }: Order): string {
  return JSON.stringify([action, String(amount), recipient])
}

export function paymentOf({ key, amount, state, approvalId = '', txHash, failure }: Entry): Payment {
  if (state === 'held') return { key, amount, state, approvalId }
  if (isPending(state)) return { key, amount, state: 'pending' }
  return state === 'executed' ? { key, amount, state, txHash } : { key, amount, state, error: failure?.message ?? '' }
}
