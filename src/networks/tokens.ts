// The port for the tokens that a chain has beside its own money. Each token that the owner lists gets a rail.
import type * as z from 'zod'
import type { Asset } from '../base/values/amount.ts'
import type { Rail } from './rail.ts'

/** A fungible token, known by the account of its definition. The chain has no symbol or decimals: they are the owner's. */
export type Token = Asset & { definition: string }

export interface TokenRail extends Rail {
  readonly token: Token
  /** The account in which the agent holds the token. It differs from chain to chain, and throws until `isReady`. */
  readonly holding: string
  /** For a symbol that was listed with a mistake, and whose rail has therefore never been ready. */
  relist(token: Token): void
  /** Throws unless the chain has `account` as a holding of this token. */
  assertIsHolding(account: string): Promise<void>
}

export interface TokenProgram {
  /** An account as agents send it to each other. */
  readonly accountSchema: z.ZodType<string>
  /** Reads an account as a person typed it. Throws `invalid_argument`. */
  parseAccount(text: string): string
  showAccount(account: string): string
  railFor(token: Token): TokenRail
  /** From now on, refuses any program call that could move one of these tokens past its limits. */
  guardCalls(listed: () => TokenRail[]): void
}
