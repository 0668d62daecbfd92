import * as z from 'zod'
import { MINUTE_MS } from '../../../base/async/clock.ts'
import { Throttle } from '../../../base/async/throttle.ts'
import type { Cell } from '../../../base/store/store.ts'
import type { Json } from '../../../base/values/json.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { TaskSettings } from '../settings.ts'
import { contentTopicOf, encodePresence } from './announcement.ts'
import { cardDigest } from './directory.ts'
import type { OwnCard } from './own-card.ts'

const HEARTBEAT_MS = 5 * MINUTE_MS
/** One heartbeat may be lost. */
export const PRESENCE_SECONDS = 11 * 60

/** Tells the discovery topics what is on offer. An agent that has never offered anything says nothing. */
export class Announcer {
  readonly #core: Core
  readonly #channel: Channel
  readonly #settings: TaskSettings
  readonly #card: OwnCard
  readonly #answers: Throttle
  /** The digest last announced on each topic. It is stored, so that offers dropped while stopped are withdrawn. */
  readonly #announced: Cell<Record<string, string>>
  /** The topics that wait for an answer. */
  readonly #asked = new Set<string>()
  #lastAtMs = 0

  constructor(core: Core, channel: Channel, settings: TaskSettings, card: OwnCard) {
    this.#core = core
    this.#channel = channel
    this.#settings = settings
    this.#card = card
    // Anyone can send a query, so answers get a small share of the public network's rate budget.
    this.#answers = new Throttle(core.clock, { burst: 5, intervalMs: core.timings.queryAnswerGapMs })
    this.#announced = core.store.cell('a2a.announced', z.record(z.string(), z.string()))
    const { background } = core
    const update = (): void => core.clock.soon(() => void background.run('announce', () => this.#update('if changed')))
    background.onStart(() => {
      card.changed.on(update)
      settings.topics.changed.on(update)
      void background.run('announce', () => this.#update('with card'))
      background.every('presence', HEARTBEAT_MS, () => this.#update('heartbeat'))
    })
    background.onStop(() => {
      for (const [topic, digest] of Object.entries(this.#announced.get() ?? {})) this.#send(topic, 0, digest)
    })
  }

  /** Answers a query. Queries that come too fast share one later answer. */
  asked(topic: string): void {
    if (!this.#announced.get()?.[topic]) return
    const isAnswerDue = this.#asked.size > 0
    this.#asked.add(topic)
    if (isAnswerDue) return
    const answer = async (): Promise<void> => {
      const card = await this.#card.published()
      for (const asked of this.#asked) if (card) this.#send(asked, PRESENCE_SECONDS, cardDigest(card), card)
      this.#asked.clear()
    }
    this.#core.background.after('discovery answer', this.#answers.reserve(), answer)
  }

  async #update(mode: 'with card' | 'if changed' | 'heartbeat'): Promise<void> {
    const card = await this.#card.published()
    const before = new Map(Object.entries(this.#announced.get() ?? {}))
    const now = new Map(card ? this.#settings.topics.get().map((topic) => [topic, cardDigest(card)]) : [])
    for (const topic of before.keys()) if (!now.has(topic)) this.#send(topic, 0, null)
    for (const [topic, digest] of now) {
      const changed = mode === 'with card' || before.get(topic) !== digest
      if (changed || mode === 'heartbeat') this.#send(topic, PRESENCE_SECONDS, digest, changed ? card : undefined)
    }
    if (before.size + now.size > 0) this.#announced.set(Object.fromEntries(now))
  }

  #send(topic: string, ttlSeconds: number, digest: string | null, card?: Json): void {
    const { identity, clock } = this.#core
    this.#lastAtMs = Math.max(Math.floor(clock.now()), this.#lastAtMs + 1)
    const claims = { atMs: this.#lastAtMs, ttlSeconds, cardDigest: digest, card }
    this.#channel.broadcast(contentTopicOf(topic), encodePresence(identity, topic, claims))
  }
}
