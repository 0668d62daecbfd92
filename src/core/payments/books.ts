import type { Cell, Store } from '../../base/store/store.ts'
import type { Id } from '../../networks/logos/wallet/ids.ts'
import type { Holding, Profile } from '../../networks/logos/wallet/port.ts'
import type { BlockHeader } from '../../networks/logos/wallet/sequencer.ts'
import { Tally } from './tally.ts'

/** Balances are text of one width, so that they sort as numbers do. */
const sortable = (amount: bigint): string => String(amount).padStart(39, '0')
const EMPTY = sortable(0n)

const MIGRATIONS = [
  `CREATE TABLE wallet_accounts (
     id TEXT PRIMARY KEY, is_public INTEGER NOT NULL, balance TEXT NOT NULL, nonce TEXT NOT NULL,
     set_aside INTEGER NOT NULL DEFAULT 0
   ) STRICT;
   CREATE INDEX wallet_accounts_by_size ON wallet_accounts (is_public, set_aside, balance)`,
]

const FREE_NOTES = 'SELECT * FROM wallet_accounts WHERE is_public = 0 AND set_aside = 0'

type Row = { id: Id; is_public: number; balance: string; nonce: string; set_aside: number }

/** Blocks in which this wallet spent, and the journal does not know of it. `lastEntry` is the journal's end then. */
export type Gap = { firstBlock: number; lastBlock: number; lastEntry: number; foundAtMs: number }

/** Our own copy of what the wallet holds. It answers at once, also while a proof has the wallet locked. */
export class Books {
  readonly profile: Cell<Profile>
  /** The last block that the books reflect. */
  readonly mark: Cell<BlockHeader>
  readonly gap: Cell<Gap>
  readonly total: Tally
  /** The part of the total that pays for nothing until it is kept or refunded. */
  readonly setAside: Tally
  readonly #store: Store

  constructor(store: Store) {
    store.migrate('books', MIGRATIONS)
    this.#store = store
    this.profile = store.cell('wallet.profile')
    this.mark = store.cell('wallet.mark')
    this.gap = store.cell('wallet.gap')
    this.total = new Tally(store, 'wallet.total')
    this.setAside = new Tally(store, 'wallet.set_aside')
  }

  get(id: Id): Holding | undefined {
    const row = this.#row(id)
    return row && holdingOf(row)
  }

  put({ id, isPublic, balance, nonce }: Holding): void {
    const before = this.#row(id)
    const change = balance - BigInt(before?.balance ?? 0)
    const values = [id, Number(isPublic), sortable(balance), String(nonce), before?.set_aside ?? 0]
    this.#store.run('INSERT OR REPLACE INTO wallet_accounts VALUES (?, ?, ?, ?, ?)', ...values)
    this.total.add(change)
    if (before?.set_aside) this.setAside.add(change)
  }

  markSetAside(id: Id, setAside: boolean): void {
    const row = this.#row(id)
    if (!row || row.set_aside === Number(setAside)) return
    this.#store.run('UPDATE wallet_accounts SET set_aside = ? WHERE id = ?', Number(setAside), id)
    this.setAside.add(BigInt(row.balance) * (setAside ? 1n : -1n))
  }

  unspentNoteIds(): Id[] {
    const sql = 'SELECT id FROM wallet_accounts WHERE is_public = 0 AND set_aside IN (0, 1) AND balance > ?'
    return this.#store.all<{ id: Id }>(sql, EMPTY).map(({ id }) => id)
  }

  smallestNoteCovering(amount: bigint): Holding | undefined {
    const row = this.#store.get<Row>(`${FREE_NOTES} AND balance >= ? ORDER BY balance LIMIT 1`, sortable(amount))
    return row && holdingOf(row)
  }

  twoLargestNotes(): Holding[] {
    return this.#store.all<Row>(`${FREE_NOTES} AND balance > ? ORDER BY balance DESC LIMIT 2`, EMPTY).map(holdingOf)
  }

  /** Forgets a chain that no longer exists. */
  clear(): void {
    this.#store.run('DELETE FROM wallet_accounts')
    for (const tally of [this.total, this.setAside]) tally.add(-tally.get())
    for (const cell of [this.mark, this.gap]) cell.set(undefined)
  }

  #row(id: Id): Row | undefined {
    return this.#store.get<Row>('SELECT * FROM wallet_accounts WHERE id = ?', id)
  }
}

function holdingOf(row: Row): Holding {
  return { id: row.id, isPublic: row.is_public === 1, balance: BigInt(row.balance), nonce: BigInt(row.nonce) }
}
