import type { ModelMessage } from 'ai'
import * as z from 'zod'
import { DAY_MS, isoTime, MINUTE_MS } from '../../base/async/clock.ts'
import { Lock } from '../../base/async/concurrency.ts'
import type { Cell } from '../../base/store/store.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Model } from './model.ts'
import { type EndedTurn, shorten, textOf } from './turn.ts'

/** How long a reply that drew on outside text is shown to the model, and so taints the turns that follow. */
export const OUTSIDE_TEXT_MS = 15 * MINUTE_MS
const KEEP_MS = 90 * DAY_MS
const KEEP_EXCHANGES = 5000
const MAX_TEXT_CHARACTERS = 16_000

type Size = { exchanges: number; characters: number }
const SHOWN: Size = { exchanges: 40, characters: 40_000 }
/** A conversation that outgrows this is summarised, down to what is kept word for word. */
const UNSUMMARISED: Size = { exchanges: 19, characters: 20_000 }
const WORD_FOR_WORD: Size = { exchanges: 8, characters: 10_000 }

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

/** One message of the owner, and the reply to it. */
const exchangeRow = z.object({
  serial: z.number(),
  message: z.string(),
  asked_at: z.number(),
  reply: z.string().nullable(),
  replied_at: z.number().nullable(),
  /** Until when the model is shown a reply that drew on outside text. It is null for any other reply. */
  outside_until: z.number().nullable(),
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

  /** What a new turn starts from. */
  context(): { history: ModelMessage[]; summary: string | undefined; outsideUntil: number | undefined } {
    const now = this.#core.clock.now()
    const rows = newest(this.#unsummarised(), SHOWN)
    const latest = Math.max(0, ...rows.map((row) => row.outside_until ?? 0))
    return {
      history: rows.flatMap((row) => messagesForModel(row, now)),
      summary: this.#summary.get()?.text,
      outsideUntil: latest > now ? latest : undefined,
    }
  }

  /**
   * Records the owner's message. If earlier replies bring outside text into its turn, its own reply is shown to the
   * model only as long as they are, so that the conversation does not stay tainted for ever.
   */
  begin(id: string, message: string, outsideUntil: number | undefined): void {
    const { store, clock } = this.#core
    store.insert('exchanges', {
      id,
      is_command: 0,
      message,
      asked_at: clock.now(),
      outside_until: outsideUntil ?? null,
    })
  }

  end(turn: EndedTurn): void {
    const { store, clock, background } = this.#core
    const reply = textOf(turn.outcome)
    store.run('UPDATE exchanges SET reply = ?, replied_at = ? WHERE id = ?', reply, clock.now(), turn.id)
    if (turn.taintedBy)
      store.run('UPDATE exchanges SET outside_until = ? WHERE id = ?', clock.now() + OUTSIDE_TEXT_MS, turn.id)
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

  /** The next turn starts with no outside text. */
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
      messages: older.flatMap((row) => messagesForModel(row, Infinity)),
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

function messagesForModel({ message, reply, outside_until }: Exchange, now: number): ModelMessage[] {
  const isWithheld = outside_until !== null && outside_until <= now
  return [
    { role: 'user', content: shorten(message, MAX_TEXT_CHARACTERS) },
    {
      role: 'assistant',
      content: reply === null ? UNFINISHED : isWithheld ? WITHHELD : shorten(reply, MAX_TEXT_CHARACTERS),
    },
  ]
}
