import type { Store } from '../store/store.ts'
import type { Clock } from '../values/clock.ts'

const RESERVED_AT_ONCE = 100_000

/**
 * A device's one counter, for frames and stamps. It never goes back: a stored reserve covers a clock that is set
 * back, and the time in microseconds covers a database that is restored.
 */
export class Numbers {
  readonly #save: (reserved: number) => void
  #last: number
  #reserved = 0
  #unsaved = false

  constructor(store: Store, clock: Clock) {
    const cell = store.cell<number>('channel.numbers')
    this.#save = cell.set
    this.#last = Math.max(cell.get() ?? 0, Math.floor(clock.now()) * 1000)
    // The first write may have been undone with its caller's.
    store.committing.on(() => {
      if (this.#unsaved) cell.set(this.#reserved)
      this.#unsaved = false
    })
  }

  get last(): number {
    return this.#last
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
