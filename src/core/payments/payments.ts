import * as z from 'zod'
import type { Emitter } from '../../base/async/emitter.ts'
import type { Caller } from '../../base/values/caller.ts'
import type { Invoice } from '../../networks/rail.ts'
import type { Setting } from '../gate/settings.ts'
import type { Invoicing } from './invoicing.ts'
import type { Outlook } from './outlook.ts'
import type { Prepaid } from './prepaid.ts'
import type { WebPayer } from './web-payer.ts'

export type { Invoice }

/** Bounds a peer's invoice. `pay` and `assertRefundable` check what it says. */
export const invoiceSchema: z.ZodType<Invoice> = z
  .record(z.string().max(64), z.string().max(4096))
  .refine((invoice) => Object.keys(invoice).length <= 8, 'An invoice has at most 8 fields.')

export interface PaymentRequest {
  /** A second request with this key returns the first payment. With other terms it is refused. */
  key: string
  invoice: Invoice
  amount: bigint
  /** The symbol of what `amount` counts. It is LEZ unless it is named. */
  asset?: string
  /** Who gets it and what for, as the owner reads it in approvals, notices and history. */
  recipient: string
  purpose: string
  caller: Caller
  /** The skill that asks for it. By default, `agent.task`. */
  skill?: string
  /** The owner asked for, or approved, exactly this amount to this recipient. It still counts in the period. */
  authorised?: boolean
  /** The wallet is not called after this time, and a held payment expires at it. */
  expiresAtMs?: number
  /** A held payment expires at this time, if it is the sooner. */
  decideByMs?: number
}

export type Payment = { key: string; amount: bigint } & (
  | { state: 'held'; approvalId: string }
  /** Queued, being proved, or of unknown outcome. */
  | { state: 'pending' }
  /** Seen on chain. */
  | { state: 'executed'; txHash?: string }
  /** This home moved no money, and will move none. With `isInDoubt`, a home that was lost may have. */
  | { state: 'failed' | 'denied' | 'expired' | 'canceled'; error: string; isInDoubt?: true }
)

/**
 * The one path out for money, and the matching of money that comes in. Every method but `ready` is synchronous and
 * writes in the open commit, and each listener writes in the same commit as the change that it hears of.
 */
export interface Payments {
  /**
   * Resolves once the asset's wallet is open. Rejects with what is missing if it cannot be. An idle wallet seldom reads
   * the chain, so if it seems to hold less than `toSpend`, it first looks for money that has just come.
   */
  ready(asset?: string, toSpend?: bigint): Promise<void>
  /** Applies the limits. Throws, recording nothing, if the payment cannot be made: no wallet, no funds, paused. */
  pay(request: PaymentRequest): Payment
  find(key: string): Payment | undefined
  /** Where a pending payment stands in the queue. */
  outlook(key: string): Outlook | undefined
  /** Whether the wallet is working on a transaction, and so sees no money arrive. */
  isBusy(): boolean
  /** If the payment was coalesced, shows its payee the agreement again, in case that has been restored. */
  remind(key: string): void
  /** Stops a payment that the wallet has not been asked for. Returns its state afterwards. */
  cancel(key: string): Payment | undefined
  readonly changed: Emitter<Payment>
  readonly invoicing: Invoicing
  /** By asset, what offered skills cost in other money than LEZ. */
  readonly prices: Map<string, Setting<ReadonlyMap<string, bigint>>>
  /** Set by a rail that can pay web servers. */
  web?: WebPayer
  readonly prepaid: Prepaid
  /** Each gives what others owe the agent in an asset, for the balance to show. */
  readonly receivables: ((asset: string) => bigint)[]
}
