import type { ModelMessage } from 'ai'
import * as z from 'zod'
import { DAY_MS, isoTime } from '../../base/async/clock.ts'
import { Lock } from '../../base/async/concurrency.ts'
import type { Cell } from '../../base/store/store.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Model } from './model.ts'
import { type EndedTurn, isTainted, shorten, textOf } from './turn.ts'

const KEEP_MS = 90 * DAY_MS
const KEEP_EXCHANGES = 5000
const MAX_TEXT_CHARACTERS = 16_000

type Size = { exchanges: number; characters: number }
const SHOWN: Size = { exchanges: 40, characters: 40_000 }
/** A conversation that outgrows this is summarised, down to what is kept word for word. */
const UNSUMMARISED: Size = { exchanges: 19, characters: 20_000 }
const WORD_FOR_WORD: Size = { exchanges: 8, characters: 10_000 }

const UNFINISHED = '(I am still working on this in another turn, and must not do it a second time.)'
const SUMMARISE =
  'Summarise this conversation between an owner and their agent in at most 200 words. ' +
  'Keep decisions, preferences, names, addresses, amounts and open matters, and say what is done already.'

const MIGRATIONS = [
  `CREATE TABLE exchanges (
     serial INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, is_command INTEGER NOT NULL,
     message TEXT NOT NULL, asked_at INTEGER NOT NULL, reply TEXT, replied_at INTEGER, outside_until INTEGER
   ) STRICT`,
  'ALTER TABLE exchanges ADD COLUMN done TEXT',
]

/** One message of the owner, and the reply to it. */
const exchangeRow = z.object({
  serial: z.number(),
  message: z.string(),
  asked_at: z.number(),
  reply: z.string().nullable(),
  replied_at: z.number().nullable(),
  /** Null unless the reply drew on outside text. Then it is 0 once the model may no longer ask to see the reply. */
  outside_until: z.number().nullable(),
  /** The skills with which its turn had an effect. */
  done: z.string().nullable(),
})
type Exchange = z.infer<typeof exchangeRow>

/** Stands for every exchange up to the serial number `through`. It is made from no outside text. */
const summarySchema = z.object({ text: z.string(), through: z.number() })

export const chatMessageSchema = () =>
  z.object({ role: z.enum(['owner', 'agent']), text: z.string(), at: z.string(), outside_text: z.boolean().optional() })
type ChatMessage = z.infer<ReturnType<typeof chatMessageSchema>>

/** What the owner and the agent have said. Slash commands are kept for the owner, and never shown to the model. */
export class Conversation {
  readonly #core: Core
  readonly #model: Model
  readonly #summary: Cell<z.infer<typeof summarySchema>>
  readonly #summarising = new Lock()

  constructor(core: Core, model: Model) {
    const { store, retention } = core
    this.#core = core
    this.#model = model
    this.#summary = store.cell('mind.summary', summarySchema)
    store.migrate('exchanges', MIGRATIONS)
    retention.keep(
      KEEP_MS,
      `DELETE FROM exchanges WHERE asked_at < ? OR serial <= (SELECT max(serial) FROM exchanges) - ${KEEP_EXCHANGES}`,
    )
  }

  /**
   * What a new turn starts from. That is never outside text, so the owner's new words alone decide what it may do.
   * `hasLeftOut` says that there are replies which the model can ask to see.
   */
  context(): { history: ModelMessage[]; summary: string | undefined; hasLeftOut: boolean } {
    const rows = newest(this.#unsummarised(), SHOWN)
    return {
      history: rows.flatMap(messagesForModel),
      summary: this.#summary.get()?.text,
      hasLeftOut: rows.some((row) => row.outside_until),
    }
  }

  begin(id: string, message: string): void {
    const { store, clock } = this.#core
    store.insert('exchanges', { id, is_command: 0, message, asked_at: clock.now() })
  }

  extend(id: string, message: string): void {
    this.#core.store.run('UPDATE exchanges SET message = message || ? WHERE id = ?', `\n\n${message}`, id)
  }

  /** `done` names the skills with which the turn had an effect. */
  end(turn: EndedTurn, done: string[]): void {
    const { store, clock, background } = this.#core
    store.run(
      'UPDATE exchanges SET reply = ?, replied_at = ?, outside_until = ?, done = ? WHERE id = ?',
      textOf(turn.outcome),
      clock.now(),
      isTainted(turn) ? clock.now() + KEEP_MS : null,
      done.join(', '),
      turn.id,
    )
    if (turn.outcome.state === 'completed' && this.#summarising.free() > 0) {
      void background.run('chat summary', () => this.#summarising.run(() => this.#summarise()))
    }
  }

  addCommand(id: string, message: string, reply: string): void {
    const { store, clock } = this.#core
    const exchange = {
      id,
      is_command: 1,
      message: shorten(message, MAX_TEXT_CHARACTERS),
      asked_at: clock.now(),
      reply: shorten(reply, MAX_TEXT_CHARACTERS),
      replied_at: clock.now(),
    }
    store.insert('exchanges', exchange, 'ignore')
  }

  /** From now on, the model cannot see the replies that drew on outside text. */
  dropOutsideText(): void {
    this.#core.store.run('UPDATE exchanges SET outside_until = 0 WHERE outside_until > 0')
  }

  /** The next turn starts with no history at all. The owner can still read it. */
  startAnew(): void {
    this.#summary.set({ text: '', through: this.#core.store.count('SELECT max(serial) FROM exchanges') })
  }

  messages(limit: number): ChatMessage[] {
    const rows = this.#core.store.rows(exchangeRow, 'SELECT * FROM exchanges ORDER BY serial DESC LIMIT ?', limit)
    return rows.reverse().flatMap(messagesForOwner).slice(-limit)
  }

  /** The exchanges that have ended, newest first, as far as the model may see them. */
  finished(limit = KEEP_EXCHANGES): { at: string; owner: string; agent?: string; outside_text: boolean }[] {
    const sql = 'SELECT * FROM exchanges WHERE reply NOTNULL AND NOT is_command ORDER BY serial DESC LIMIT ?'
    return this.#core.store.rows(exchangeRow, sql, limit).map(({ asked_at, message, reply, outside_until }) => ({
      at: isoTime(asked_at),
      owner: message,
      agent: outside_until === 0 ? undefined : (reply ?? undefined),
      outside_text: Boolean(outside_until),
    }))
  }

  #unsummarised(): Exchange[] {
    const sql = 'SELECT * FROM exchanges WHERE serial > ? AND NOT is_command ORDER BY serial DESC LIMIT ?'
    return this.#core.store.rows(exchangeRow, sql, this.#summary.get()?.through ?? 0, SHOWN.exchanges).reverse()
  }

  async #summarise(): Promise<void> {
    const rows = this.#unsummarised()
    const older = rows.slice(0, -newest(rows, WORD_FOR_WORD).length)
    const fits = newest(rows, UNSUMMARISED).length === rows.length
    const through = older.at(-1)?.serial
    if (this.#core.config.paused.get() || fits || !through) return
    const before = this.#summary.get()
    const content = JSON.stringify({
      earlier: before?.text,
      messages: older.flatMap(messagesForModel),
    })
    const prompt = { system: SUMMARISE, messages: [{ role: 'user' as const, content }], tools: [] }
    const { text } = await this.#model.ask(prompt, { origin: 'chat', signal: this.#core.background.signal })
    const startedAnew = this.#summary.get()?.through !== before?.through
    if (text.trim() && !startedAnew) this.#summary.set({ text: shorten(text.trim(), 4000), through })
  }
}

/** As many of the last rows as fit, and at least one. */
function newest(rows: Exchange[], size: Size): Exchange[] {
  let left = size.characters
  const firstTooMany = rows.findLastIndex(({ message, reply }) => {
    left -= message.length + (reply?.length ?? 0)
    return left < 0
  })
  return rows.slice(Math.min(firstTooMany + 1, rows.length - 1)).slice(-size.exchanges)
}

function messagesForOwner({ message, asked_at, reply, replied_at, outside_until }: Exchange): ChatMessage[] {
  const asked: ChatMessage = { role: 'owner', text: message, at: isoTime(asked_at) }
  if (reply === null) return [asked]
  return [
    asked,
    { role: 'agent', text: reply, at: isoTime(replied_at ?? asked_at), outside_text: outside_until !== null },
  ]
}

function messagesForModel(exchange: Exchange): ModelMessage[] {
  return [
    { role: 'user', content: shorten(exchange.message, MAX_TEXT_CHARACTERS) },
    { role: 'assistant', content: replyForModel(exchange) },
  ]
}

function replyForModel({ reply, outside_until, done }: Exchange): string {
  if (reply === null) return UNFINISHED
  if (outside_until === null) return shorten(reply, MAX_TEXT_CHARACTERS)
  const effects = done ? ` I had run ${done}.` : ''
  const wayBack = outside_until > 0 ? 'memory_search_chats shows it' : 'I can read the source again'
  return `(My reply drew on outside text and is left out.${effects} If it is needed, ${wayBack}.)`
}
