// A spend in the journal: its states, and the one function that leads from each to the next.
import type { JsonObject } from '../../base/values/json.ts'
import type { Reply } from '../../base/values/reply.ts'
import type { Cost, Failure, Spend } from '../../networks/rail.ts'
import type { Order } from './order.ts'
import type { Payment } from './payments.ts'
import { unlessLez } from './wallets.ts'

export const ENDINGS = ['failed', 'denied', 'expired', 'canceled'] as const
export type Ending = (typeof ENDINGS)[number]

export const PAID_EARLIER =
  'A payment was made under this key before the agent was restored, so nothing was paid now. The chain hides its sum: if this request may differ from that one, ask the payee.'

export type Status =
  /** It waits for the owner, and reserves nothing. */
  | { state: 'held'; approvalId: string }
  /** Its funds and its share of the period are reserved. */
  | { state: 'queued'; notBeforeMs: number }
  /** It has its turn at the rail. Its outcome is unknown until the rail reports one. */
  | { state: 'sending' }
  | { state: 'executed'; cost: Cost; txHash?: string; receipt: JsonObject }
  /** `shown` is its line in the history: what a failed transaction took all the same, or else the sum that was asked. */
  | { state: Ending; failure: Failure; shown: Cost }

export type Entry = Status & {
  id: number
  order: Order
  /** The latest request for the owner's approval, if it ever needed one. */
  approvalId?: string
  /** How many times it was queued again. */
  round: number
  /** How many moves between our own accounts it has needed. */
  moves: number
}

export type EntryEvent =
  | { type: 'held'; approvalId: string }
  | { type: 'approved' }
  | { type: 'begun' }
  | { type: 'moved' }
  | { type: 'requeued'; notBeforeMs: number }
  | { type: 'executed'; cost: Cost; txHash?: string; details?: JsonObject }
  /** A lost home has paid some sum under its key. That money stays in the history's line for what left unrecorded. */
  | { type: 'paid_earlier' }
  | { type: 'ended'; ending: Ending; failure: Failure; cost?: Cost }

/** The states in which each event can happen. An entry that has ended is in none of them. */
const POSSIBLE_IN: Record<EntryEvent['type'], readonly Entry['state'][]> = {
  held: ['queued'],
  approved: ['held'],
  begun: ['queued'],
  moved: ['sending'],
  requeued: ['sending'],
  // A queued spend can turn out to have been made before a restore.
  executed: ['queued', 'sending'],
  paid_earlier: ['queued', 'sending'],
  ended: ['held', 'queued', 'sending'],
}

/** Throws if the event cannot happen in the entry's state. */
export function nextEntry(entry: Entry, event: EntryEvent): Entry {
  if (!POSSIBLE_IN[event.type].includes(entry.state)) {
    throw new Error(`A spend that is ${entry.state} cannot be ${event.type}.`)
  }
  const { id, order, approvalId, round, moves } = entry
  const kept = { id, order, approvalId, round, moves }
  switch (event.type) {
    case 'held':
      return { ...kept, state: 'held', approvalId: event.approvalId }
    case 'approved':
      return { ...kept, state: 'queued', notBeforeMs: 0, order: { ...order, allowedBy: 'owner' } }
    case 'begun':
      return { ...kept, state: 'sending' }
    case 'moved':
      return { ...kept, state: 'sending', moves: moves + 1 }
    case 'requeued':
      return { ...kept, state: 'queued', notBeforeMs: event.notBeforeMs, round: round + 1 }
    case 'executed':
      return { ...kept, state: 'executed', cost: event.cost, txHash: event.txHash, receipt: receiptOf(order, event) }
    case 'paid_earlier': {
      const receipt = { status: 'paid_earlier', to: order.recipient, recipient: order.recipient, note: PAID_EARLIER }
      return { ...kept, state: 'executed', cost: { amount: 0n, fee: 0n }, receipt }
    }
    case 'ended': {
      const shown = event.cost ?? { amount: order.amount, fee: 0n }
      return { ...kept, state: event.ending, failure: event.failure, shown }
    }
  }
}

function receiptOf(
  { recipient, result, asset, feeAsset }: Order,
  { cost, txHash, details }: EntryEvent & { type: 'executed' },
) {
  return {
    status: 'executed',
    amount: String(cost.amount),
    fee: String(cost.fee),
    asset: unlessLez(asset),
    fee_asset: unlessLez(feeAsset),
    to: recipient,
    recipient,
    tx_hash: txHash,
    ...result,
    ...details,
  }
}

/** On its way, and so holding a reservation. */
export function isPending(entry: Entry): entry is Entry & { state: 'queued' | 'sending' } {
  return entry.state === 'queued' || entry.state === 'sending'
}

export type EndedEntry = Entry & { state: 'executed' | Ending }

export function hasEnded(entry: Entry): entry is EndedEntry {
  return entry.state !== 'held' && !isPending(entry)
}

export function replyFor(entry: EndedEntry): Reply {
  if (entry.state === 'executed') return { ok: true, result: entry.receipt }
  return { ok: false, code: entry.failure.code, error: entry.failure.message }
}

export function paymentOf(entry: Entry): Payment {
  const { key, amount } = entry.order
  switch (entry.state) {
    case 'held':
      return { key, amount, state: 'held', approvalId: entry.approvalId }
    case 'queued':
    case 'sending':
      return { key, amount, state: 'pending' }
    case 'executed':
      return { key, amount, state: 'executed', txHash: entry.txHash }
    default: {
      const { code, message } = entry.failure
      return { key, amount, state: entry.state, error: message, isInDoubt: code === 'interrupted' || undefined }
    }
  }
}

export function spendOf(entry: Entry): Spend {
  const { id, round, moves } = entry
  const { key, action, asset, amount, maxFee, expiresAtMs, result } = entry.order
  return {
    id,
    key,
    action,
    asset,
    amount,
    maxFee,
    expiresAtMs,
    details: result,
    round,
    moves,
    isWanted: isPending(entry),
  }
}
