import * as z from 'zod'
import { type Clock, DAY_MS } from '../../base/async/clock.ts'
import type { Store } from '../../base/store/store.ts'

export const RESERVED_AT_ONCE = 100_000
/** 90 days in microseconds. The counter has room for about 900 such leaps. */
const RESTORE_LEAP = 90 * DAY_MS * 1000

/**
 * A device's one counter, for frames and stamps. It never goes back: a stored reserve covers a clock that is set
 * back, the time in microseconds covers a database that is put back, and a leap at each restore covers both at once.
 */
export class SequenceNumbers {
  readonly #store: Store
  readonly #save: (reserved: number) => void
  #last: number
  #reserved = 0
  #unsaved = false

  /** Skips every number that the lost home can have used, unless this clock is 90 days behind and the backup as old. */
  static leap(store: Store): void {
    for (const name of ['channel.numbers', 'channel.lead']) {
      const cell = store.cell(name, z.number())
      cell.set((cell.get() ?? 0) + RESTORE_LEAP)
    }
  }

  constructor(store: Store, clock: Clock) {
    const cell = store.cell('channel.numbers', z.number())
    this.#store = store
    this.#save = cell.set
    const lead = store.cell('channel.lead', z.number()).get() ?? 0
    this.#last = Math.max(cell.get() ?? 0, Math.floor(clock.now()) * 1000 + lead)
    // The write in `next` is undone if its caller's work is rolled back, so it is repeated before the commit.
    store.committing.on(() => {
      if (this.#unsaved) cell.set(this.#reserved)
      this.#unsaved = false
    })
  }

  get last(): number {
    return this.#last
  }

  /** The same leap, for a home that turns out to be behind while it runs. */
  leap(): void {
    SequenceNumbers.leap(this.#store)
    this.skipPast(this.#last + RESTORE_LEAP)
  }

  /** Leaves room for what the other user of the counter sends before it stops. */
  skipPast(number: number): void {
    this.#last = Math.max(this.#last, number + RESERVED_AT_ONCE)
    this.#reserved = 0
    this.next()
  }

  next(): number {
    if (++this.#last > this.#reserved) {
      this.#reserved = this.#last + RESERVED_AT_ONCE
      this.#unsaved = true
      this.#save(this.#reserved)
    }
    return this.#last
  }
}
