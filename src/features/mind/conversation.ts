import type { ModelMessage } from 'ai'
import { DAY_MS, isoTime, MINUTE_MS } from '../../base/async/clock.ts'
import type { Cell } from '../../base/store/store.ts'
import type { JsonObject } from '../../base/values/json.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Model } from './model.ts'
import { callsOf, shorten, textOf } from './turn.ts'
import type { Ended } from './turns.ts'

/** How long a reply that drew on outside text is shown to the model, and so taints the turns that follow. */
export const OUTSIDE_TEXT_MS = 15 * MINUTE_MS
const KEEP_MS = 90 * DAY_MS
const KEEP_EXCHANGES = 5000
const MAX_TEXT_CHARACTERS = 16_000

type Room = { exchanges: number; characters: number }
const SHOWN: Room = { exchanges: 40, characters: 40_000 }
/** A conversation that outgrows this is summarised, down to what is kept word for word. */
const UNSUMMARISED: Room = { exchanges: 19, characters: 20_000 }
const WORD_FOR_WORD: Room = { exchanges: 8, characters: 10_000 }

const WITHHELD = '(My reply drew on outside text and is left out. I can read the source again if it is needed.)'
const UNFINISHED = '(I am still working on this in another turn, and must not do it a second time.)'
const SUMMARISE =
  'Summarise this conversation between an owner and their agent in at most 200 words. ' +
  'Keep decisions, preferences, names, addresses, amounts and open matters, and say what is done already.'

const MIGRATIONS = [
  `CREATE TABLE exchanges (
     serial INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, is_command INTEGER NOT NULL,
     message TEXT NOT NULL, asked_at INTEGER NOT NULL, reply TEXT, replied_at INTEGER, outside_until INTEGER
   ) STRICT`,
]

/** `outside_until` is null for a reply that owes nothing to outside text. */
type Row = {
  serial: number
  message: string
  asked_at: number
  reply: string | null
  replied_at: number | null
  outside_until: number | null
}

/** Stands for every exchange up to `through`. It is made from no outside text. */
type Summary = { text: string; through: number }

/** What the owner and the agent have said. Slash commands are kept for the owner, and never shown to the model. */
export class Conversation {
  readonly #core: Core
  readonly #model: Model
  readonly #summary: Cell<Summary>
  #summarising = false

  constructor(core: Core, model: Model) {
    const { store, retention, background } = core
    this.#core = core
    this.#model = model
    this.#summary = store.cell('mind.summary')
    store.migrate('exchanges', MIGRATIONS)
    const sql = 'DELETE FROM exchanges WHERE asked_at < ? OR serial <= (SELECT max(serial) FROM exchanges) - ?'
    background.every(
      'chat retention',
      DAY_MS,
      () => store.run(sql, retention.now() - KEEP_MS, KEEP_EXCHANGES),
      MINUTE_MS,
    )
  }

  /** What a new turn starts from. */
  context(): { history: ModelMessage[]; summary: string | undefined; outsideUntil: number | undefined } {
    const now = this.#core.clock.now()
    const rows = newest(this.#unsummarised(), SHOWN)
    const latest = Math.max(0, ...rows.map((row) => row.outside_until ?? 0))
    return {
      history: rows.flatMap((row) => shown(row, now)),
      summary: this.#summary.get()?.text,
      outsideUntil: latest > now ? latest : undefined,
    }
  }

  /** A reply that only inherits outside text leaves the prompt together with its source, so taint dies out. */
  begin(id: string, message: string, outsideUntil: number | undefined): void {
    const { store, clock } = this.#core
    const sql = 'INSERT INTO exchanges VALUES (NULL, ?, 0, ?, ?, NULL, NULL, ?)'
    store.run(sql, id, message, clock.now(), outsideUntil ?? null)
  }

  end(turn: Ended): void {
    const { store, clock, background } = this.#core
    const done = callsOf(turn).filter(({ reply }) => reply?.ok)
    const unreported = turn.outcome.state !== 'completed' && done.length > 0
    const reply =
      textOf(turn.outcome) + (unreported ? ` Done before that: ${done.map(({ skill }) => skill).join(', ')}.` : '')
    store.run('UPDATE exchanges SET reply = ?, replied_at = ? WHERE id = ?', reply, clock.now(), turn.id)
    if (turn.taintedBy)
      store.run('UPDATE exchanges SET outside_until = ? WHERE id = ?', clock.now() + OUTSIDE_TEXT_MS, turn.id)
    if (turn.outcome.state === 'completed') void background.run('chat summary', () => this.#summarise())
  }

  addCommand(id: string, message: string, reply: string): void {
    const { store, clock } = this.#core
    const sql = 'INSERT OR IGNORE INTO exchanges VALUES (NULL, ?, 1, ?, ?, ?, ?, NULL)'
    store.run(
      sql,
      id,
      shorten(message, MAX_TEXT_CHARACTERS),
      clock.now(),
      shorten(reply, MAX_TEXT_CHARACTERS),
      clock.now(),
    )
  }

  /** The next turn starts with no outside text. */
  dropOutsideText(): void {
    this.#core.store.run('UPDATE exchanges SET outside_until = 0 WHERE outside_until > 0')
  }

  /** The next turn starts with no history at all. The owner can still read it. */
  startAnew(): void {
    const last = this.#core.store.get<{ serial: number | null }>('SELECT max(serial) AS serial FROM exchanges')
    this.#summary.set({ text: '', through: last?.serial ?? 0 })
  }

  messages(limit: number): JsonObject[] {
    const rows = this.#core.store.all<Row>('SELECT * FROM exchanges ORDER BY serial DESC LIMIT ?', limit).reverse()
    return rows
      .flatMap(({ message, asked_at, reply, replied_at, outside_until }) => [
        { role: 'owner', text: message, at: isoTime(asked_at) },
        ...(reply === null
          ? []
          : [
              { role: 'agent', text: reply, at: isoTime(replied_at ?? asked_at), outside_text: outside_until !== null },
            ]),
      ])
      .slice(-limit)
  }

  #unsummarised(): Row[] {
    const sql = 'SELECT * FROM exchanges WHERE serial > ? AND NOT is_command ORDER BY serial DESC LIMIT ?'
    return this.#core.store.all<Row>(sql, this.#summary.get()?.through ?? 0, SHOWN.exchanges).reverse()
  }

  async #summarise(): Promise<void> {
    const rows = this.#unsummarised()
    const older = rows.slice(0, -newest(rows, WORD_FOR_WORD).length)
    const fits = newest(rows, UNSUMMARISED).length === rows.length
    const through = older.at(-1)?.serial
    if (this.#summarising || this.#core.config.paused.get() || fits || !through) return
    const before = this.#summary.get()
    const content = JSON.stringify({ earlier: before?.text, messages: older.flatMap((row) => shown(row, Infinity)) })
    this.#summarising = true
    try {
      const prompt = { system: SUMMARISE, messages: [{ role: 'user' as const, content }], tools: [] }
      const { text } = await this.#model.ask(prompt, { signal: this.#core.background.signal })
      const startedAnew = this.#summary.get()?.through !== before?.through
      if (text.trim() && !startedAnew) this.#summary.set({ text: shorten(text.trim(), 4000), through })
    } finally {
      this.#summarising = false
    }
  }
}

/** As many of the last rows as fit, and at least one. */
function newest(rows: Row[], room: Room): Row[] {
  let left = room.characters
  const firstTooMany = rows.findLastIndex(({ message, reply }) => {
    left -= message.length + (reply?.length ?? 0)
    return left < 0
  })
  return rows.slice(Math.min(firstTooMany + 1, rows.length - 1)).slice(-room.exchanges)
}

function shown({ message, reply, outside_until }: Row, now: number): ModelMessage[] {
  const isWithheld = outside_until !== null && outside_until <= now
  return [
    { role: 'user', content: shorten(message, MAX_TEXT_CHARACTERS) },
    {
      role: 'assistant',
      content: reply === null ? UNFINISHED : isWithheld ? WITHHELD : shorten(reply, MAX_TEXT_CHARACTERS),
    },
  ]
}
