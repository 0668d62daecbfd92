import { type Cancel, MINUTE_MS, SECOND_MS } from '../../base/async/clock.ts'
import { VERSION } from '../../base/package.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Storage } from '../../networks/logos/storage/port.ts'
import { Client } from './client.ts'
import { Directory } from './directory.ts'
import { LmaoKeys, signedDialect } from './keys.ts'
import { type Broadcasts, Link } from './link.ts'
import { Offload } from './offload.ts'
import { Server } from './server.ts'
import type { LmaoSettings } from './settings.ts'
import { DIALECTS, type EnvelopeOf, PRESENCE_TOPIC, TOPICS } from './wire.ts'

const ANNOUNCE_EVERY_MS = 5 * MINUTE_MS
/** A newcomer is greeted, but no oftener than this, as anyone can pose as one. */
const GREET_EVERY_MS = MINUTE_MS
/** Outlasts one lost announcement. */
const PRESENCE_SECONDS = (2.5 * ANNOUNCE_EVERY_MS) / SECOND_MS

export type BridgePorts = { channel: Broadcasts; storage: Storage }

/** The running parts of the bridge. It is loaded only once it has been switched on. */
export class Bridge {
  readonly directory: Directory
  readonly client: Client
  readonly #core: Core
  readonly #link: Link
  readonly #server: Server
  #listeners: Cancel[] = []
  #announcedAtMs = Number.NEGATIVE_INFINITY
  #next: { atMs: number; cancel: Cancel } | undefined

  constructor(core: Core, ports: BridgePorts, settings: LmaoSettings) {
    this.#core = core
    this.#link = new Link(ports.channel, new LmaoKeys(core.identity), new Offload(core, ports.storage))
    this.directory = new Directory(core)
    this.client = new Client(core, this.#link)
    this.#server = new Server(core, this.#link, settings)
    const announceNow = (): void => this.#announceBy(core.clock.elapsedMs())
    for (const { changed } of [settings.skills, core.config.offers, core.config.name, core.skills])
      changed.on(announceNow)
    this.directory.heard.on(({ isNew }) => isNew && this.#announceBy(this.#announcedAtMs + GREET_EVERY_MS))
    core.background.onStop(() => this.switchTo(false))
  }

  /** Takes up what the last process left. */
  async resume(): Promise<void> {
    await this.#link.offload.tidy()
    this.#server.resume()
  }

  switchTo(isOn: boolean): void {
    for (const cancel of this.#listeners) cancel()
    this.#next?.cancel()
    this.#next = undefined
    this.#listeners = isOn ? this.#listen() : []
    this.#announceBy(this.#core.clock.elapsedMs())
  }

  card(): EnvelopeOf<'agent_card'> {
    const { agentId, agreementKey } = this.#link.keys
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
    const link = this.#link
    const { agentId } = link.keys
    const presence = link.listen(PRESENCE_TOPIC, ({ envelope }) => {
      if (envelope.type !== 'presence' || envelope.agent_id === agentId) return
      const dialect = signedDialect(envelope)
      if (dialect) this.directory.addPresence(envelope, dialect)
    })
    const perDialect = DIALECTS.flatMap((dialect) => [
      link.listen(TOPICS[dialect].cards, ({ envelope }) => {
        if (envelope.type === 'agent_card' && envelope.public_key !== agentId) this.directory.addCard(envelope, dialect)
      }),
      link.listenForTasks(dialect, (arrival) => {
        if (arrival.task.state === 'submitted') this.#server.admit(arrival)
        else this.client.receive(arrival)
      }),
    ])
    return [presence, ...perDialect]
  }

  #announceBy(atMs: number): void {
    const { background, clock } = this.#core
    if (this.#listeners.length === 0 || (this.#next && this.#next.atMs <= atMs)) return
    this.#next?.cancel()
    this.#next = { atMs, cancel: background.after('lmao presence', atMs - clock.elapsedMs(), () => this.#announce()) }
  }

  #announce(): void {
    this.#next = undefined
    this.#announcedAtMs = this.#core.clock.elapsedMs()
    this.#announceBy(this.#announcedAtMs + ANNOUNCE_EVERY_MS)
    const card = this.card()
    const { name, capabilities } = card
    if (capabilities.length === 0) return
    // The older dialect goes first, so that an agent that reads both is left with the current one.
    for (const dialect of this.directory.speaks('older') ? DIALECTS.toReversed() : (['current'] as const)) {
      this.#link.send(TOPICS[dialect].cards, card)
      this.#link.send(
        PRESENCE_TOPIC,
        this.#link.keys.presence(dialect, { name, capabilities, ttl_secs: PRESENCE_SECONDS }),
      )
    }
  }
}
