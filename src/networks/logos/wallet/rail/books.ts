import * as z from 'zod'
import { flagColumn, storedAmount } from '../../../../base/store/rows.ts'
import type { Cell, Store } from '../../../../base/store/store.ts'
import { atLeastZero, Tally } from '../../../../base/store/tally.ts'
import type { Id } from '../ids.ts'
import { type Holding, type Profile, profileSchema } from '../port.ts'
import { type BlockHeader, blockHeaderSchema } from '../sequencer.ts'
import { type Step, stepSchema } from './step.ts'

/** Balances are text of one width, so that they sort as numbers do. */
const sortable = (amount: bigint): string => String(amount).padStart(39, '0')
const EMPTY = sortable(0n)

const MIGRATIONS = [
  `CREATE TABLE wallet_accounts (
     id TEXT PRIMARY KEY, is_public INTEGER NOT NULL, balance TEXT NOT NULL, nonce TEXT NOT NULL,
     set_aside INTEGER NOT NULL DEFAULT 0
   ) STRICT;
   CREATE INDEX wallet_accounts_by_size ON wallet_accounts (is_public, set_aside, balance)`,
  'CREATE TABLE wallet_staged (id TEXT PRIMARY KEY) STRICT, WITHOUT ROWID',
  // If only a part of a note is set aside, this is that part.
  'ALTER TABLE wallet_accounts ADD COLUMN part TEXT',
]

const ACCOUNTS = 'SELECT id, is_public AS isPublic, balance, nonce, set_aside AS isSetAside, part FROM wallet_accounts'
const FREE_NOTES = `${ACCOUNTS} WHERE is_public = 0 AND set_aside = 0`

const accountRow = z.object({
  id: z.string(),
  isPublic: flagColumn,
  balance: storedAmount,
  nonce: storedAmount,
  isSetAside: flagColumn,
  part: storedAmount.nullable(),
})
export type Account = z.infer<typeof accountRow>

/** How much of the account may pay for something. */
export function freeIn({ balance, isSetAside, part }: Account): bigint {
  return isSetAside ? atLeastZero(balance - (part ?? balance)) : balance
}

const setAsideIn = (account: Account | undefined): bigint => (account ? account.balance - freeIn(account) : 0n)

/** Blocks in which this wallet spent, and the journal does not know of it. `lastEntry` is the journal's end then. */
const gapSchema = z.object({
  firstBlock: z.number(),
  lastBlock: z.number(),
  lastEntry: z.number(),
  foundAtMs: z.number(),
})

/** Our own copy of what the wallet holds. It answers at once, also while a proof has the wallet locked. */
export class Books {
  readonly profile: Cell<Profile>
  /** The last block that the books reflect. */
  readonly head: Cell<BlockHeader>
  readonly gap: Cell<z.infer<typeof gapSchema>>
  readonly step: Cell<Step>
  /** The signer's nonce in the last call that the chain passed over. The sequencer still has its signature. */
  readonly passedOverNonce: Cell<string>
  readonly total: Tally
  /** The part of the total that pays for nothing until it is kept or refunded. */
  readonly setAside: Tally
  readonly #store: Store

  constructor(store: Store) {
    store.migrate('books', MIGRATIONS)
    this.#store = store
    this.profile = store.cell('wallet.profile', profileSchema)
    this.head = store.cell('wallet.mark', blockHeaderSchema)
    this.gap = store.cell('wallet.gap', gapSchema)
    this.step = store.cell('spending.step', stepSchema)
    this.passedOverNonce = store.cell('wallet.passed_over_nonce', z.string())
    this.total = new Tally(store, 'wallet.total')
    this.setAside = new Tally(store, 'wallet.set_aside')
  }

  get(id: Id): Account | undefined {
    return this.#store.row(accountRow, `${ACCOUNTS} WHERE id = ?`, id)
  }

  put({ id, isPublic, balance, nonce }: Holding): void {
    const before = this.get(id)
    const change = balance - (before?.balance ?? 0n)
    const row = {
      id,
      is_public: Number(isPublic),
      balance: sortable(balance),
      nonce: String(nonce),
      set_aside: Number(before?.isSetAside ?? false),
      part: before?.part?.toString() ?? null,
    }
    this.#store.insert('wallet_accounts', row, 'replace')
    this.total.add(change)
    if (before?.isSetAside) this.setAside.add(setAsideIn({ ...before, balance }) - setAsideIn(before))
  }

  /** With no `part`, it is the whole note that is set aside. */
  markSetAside(id: Id, isSetAside: boolean, part: bigint | null = null): void {
    const note = this.get(id)
    if (!note || (note.isSetAside === isSetAside && note.part === part)) return
    const sql = 'UPDATE wallet_accounts SET set_aside = ?, part = ? WHERE id = ?'
    this.#store.run(sql, Number(isSetAside), part?.toString() ?? null, id)
    this.setAside.add(setAsideIn({ ...note, isSetAside, part }) - setAsideIn(note))
  }

  /** Says that the note may have been made to hold the sum of one public payment. */
  markStaged(id: Id): void {
    this.#store.insert('wallet_staged', { id }, 'ignore')
  }

  mayBeStaged(id: Id): boolean {
    return this.#store.has('SELECT 1 FROM wallet_staged WHERE id = ?', id)
  }

  unspentNoteIds(): Id[] {
    const sql = 'SELECT id FROM wallet_accounts WHERE is_public = 0 AND set_aside IN (0, 1) AND balance > ?'
    return this.#store.values(accountRow.shape.id, sql, EMPTY)
  }

  smallestNoteCovering(amount: bigint): Holding | undefined {
    return this.#store.row(accountRow, `${FREE_NOTES} AND balance >= ? ORDER BY balance LIMIT 1`, sortable(amount))
  }

  /** Of the notes in which nothing is set aside. */
  largestNotes(count: number): Account[] {
    return this.#store.rows(accountRow, `${FREE_NOTES} AND balance > ? ORDER BY balance DESC LIMIT ?`, EMPTY, count)
  }

  /** The notes in which some money is set aside, and some is free. */
  partlyFreeNotes(): Account[] {
    const sql = `${ACCOUNTS} WHERE is_public = 0 AND set_aside = 1 AND part IS NOT NULL`
    return this.#store.rows(accountRow, sql).filter((note) => freeIn(note) > 0n)
  }

  /** Whether the spend was in the journal when the gap was found, so that it may have been made in the gap. */
  predatesGap(spendId: number): boolean {
    return spendId <= (this.gap.get()?.lastEntry ?? 0)
  }

  /** Forgets a chain that no longer exists. */
  clear(): void {
    this.#store.run('DELETE FROM wallet_accounts')
    this.#store.run('DELETE FROM wallet_staged')
    for (const tally of [this.total, this.setAside]) tally.add(-tally.get())
    for (const cell of [this.head, this.gap, this.step, this.passedOverNonce]) cell.set(undefined)
  }
}
