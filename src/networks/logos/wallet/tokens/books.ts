import * as z from 'zod'
import { storedAmount, textColumn } from '../../../../base/store/rows.ts'
import type { Cell, Store } from '../../../../base/store/store.ts'
import { sumOf } from '../../../../base/values/amount.ts'
import type { Reference } from '../../../rail.ts'
import type { Id } from '../ids.ts'
import { blockHeaderSchema } from '../sequencer.ts'

const MIGRATIONS = [
  `CREATE TABLE token_transfers (
     definition TEXT NOT NULL, direction TEXT NOT NULL, reference TEXT NOT NULL, party TEXT NOT NULL,
     amount TEXT NOT NULL, is_set_aside INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (definition, direction, reference)
   ) STRICT, WITHOUT ROWID;
   CREATE INDEX token_transfers_set_aside ON token_transfers (definition) WHERE is_set_aside = 1`,
]

/** The holding as of the block `head`. */
const readingSchema = z.object({
  head: blockHeaderSchema,
  /** The name of the chain, from which the holding's key is derived. */
  chain: z.string(),
  program: z.string(),
  isOpen: z.boolean(),
  balance: z.string(),
  nonce: z.string(),
  /** The latest restore of the home that the reading came after. */
  restoration: z.string().optional(),
  /** The journal's end when tokens were last found to have left without it. */
  lossAfterSpend: z.number(),
})
export type Reading = z.infer<typeof readingSchema>

/** The payment under way, stored before it is sent. It and its `takeBack` use one nonce, so at most one of them lands. */
const attemptSchema = z.object({
  key: z.string(),
  reference: z.string(),
  nonce: z.string(),
  wire: z.string(),
  takeBack: z.string().optional(),
  sends: z.number(),
})
export type Attempt = z.infer<typeof attemptSchema>

const paidRow = z.object({ party: z.string(), amount: storedAmount })

/** What the agent has read of its holding of one token, and the transfers that had a reference. */
export class TokenBooks {
  readonly reading: Cell<Reading>
  readonly attempt: Cell<Attempt>
  readonly #store: Store
  readonly #definition: Id

  constructor(store: Store, definition: Id) {
    store.migrate('token_transfers', MIGRATIONS)
    this.#store = store
    this.#definition = definition
    this.reading = store.cell(`token.${definition}.reading`, readingSchema)
    this.attempt = store.cell(`token.${definition}.attempt`, attemptSchema)
  }

  record(direction: 'in' | 'out', reference: Reference, party: Id, amount: bigint): void {
    const row = { definition: this.#definition, direction, reference, party, amount: String(amount) }
    this.#store.insert('token_transfers', row, 'ignore')
  }

  find(direction: 'in' | 'out', reference: Reference): z.infer<typeof paidRow> | undefined {
    const sql = 'SELECT party, amount FROM token_transfers WHERE definition = ? AND direction = ? AND reference = ?'
    return this.#store.row(paidRow, sql, this.#definition, direction, reference)
  }

  setAside(reference: Reference, isSetAside: boolean): void {
    const sql =
      "UPDATE token_transfers SET is_set_aside = ? WHERE definition = ? AND direction = 'in' AND reference = ?"
    this.#store.run(sql, Number(isSetAside), this.#definition, reference)
  }

  funds(): { total: bigint; setAside: bigint } {
    const sql =
      'SELECT amount FROM token_transfers INDEXED BY token_transfers_set_aside WHERE definition = ? AND is_set_aside = 1'
    const setAside = sumOf(this.#store.values(textColumn, sql, this.#definition).map(BigInt))
    return { total: BigInt(this.reading.get()?.balance ?? 0), setAside }
  }

  /** Forgets a chain that no longer exists. */
  clear(): void {
    this.#store.run('DELETE FROM token_transfers WHERE definition = ?', this.#definition)
    this.reading.set(undefined)
    this.attempt.set(undefined)
  }
}
