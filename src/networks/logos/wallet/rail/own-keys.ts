import * as z from 'zod'
import type { Identity } from '../../../../base/identity/identity.ts'
import type { Cell, Store } from '../../../../base/store/store.ts'
import { fromHex, type Id, type Invoice, noteId, type ShieldedKeys, sha256, toHex } from '../ids.ts'
import { type KeySpread, keysInUse, NOTES_A_KEY } from '../key-spread.ts'
import { type Profile, releaseOf } from '../port.ts'
import type { Books } from './books.ts'

const MIGRATIONS = [
  `CREATE TABLE wallet_keys (place INTEGER PRIMARY KEY, npk TEXT NOT NULL, vpk TEXT NOT NULL) STRICT;
   CREATE INDEX wallet_keys_by_npk ON wallet_keys (npk)`,
]

const keysRow = z.object({ npk: z.string(), vpk: z.string() })

type Parts = { store: Store; identity: Identity; books: Books; profile(): Profile }

/** The wallet's key pairs as of the last look, and which of them each payment to us goes to. See key-spread.ts. */
export class OwnKeys {
  readonly #parts: Parts
  readonly #notes: Cell<number>

  constructor(parts: Parts) {
    parts.store.migrate('wallet_keys', MIGRATIONS)
    this.#parts = parts
    this.#notes = parts.store.cell('wallet.notes', z.int())
  }

  record({ keys, notes }: KeySpread): void {
    const { store } = this.#parts
    // Another release of the module derives other keys.
    const hasOtherRoot = store.has('SELECT 1 FROM wallet_keys WHERE place = 0 AND npk != ?', keys[0]?.npk ?? '')
    if (hasOtherRoot) store.run('DELETE FROM wallet_keys')
    for (const [place, pair] of [...keys.entries()].slice(store.count('SELECT max(place) + 1 FROM wallet_keys'))) {
      store.insert('wallet_keys', { place, npk: pair.npk, vpk: pair.vpk })
    }
    if (notes !== this.#notes.get()) this.#notes.set(notes)
  }

  includes(npk: string): boolean {
    return this.withNpk(npk) !== undefined
  }

  withNpk(npk: string): ShieldedKeys | undefined {
    const root = this.#parts.books.profile.get()
    if (root?.npk === npk) return { npk, vpk: root.vpk }
    return this.#parts.store.row(keysRow, 'SELECT npk, vpk FROM wallet_keys WHERE npk = ?', npk)
  }

  /** The key pair for payers who choose the identifier themselves. It moves on as notes come. */
  current(): ShieldedKeys {
    return this.#at(this.#currentPlace())
  }

  /** Every invoice that a payer who chose `identifier` may have paid, with keys that were once current. */
  directInvoices(identifier: string): Invoice[] {
    return Array.from({ length: this.#currentPlace() + 1 }, (_, place) => ({ ...this.#at(place), identifier }))
  }

  /** A secret identifier that the recovery phrase and `label` always give, so that no restore makes a second one. */
  identifier(label: string): string {
    const { identity, profile } = this.#parts
    return toHex(identity.derive(`payment/${sha256(label)}`, releaseOf(profile()).identifierBytes))
  }

  invoice(label: string, issuedAs?: Id): Invoice {
    return this.invoiceWith(this.identifier(label), issuedAs)
  }

  /**
   * An identifier picks one key pair in each layer of the key tree. Its invoice is the one that was issued as the note
   * `issuedAs`, or else the one that was paid, or else that of the newest layer in use.
   */
  invoiceWith(identifier: string, issuedAs?: Id): Invoice {
    const pick = fromHex(sha256(identifier)).readUInt32LE()
    const inUse = keysInUse(this.#notes.get() ?? 0)
    let newest = { ...this.#at(0), identifier }
    const candidates = [newest]
    for (let layerSize = 1; layerSize < inUse; layerSize *= 2) {
      newest = { ...this.#at(layerSize + (pick % layerSize)), identifier }
      candidates.push(newest)
    }
    if (candidates.length === 1) return newest
    const issued = candidates.find((invoice) => noteId(invoice) === issuedAs)
    return issued ?? candidates.find((invoice) => this.#parts.books.get(noteId(invoice))) ?? newest
  }

  #currentPlace(): number {
    return Math.floor((this.#notes.get() ?? 0) / NOTES_A_KEY)
  }

  #at(place: number): ShieldedKeys {
    const { store, profile } = this.#parts
    const keys = place === 0 ? profile() : store.row(keysRow, 'SELECT npk, vpk FROM wallet_keys WHERE place = ?', place)
    if (!keys) throw new Error(`The books lack the wallet's key pair ${place}.`)
    return { npk: keys.npk, vpk: keys.vpk }
  }
}
