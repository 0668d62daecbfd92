import type { Identity } from '../../../base/identity/identity.ts'
import type { Invoice } from '../../../core/payments/payments.ts'
import type { PaymentError } from '../protocol/payment-extension.ts'
import type { Message, Part } from '../protocol/wire.ts'
import type { Step } from '../state-machine.ts'
import type { Income, Sale, Subscriber } from './sale.ts'

/** Why a sale ends without a result. `reason` is for the buyer, and `detail` for the operator. */
export type Ending = {
  state: 'failed' | 'canceled' | 'rejected'
  reason: string
  detail?: string
  paymentError?: PaymentError
  /** The seller or its skill failed, through nothing that the buyer is known to have done. */
  isOwnFault?: boolean
}

export type SaleEvent =
  /** From the buyer. A priced task is accepted with its invoice. */
  | { type: 'accepted'; invoice?: Invoice }
  | { type: 'subscribed'; subscriber: Subscriber }
  | { type: 'answered'; message: Message }
  /** From our wallet. `refund-decided` answers the effect `refund`, with a `problem` if the money cannot go back. */
  | { type: 'money-arrived'; amount: bigint }
  | { type: 'refund-decided'; income: Income; ending?: Ending; problem?: string }
  | { type: 'refund-failed'; problem: string }
  /** From the chain: `paidOut` is all that the sale's escrow has given us, or ever will. */
  | { type: 'escrow-ended'; paidOut: bigint }
  /** From the runner. `repeatable` says that the skill does no harm if it runs twice. */
  | { type: 'turn-came'; repeatable: boolean }
  | { type: 'priced'; price: bigint }
  | { type: 'stream-begun' }
  | { type: 'asked'; question: string }
  | { type: 'completed'; parts: Part[]; directMessage?: string; charge?: bigint }
  /** From the buyer, the runner or the operator. */
  | { type: 'end'; ending: Ending }
  | { type: 'restarted'; resumable: boolean }
  /** Follows the effect `tell-soon`. */
  | { type: 'telling-due' }
  | { type: 'time-up'; isWalletBusy?: boolean; hasDelivered?: boolean }

export type SaleEffect =
  | { type: 'expect-payment' | 'keep-payment' | 'owe-payment' }
  /** Asks for the buyer's record of the task, and for another refund address if one is `unusable`. */
  | { type: 'ask-buyer'; unusable?: Invoice }
  | { type: 'ask-owner'; income: Income; reason: string }
  | { type: 'withdraw-question'; approvalId: string }
  | { type: 'refund'; income: Income; ending?: Ending }
  | { type: 'ask-price' | 'queue-run' | 'start-run' | 'pass-answer' | 'stop-run' | 'clear-stream' }
  /** Tells these subscribers where the task stands: all of them if it `changed`, or else those that have heard nothing. */
  | { type: 'tell'; subscribers: Subscriber[]; changed: boolean }
  /** For a change that can wait a turn. A quick task ends first, and so takes one answer and one write. */
  | { type: 'tell-soon' }
  | { type: 'dismiss'; subscriber: Subscriber; reason: string }
  | { type: 'count'; counter: string }
  | { type: 'tell-owner'; kind: string; text: string }

/** All that a transition knows besides the sale and the event. `messageId` is for the message that it may write. */
export type Facts = {
  nowMs: number
  network: string
  identity: Identity
  taskMs: number
  messageId: string
  /** What had been earned on a tab before this step. */
  totalOnTab(tabId: string): bigint
}

export type Next = Step<Sale, SaleEffect>
