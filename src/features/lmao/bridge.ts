import { type Cancel, MINUTE_MS, SECOND_MS } from '../../base/async/clock.ts'
import type { Timer } from '../../base/async/timer.ts'
import { VERSION } from '../../base/package.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Storage } from '../../networks/logos/storage/port.ts'
import { Client } from './client.ts'
import { LmaoKeys, signedVariant } from './keys.ts'
import { KnownAgents } from './known-agents.ts'
import { Offload } from './offload.ts'
import type { OwnLmaoCard } from './results.ts'
import { Server } from './server.ts'
import type { LmaoSettings } from './settings.ts'
import { type Broadcasts, LmaoTransport } from './transport.ts'
import { PRESENCE_TOPIC, TOPICS, VARIANTS } from './wire.ts'

const ANNOUNCE_EVERY_MS = 5 * MINUTE_MS
/** A newcomer is greeted, but no oftener than this, as anyone can pose as one. */
const GREET_EVERY_MS = MINUTE_MS
/** Outlasts one lost announcement. */
const PRESENCE_SECONDS = (2.5 * ANNOUNCE_EVERY_MS) / SECOND_MS

export type BridgePorts = { channel: Broadcasts; storage: Storage }

/** The running parts of the bridge. It is loaded only once it has been switched on. */
export class Bridge {
  readonly agents: KnownAgents
  readonly client: Client
  readonly #core: Core
  readonly #transport: LmaoTransport
  readonly #server: Server
  readonly #announcement: Timer
  #listeners: Cancel[] = []
  #announcedAtMs = Number.NEGATIVE_INFINITY

  constructor(core: Core, ports: BridgePorts, settings: LmaoSettings) {
    this.#core = core
    this.#transport = new LmaoTransport(ports.channel, new LmaoKeys(core.identity), new Offload(core, ports.storage))
    this.agents = new KnownAgents(core)
    this.client = new Client(core, this.#transport)
    this.#server = new Server(core, this.#transport, settings)
    this.#announcement = core.background.timer('lmao presence', () => this.#announce())
    const announceNow = (): void => this.#announceWithin(0)
    for (const { changed } of [settings.skills, core.config.offers, core.config.name, core.skills])
      changed.on(announceNow)
    this.agents.heard.on(({ isNew }) => {
      if (isNew) this.#announceWithin(Math.max(0, this.#announcedAtMs + GREET_EVERY_MS - core.clock.elapsedMs()))
    })
    core.background.onStop(() => this.switchTo(false))
  }

  /** Takes up what the last process left. */
  async resume(): Promise<void> {
    await this.#transport.offload.tidy()
    this.#server.resume()
  }

  switchTo(isOn: boolean): void {
    for (const cancel of this.#listeners) cancel()
    this.#announcement.clear()
    this.#listeners = isOn ? this.#listen() : []
    this.#announceWithin(0)
  }

  card(): OwnLmaoCard {
    const { agentId, agreementKey } = this.#transport.keys
    const exposed = this.#server.exposed()
    const skills = exposed.map(({ name, description }) => `${name}: ${description}`).join('\n')
    return {
      type: 'agent_card',
      name: this.#core.config.name.get().toWellFormed(),
      description: `Begin a task with a skill's name and a colon.\n${skills}`.slice(0, 4000),
      version: VERSION,
      capabilities: exposed.map(({ name }) => name),
      public_key: agentId,
      intro_bundle: { agent_pubkey: agreementKey, version: '1.0' },
    }
  }

  #listen(): Cancel[] {
    const transport = this.#transport
    const { agentId } = transport.keys
    const presence = transport.listen(PRESENCE_TOPIC, ({ envelope }) => {
      if (envelope.type !== 'presence' || envelope.agent_id === agentId) return
      const variant = signedVariant(envelope)
      if (variant) this.agents.addPresence(envelope, variant)
    })
    const perVariant = VARIANTS.flatMap((variant) => [
      transport.listen(TOPICS[variant].cards, ({ envelope }) => {
        if (envelope.type === 'agent_card' && envelope.public_key !== agentId) this.agents.addCard(envelope, variant)
      }),
      transport.listenForTasks(variant, (arrival) => {
        if (arrival.task.state === 'submitted') this.#server.admit(arrival)
        else this.client.receive(arrival)
      }),
    ])
    return [presence, ...perVariant]
  }

  #announceWithin(delayMs: number): void {
    if (this.#listeners.length > 0) this.#announcement.setWithin(delayMs)
  }

  #announce(): void {
    this.#announcedAtMs = this.#core.clock.elapsedMs()
    this.#announceWithin(ANNOUNCE_EVERY_MS)
    const card = this.card()
    const { name, capabilities } = card
    if (capabilities.length === 0) return
    // The older variant goes first, so that an agent that reads both is left with the current one.
    for (const variant of this.agents.speaks('older') ? VARIANTS.toReversed() : (['current'] as const)) {
      this.#transport.send(TOPICS[variant].cards, card)
      this.#transport.send(
        PRESENCE_TOPIC,
        this.#transport.keys.presence(variant, { name, capabilities, ttl_secs: PRESENCE_SECONDS }),
      )
    }
  }
}
