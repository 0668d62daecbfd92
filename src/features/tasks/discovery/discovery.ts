import * as z from 'zod'
import { type Cancel, MINUTE_MS, SECOND_MS, sleep } from '../../../base/async/clock.ts'
import { Lock } from '../../../base/async/concurrency.ts'
import { Throttle } from '../../../base/async/throttle.ts'
import type { Address } from '../../../base/values/address.ts'
import { AgentError } from '../../../base/values/errors.ts'
import type { Json } from '../../../base/values/json.ts'
import { jsonSchema } from '../../../base/values/schemas.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import { Questions } from '../../../core/channel/questions.ts'
import type { Core } from '../../../core/gate/core.ts'
import { type Profile, type VerifiedCard, verifyCard } from '../protocol/card.ts'
import type { TaskSettings } from '../settings.ts'
import { contentTopicOf, decodeAnnouncement, encodeQuery, isAuthentic, type Presence } from './announcement.ts'
import { Announcer, PRESENCE_SECONDS } from './announcer.ts'
import { cardDigest, Directory } from './directory.ts'
import type { OwnCard } from './own-card.ts'

export const ANSWER_TIMEOUT_MS = MINUTE_MS
/** After so many, other work has its turn, so that a burst of cards does not keep the owner waiting. */
const ANNOUNCEMENTS_A_TURN = 16
const MAX_CLOCK_SKEW_MS = 10 * MINUTE_MS

/** Finds other agents: on topics, where anyone may speak, or by asking an address for its card. */
export class Discovery {
  readonly directory: Directory
  readonly #core: Core
  readonly #channel: Channel
  readonly #settings: TaskSettings
  readonly #announcer: Announcer
  readonly #verifications: Throttle
  readonly #cardRequests: Questions<Json, { card: Json }>
  /** Callers who want the same card share one request and one check of its signature. */
  readonly #lookups = new Map<Address, Promise<Profile>>()
  readonly #listeners = new Map<string, { users: number; stop: Cancel }>()
  /** Announcements are taken one at a time, so that an older one cannot overtake a newer. */
  readonly #intake = new Lock()
  #taken = 0

  constructor(core: Core, channel: Channel, settings: TaskSettings, card: OwnCard) {
    this.#core = core
    this.#channel = channel
    this.#settings = settings
    this.directory = new Directory(core)
    this.#verifications = new Throttle(core.clock, { burst: 1000, intervalMs: 10 })
    let joined: Cancel[] = []
    const join = (): void => {
      const before = joined
      joined = settings.topics.get().map((topic) => this.#listen(topic))
      for (const leave of before) leave()
    }
    core.background.onStart(() => {
      join()
      settings.topics.changed.on(join)
    })
    this.#announcer = new Announcer(core, channel, settings, card)
    this.#cardRequests = new Questions<Json, { card: Json }>(core, channel, {
      question: { frame: 'a2a.card-request', schema: jsonSchema },
      answer: { frame: 'a2a.card', schema: z.object({ card: jsonSchema }) },
      timeoutMs: ANSWER_TIMEOUT_MS,
      respond: async () => ({ card: await card.published() }),
      silence: (address) =>
        `${address} did not answer within a minute. Check the address, and that the agent is running.`,
    })
  }

  /** Asks who is on a topic, or on the agent's own topics, and listens for a while. The directory then has the answers. */
  async query(only: string | undefined, signal: AbortSignal, givenWaitMs?: number): Promise<void> {
    this.#channel.assertStarted()
    const topics = only === undefined ? this.#settings.topics.get() : [only]
    const leaves = topics.map((topic) => this.#listen(topic))
    const { searchQueries: queries, searchMs } = this.#core.timings
    const waitMs = givenWaitMs ?? searchMs
    try {
      for (let sent = 0; sent < queries; sent++) {
        for (const topic of topics) this.#channel.broadcast(contentTopicOf(topic), encodeQuery())
        await sleep(this.#core.clock, waitMs / queries, signal)
      }
      // The answers that have come by now are taken first.
      await this.#intake.run(() => {})
    } finally {
      for (const leave of leaves) leave()
    }
  }

  /** Asks the agent itself for its card, over the encrypted channel. */
  lookUp(address: Address): Promise<Profile> {
    const running = this.#lookups.get(address)
    if (running) return running
    this.#channel.assertStarted()
    const profile = this.#cardRequests
      .ask(address, {})
      .then(({ card }) => this.#takeAnswer(address, card))
      .finally(() => this.#lookups.delete(address))
    this.#lookups.set(address, profile)
    return profile
  }

  async #takeAnswer(address: Address, card: Json): Promise<Profile> {
    const nowMs = Math.floor(this.#core.clock.now())
    // Only the agent's own announcements move this time, so two clocks are never compared.
    const atMs = this.directory.known(address)?.heardAtMs ?? 0
    if (card === null) {
      this.directory.withdraw(address, atMs)
      throw new AgentError(
        'not_found',
        `${address} offers no skills. Its owner can add one with \`--offer SKILL=PRICE\`.`,
      )
    }
    const verified = await this.#verify(address, card)
    this.directory.remember(verified, { atMs, onlineUntilMs: nowMs + PRESENCE_SECONDS * SECOND_MS })
    return verified.profile
  }

  async #verify(address: Address, card: Json): Promise<VerifiedCard> {
    const { clock, network } = this.#core
    const verified = await verifyCard(card, Math.floor(clock.now()))
    const { profile } = verified
    if (profile.address !== address) throw new AgentError('forbidden', `${address} showed another agent's card.`)
    if (profile.network !== network) {
      throw new AgentError('unsupported', `${address} is not on the ${network} network, as this agent is.`)
    }
    return verified
  }

  #listen(topic: string): Cancel {
    const listener = this.#listeners.get(topic) ?? {
      users: 0,
      stop: this.#channel.listen(contentTopicOf(topic), (payload) => this.#hear(topic, payload)),
    }
    listener.users++
    this.#listeners.set(topic, listener)
    return () => {
      if (--listener.users > 0) return
      listener.stop()
      this.#listeners.delete(topic)
    }
  }

  #hear(topic: string, payload: Uint8Array): void {
    const { counters, identity } = this.#core
    const refused = (): void => counters.add('announcements_refused')
    const announcement = decodeAnnouncement(payload)
    if (!announcement) refused()
    else if (announcement.type === 'query') this.#announcer.asked(topic)
    else if (announcement.address === identity.address) return
    else if (!this.#verifications.take()) refused()
    else this.#intake.run(() => this.#take(topic, announcement)).catch(refused)
  }

  async #take(topic: string, presence: Presence): Promise<void> {
    if (++this.#taken % ANNOUNCEMENTS_A_TURN === 0) await new Promise<void>((go) => this.#core.clock.soon(go))
    const { address, atMs, card } = presence
    const nowMs = Math.floor(this.#core.clock.now())
    const known = this.directory.known(address)
    if (known ? atMs <= known.heardAtMs : card === undefined) return
    if (atMs > nowMs + MAX_CLOCK_SKEW_MS || !isAuthentic(presence, topic)) throw new Error('not authentic')
    const sighting = { topic, atMs, onlineUntilMs: Math.min(atMs, nowMs) + presence.ttlSeconds * SECOND_MS }
    if (presence.ttlSeconds > 0) this.#channel.nudge(address)
    if (presence.cardDigest === null) this.directory.withdraw(address, atMs)
    else if (presence.cardDigest === known?.digest && known.topics.includes(topic)) {
      this.directory.heard(address, sighting)
    } else if (card !== undefined) {
      const verified = await this.#verify(address, card)
      if (cardDigest(verified.card) !== presence.cardDigest) throw new Error('not the card that was announced')
      this.directory.remember(verified, sighting)
    } else if (presence.cardDigest !== known?.digest) this.directory.doubt(address)
  }
}
