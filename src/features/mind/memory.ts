import * as z from 'zod'
import { DAY_MS, isoTime } from '../../base/async/clock.ts'
import { flagColumn } from '../../base/store/rows.ts'
import type { Caller } from '../../base/values/caller.ts'
import { AgentError } from '../../base/values/errors.ts'
import { listOf, wholeNumber } from '../../base/values/schemas.ts'
import { isOutsider, speaksForOwner, tenantOf } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'
import { search, sharedWords } from './search.ts'

export const MAX_MEMORIES = 10_000
/** Counted apart, so that outside text can never push out what the owner said. */
export const MAX_OUTSIDE_MEMORIES = 1000
const KEEP_OUTSIDE_DAYS = 90
/** Two facts that share this much of their words probably say the same, or one outdates the other. */
const SIMILAR_SHARE = 0.5

const MIGRATIONS = [
  `CREATE TABLE memories (
     id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT NOT NULL, outside INTEGER NOT NULL,
     created_at INTEGER NOT NULL, expires_at INTEGER, UNIQUE (outside, text)
   ) STRICT;
   CREATE INDEX memories_by_source ON memories (outside, id);
   CREATE VIRTUAL TABLE memory_words USING fts5 (text, content = memories, content_rowid = id, tokenize = 'porter unicode61');
   INSERT INTO memory_words (memory_words, rank) VALUES ('secure-delete', 1);
   CREATE TRIGGER memory_added AFTER INSERT ON memories BEGIN
     INSERT INTO memory_words (rowid, text) VALUES (new.id, new.text);
   END;
   CREATE TRIGGER memory_removed AFTER DELETE ON memories BEGIN
     INSERT INTO memory_words (memory_words, rowid, text) VALUES ('delete', old.id, old.text);
   END`,
  // `peer` is empty for the agent's own facts, and `key` for a fact that has none.
  `DROP TRIGGER memory_added;
   DROP TRIGGER memory_removed;
   DROP TABLE memory_words;
   ALTER TABLE memories RENAME TO memories_without_keys;
   CREATE TABLE memories (
     id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT NOT NULL, outside INTEGER NOT NULL,
     created_at INTEGER NOT NULL, expires_at INTEGER,
     peer TEXT NOT NULL DEFAULT '', namespace TEXT NOT NULL DEFAULT '', key TEXT NOT NULL DEFAULT ''
   ) STRICT;
   INSERT INTO sqlite_sequence SELECT 'memories', seq FROM sqlite_sequence WHERE name = 'memories_without_keys';
   INSERT INTO memories (id, text, outside, created_at, expires_at) SELECT * FROM memories_without_keys;
   DROP TABLE memories_without_keys;
   CREATE INDEX memories_by_source ON memories (outside, id)`,
]

const memoryRow = z.object({
  id: z.number(),
  text: z.string(),
  outside: flagColumn,
  created_at: z.number(),
  namespace: z.string(),
  key: z.string(),
})
type Row = z.infer<typeof memoryRow>
type Fact = { text: string; namespace?: string; key?: string; keep_days?: number }

const nameField = z.string().trim().toLowerCase().max(100).optional()
const textField = z.string().trim().min(1).max(2000).describe('The fact, in words that make sense on their own.')
const idField = wholeNumber(1, Number.MAX_SAFE_INTEGER)

/** Facts kept across turns. Each knows whether it may have come from outside text, and a peer sees only its own. */
export class Memory {
  readonly #core: Core

  constructor(core: Core) {
    const { store, retention } = core
    this.#core = core
    store.migrate('memories', MIGRATIONS)
    retention.keep(0, 'DELETE FROM memories WHERE expires_at <= ?')
    this.#addKeepingSkills()
    this.#addRecall()
  }

  /** The best matches among the agent's own memories that hold no outside text. */
  relevantTo(text: string): string[] {
    const own = this.#rowsOf('').filter(({ outside }) => !outside)
    return search(text, own, wordsOf).slice(0, 5).map(wordsOf)
  }

  /** Newest first. */
  #rowsOf(peer: string): Row[] {
    const { store, clock } = this.#core
    const sql = 'SELECT * FROM memories WHERE peer = ? AND (expires_at IS NULL OR expires_at > ?) ORDER BY id DESC'
    return store.rows(memoryRow, sql, peer, clock.now())
  }

  #find(caller: Caller, id: number): Row {
    const sql = 'SELECT * FROM memories WHERE id = ? AND peer = ?'
    const row = this.#core.store.row(memoryRow, sql, id, tenantOf(caller) ?? '')
    if (row) return row
    throw new AgentError('not_found', `No memory has the id ${id}. See memory.recall.`)
  }

  /** Replaces the fact with the same key, or else the same text. Outside text replaces only its own kind. */
  #keep(caller: Caller, { text, namespace = '', key = '', keep_days }: Fact, outside: boolean): number {
    const { store, clock } = this.#core
    const peer = tenantOf(caller) ?? ''
    const place = [Number(outside), peer, namespace, key]
    const sql = `SELECT id FROM memories WHERE (outside, peer, namespace, key) = (?, ?, ?, ?) AND (key != '' OR text = ?)`
    const id = store.value(z.number(), sql, ...place, text)
    if (
      id === undefined &&
      !outside &&
      store.count('SELECT count(*) FROM memories WHERE outside = 0') >= MAX_MEMORIES
    ) {
      throw new AgentError('limit_exceeded', `Memory holds its limit of ${MAX_MEMORIES} entries. Use memory.forget.`)
    }
    const days = outside ? Math.min(keep_days ?? Infinity, KEEP_OUTSIDE_DAYS) : keep_days
    const row = {
      id: id ?? null,
      text,
      outside: Number(outside),
      created_at: clock.now(),
      expires_at: days === undefined ? null : clock.now() + days * DAY_MS,
      peer,
      namespace,
      key,
    }
    const { lastInsertRowid } = store.insert('memories', row, 'replace')
    store.run(
      'DELETE FROM memories WHERE id IN (SELECT id FROM memories WHERE outside = 1 ORDER BY id DESC LIMIT -1 OFFSET ?)',
      MAX_OUTSIDE_MEMORIES,
    )
    return Number(lastInsertRowid)
  }

  #similarTo(id: number, { text, namespace = '' }: Fact): { memory_id: number; text: string }[] {
    const others = this.#rowsOf('').filter((row) => !row.outside && row.namespace === namespace && row.id !== id)
    const closest = search(text, others, (row) => row.text).slice(0, 3)
    const similar = closest.filter((row) => sharedWords(text, row.text) >= SIMILAR_SHARE)
    return similar.map((row) => ({ memory_id: row.id, text: row.text }))
  }

  #addKeepingSkills(): void {
    const { skills, store } = this.#core
    const keptSchema = () => z.object({ memory_id: z.number(), outside_text: z.boolean() })
    skills.add({
      name: 'memory.remember',
      description: 'Keeps a fact for later turns.',
      effect: 'note',
      trustedResult: true,
      resumable: true,
      input: z.strictObject({
        text: textField,
        keep_days: wholeNumber(1, 36_500).optional().describe('Forget it after this many days.'),
        key: nameField.describe('A name for it. It replaces the fact of that name.'),
        namespace: nameField.describe('A topic, such as home.'),
      }),
      output: () =>
        keptSchema().extend({
          /** Facts that memory.roll_up could merge with this one. */
          could_roll_up: z.array(z.object({ memory_id: z.number(), text: z.string() })).optional(),
        }),
      run: (fact, { caller }) => {
        const outside = !speaksForOwner(caller)
        const id = this.#keep(caller, fact, outside)
        const similar = outside ? [] : this.#similarTo(id, fact)
        return { memory_id: id, outside_text: outside, could_roll_up: similar.length > 0 ? similar : undefined }
      },
    })
    skills.add({
      name: 'memory.roll_up',
      description:
        'Replaces several facts that repeat or outdate each other with one. It takes the place of the first.',
      effect: 'write',
      trustedResult: true,
      input: z.strictObject({
        memory_ids: listOf(idField, 100).describe('The facts to replace, from memory.recall.'),
        text: textField,
      }),
      output: keptSchema,
      run: ({ memory_ids, text }, { caller, approved }) => {
        const rows = memory_ids.map((id) => this.#find(caller, id))
        const [first] = rows
        if (!first) throw new AgentError('invalid_argument', 'memory.roll_up: Name the facts to replace.')
        const outside = isOutsider(caller) || !(approved || speaksForOwner(caller))
        return store.atomically(() => {
          for (const { id } of rows) store.run('DELETE FROM memories WHERE id = ?', id)
          const id = this.#keep(caller, { text, namespace: first.namespace, key: first.key }, outside)
          return { memory_id: id, outside_text: outside }
        })
      },
    })
    skills.add({
      name: 'memory.forget',
      description: 'Erases a kept fact.',
      effect: 'write',
      trustedResult: true,
      input: z.strictObject({ memory_id: idField.describe('From memory.recall.') }),
      aliases: { id: 'memory_id' },
      output: () => z.object({ status: z.literal('forgotten') }),
      run: ({ memory_id }, { caller }) => {
        store.run('DELETE FROM memories WHERE id = ?', this.#find(caller, memory_id).id)
        return { status: 'forgotten' } as const
      },
    })
  }

  #addRecall(): void {
    const recalledSchema = () =>
      z.object({
        memory_id: z.number(),
        text: z.string(),
        key: z.string().optional(),
        namespace: z.string().optional(),
        outside_text: z.boolean(),
        created_at: z.string(),
      })
    this.#core.skills.add({
      name: 'memory.recall',
      description: 'Searches the kept facts, best match first.',
      effect: 'read',
      input: z.strictObject({
        query: z.string().default('').describe('Words to look for. Without any, the newest facts.'),
        limit: wholeNumber(1, 100).default(10).describe('The most facts to return.'),
        key: nameField.describe('Only the fact of this name.'),
        namespace: nameField.describe('Only facts of this topic.'),
      }),
      output: () => z.object({ memories: z.array(recalledSchema()) }),
      run: ({ query, limit, key, namespace }, { caller }) => {
        const rows = this.#rowsOf(tenantOf(caller) ?? '').filter(
          (row) => (!key || row.key === key) && (!namespace || row.namespace === namespace),
        )
        const found = query.trim() === '' ? rows : search(query, rows, wordsOf)
        return {
          memories: found.slice(0, limit).map((row) => ({
            memory_id: row.id,
            text: row.text,
            key: row.key || undefined,
            namespace: row.namespace || undefined,
            outside_text: row.outside,
            created_at: isoTime(row.created_at),
          })),
        }
      },
    })
  }
}

function wordsOf({ key, text }: Row): string {
  return key ? `${key}: ${text}` : text
}
