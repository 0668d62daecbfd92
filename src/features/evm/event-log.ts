import { decodeEventLog, type Hex, size } from 'viem'
import * as z from 'zod'
import { flagColumn, jsonColumn, textColumn } from '../../base/store/rows.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import type { Json } from '../../base/values/json.ts'
import { jsonObjectSchema, jsonSchema } from '../../base/values/schemas.ts'
import type { Log } from '../../networks/evm/chain.ts'
import { transferIn } from '../../networks/evm/token-logs.ts'
import { hexSchema } from '../../networks/evm/values.ts'
import { jsonOf, parseSignature } from './abi.ts'
import type { EvmPorts } from './ports.ts'

const MAX_EVENTS_A_WATCHER = 10_000
const MAX_EVENT_BYTES = 8192
/** The cursor is stored after each stretch of this many blocks. */
const STRETCH_BLOCKS = 10_000
/** How many blocks are read again after one that was taken as confirmed has been replaced. */
const REREAD_BLOCKS = 1000
/** Watchers look once in this many of the rail's shortest waits. */
const POLLS_BETWEEN_LOOKS = 10

const MIGRATIONS = [
  `CREATE TABLE evm_watchers (name TEXT PRIMARY KEY, watcher TEXT NOT NULL) STRICT;
   CREATE TABLE evm_events (
     position INTEGER PRIMARY KEY AUTOINCREMENT, watcher TEXT NOT NULL, id TEXT NOT NULL, height INTEGER NOT NULL,
     removed INTEGER NOT NULL DEFAULT 0, event TEXT NOT NULL, UNIQUE (watcher, id)
   ) STRICT;
   CREATE INDEX evm_events_by_watcher ON evm_events (watcher)`,
]

const watcherSchema = z.object({
  name: z.string(),
  contract: hexSchema,
  event: z.string(),
  where: jsonObjectSchema,
  topics: z.array(hexSchema.nullable()),
  confirmations: z.number().optional(),
  /** What each event's transaction must have paid the agent. */
  payment: z.object({ asset: z.string(), token: hexSchema, amount: z.string() }).optional(),
  /** The key of the call that made it, and who made that. */
  madeBy: z.string(),
  maker: z.string(),
  /** It wants the blocks after this one. */
  firstHeight: z.number(),
  cursor: z.object({ height: z.number(), hash: hexSchema }),
})
export type Watcher = z.infer<typeof watcherSchema>
const watcherColumn = jsonColumn(watcherSchema)

/** `data` is `null` for an event that is too large, or does not fit its signature. */
export const eventSchema = z.object({
  watcher: z.string(),
  block: z.number(),
  tx_hash: z.string(),
  data: jsonSchema,
  paid: z.string().optional(),
  asset: z.string().optional(),
})
type Found = { id: string; event: z.infer<typeof eventSchema> }
const eventRow = z.object({
  position: z.number(),
  height: z.number(),
  removed: flagColumn,
  event: jsonColumn(eventSchema),
})

/** Reads and keeps the events that the watchers ask for. A cursor moves in the same commit as the events before it. */
export class EventLog {
  readonly #ports: EvmPorts
  readonly #problems = new Map<string, string>()
  #isPolling = false

  constructor(ports: EvmPorts) {
    this.#ports = ports
    ports.core.store.migrate('evm_watchers', MIGRATIONS)
    ports.core.background.onStart(() => this.#startPolling())
  }

  watchers(): Watcher[] {
    return this.#ports.core.store.values(watcherColumn, 'SELECT watcher FROM evm_watchers ORDER BY name')
  }

  find(name: string): Watcher | undefined {
    return this.#ports.core.store.value(watcherColumn, 'SELECT watcher FROM evm_watchers WHERE name = ?', name)
  }

  get(name: string): Watcher {
    const watcher = this.find(name)
    if (watcher) return watcher
    throw new AgentError('not_found', `No contract watcher is named ${name}. See evm.watchers.`)
  }

  problemOf(name: string): string | undefined {
    return this.#problems.get(name)
  }

  add(watcher: Watcher): void {
    this.#save(watcher)
    this.#startPolling()
  }

  remove(name: string): void {
    const { store } = this.#ports.core
    store.run('DELETE FROM evm_watchers WHERE name = ?', name)
    store.run('DELETE FROM evm_events WHERE watcher = ?', name)
    this.#problems.delete(name)
  }

  page(name: string | undefined, after: number, limit: number) {
    const sql = `SELECT * FROM evm_events WHERE ${name ? 'watcher = ? AND' : ''} position > ? ORDER BY position LIMIT ?`
    return this.#ports.core.store
      .rows(eventRow, sql, ...(name ? [name] : []), after, limit)
      .map(({ position, height, removed, event }) => ({ position, ...event, block: height, removed }))
  }

  #save(watcher: Watcher): void {
    this.#ports.core.store.insert('evm_watchers', { name: watcher.name, watcher: JSON.stringify(watcher) }, 'replace')
  }

  #startPolling(): void {
    const { core, rail } = this.#ports
    if (this.#isPolling || this.watchers().length === 0) return
    this.#isPolling = true
    const lookAtAll = async (): Promise<void> => {
      for (const { name } of this.watchers()) {
        try {
          while (await this.#readStretch(name));
          this.#problems.delete(name)
        } catch (error) {
          this.#problems.set(name, messageOf(error))
        }
      }
    }
    core.background.every('contract watchers', POLLS_BETWEEN_LOOKS * rail.pollMs, lookAtAll, 0)
  }

  /** Returns whether there is more to read. */
  async #readStretch(name: string): Promise<boolean> {
    const { rail, settings } = this.#ports
    const { chain } = rail
    const watcher = this.find(name)
    if (!watcher) return false
    const { cursor, contract, topics } = watcher
    const confirmed = await chain.confirmed(watcher.confirmations ?? settings.confirmations.get())
    if (confirmed.height < cursor.height || confirmed.hash === cursor.hash) return false
    const stands = (await chain.header(cursor.height)).hash === cursor.hash
    const afterHeight = stands ? cursor.height : Math.max(watcher.firstHeight, cursor.height - REREAD_BLOCKS)
    const hasMore = confirmed.height > afterHeight + STRETCH_BLOCKS
    const target = hasMore ? await chain.header(afterHeight + STRETCH_BLOCKS) : confirmed
    const logs = await chain.logs({ address: [contract], topics }, afterHeight + 1, target.height)
    const found = await this.#eventsIn(watcher, logs)
    await chain.assertStands(target)
    if (this.find(name)?.madeBy !== watcher.madeBy) return false
    if (!stands) this.#markUndone(name, afterHeight, found)
    this.#keep(name, found)
    this.#save({ ...watcher, cursor: { height: target.height, hash: target.hash } })
    return hasMore
  }

  /** The contract's word on what was paid is not taken, and one payment pays for only as many events as it covers. */
  async #eventsIn({ name, event, payment }: Watcher, logs: Log[]): Promise<Found[]> {
    const found: Found[] = []
    const counts = new Map<Hex, number>()
    const payments = new Map<Hex, bigint>()
    for (const log of logs) {
      const { transactionHash: hash, blockNumber: block } = log
      const number = (counts.get(hash) ?? 0) + 1
      counts.set(hash, number)
      if (payment && !payments.has(hash)) payments.set(hash, await this.#paidIn(hash, payment.token))
      const paid = payments.get(hash)
      if (payment && (paid ?? 0n) < BigInt(number) * BigInt(payment.amount)) continue
      const kept = { watcher: name, block, tx_hash: hash, data: dataOf(event, log), paid: paid?.toString() }
      found.push({ id: `${hash}/${number}`, event: { ...kept, asset: payment?.asset } })
    }
    return found
  }

  /** The price of a task or of a sale does not pay for an event too. */
  async #paidIn(hash: Hex, token: Hex): Promise<bigint> {
    const { rail } = this.#ports
    let paid = 0n
    for (const log of (await rail.chain.receipt(hash)).logs) {
      const transfer = transferIn(log)
      if (transfer?.token !== token) continue
      if (transfer.from === rail.address) paid -= transfer.amount
      if (transfer.to === rail.address && !(await rail.mayBeRefunded(log))) paid += transfer.amount
    }
    return paid
  }

  #markUndone(name: string, afterHeight: number, found: Found[]): void {
    const { store, notices } = this.#ports.core
    const standing = new Set(found.map(({ id }) => id))
    const sql = 'SELECT id FROM evm_events WHERE watcher = ? AND height > ? AND NOT removed'
    const undone = store.values(textColumn, sql, name, afterHeight).filter((id) => !standing.has(id))
    for (const id of undone) store.run('UPDATE evm_events SET removed = 1 WHERE watcher = ? AND id = ?', name, id)
    if (undone.length === 0) return
    const text = `${name}: The chain has undone ${undone.length} events that were confirmed. evm.events marks them as removed.`
    notices.emit({ kind: 'watch', text, data: { name } })
  }

  /** An event that comes back in another block is the same event, and is not announced again. */
  #keep(name: string, found: Found[]): void {
    const { store, events } = this.#ports.core
    for (const { id, event } of found) {
      const again = 'UPDATE evm_events SET removed = 0, height = ? WHERE watcher = ? AND id = ?'
      if (store.run(again, event.block, name, id).changes > 0) continue
      const row = { watcher: name, id, height: event.block, event: JSON.stringify(event) }
      const position = Number(store.insert('evm_events', row).lastInsertRowid)
      events.emit({ name: 'contract_event', data: { watcher: name, position } })
    }
    if (found.length === 0) return
    const oldest = 'SELECT position FROM evm_events WHERE watcher = ? ORDER BY position DESC LIMIT -1 OFFSET ?'
    store.run(`DELETE FROM evm_events WHERE position IN (${oldest})`, name, MAX_EVENTS_A_WATCHER)
  }
}

function dataOf(signature: string, { data, topics: [selector = '0x', ...indexed] }: Log): Json {
  if (size(data) > MAX_EVENT_BYTES) return null
  try {
    const decoded = jsonOf(
      decodeEventLog({ abi: [parseSignature('event', signature)], data, topics: [selector, ...indexed] }).args,
    )
    return JSON.stringify(decoded).length > 8 * MAX_EVENT_BYTES ? null : decoded
  } catch {
    return null
  }
}
