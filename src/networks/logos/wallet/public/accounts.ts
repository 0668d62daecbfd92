import * as z from 'zod'
import type { Identity } from '../../../../base/identity/identity.ts'
import { flagColumn, storedAmount } from '../../../../base/store/rows.ts'
import type { Store } from '../../../../base/store/store.ts'
import { sumOf } from '../../../../base/values/amount.ts'
import type { Reference } from '../../../rail.ts'
import { type Id, sha256 } from '../ids.ts'
import { accountOf } from './transaction.ts'

/** Anyone can ask for an invoice, and each unpaid one is read at every block. The latest are, and any that is asked for again. */
const MAX_AWAITED = 64
const PURSE = 'purse'

const MIGRATIONS = [
  `CREATE TABLE public_accounts (
     label TEXT PRIMARY KEY, id TEXT NOT NULL, reference TEXT NOT NULL, state TEXT NOT NULL, is_offered INTEGER NOT NULL,
     is_set_aside INTEGER NOT NULL, balance TEXT NOT NULL, nonce TEXT NOT NULL
   ) STRICT;
   CREATE INDEX public_accounts_by_reference ON public_accounts (reference);
   CREATE INDEX public_accounts_by_state ON public_accounts (state)`,
]

const COLUMNS = 'label, id, reference, state, is_offered AS isOffered, is_set_aside AS isSetAside, balance, nonce'

const accountRow = z.object({
  label: z.string(),
  id: z.string(),
  reference: z.string(),
  /** An invoice's account is `awaited`, then `paid`, and `emptied` once its money has moved to the purse. */
  state: z.enum(['purse', 'awaited', 'paid', 'emptied']),
  /** Whether others have been told of it. One that is not is only looked at, in case a lost home told them. */
  isOffered: flagColumn,
  isSetAside: flagColumn,
  balance: storedAmount,
  nonce: storedAmount,
})
export type PublicAccount = z.infer<typeof accountRow>

/**
 * The public accounts whose keys the agent derives from its recovery phrase: one for each invoice, so that a payment can be
 * told from all others, and the purse, from which it pays.
 */
export class PublicAccounts {
  readonly #store: Store
  readonly #identity: Identity
  /** All but the emptied ones, by their label, the latest last. */
  readonly #live = new Map<string, PublicAccount>()

  constructor(store: Store, identity: Identity) {
    store.migrate('public_accounts', MIGRATIONS)
    this.#store = store
    this.#identity = identity
    const sql = `SELECT ${COLUMNS} FROM public_accounts WHERE state IN ('purse', 'awaited', 'paid')`
    for (const account of store.rows(accountRow, sql)) this.#live.set(account.label, account)
  }

  secretOf(label: string): Buffer {
    return this.#identity.derive(`public-account/${sha256(label)}`)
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
    const sql = `SELECT ${COLUMNS} FROM public_accounts WHERE reference = ? AND state != 'awaited'`
    return this.#store.row(accountRow, sql, reference)
  }

  /** Has the account of an invoice looked at until it is paid. */
  await(label: string, reference: Reference, isOffered: boolean): PublicAccount {
    const known = this.find(label)
    if (known && known.state !== 'awaited') return known
    this.#live.delete(label)
    const account = this.save({ ...(known ?? this.#blank(label, reference)), reference, isOffered })
    for (const old of this.live()
      .filter(({ state }) => state === 'awaited')
      .slice(0, -MAX_AWAITED)) {
      this.#live.delete(old.label)
      this.#store.run('DELETE FROM public_accounts WHERE label = ?', old.label)
    }
    return account
  }

  save(account: PublicAccount): PublicAccount {
    const { isOffered, isSetAside, balance, nonce, ...same } = account
    const flags = { is_offered: Number(isOffered), is_set_aside: Number(isSetAside) }
    this.#store.insert(
      'public_accounts',
      { ...same, ...flags, balance: String(balance), nonce: String(nonce) },
      'replace',
    )
    if (account.state === 'emptied') this.#live.delete(account.label)
    else this.#live.set(account.label, account)
    return account
  }

  funds(): { total: bigint; setAside: bigint } {
    const balances = (accounts: PublicAccount[]): bigint => sumOf(accounts.map(({ balance }) => balance))
    return { total: balances(this.live()), setAside: balances(this.live().filter(({ isSetAside }) => isSetAside)) }
  }

  /** Forgets the balances of a chain that no longer exists. */
  clear(): void {
    this.#store.run('DELETE FROM public_accounts')
    this.#live.clear()
  }

  #blank(label: string, reference: Reference): PublicAccount {
    const id: Id = accountOf(this.secretOf(label))
    return { label, id, reference, state: 'awaited', isOffered: false, isSetAside: false, balance: 0n, nonce: 0n }
  }
}
