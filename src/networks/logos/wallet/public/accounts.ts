import * as z from 'zod'
import type { Identity } from '../../../../base/identity/identity.ts'
import { flagColumn, storedAmount, textColumn } from '../../../../base/store/rows.ts'
import type { Cell, Store } from '../../../../base/store/store.ts'
import { sumOf } from '../../../../base/values/amount.ts'
import type { Reference } from '../../../rail.ts'
import { type Id, sha256 } from '../ids.ts'
import { accountOf } from './transaction.ts'

/** How many unpaid invoices that others have asked for are kept. The payment of an older one is found all the same. */
const MAX_ASKED_BY_OTHERS = 64
const PURSE = 'purse'

const MIGRATIONS = [
  `CREATE TABLE public_accounts (
     label TEXT PRIMARY KEY, id TEXT NOT NULL, reference TEXT NOT NULL, state TEXT NOT NULL, is_offered INTEGER NOT NULL,
     is_own INTEGER NOT NULL, is_set_aside INTEGER NOT NULL, balance TEXT NOT NULL, nonce TEXT NOT NULL
   ) STRICT;
   CREATE INDEX public_accounts_by_reference ON public_accounts (reference);
   CREATE INDEX public_accounts_by_state ON public_accounts (state, is_own)`,
]

const COLUMNS =
  'label, id, reference, state, is_offered AS isOffered, is_own AS isOwn, is_set_aside AS isSetAside, balance, nonce'

const accountRow = z.object({
  /** For the account of an invoice, the id of that invoice's marker. */
  label: z.string(),
  /** Empty for an invoice that names no account. */
  id: z.string(),
  reference: z.string(),
  /**
   * An invoice's account is `issued`, after `registering` on a release that needs that. It is `found` when a block shows
   * its payment, `paid` when its balance has been read, and `emptied` once its money has moved to the purse.
   */
  state: z.enum(['purse', 'registering', 'issued', 'found', 'paid', 'emptied']),
  /** Whether others have been told of it. */
  isOffered: flagColumn,
  /** Whether the agent made the invoice unasked. Such a one is kept for good, so that it is always given out the same. */
  isOwn: flagColumn,
  isSetAside: flagColumn,
  balance: storedAmount,
  nonce: storedAmount,
})
export type PublicAccount = z.infer<typeof accountRow>

/**
 * The public accounts whose keys the agent derives from its recovery phrase: one for each invoice, so that a payment can be
 * told from all others, and the purse, from which it pays. An invoice's account is derived from the id of its marker,
 * which signs the payment. So the phrase and the blocks are enough to find every account that has been paid.
 */
export class PublicAccounts {
  /** The name of the chain. The keys depend on it, so there are no accounts until it is set. */
  readonly chain: Cell<string>
  readonly #store: Store
  readonly #identity: Identity
  /** Those that are read at every block, by their label. */
  readonly #live = new Map<string, PublicAccount>()

  constructor(store: Store, identity: Identity) {
    store.migrate('public_accounts', MIGRATIONS)
    this.chain = store.cell('public.chain', z.string())
    this.#store = store
    this.#identity = identity
    const sql = `SELECT ${COLUMNS} FROM public_accounts WHERE state IN ('purse', 'registering', 'found', 'paid')`
    for (const account of store.rows(accountRow, sql)) this.#live.set(account.label, account)
  }

  secretOf(label: string): Buffer {
    const chain = this.chain.get()
    if (chain === undefined) throw new Error('The chain has not been named yet.')
    return this.#identity.derive(`public-account/${chain}/${sha256(label)}`)
  }

  idOf(label: string): Id {
    return accountOf(this.secretOf(label))
  }

  /** The secret key of the marker for the invoice with this label. */
  markerFor(invoiceLabel: string): Buffer {
    return this.#identity.derive(`public-marker/${sha256(invoiceLabel)}`)
  }

  live(): PublicAccount[] {
    return [...this.#live.values()]
  }

  purse(): PublicAccount | undefined {
    return this.#live.get(PURSE)
  }

  openPurse(isOffered: boolean): PublicAccount {
    const purse = this.purse()
    if (purse && (purse.isOffered || !isOffered)) return purse
    return this.save({ ...(purse ?? this.#blank(PURSE, '')), state: 'purse', isOffered })
  }

  find(label: string): PublicAccount | undefined {
    return (
      this.#live.get(label) ??
      this.#store.row(accountRow, `SELECT ${COLUMNS} FROM public_accounts WHERE label = ?`, label)
    )
  }

  paidUnder(reference: Reference): PublicAccount | undefined {
    if (!this.purse()) return undefined
    const sql = `SELECT ${COLUMNS} FROM public_accounts WHERE reference = ? AND state IN ('paid', 'emptied')`
    return this.#store.row(accountRow, sql, reference)
  }

  issue(marker: Id, terms: Pick<PublicAccount, 'reference' | 'state' | 'isOffered' | 'isOwn'>): PublicAccount {
    const id = terms.isOffered ? this.idOf(marker) : ''
    const account = this.save({ ...this.#blank(marker, terms.reference, id), ...terms })
    const oldest = `SELECT label FROM public_accounts WHERE state IN ('registering', 'issued') AND is_own = 0
      ORDER BY rowid DESC LIMIT -1 OFFSET ?`
    for (const label of terms.isOwn ? [] : this.#store.values(textColumn, oldest, MAX_ASKED_BY_OTHERS)) {
      this.#setLive(label, undefined)
      this.#store.run('DELETE FROM public_accounts WHERE label = ?', label)
    }
    return account
  }

  /** `reference` is for an invoice that this home does not know. */
  noteFound(marker: Id, reference: Reference): void {
    const account = this.find(marker) ?? { ...this.#blank(marker, reference), isOffered: true }
    if (account.state === 'registering' || account.state === 'issued')
      this.save({ ...account, id: this.idOf(marker), state: 'found' })
  }

  save(account: PublicAccount): PublicAccount {
    const { isOffered, isOwn, isSetAside, balance, nonce, ...same } = account
    const flags = { is_offered: Number(isOffered), is_own: Number(isOwn), is_set_aside: Number(isSetAside) }
    this.#store.insert(
      'public_accounts',
      { ...same, ...flags, balance: String(balance), nonce: String(nonce) },
      'replace',
    )
    this.#setLive(account.label, account.state === 'issued' || account.state === 'emptied' ? undefined : account)
    return account
  }

  funds(): { total: bigint; setAside: bigint } {
    const balances = (accounts: PublicAccount[]): bigint => sumOf(accounts.map(({ balance }) => balance))
    return { total: balances(this.live()), setAside: balances(this.live().filter(({ isSetAside }) => isSetAside)) }
  }

  /** Forgets the balances of a chain that no longer exists. */
  clear(): void {
    this.#store.run('DELETE FROM public_accounts')
    for (const { label } of this.live()) this.#setLive(label, undefined)
    this.chain.set(undefined)
  }

  /** A balance that outlived its rolled-back line in the history would never be booked. */
  #setLive(label: string, account: PublicAccount | undefined): void {
    const set = (value: PublicAccount | undefined): unknown =>
      value ? this.#live.set(label, value) : this.#live.delete(label)
    const before = this.#live.get(label)
    set(account)
    this.#store.onUndo(() => set(before))
  }

  #blank(label: string, reference: Reference, id = this.idOf(label)): PublicAccount {
    const flags = { isOffered: false, isOwn: false, isSetAside: false }
    return { label, id, reference, state: 'issued', ...flags, balance: 0n, nonce: 0n }
  }
}
