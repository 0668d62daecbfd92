import type { ModelMessage } from 'ai'
import * as z from 'zod'
import { abortable, DAY_MS } from '../../base/async/clock.ts'
import { AgentError } from '../../base/values/errors.ts'
import { listOf } from '../../base/values/schemas.ts'
import { isAnonymous } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Setting } from '../../core/gate/settings.ts'
import type { SkillContext } from '../../core/gate/skill.ts'
import { nextEvent } from './running-turn.ts'
import { MAX_LOADED_TOOLS } from './tools.ts'
import { shorten, type Turn, turnIdFor } from './turn.ts'
import type { Turns } from './turns.ts'

const ORIGIN = 'guest'
const KEEP_MS = 30 * DAY_MS
const EXCHANGES_PER_GUEST = 20
const EXCHANGES_IN_ALL = 5000
const KEPT_CHARACTERS = 4000

const MIGRATIONS = [
  `CREATE TABLE guest_exchanges (
     serial INTEGER PRIMARY KEY AUTOINCREMENT, guest TEXT NOT NULL, message TEXT NOT NULL, reply TEXT NOT NULL,
     replied_at INTEGER NOT NULL
   ) STRICT;
   CREATE INDEX guest_exchanges_by_guest ON guest_exchanges (guest, serial)`,
]

const exchangeRow = z.object({ message: z.string(), reply: z.string() })

/** A guest is another agent that talks to this one's model. Each has a conversation of its own. */
export class Guests {
  readonly #core: Core
  readonly #turns: Turns
  readonly #skills: Setting<string[]>

  constructor(core: Core, turns: Turns) {
    const { settings, store, retention } = core
    this.#core = core
    this.#turns = turns
    const skillName = z
      .string()
      .trim()
      .toLowerCase()
      .regex(/^[a-z][a-z0-9_.-]*$/, 'Name each skill. A pattern could take in one that shows your own affairs.')
    this.#skills = settings.define({
      key: 'paid_chat_skills',
      description: 'The skills that the model may use for a caller of model.chat, by their exact names.',
      schema: listOf(skillName, MAX_LOADED_TOOLS),
      initial: [],
      tightens: (next, current) => next.every((name) => current.includes(name)),
    })
    store.migrate('guest exchanges', MIGRATIONS)
    retention.keep(KEEP_MS, 'DELETE FROM guest_exchanges WHERE replied_at < ?')
    turns.ended.on((turn) => this.#record(turn))
  }

  /** Runs one turn for the guest, which is told `instructions` and nothing else of the owner's. */
  async answer(guest: string, message: string, instructions: string, { key, signal }: SkillContext): Promise<string> {
    const id = turnIdFor(key)
    const turn =
      this.#turns.find(id) ??
      this.#turns.start({
        id,
        origin: ORIGIN,
        actsFor: guest,
        prompt: message,
        briefing: { system: instructions, context: '' },
        history: this.#historyOf(guest),
        grant: this.#skills.get(),
        boundLikeModel: true,
        essential: false,
        startsTainted: true,
        sources: [`a message from ${guest}`],
      })
    const stop = (): unknown => this.#core.background.signal.aborted || this.#turns.stop(id)
    const ending = async () => (await nextEvent(this.#turns.ended, (ended) => ended.id === id, signal)).outcome
    const outcome = turn.outcome ?? (await abortable(ending(), signal, stop))
    if (outcome.state === 'completed') return outcome.reply
    throw new AgentError('unavailable', outcome.state === 'failed' ? outcome.failure.error : outcome.reply)
  }

  #historyOf(guest: string): ModelMessage[] {
    const sql = 'SELECT message, reply FROM guest_exchanges WHERE guest = ? ORDER BY serial'
    return this.#core.store.rows(exchangeRow, sql, guest).flatMap(({ message, reply }): ModelMessage[] => [
      { role: 'user', content: message },
      { role: 'assistant', content: reply },
    ])
  }

  #record({ actsFor: guest, prompt, outcome }: Turn): void {
    // Anyone can claim to be a sender whom nothing authenticates, and would then read its conversation.
    if (guest === undefined || isAnonymous(guest) || outcome?.state !== 'completed') return
    const { store, clock } = this.#core
    const { lastInsertRowid } = store.insert('guest_exchanges', {
      guest,
      message: shorten(prompt, KEPT_CHARACTERS),
      reply: shorten(outcome.reply, KEPT_CHARACTERS),
      replied_at: clock.now(),
    })
    store.run(
      `DELETE FROM guest_exchanges WHERE serial <= ?
       OR serial IN (SELECT serial FROM guest_exchanges WHERE guest = ? ORDER BY serial DESC LIMIT -1 OFFSET ?)`,
      Number(lastInsertRowid) - EXCHANGES_IN_ALL,
      guest,
      EXCHANGES_PER_GUEST,
    )
  }
}
