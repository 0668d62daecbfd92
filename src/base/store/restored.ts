import { randomUUID } from 'node:crypto'
import * as z from 'zod'
import { type Clock, DAY_MS } from '../async/clock.ts'
import { Emitter } from '../async/emitter.ts'
import type { Cell, Store } from './store.ts'

/**
 * The latest time that this home turned out to be behind. Each gets a new id, and none is ever cleared.
 *
 * After `backup` the database is an old snapshot of an agent that may have gone on. After `copy` it is the same, but
 * nobody ran `agent restore`: the home was put back by other means. After `phrase` it is empty, though the keys have
 * been used.
 */
const restorationSchema = z.object({ id: z.string(), atMs: z.number(), from: z.enum(['backup', 'copy', 'phrase']) })
export type Restoration = z.infer<typeof restorationSchema>

export function restoredCell(store: Store): Cell<Restoration> {
  return store.cell('restored', restorationSchema)
}

/** Records that a home is behind, before it starts or while it runs. */
export class Restorations {
  /** Emitted by `note`. What a listener writes is in the same commit as the note. */
  readonly noted = new Emitter<Restoration>()
  readonly #cell: Cell<Restoration>
  readonly #clock: Clock

  constructor(store: Store, clock: Clock) {
    this.#cell = restoredCell(store)
    this.#clock = clock
  }

  latest(): Restoration | undefined {
    return this.#cell.get()
  }

  /** Whether a request made at this time may be one that the lost home carried out: an older one, or a repeat of one. */
  callersMayRepeat(atMs = this.#clock.now()): boolean {
    return atMs - (this.latest()?.atMs ?? -Infinity) < DAY_MS
  }

  /** A running agent notes `copy` when a peer proves that this home has been rolled back. */
  note(from: Restoration['from']): void {
    const restoration = { id: randomUUID(), atMs: this.#clock.now(), from }
    this.#cell.set(restoration)
    this.noted.emit(restoration)
  }
}
