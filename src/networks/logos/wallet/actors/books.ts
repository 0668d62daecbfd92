// All that the rail for LEZ v0.4 stores.
import * as z from 'zod'
import { flagColumn, storedAmount } from '../../../../base/store/rows.ts'
import type { Cell, Store } from '../../../../base/store/store.ts'
import { Tally } from '../../../../base/store/tally.ts'
import { AgentError } from '../../../../base/values/errors.ts'
import { jsonSchema } from '../../../../base/values/schemas.ts'
import type { Reference } from '../../../rail.ts'
import { blockHeaderSchema } from '../sequencer.ts'

const MIGRATIONS = [
  `CREATE TABLE actor_income (
     reference TEXT PRIMARY KEY, amount TEXT NOT NULL, is_set_aside INTEGER NOT NULL DEFAULT 0
   ) STRICT, WITHOUT ROWID;
   CREATE TABLE actor_made (
     reference TEXT PRIMARY KEY, terms TEXT NOT NULL, hash TEXT NOT NULL, fee TEXT NOT NULL, block INTEGER NOT NULL
   ) STRICT, WITHOUT ROWID;
   CREATE TABLE actor_payees (address TEXT PRIMARY KEY, key TEXT NOT NULL) STRICT`,
]

const digits = z.string().regex(/^\d+$/)
const holdingSchema = z.object({ balance: digits, nonce: digits })

/** The block up to which the chain has been read, with our accounts and the highest prices for the block after it. */
const cursorSchema = z.object({
  head: blockHeaderSchema,
  purse: holdingSchema,
  signer: holdingSchema,
  perGas: digits,
  perByte: digits,
})
export type Cursor = z.infer<typeof cursorSchema>

/** A try is the `spend` itself, a transaction that the spend needs first, or one that only uses up the nonce. */
const trySchema = z.object({ role: z.enum(['spend', 'preparation', 'withdrawal']), hash: z.string(), wire: z.string() })
export type Try = z.infer<typeof trySchema>

/** The one transaction under way. Its tries share the purse's nonce, so the chain takes at most one. */
const attemptSchema = z.object({
  key: z.string(),
  nonce: digits,
  tries: z.array(trySchema),
  sends: z.number(),
  /** What a call's postcondition is about, before the call. */
  measured: jsonSchema.optional(),
})
export type Attempt = z.infer<typeof attemptSchema>

/** A spend of this wallet that the chain holds, whichever home made it, under its reference and under its own label. `terms` is a hash of what it did. */
const madeRow = z.object({
  reference: z.string(),
  terms: z.string(),
  hash: z.string(),
  fee: storedAmount,
  block: z.int(),
})
export type Made = z.infer<typeof madeRow>

const incomeRow = z.object({ amount: storedAmount, is_set_aside: flagColumn })
const lossesSchema = z.object({ lastId: z.number(), restoration: z.string().optional() })
const preparedSchema = z.object({ key: z.string(), fees: digits })

export function onceOpen<Value>(value: Value | undefined): Value {
  if (value !== undefined) return value
  throw new AgentError('unavailable', 'The wallet is still opening. Try again shortly.')
}

export class Books {
  /** The name of the chain, on which our accounts depend. */
  readonly chain: Cell<string>
  readonly cursor: Cell<Cursor>
  readonly attempt: Cell<Attempt>
  /** The journal's end when money last left unrecorded, and the latest restore that the books have caught up with. */
  readonly losses: Cell<z.infer<typeof lossesSchema>>
  readonly setAside: Tally
  readonly #prepared: Cell<z.infer<typeof preparedSchema>>
  readonly #store: Store

  constructor(store: Store) {
    store.migrate('actors', MIGRATIONS)
    this.#store = store
    this.chain = store.cell('actors.chain', z.string())
    this.cursor = store.cell('actors.cursor', cursorSchema)
    this.attempt = store.cell('actors.attempt', attemptSchema)
    this.losses = store.cell('actors.losses', lossesSchema)
    this.setAside = new Tally(store, 'actors.set_aside')
    this.#prepared = store.cell('actors.prepared', preparedSchema)
  }

  /** Throws until the chain has been read. */
  latest(): Cursor {
    return onceOpen(this.cursor.get())
  }

  total(): bigint {
    const cursor = this.cursor.get()
    return cursor ? BigInt(cursor.purse.balance) + BigInt(cursor.signer.balance) : 0n
  }

  /** It is below 0 if a lost home has spent what is now set aside. */
  free(): bigint {
    return this.total() - this.setAside.get()
  }

  hasArrived(reference: Reference): boolean {
    return this.#store.has('SELECT 1 FROM actor_income WHERE reference = ?', reference)
  }

  addIncome(reference: Reference, amount: bigint): void {
    this.#store.insert('actor_income', { reference, amount: String(amount) })
  }

  markSetAside(reference: Reference, isSetAside: boolean): void {
    const income = this.#store.row(incomeRow, 'SELECT * FROM actor_income WHERE reference = ?', reference)
    if (!income || income.is_set_aside === isSetAside) return
    this.#store.run('UPDATE actor_income SET is_set_aside = ? WHERE reference = ?', Number(isSetAside), reference)
    this.setAside.add(isSetAside ? income.amount : -income.amount)
  }

  made(reference: Reference): Made | undefined {
    return this.#store.row(madeRow, 'SELECT * FROM actor_made WHERE reference = ?', reference)
  }

  addMade(made: Made): void {
    this.#store.insert('actor_made', { ...made, fee: String(made.fee) }, 'ignore')
  }

  /** What the preparations of a spend have cost so far. */
  preparationFees(key: string): bigint {
    const prepared = this.#prepared.get()
    return prepared?.key === key ? BigInt(prepared.fees) : 0n
  }

  addPreparationFee(key: string, fee: bigint): void {
    this.#prepared.set({ key, fees: String(this.preparationFees(key) + fee) })
  }

  /** Forgets a chain that no longer exists. */
  clear(): void {
    this.#store.run('DELETE FROM actor_income')
    this.#store.run('DELETE FROM actor_made')
    this.#store.run('DELETE FROM actor_payees')
    this.setAside.add(-this.setAside.get())
    for (const cell of [this.chain, this.cursor, this.attempt, this.losses, this.#prepared]) cell.set(undefined)
  }
}
