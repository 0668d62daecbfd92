import * as z from 'zod'
import { DAY_MS, isoTime } from '../../base/async/clock.ts'
import { flagColumn } from '../../base/store/rows.ts'
import { AgentError } from '../../base/values/errors.ts'
import { isObject, type Json } from '../../base/values/json.ts'
import { wholeNumber } from '../../base/values/schemas.ts'
import { speaksForOwner } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'

export const MAX_MEMORIES = 10_000
/** Counted apart, so that outside text can never push out what the owner said. */
export const MAX_OUTSIDE_MEMORIES = 1000
const KEEP_OUTSIDE_DAYS = 90
const MAX_QUERY_WORDS = 32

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
]

const memoryRow = z.object({ id: z.number(), text: z.string(), outside: flagColumn, created_at: z.number() })

/** Facts kept across turns. Each knows whether it may have come from outside text. */
export class Memory {
  readonly #core: Core

  constructor(core: Core) {
    const { store, retention } = core
    this.#core = core
    store.migrate('memories', MIGRATIONS)
    retention.keep(0, 'DELETE FROM memories WHERE expires_at <= ?')
    this.#addSkills()
  }

  /** The best matches among the memories that hold no outside text. */
  relevantTo(text: string): string[] {
    return this.#search(text, 5, false).map((row) => row.text)
  }

  #search(query: string, limit: number, withOutside: boolean): z.infer<typeof memoryRow>[] {
    const { store, clock } = this.#core
    const words = [...new Set(query.match(/[\p{L}\p{N}\p{M}]+/gu))].slice(0, MAX_QUERY_WORDS)
    const condition = 'outside <= ? AND (expires_at IS NULL OR expires_at > ?)'
    const values = [Number(withOutside), clock.now()]
    if (query.trim() === '') {
      return store.rows(
        memoryRow,
        `SELECT * FROM memories WHERE ${condition} ORDER BY id DESC LIMIT ?`,
        ...values,
        limit,
      )
    }
    if (words.length === 0) return []
    return store.rows(
      memoryRow,
      `SELECT memories.* FROM memory_words JOIN memories ON id = memory_words.rowid
       WHERE memory_words MATCH ? AND ${condition} ORDER BY rank LIMIT ?`,
      words.map((word) => `"${word}"`).join(' OR '),
      ...values,
      limit,
    )
  }

  #remember(text: string, outside: boolean, keepDays: number | undefined): number {
    const { store, clock } = this.#core
    const count = store.count('SELECT count(*) FROM memories WHERE outside = ?', Number(outside))
    if (!outside && count >= MAX_MEMORIES) {
      throw new AgentError('limit_exceeded', `Memory holds its limit of ${MAX_MEMORIES} entries. Use memory.forget.`)
    }
    const days = outside ? Math.min(keepDays ?? Infinity, KEEP_OUTSIDE_DAYS) : keepDays
    store.run(
      `INSERT INTO memories (text, outside, created_at, expires_at) VALUES (?, ?, ?, ?)
       ON CONFLICT DO UPDATE SET expires_at = excluded.expires_at`,
      text,
      Number(outside),
      clock.now(),
      days === undefined ? null : clock.now() + days * DAY_MS,
    )
    store.run(
      'DELETE FROM memories WHERE id IN (SELECT id FROM memories WHERE outside = 1 ORDER BY id DESC LIMIT -1 OFFSET ?)',
      MAX_OUTSIDE_MEMORIES,
    )
    return store.count('SELECT id FROM memories WHERE outside = ? AND text = ?', Number(outside), text)
  }

  #addSkills(): void {
    const { skills, store } = this.#core
    skills.add({
      name: 'memory.remember',
      description: 'Keeps a fact for later turns.',
      effect: 'note',
      trustedResult: true,
      resumable: true,
      input: z.strictObject({
        text: z.string().trim().min(1).max(2000).describe('The fact, in words that make sense on their own.'),
        keep_days: wholeNumber(1, 36_500).optional().describe('Forget it after this many days.'),
      }),
      output: () => z.object({ memory_id: z.number(), outside_text: z.boolean() }),
      run: ({ text, keep_days }, { caller }) => {
        const outside = !speaksForOwner(caller)
        return { memory_id: this.#remember(text, outside, keep_days), outside_text: outside }
      },
    })
    skills.add({
      name: 'memory.recall',
      description: 'Searches the kept facts, best match first.',
      effect: 'read',
      input: z.strictObject({
        query: z.string().default('').describe('Words to look for. Without any, the newest facts.'),
        limit: wholeNumber(1, 100).default(10).describe('The most facts to return.'),
      }),
      output: () =>
        z.object({
          memories: z.array(
            z.object({ memory_id: z.number(), text: z.string(), outside_text: z.boolean(), created_at: z.string() }),
          ),
        }),
      run: ({ query, limit }) => ({
        memories: this.#search(query, limit, true).map(({ id, text, outside, created_at }) => ({
          memory_id: id,
          text,
          outside_text: outside,
          created_at: isoTime(created_at),
        })),
      }),
    })
    skills.add({
      name: 'memory.forget',
      description: 'Erases a kept fact.',
      effect: 'write',
      trustedResult: true,
      input: z.strictObject({ memory_id: wholeNumber(1, Number.MAX_SAFE_INTEGER).describe('From memory.recall.') }),
      aliases: { id: 'memory_id' },
      output: () => z.object({ status: z.literal('forgotten') }),
      run({ memory_id }) {
        if (store.run('DELETE FROM memories WHERE id = ?', memory_id).changes > 0)
          return { status: 'forgotten' } as const
        throw new AgentError('not_found', `No memory has the id ${memory_id}. See memory.recall.`)
      },
    })
  }
}

/** Whether `result` is a recall that found nothing but the owner's own facts. */
export function isCleanRecall(skill: string, result: Json): boolean {
  if (skill !== 'memory.recall' || !isObject(result) || !Array.isArray(result.memories)) return false
  return result.memories.every((memory: Json) => isObject(memory) && memory.outside_text === false)
}
