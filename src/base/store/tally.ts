import * as z from 'zod'
import type { Cell, Store } from './store.ts'

const digitsSchema = z.string().regex(/^-?\d+$/)

/** A stored running total, so that reading a sum costs the same at any number of rows. */
export class Tally {
  readonly #cell: Cell<string>

  constructor(store: Store, name: string) {
    this.#cell = store.cell(name, digitsSchema)
  }

  get(): bigint {
    return BigInt(this.#cell.get() ?? 0)
  }

  add(amount: bigint): void {
    if (amount !== 0n) this.#cell.set(String(this.get() + amount))
  }
}

export const atLeastZero = (amount: bigint): bigint => (amount > 0n ? amount : 0n)
