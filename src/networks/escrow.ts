// The port for an escrow program. Like the port for programs, it only reads and makes actions.
import * as z from 'zod'
import type { Action } from './rail.ts'

/** Accounts, programs and references are 32 bytes in lower-case hex. */
export const escrowIdSchema = z.string().regex(/^[0-9a-f]{64}$/)

/** Names one deposit. The program lets a buyer use a reference only once, so no deposit can be made twice. */
export const depositNameSchema = z.object({ program: escrowIdSchema, buyer: escrowIdSchema, reference: escrowIdSchema })
export type DepositName = z.infer<typeof depositNameSchema>

/** What the buyer fixes with its deposit. `provider` signs for the provider, and payouts reach only the other two. */
export type DepositTerms = { provider: string; payTo: string; refundTo: string; amount: bigint; deadlineMs: number }

/** What the chain holds of a deposit. `released` is the part that the provider may take, and `claimed` what it took. */
export type Deposit = DepositTerms & {
  buyer: string
  released: bigint
  claimed: bigint
  state: 'open' | 'delivered' | 'returned' | 'refunded'
  result?: string
  /** A program that may decide in the parties' place. */
  controller?: string
}

export type EscrowCall =
  /** The buyer's. It may `refund` what it has not released, from the deadline on or once the deposit is returned. */
  | { name: 'open'; terms: DepositTerms }
  | { name: 'release' | 'refund'; deposit: Deposit }
  /** The provider's. To `deliver` any result before the deadline releases everything. */
  | { name: 'deliver'; deposit: Deposit; result: string }
  | { name: 'claim' | 'return'; deposit: Deposit }

export interface Escrow {
  /** The program that is known to be deployed. */
  readonly knownProgram: string
  /** The accounts with which this wallet signs and is paid, if its chain can run the program. The wallet must be open. */
  ownAccounts(): { signer: string; payout: string } | undefined
  /** The account that holds the deposit. */
  accountOf(name: DepositName): string
  /** `chainTimeMs` is the time of a block that is no later than the deposit's state. */
  read(name: DepositName): Promise<{ deposit: Deposit | undefined; chainTimeMs: number }>
  action(name: DepositName, call: EscrowCall): Action
  /** A plain payment to the deposit's refund account, for money that the provider has claimed and has not earned. */
  payBack(deposit: Deposit): Action
  /** The most that one call may cost, at the chain's present prices. */
  maxFee(): Promise<bigint>
  /** Reads some blocks from `firstBlock` on, for deposits that pay out to this wallet. There may be false finds. */
  search(program: string, firstBlock: number): Promise<{ found: DepositName[]; nextBlock: number; isAtEnd: boolean }>
}
