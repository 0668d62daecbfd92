import * as z from 'zod'
import { DAY_MS, isoTime } from '../../base/async/clock.ts'
import { storedAddress } from '../../base/store/rows.ts'
import type { Address } from '../../base/values/address.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Message, MessagePage } from './results.ts'
import { type Pool, TableSizeLimit } from './table-size-limit.ts'

const KEEP_MESSAGES_MS = 90 * DAY_MS
const KEEP_CONTACTS_MS = 365 * DAY_MS
const MAX_PAGE_BYTES = 4 * 1024 * 1024

const MIGRATIONS = [
  `CREATE TABLE chat_inbox (
     position INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL, pool TEXT NOT NULL, sender TEXT NOT NULL,
     group_id TEXT, received_at INTEGER NOT NULL, body TEXT NOT NULL) STRICT;
   CREATE INDEX chat_inbox_by_pool ON chat_inbox (pool, sender);
   CREATE INDEX chat_inbox_by_sender ON chat_inbox (sender);
   CREATE INDEX chat_inbox_by_group ON chat_inbox (group_id) WHERE group_id NOTNULL;
   CREATE INDEX chat_inbox_by_age ON chat_inbox (received_at);
   CREATE TABLE chat_contacts (address TEXT PRIMARY KEY, written_at INTEGER NOT NULL) STRICT`,
]

type PageQuery = { limit: number; before?: number; after?: number; from?: Address; group_id?: string }

const messageRow = z.object({
  position: z.number(),
  id: z.string(),
  sender: storedAddress,
  group_id: z.string().nullable(),
  received_at: z.number(),
  body: z.string(),
})
const sizeRow = z.object({ position: z.number(), bytes: z.number() })

/** The messages that this home has received. */
export class Inbox {
  readonly #core: Core
  readonly #sizeLimit: TableSizeLimit

  constructor(core: Core) {
    const { store, retention } = core
    this.#core = core
    store.migrate('chat inbox', MIGRATIONS)
    this.#sizeLimit = new TableSizeLimit(store, 'chat_inbox')
    retention.keep(KEEP_MESSAGES_MS, 'DELETE FROM chat_inbox WHERE received_at < ?')
    retention.keep(KEEP_CONTACTS_MS, 'DELETE FROM chat_contacts WHERE written_at < ?')
  }

  /** An address that this home has written to is no stranger. */
  addContact(address: Address): void {
    const { store, clock } = this.#core
    store.insert('chat_contacts', { address, written_at: Math.floor(clock.now()) }, 'replace')
  }

  poolOf(address: Address): Pool {
    const { store, config } = this.#core
    const known = address === config.owner.get() || store.has('SELECT 1 FROM chat_contacts WHERE address = ?', address)
    return known ? 'known' : 'strangers'
  }

  add(id: string, from: Address, text: string, group?: string): void {
    const { store, clock, events } = this.#core
    const pool = group === undefined ? this.poolOf(from) : 'known'
    const row = { id, pool, sender: from, group_id: group ?? null, received_at: Math.floor(clock.now()), body: text }
    const { lastInsertRowid } = store.insert('chat_inbox', row)
    this.#sizeLimit.enforce(pool)
    events.emit({ name: 'message_received', data: { position: Number(lastInsertRowid) } })
  }

  /** Oldest first: the newest that match, or with `after` the ones that follow it. */
  page({ limit, before, after, from, group_id }: PageQuery): MessagePage {
    const filters = Object.entries({
      'position <': before,
      'position >': after,
      'sender =': from,
      'group_id =': group_id,
    })
    const given = filters.flatMap(([test, value]) => (value === undefined ? [] : [{ test, value }]))
    const { store } = this.#core
    const heads = store.rows(
      sizeRow,
      `SELECT position, octet_length(body) AS bytes FROM chat_inbox
       WHERE true ${given.map(({ test }) => `AND ${test} ?`).join(' ')}
       ORDER BY position ${after === undefined ? 'DESC' : 'ASC'} LIMIT ?`,
      ...given.map(({ value }) => value),
      limit + 1,
    )
    let total = 0
    const page = heads.slice(0, limit).filter(({ bytes }, index) => {
      total += bytes
      return index === 0 || total <= MAX_PAGE_BYTES
    })
    const positions = JSON.stringify(page.map(({ position }) => position))
    const sql = 'SELECT * FROM chat_inbox WHERE position IN (SELECT value FROM json_each(?)) ORDER BY position'
    return { messages: store.rows(messageRow, sql, positions).map(messageOfRow), more: heads.length > page.length }
  }
}

function messageOfRow({ position, id, sender, group_id, received_at, body }: z.infer<typeof messageRow>): Message {
  const group = group_id === null ? {} : { group_id }
  return { message_id: id, from: sender, ...group, message: body, received_at: isoTime(received_at), position }
}
