import * as z from 'zod'
import { jsonColumn, storedAddress, textColumn } from '../../../base/store/rows.ts'
import type { Store } from '../../../base/store/store.ts'
import type { Address } from '../../../base/values/address.ts'
import { BATCH, costOf, type KeptObject, type Request, requestSchema } from '../wire.ts'

const MIGRATIONS = [
  `CREATE TABLE keep_clients (
     address TEXT PRIMARY KEY, bytes INTEGER NOT NULL, until INTEGER NOT NULL, used_bytes INTEGER NOT NULL DEFAULT 0,
     lane TEXT, head TEXT, backup TEXT, pending TEXT
   ) STRICT;
   CREATE TABLE keep_objects (
     id INTEGER PRIMARY KEY AUTOINCREMENT, client TEXT NOT NULL, name TEXT NOT NULL, address TEXT NOT NULL,
     tag TEXT NOT NULL, bytes INTEGER NOT NULL, served_as TEXT, UNIQUE (client, name)
   ) STRICT;
   CREATE INDEX keep_objects_in_order ON keep_objects (client, id)`,
]

const pendingSchema = z.object({ device: z.string(), request: requestSchema })

const clientSchema = z.object({
  address: storedAddress,
  /** The room that it was promised, and until when. */
  bytes: z.number(),
  until: z.number(),
  used_bytes: z.number(),
  lane: z.string().nullable(),
  head: z.string().nullable(),
  /** The name of the object that `head` describes. */
  backup: z.string().nullable(),
  /** Its latest request, until that is answered. */
  pending: jsonColumn(pendingSchema).nullable(),
})
export type Client = z.infer<typeof clientSchema>

const heldSchema = z.object({
  id: z.number(),
  name: z.string(),
  address: z.string(),
  tag: z.string(),
  bytes: z.number(),
  /** The CID under which it was last put on this keeper's node. */
  served_as: z.string().nullable(),
})
export type Held = z.infer<typeof heldSchema>

/** A keeper's books: for whom it keeps, and what. */
export class Holdings {
  readonly #store: Store

  constructor(store: Store) {
    this.#store = store
    store.migrate('keeping', MIGRATIONS)
  }

  client(address: string): Client | undefined {
    return this.#store.row(clientSchema, 'SELECT * FROM keep_clients WHERE address = ?', address)
  }

  clients(): Client[] {
    return this.#store.rows(clientSchema, 'SELECT * FROM keep_clients')
  }

  promise(address: string, bytes: number, untilMs: number): void {
    const sql = `INSERT INTO keep_clients (address, bytes, until) VALUES (?, ?, ?)
      ON CONFLICT DO UPDATE SET bytes = excluded.bytes, until = excluded.until`
    this.#store.run(sql, address, bytes, Math.floor(untilMs))
  }

  /** The room that is promised to all others, and how many they are. */
  others(address: string): { count: number; bytes: number } {
    return {
      count: this.#store.count('SELECT count(*) FROM keep_clients WHERE address != ?', address),
      bytes: this.#store.count('SELECT sum(bytes) FROM keep_clients WHERE address != ?', address),
    }
  }

  begin(address: Address, device: string, request: Request): void {
    const sql = 'UPDATE keep_clients SET lane = ?, pending = ? WHERE address = ?'
    this.#store.run(sql, request.lane, JSON.stringify({ device, request }), address)
  }

  finish(address: Address): void {
    this.#store.run('UPDATE keep_clients SET pending = NULL WHERE address = ?', address)
  }

  setBackup(address: Address, name: string | null, head: string | null): void {
    this.#store.run('UPDATE keep_clients SET backup = ?, head = ? WHERE address = ?', name, head, address)
  }

  forget(address: Address): void {
    this.#store.run('DELETE FROM keep_objects WHERE client = ?', address)
    this.#store.run('DELETE FROM keep_clients WHERE address = ?', address)
  }

  held(client: Address, name: string): Held | undefined {
    return this.#store.row(heldSchema, 'SELECT * FROM keep_objects WHERE client = ? AND name = ?', client, name)
  }

  page(client: Address, beforeId: number): { names: string[]; next?: number } {
    const sql = 'SELECT * FROM keep_objects WHERE client = ? AND id < ? ORDER BY id DESC LIMIT ?'
    const rows = this.#store.rows(heldSchema, sql, client, beforeId, 5 * BATCH)
    return { names: rows.map(({ name }) => name), next: rows[5 * BATCH - 1]?.id }
  }

  onNode(client: Address): string[] {
    const sql = 'SELECT served_as FROM keep_objects WHERE client = ? AND served_as IS NOT NULL'
    return this.#store.values(textColumn, sql, client)
  }

  add(client: Address, { name, address, tag, bytes }: KeptObject): void {
    this.#store.insert('keep_objects', { client, name, address, tag, bytes })
    this.#use(client, costOf(bytes))
  }

  noteServed({ id }: Held, cid: string): void {
    this.#store.run('UPDATE keep_objects SET served_as = ? WHERE id = ?', cid, id)
  }

  remove(client: Address, { id, bytes }: Held): void {
    this.#store.run('DELETE FROM keep_objects WHERE id = ?', id)
    this.#use(client, -costOf(bytes))
  }

  #use(client: Address, bytes: number): void {
    this.#store.run('UPDATE keep_clients SET used_bytes = used_bytes + ? WHERE address = ?', bytes, client)
  }
}
