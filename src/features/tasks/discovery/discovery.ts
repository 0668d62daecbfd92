import * as z from 'zod'
import { abortable, type Cancel, MINUTE_MS, SECOND_MS, sleep, within } from '../../../base/async/clock.ts'
import type { Address } from '../../../base/values/address.ts'
import { AgentError } from '../../../base/values/errors.ts'
import type { Json } from '../../../base/values/json.ts'
import { jsonSchema } from '../../../base/values/schemas.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import type { Core } from '../../../core/gate/core.ts'
import { type Profile, type VerifiedCard, verifyCard } from '../protocol/card.ts'
import type { A2aSettings } from '../settings.ts'
import { Allowance } from './allowance.ts'
import { contentTopicOf, decodeAnnouncement, encodeQuery, isAuthentic, type Presence } from './announcement.ts'
import { Announcer, PRESENCE_SECONDS } from './announcer.ts'
import { cardDigest, Directory } from './directory.ts'
import type { OwnCard } from './own-card.ts'

const CARD_REQUEST_FRAME = 'a2a.card-request'
const CARD_FRAME = 'a2a.card'
export const ANSWER_TIMEOUT_MS = MINUTE_MS
/** After so many, other work has its turn, so that a burst of cards does not keep the owner waiting. */
const ANNOUNCEMENTS_A_TURN = 16
const MAX_CLOCK_SKEW_MS = 10 * MINUTE_MS
/** Messages are scarce and slow on the public network. */
const SEARCH = { local: { queries: 3, waitMs: SECOND_MS }, logos: { queries: 1, waitMs: 4 * SECOND_MS } }

/** Finds other agents: on topics, where anyone may speak, or by asking an address for its card. */
export class Discovery {
  readonly directory: Directory
  readonly #core: Core
  readonly #channel: Channel
  readonly #settings: A2aSettings
  readonly #announcer: Announcer
  readonly #verifications: Allowance
  readonly #lookups = new Map<Address, { profile: Promise<Profile>; answer(card: Json): void }>()
  readonly #listeners = new Map<string, { users: number; stop: Cancel }>()
  /** Announcements are taken one at a time, so that an older one cannot overtake a newer. */
  #intake = Promise.resolve()
  #taken = 0

  constructor(core: Core, channel: Channel, settings: A2aSettings, card: OwnCard) {
    this.#core = core
    this.#channel = channel
    this.#settings = settings
    this.directory = new Directory(core)
    this.#verifications = new Allowance(core.clock, 1000, 10)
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
    channel.handle(CARD_REQUEST_FRAME, z.unknown(), ({ from }) => {
      const expiresAtMs = core.clock.now() + ANSWER_TIMEOUT_MS
      void core.background.run('card', async () => {
        channel.send(from, CARD_FRAME, { card: await card.published() }, { expiresAtMs })
      })
    })
    channel.handle(CARD_FRAME, z.object({ card: jsonSchema }), ({ from, body }) => {
      this.#lookups.get(from.address)?.answer(body.card)
    })
  }

  /** Asks who is on a topic, or on the agent's own topics, and listens for a while. The directory then has the answers. */
  async query(only: string | undefined, signal: AbortSignal, givenWaitMs?: number): Promise<void> {
    this.#channel.assertStarted()
    const topics = only === undefined ? this.#settings.topics.get() : [only]
    const leaves = topics.map((topic) => this.#listen(topic))
    const { queries, waitMs: usualWaitMs } = SEARCH[this.#core.network]
    const waitMs = givenWaitMs ?? usualWaitMs
    try {
      for (let sent = 0; sent < queries; sent++) {
        for (const topic of topics) this.#channel.broadcast(contentTopicOf(topic), encodeQuery())
        await sleep(this.#core.clock, waitMs / queries, signal)
      }
      await this.#intake
    } finally {
      for (const leave of leaves) leave()
    }
  }

  /** Asks the agent itself for its card, over the encrypted channel. */
  lookUp(address: Address): Promise<Profile> {
    const running = this.#lookups.get(address)
    if (running) return running.profile
    this.#channel.assertStarted()
    const { clock, background } = this.#core
    const answer = Promise.withResolvers<Json>()
    const expiresAtMs = clock.now() + ANSWER_TIMEOUT_MS
    let stopAsking: Cancel
    // An agent that stops between our request and its answer has forgotten the request.
    const ask = (): void => {
      this.#channel.send(address, CARD_REQUEST_FRAME, {}, { expiresAtMs })
      stopAsking = background.after('card request', ANSWER_TIMEOUT_MS / 4, ask)
    }
    ask()
    const silence = `${address} did not answer within a minute. Check the address, and that the agent is running.`
    const profile = within(clock, ANSWER_TIMEOUT_MS, abortable(answer.promise, background.signal), silence)
      .then((card) => this.#takeAnswer(address, card))
      .finally(() => {
        stopAsking()
        this.#lookups.delete(address)
      })
    this.#lookups.set(address, { profile, answer: answer.resolve })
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
    else this.#intake = this.#intake.then(() => this.#take(topic, announcement)).catch(refused)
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
