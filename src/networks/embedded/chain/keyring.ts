import { createHash } from 'node:crypto'
import { readFileSync, writeFileSync } from 'node:fs'
import {
  type Id,
  noteId,
  publicAccountId,
  type ShieldedKeys,
  sha256,
  toHex,
  VIEWING_KEY_BYTES,
  ZERO_ID,
} from '../../logos/wallet/ids.ts'
import { decode, encode, type Ledger, type Note } from './ledger.ts'

type Stored = { seed: string; synced: number; publicKeys: number; privateKeys: number; notes: Record<Id, Note> }

/** Measured on the real wallet: each account's entry has its keys, and a copy of every account of those keys. */
const REAL_BYTES = { keys: 29_000, account: 656 }

/** The embedded module's wallet: keys from a seed, and their notes as of the last sync. */
export class Keyring {
  /** Whether the file is padded to the size of the real one. */
  isFullSize = false
  readonly path: string
  readonly #stored: Stored

  private constructor(path: string, stored: Stored) {
    this.path = path
    this.#stored = stored
  }

  /** A wallet always has its root key pair, which is the first. */
  static create(path: string, mnemonic: string, identifierBytes: number): Keyring {
    const keyring = new Keyring(path, { seed: sha256(mnemonic), synced: 0, publicKeys: 0, privateKeys: 0, notes: {} })
    keyring.addPrivate(identifierBytes)
    return keyring
  }

  static load(path: string): Keyring {
    const stored = decode<Stored>(readFileSync(path, 'utf8'))
    if (typeof stored.seed !== 'string') throw new Error('not a wallet file')
    return new Keyring(path, stored)
  }

  get synced(): number {
    return this.#stored.synced
  }

  /** Truncates and rewrites the file in place, as the stock wallet does. */
  save(): void {
    writeFileSync(this.path, encode(this.#stored).padEnd(this.isFullSize ? this.#realBytes() : 0))
  }

  /** Derives the keys of that depth, scans the chain, and drops the last keys that it has never seen. */
  restore(ledger: Ledger, depth: number, identifierBytes: number): void {
    const stored = this.#stored
    stored.privateKeys = 2 ** Math.max(depth - 1, 0)
    stored.publicKeys = stored.privateKeys - 1
    this.#scan(ledger, ledger.height())
    const used = new Set(Object.values(stored.notes).map(({ npk }) => npk))
    const kept = this.#indices(stored.privateKeys).findLastIndex((index) => used.has(this.#npk(index))) + 1
    for (stored.privateKeys = 1; stored.privateKeys < kept; ) this.addPrivate(identifierBytes)
    stored.publicKeys =
      this.publicIds().findLastIndex((id) => ledger.account(id).nonce + ledger.account(id).balance > 0n) + 1
    this.save()
  }

  syncTo(ledger: Ledger, height: number): void {
    if (height <= this.synced) return
    this.#scan(ledger, height)
    this.save()
  }

  publicIds(): Id[] {
    return this.#indices(this.#stored.publicKeys).map((index) => this.#publicId(index))
  }

  noteIds(): Id[] {
    return Object.keys(this.#stored.notes)
  }

  note(id: Id): Note | undefined {
    return this.#stored.notes[id]
  }

  keysOf(id: Id): ShieldedKeys | undefined {
    const npk = this.note(id)?.npk
    return npk === undefined ? undefined : { npk, vpk: viewingKeyOf(npk) }
  }

  addPublic(): Id {
    return this.#publicId(this.#stored.publicKeys++)
  }

  addPrivate(identifierBytes: number): Id {
    const npk = this.#npk(this.#stored.privateKeys++)
    const id = noteId({ npk, vpk: viewingKeyOf(npk), identifier: '00'.repeat(identifierBytes) })
    this.#stored.notes[id] ??= { id, npk, balance: 0n, nonce: 0n, owner: ZERO_ID }
    return id
  }

  #realBytes(): number {
    const accountsOfKey = new Map<string, number>()
    const accounts = Object.values(this.#stored.notes)
    for (const { npk } of accounts) accountsOfKey.set(npk, (accountsOfKey.get(npk) ?? 0) + 1)
    return accounts.reduce(
      (sum, { npk }) => sum + REAL_BYTES.keys + REAL_BYTES.account * (accountsOfKey.get(npk) ?? 0),
      0,
    )
  }

  #scan(ledger: Ledger, height: number): void {
    for (const index of this.#indices(this.#stored.privateKeys)) {
      for (const note of ledger.notes(this.#npk(index), this.synced, height)) this.#stored.notes[note.id] = note
    }
    this.#stored.synced = height
  }

  #indices(count: number): number[] {
    return Array.from({ length: count }, (_, index) => index)
  }

  #publicId(index: number): Id {
    return publicAccountId(sha256(this.#stored.seed, `public/${index}`))
  }

  #npk(index: number): string {
    return sha256(this.#stored.seed, `private/${index}`)
  }
}

/** A well-formed ML-KEM-768 key, with the top bit of each 12-bit number clear, though nothing is encrypted to it. */
export function viewingKeyOf(npk: string): string {
  const bytes = createHash('shake256', { outputLength: VIEWING_KEY_BYTES }).update(npk).digest()
  return toHex(bytes.map((byte, index) => byte & (0x7ff7ff >> (8 * (index % 3)))))
}
