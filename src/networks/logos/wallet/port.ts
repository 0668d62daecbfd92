import * as z from 'zod'
import type { Id, Invoice } from './ids.ts'
import type { KeySpread } from './key-spread.ts'
import type { Release } from './releases/release.ts'
import { RELEASES, releaseNameSchema } from './releases/releases.ts'

export const idSchema = z.string().regex(/^[0-9a-f]{64}$/)

/** The keys and accounts that a recovery phrase always gives. */
export const profileSchema = z.object({
  /** The release of `lez_core`. Stored profiles spell the key this way. */
  dialect: releaseNameSchema,
  /** The root key pair. */
  npk: idSchema,
  vpk: z.hex(),
  /** The public account that anyone may pay. It never signs for a program. */
  deposit: idSchema,
  /** The only account with money that programs get a signature from. */
  signer: idSchema,
  feePayer: idSchema,
  /** Accounts that are never registered, so that a program can claim them. They sign too, and hold no money of ours. */
  claimable: z.array(idSchema).default([]),
})
export type Profile = z.infer<typeof profileSchema>

export function releaseOf(profile: Profile): Release {
  return RELEASES[profile.dialect]
}

/** The account that pays for program transactions, or none on a release that has no fees. */
export function feePayersOf(profile: Profile): Id[] {
  return releaseOf(profile).programFee === 'none' ? [] : [profile.feePayer]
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
  /** As of the last `noteIds`. */
  keySpread(): KeySpread
  /** As of the last sync. A note that the transfer program cannot spend has a balance of 0. */
  note(id: Id): Promise<Holding>
  transfer(from: AccountRef, to: Destination, amount: bigint): Promise<Submission>
  /** On some releases, a public account cannot be paid until it is registered. */
  register(account: Id): Promise<Submission>
  newPublicAccount(): Promise<Id>
  /** Of `accounts`, only the profile's signer and its claimable accounts sign. */
  call(program: Id, accounts: readonly Id[], instruction: Uint8Array): Promise<Submission>
  /** `accounts` are as many unused ones as the release's deployment fills. */
  deploy(binary: Uint8Array, accounts: readonly Id[]): Promise<Submission>
}
