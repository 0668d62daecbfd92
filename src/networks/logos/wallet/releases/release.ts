import type { Id } from '../ids.ts'

type Prices = { highestNextPrices(): Promise<{ perGas: bigint; perByte: bigint }> }
type ProgramList = { programs(): Promise<Record<string, Id>> }
/** `nonces` are those of `from`, and then of `payer` if that is another account and there are fees. */
type PublicTransfer = { from: Id; to: Id; amount: bigint; payer: Id; nonces: bigint[] }
type Effort = { proofs: number; blocks: number }

/** All that differs between the releases of `lez_core` and of its chain. No field is optional, so none can be forgotten. */
export interface Release {
  /**
   * How the release is recognised: the argument counts of `open`, `create_new`, `restore_storage` and
   * `send_generic_public_transaction`. Some builds take the path of a statistics file when they open a wallet.
   */
  signatures: readonly { argumentCounts: readonly [number, number, number, number]; takesStatistics: boolean }[]
  /** The length of a payment's one-time identifier. */
  identifierBytes: number
  /** Whether a public account must be registered, which takes its first nonce, before it can be paid. */
  registersAccounts: boolean
  /** How many accounts are kept for programs to claim, on a release where each account belongs to one program. */
  claimableAccounts: number
  /** What becomes of a call that its program refuses. No release reports it. */
  refusedCalls: 'dropped' | 'included'
  /** The narrowest value in an instruction: Borsh has single bytes, and RISC Zero's encoding 32-bit words. */
  wordBytes: 1 | 4

  /** The fee of a private transfer. It can only be 0 until plan.ts and verdict.ts allow for one. */
  transferFee: 0n
  /** What the fee payer must hold for public transactions of `bytes` in all. With `none` there is no fee payer. */
  programFee: 'none' | ((sequencer: Prices, transactions: number, bytes: number) => Promise<bigint>)
  /** With funds that need no joining. docs/guides/payments.md shows the same figures. */
  costs: Record<'shieldedPayment' | 'publicPayment' | 'stamp' | 'call' | 'callThatSpends', Effort>

  /** The messages that the agent signs itself, in hex. */
  publicMessages: {
    transfer(sequencer: ProgramList, transfer: PublicTransfer): Promise<string>
    registration(sequencer: ProgramList, account: Id): Promise<string | undefined>
  }

  /** What `send_generic_public_transaction` takes after the program's id. */
  lastCallArguments(feePayer: Id): unknown[]
  deployment: {
    /** How many unused public accounts it fills. The first of them is then the program's id. */
    accounts(binary: Buffer): number
    /** Its transaction's hash, if that is known before it is sent. */
    hashes(binary: Buffer): Id[]
    arguments(binary: Uint8Array, accounts: readonly Id[], feePayer: Id): unknown[]
  }
}
