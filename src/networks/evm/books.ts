// All that the EVM rail stores.
import type { Hex } from 'viem'
import * as z from 'zod'
import { storedAmount, textColumn } from '../../base/store/rows.ts'
import type { Cell, Store } from '../../base/store/store.ts'
import { hexSchema } from './values.ts'

/** How many of our latest transactions can be sent again if a deep reorganisation undoes them. */
const KEPT_TRANSACTIONS = 100

const MIGRATIONS = [
  `CREATE TABLE evm_income (
     id TEXT PRIMARY KEY, reference TEXT UNIQUE, asset TEXT NOT NULL, amount TEXT NOT NULL,
     is_set_aside INTEGER NOT NULL DEFAULT 0
   ) STRICT;
   CREATE INDEX evm_income_set_aside ON evm_income (asset) WHERE is_set_aside;
   CREATE TABLE evm_made (reference TEXT PRIMARY KEY, digest TEXT NOT NULL, hash TEXT NOT NULL, fee TEXT NOT NULL) STRICT;
   CREATE TABLE evm_landed (nonce INTEGER PRIMARY KEY, signed TEXT NOT NULL) STRICT;
   CREATE TABLE evm_authorizations (
     key TEXT PRIMARY KEY, valid_before INTEGER NOT NULL, signature TEXT NOT NULL, is_open INTEGER NOT NULL
   ) STRICT;
   CREATE INDEX evm_authorizations_open ON evm_authorizations (key) WHERE is_open`,
]

const digits = z.string().regex(/^-?\d+$/)

/** The confirmed block up to which the chain has been read, and the account as it was then. */
const cursorSchema = z.object({
  chainId: z.number(),
  genesis: hexSchema,
  /** Nothing at or before this block was read one by one. */
  firstHeight: z.number(),
  height: z.number(),
  hash: hexSchema,
  timeMs: z.number(),
  nonce: z.number(),
  /** The tokens whose logs were read. */
  tokens: z.array(hexSchema),
})
export type Cursor = z.infer<typeof cursorSchema>

/** The one transaction under way. Its tries share a nonce, so the chain takes at most one. */
const attemptSchema = z.object({
  key: z.string(),
  nonce: z.number(),
  gas: digits,
  tries: z.array(z.object({ hash: hexSchema, signed: hexSchema, price: digits, tip: digits })),
})
export type Attempt = z.infer<typeof attemptSchema>

const spendersSchema = z.array(z.object({ token: hexSchema, spender: hexSchema }))
export type Spenders = z.infer<typeof spendersSchema>

/** A transaction or an authorization of this account that the chain holds, whichever home made it. */
const madeRow = z.object({ reference: hexSchema, digest: hexSchema, hash: hexSchema, fee: storedAmount })
export type Made = z.infer<typeof madeRow>

const authorizationRow = z.object({ key: z.string(), valid_before: z.number(), signature: hexSchema })
export type SignedAuthorization = z.infer<typeof authorizationRow>

/** `lastId` is the journal's newest spend when money last left unrecorded, and `blindId` when it could not be told how. */
const lossesSchema = z.object({ lastId: z.number(), blindId: z.number(), restoration: z.string().optional() })
/** The blocks in which a lost home may have sent transactions that the node could not show. */
const gapSchema = z.object({ afterHeight: z.number(), lastHeight: z.number() })
const pricesSchema = z.object({ baseFee: digits, tip: digits, surcharge: digits })

export class Books {
  readonly cursor: Cell<Cursor>
  readonly attempt: Cell<Attempt>
  /** By asset. What a spender may still take of a token is not part of its balance. */
  readonly balances: Cell<Record<string, string>>
  readonly spenders: Cell<Spenders>
  readonly losses: Cell<z.infer<typeof lossesSchema>>
  readonly gap: Cell<z.infer<typeof gapSchema>>
  readonly prices: Cell<z.infer<typeof pricesSchema>>
  readonly #store: Store

  constructor(store: Store) {
    store.migrate('evm', MIGRATIONS)
    this.#store = store
    this.cursor = store.cell('evm.cursor', cursorSchema)
    this.attempt = store.cell('evm.attempt', attemptSchema)
    this.balances = store.cell('evm.balances', z.record(z.string(), digits))
    this.spenders = store.cell('evm.spenders', spendersSchema)
    this.losses = store.cell('evm.losses', lossesSchema)
    this.gap = store.cell('evm.gap', gapSchema)
    this.prices = store.cell('evm.prices', pricesSchema)
  }

  balance(asset: string): bigint {
    return BigInt(this.balances.get()?.[asset] ?? 0)
  }

  setAsideOf(asset: string): bigint {
    const sql = 'SELECT amount FROM evm_income WHERE is_set_aside AND asset = ?'
    return this.#store.values(storedAmount, sql, asset).reduce((sum, amount) => sum + amount, 0n)
  }

  setAside(reference: string, isSetAside: boolean): void {
    this.#store.run('UPDATE evm_income SET is_set_aside = ? WHERE reference = ?', Number(isSetAside), reference)
  }

  hasIncome(id: string): boolean {
    return this.#store.has('SELECT 1 FROM evm_income WHERE id = ?', id)
  }

  hasArrived(reference: string): boolean {
    return this.#store.has('SELECT 1 FROM evm_income WHERE reference = ?', reference)
  }

  addIncome(id: string, reference: string | undefined, asset: string, amount: bigint): void {
    this.#store.insert('evm_income', { id, reference: reference ?? null, asset, amount: String(amount) })
  }

  made(reference: Hex): Made | undefined {
    return this.#store.row(madeRow, 'SELECT * FROM evm_made WHERE reference = ?', reference)
  }

  addMade(made: Made): void {
    this.#store.insert('evm_made', { ...made, fee: String(made.fee) }, 'ignore')
  }

  landed(nonce: number): Hex | undefined {
    return this.#store.value(hexSchema, 'SELECT signed FROM evm_landed WHERE nonce = ?', nonce)
  }

  addLanded(nonce: number, signed: Hex): void {
    this.#store.insert('evm_landed', { nonce, signed }, 'replace')
    this.#store.run('DELETE FROM evm_landed WHERE nonce <= ?', nonce - KEPT_TRANSACTIONS)
  }

  authorization(key: string): SignedAuthorization | undefined {
    return this.#store.row(authorizationRow, 'SELECT * FROM evm_authorizations WHERE key = ?', key)
  }

  openAuthorizations(): string[] {
    return this.#store.values(textColumn, 'SELECT key FROM evm_authorizations WHERE is_open')
  }

  addAuthorization(signed: SignedAuthorization): void {
    this.#store.insert('evm_authorizations', { ...signed, is_open: 1 })
  }

  closeAuthorization(key: string): void {
    this.#store.run('UPDATE evm_authorizations SET is_open = 0 WHERE key = ?', key)
  }

  forgetChain(): void {
    for (const cell of [this.cursor, this.attempt, this.balances, this.spenders, this.gap, this.prices])
      cell.set(undefined)
    for (const table of ['income', 'made', 'landed', 'authorizations']) this.#store.run(`DELETE FROM evm_${table}`)
  }
}
