// The port by which web requests are paid for. An agent has one only if it runs a rail that x402 can use.
import * as z from 'zod'
import type { Caller } from '../../base/values/caller.ts'
import { jsonSchema } from '../../base/values/schemas.ts'
import type { heldSpendSchema } from './skill-spends.ts'

export const CHALLENGE_HEADER = 'payment-required'
export const PAYMENT_HEADER = 'payment-signature'

export const NO_WEB_PAYER = 'Paying a web server needs an EVM wallet. Start the agent with --evm-rpc.'

/** `sending` means that the seller has the signature, and that the chain has not yet confirmed that it was cashed. */
export const webPaymentSchema = () =>
  z.object({
    state: z.enum(['sending', 'executed', 'failed']),
    amount: z.string(),
    asset: z.string(),
    to: z.string(),
    tx_hash: z.string().optional(),
  })
export type WebPayment = z.infer<ReturnType<typeof webPaymentSchema>>

/** What the gateway is to answer to a request that it sells. */
export const webAnswerSchema = () =>
  z.object({ status: z.number(), headers: z.record(z.string(), z.string()), body: jsonSchema })

export interface WebOrder {
  /** The same key always gives the same signature. */
  key: string
  /** The `PAYMENT-REQUIRED` header of a 402. */
  challenge: string
  url: string
  /** With its unit, such as `0.05 USDC`. */
  maxPrice: string
  skill: string
  caller: Caller
  /** The owner named or approved `maxPrice`. */
  authorised: boolean
  expiresAtMs?: number
}

export interface WebPayer {
  /** Throws `invalid_argument` unless it is an amount of a listed token. */
  assertPrice(maxPrice: string): void
  /** Applies the limits, and gives the request for approval if the payment is held. */
  order(order: WebOrder): Promise<(z.infer<typeof heldSpendSchema> & { asset: string }) | undefined>
  /** The headers that pay, once the payment is allowed and on the disk. Rejects if it has failed. */
  headers(order: WebOrder, signal: AbortSignal): Promise<Record<string, string>>
  /** Runs all of a paid request, so that no failure reads as unpaid while the payment under `key` stands. */
  around<Result>(key: string, run: () => Promise<Result>): Promise<Result>
  find(key: string): WebPayment | undefined
}
