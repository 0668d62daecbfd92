import * as z from 'zod'
import type { Core } from '../../../core/gate/core.ts'
import { COUNTS, type Counts, NOTHING } from './outcomes.ts'

/** What the other side was to this agent. */
export type Role = 'seller' | 'buyer'

/** Anyone can make an address and ask for a free task, so only this many records without a payment are kept. */
export const MAX_UNPAID_RECORDS = 10_000

/** A home of an earlier release begins with the tasks that it still has. */
const fromTasks = (role: Role, table: string, isPaid: string, isRefunded: string, where = 'true'): string =>
  `INSERT INTO peer_records
   SELECT peer, '${role}', sum(state = 'completed'), sum(state = 'completed' AND ${isPaid}),
     sum(state IN ('failed', 'rejected')), sum(state = 'canceled'), sum(${isRefunded}),
     CAST(total(iif(state = 'completed', max(0, updated_at - (record ->> 'createdAtMs')), 0)) AS INTEGER),
     max(updated_at), NULL
   FROM ${table} WHERE state IN ('completed', 'failed', 'rejected', 'canceled') AND ${where} GROUP BY peer`

const MIGRATIONS = [
  `CREATE TABLE peer_records (
     peer TEXT, role TEXT, completed INTEGER NOT NULL, paid INTEGER NOT NULL, failed INTEGER NOT NULL,
     canceled INTEGER NOT NULL, refunded INTEGER NOT NULL, total_ms INTEGER NOT NULL, last_at INTEGER NOT NULL,
     silent_at INTEGER, PRIMARY KEY (peer, role)
   ) STRICT, WITHOUT ROWID;
   ${fromTasks('seller', 'a2a_hired', "record ->> '$.payment.state' IS 'executed'", "record ->> '$.refund.state' IS 'received'")};
   ${fromTasks('buyer', 'a2a_served', "record ->> '$.payment.state' IS 'kept'", "record ->> '$.payment.state' IS 'refunded'", "standing != 'quoted'")}`,
]

const ADD_SQL = `INSERT INTO peer_records (peer, role, last_at, ${COUNTS})
  VALUES (:peer, :role, :last_at, ${COUNTS.map((count) => `:${count}`)})
  ON CONFLICT DO UPDATE SET last_at = :last_at, ${COUNTS.map((count) => `${count} = max(0, ${count} + :${count})`)}`

const tallyRow = z.object({
  peer: z.string(),
  role: z.enum(['seller', 'buyer']),
  completed: z.number(),
  paid: z.number(),
  failed: z.number(),
  canceled: z.number(),
  refunded: z.number(),
  total_ms: z.number(),
  last_at: z.number(),
  /** When a seller last left a request unanswered, unless it has completed a task since. */
  silent_at: z.number().nullable(),
})
export type Tally = z.infer<typeof tallyRow>

/** The counts of tasks with each seller and buyer. All changes to one of them in a commit are one write. */
export class Tallies {
  readonly #core: Core
  readonly #unsaved = { seller: new Map<string, Counts>(), buyer: new Map<string, Counts>() }
  #writesSincePruning = 0

  constructor(core: Core) {
    this.#core = core
    core.store.migrate('peer_records', MIGRATIONS)
    core.store.committing.on(() => this.#flush())
    core.retention.keep(0, () => this.#prune())
  }

  /** Replaces what a task counted for `before` with what it counts for `after`. The task's own write opens the commit. */
  change(peer: string, role: Role, before: Counts, after: Counts): void {
    if (COUNTS.every((count) => before[count] === after[count])) return
    const unsaved = this.#unsaved[role]
    const earlier = unsaved.get(peer)
    const sum = { ...(earlier ?? NOTHING) }
    for (const count of COUNTS) sum[count] += after[count] - before[count]
    unsaved.set(peer, sum)
    this.#core.store.onUndo(() => (earlier ? unsaved.set(peer, earlier) : unsaved.delete(peer)))
  }

  noteSilent(seller: string): void {
    const { store, clock } = this.#core
    this.#flush()
    this.#add(seller, 'seller', NOTHING)
    store.run(
      "UPDATE peer_records SET silent_at = ? WHERE peer = ? AND role = 'seller'",
      Math.floor(clock.now()),
      seller,
    )
  }

  find(peer: string, role: Role): Tally | undefined {
    this.#flush()
    return this.#core.store.row(tallyRow, 'SELECT * FROM peer_records WHERE peer = ? AND role = ?', peer, role)
  }

  /** The addresses that have a record, in their own order, from the one after `after`. */
  peers(limit: number, after = ''): string[] {
    this.#flush()
    const sql = 'SELECT DISTINCT peer FROM peer_records WHERE peer > ? ORDER BY peer LIMIT ?'
    return this.#core.store.values(tallyRow.shape.peer, sql, after, limit)
  }

  #flush(): void {
    for (const role of ['seller', 'buyer'] as const) {
      const unsaved = this.#unsaved[role]
      for (const [peer, counts] of unsaved) {
        this.#add(peer, role, counts)
        this.#core.store.onUndo(() => unsaved.set(peer, counts))
      }
      unsaved.clear()
    }
    if (this.#writesSincePruning > MAX_UNPAID_RECORDS) this.#prune()
  }

  #add(peer: string, role: Role, counts: Counts): void {
    const { store, clock } = this.#core
    store.run(ADD_SQL, { ...counts, peer, role, last_at: Math.floor(clock.now()) })
    if (role === 'buyer') this.#writesSincePruning++
    else if (counts.completed > 0) {
      store.run('UPDATE peer_records SET silent_at = NULL WHERE peer = ? AND role = ? AND silent_at', peer, role)
    }
  }

  #prune(): void {
    this.#writesSincePruning = 0
    this.#core.store.run(
      `DELETE FROM peer_records WHERE role = 'buyer' AND peer IN (
         SELECT peer FROM peer_records WHERE role = 'buyer' AND paid = 0 AND refunded = 0
         ORDER BY last_at DESC LIMIT -1 OFFSET ?)`,
      MAX_UNPAID_RECORDS,
    )
  }
}
