import type { Id, Invoice, ShieldedKeys } from './ids.ts'

/** The `lez_core` releases that share methods and encodings: 0.4 is LEZ v0.2, and 0.5 is LEZ v0.3. */
export type Dialect = '0.4' | '0.5'

export const IDENTIFIER_BYTES: Record<Dialect, number> = { '0.4': 16, '0.5': 32 }

/** The most gas that one public transaction may burn. Its payer must hold the price of all of it. */
export const GAS_LIMIT = 2_000_000

/** On 0.5 a program is stored in one account for each segment of this size. */
export const SEGMENT_BYTES = 96 * 1024

/**
 * How many segments a RISC Zero binary takes, which the wallet must be told exactly. It stores only the program, and not
 * the kernel behind it. The layout is `R0BF`, a version, a header behind its length, and the program behind its length.
 */
export function segmentCount(binary: Buffer): number {
  const lengthAt = (offset: number): number => (offset + 4 <= binary.length ? binary.readUInt32LE(offset) : Infinity)
  return Math.ceil(Math.min(lengthAt(12 + lengthAt(8)) || Infinity, binary.length) / SEGMENT_BYTES)
}

/** The accounts that a recovery phrase always gives. */
export type Profile = ShieldedKeys & {
  dialect: Dialect
  /** The public account that anyone may pay. It never signs for a program. */
  deposit: Id
  /** The only account that programs get a signature from. */
  signer: Id
  feePayer: Id
}

export type AccountRef = { id: Id; isPublic: boolean }
export type Holding = AccountRef & { balance: bigint; nonce: bigint }

/** A new note, a public account, or an existing note of this wallet. */
export type Destination = { invoice: Invoice } | AccountRef

export type Submission =
  /** Handed to the sequencer, which may still drop it without a word. */
  | { outcome: 'queued'; txHash: Id }
  /** Certainly never handed over. */
  | { outcome: 'refused'; reason: string }
  | { outcome: 'unknown'; reason: string }

/** One call at a time: a proof locks the wallet for minutes. A rejection says nothing of a call's effect. */
export interface Wallet {
  /** Opens the wallet if need be. The answer is a new object only if it was opened anew. */
  open(): Promise<Profile>
  /** Forgets every note and reads the chain again from its first block. */
  rescan(): Promise<void>
  syncedHeight(): Promise<number>
  syncTo(height: number): Promise<void>
  noteIds(): Promise<Id[]>
  /** As of the last sync. A note that the transfer program cannot spend has a balance of 0. */
  note(id: Id): Promise<Holding>
  transfer(from: AccountRef, to: Destination, amount: bigint): Promise<Submission>
  /** On 0.4, a public account cannot be paid until it is registered. */
  register(account: Id): Promise<Submission>
  newPublicAccount(): Promise<Id>
  /** Of `accounts`, only the profile's signer signs. */
  call(program: Id, accounts: readonly Id[], instruction: Uint8Array): Promise<Submission>
  /** `accounts` are the header and then the segments, all unused. 0.4 takes none. */
  deploy(binary: Uint8Array, accounts: readonly Id[]): Promise<Submission>
}
