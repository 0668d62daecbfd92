import { HOUR_MS, isoTime, SECOND_MS } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Core } from '../../core/gate/core.ts'
import { agentIdSchema, type Dialect, type EnvelopeOf } from './wire.ts'

export type KnownAgent = {
  agentId: string
  dialect: Dialect
  card?: EnvelopeOf<'agent_card'>
  presence?: { name: string; capabilities: string[]; untilMs: number }
  seenMs: number
}

export type AgentListing = {
  agent_id: string
  name: string
  description: string
  version: string
  capabilities: string[]
  encrypted: boolean
  online: boolean
  last_seen: string
}

export const MAX_AGENTS = 1000
const LONGEST_PRESENCE_MS = HOUR_MS

const SCHEMA = 'CREATE TABLE lmao_agents (agent_id TEXT PRIMARY KEY, known TEXT NOT NULL) STRICT, WITHOUT ROWID'

/** The LMAO agents heard of most recently. Cards are kept on disk, as an LMAO agent sends its card only once. */
export class Directory {
  /** Emitted for every card and presence. */
  readonly heard = new Emitter<{ agent: KnownAgent; isNew: boolean }>()
  readonly #core: Core
  /** Least recently heard first. */
  readonly #agents = new Map<string, KnownAgent>()

  constructor(core: Core) {
    this.#core = core
    core.store.migrate('lmao.agents', [SCHEMA])
    const rows = core.store.all<{ known: string }>('SELECT known FROM lmao_agents')
    const agents = rows.map(({ known }) => JSON.parse(known) as KnownAgent).sort((a, b) => a.seenMs - b.seenMs)
    for (const agent of agents) this.#agents.set(agent.agentId, agent)
  }

  addCard(card: EnvelopeOf<'agent_card'>, dialect: Dialect): void {
    const known = this.#agents.get(card.public_key)
    // Anyone can send a card, so it does not overrule the dialect that a signed presence gave.
    const agent = this.#update(card.public_key, { card, dialect: known?.presence ? known.dialect : dialect })
    if (JSON.stringify([known?.card, known?.dialect]) === JSON.stringify([card, agent.dialect])) return
    const kept = JSON.stringify({ ...agent, presence: undefined })
    this.#core.store.run('INSERT OR REPLACE INTO lmao_agents VALUES (?, ?)', agent.agentId, kept)
  }

  addPresence({ agent_id, name, capabilities, ttl_secs }: EnvelopeOf<'presence'>, dialect: Dialect): void {
    const untilMs = this.#core.clock.now() + Math.min(ttl_secs * SECOND_MS, LONGEST_PRESENCE_MS)
    this.#update(agent_id, { presence: { name, capabilities, untilMs }, dialect })
  }

  /** Most recently heard first. */
  list(): AgentListing[] {
    return [...this.#agents.values()].reverse().map((agent) => this.describe(agent))
  }

  describe({ agentId, card, presence, seenMs }: KnownAgent): AgentListing {
    return {
      agent_id: agentId,
      name: presence?.name ?? card?.name ?? '',
      description: card?.description ?? '',
      version: card?.version ?? '',
      capabilities: presence?.capabilities ?? card?.capabilities ?? [],
      encrypted: Boolean(card?.intro_bundle),
      online: (presence?.untilMs ?? 0) > this.#core.clock.now(),
      last_seen: isoTime(seenMs),
    }
  }

  speaks(dialect: Dialect): boolean {
    return [...this.#agents.values()].some((agent) => agent.dialect === dialect)
  }

  /** An id need not be known. A name must be that of exactly one agent, or of exactly one that is online. */
  resolve(idOrName: string): Pick<KnownAgent, 'agentId' | 'dialect' | 'card'> {
    const wanted = idOrName.toLowerCase()
    const agentId = agentIdSchema.safeParse(wanted).data ?? this.#idOf(wanted)
    return this.#agents.get(agentId) ?? { agentId, dialect: 'current' }
  }

  #idOf(name: string): string {
    const named = this.list().filter((agent) => agent.name.trim().toLowerCase() === name)
    const [only, ...rivals] = named.some(({ online }) => online) ? named.filter(({ online }) => online) : named
    if (!only) throw new AgentError('not_found', `No LMAO agent has the name or id "${name}". See lmao.discover.`)
    if (rivals.length === 0) return only.agent_id
    const message = `${rivals.length + 1} LMAO agents are called "${name}". Give an agent_id from lmao.discover.`
    throw new AgentError('conflict', message)
  }

  #update(agentId: string, change: Pick<KnownAgent, 'card' | 'presence' | 'dialect'>): KnownAgent {
    const known = this.#agents.get(agentId)
    const agent = { ...known, ...change, agentId, seenMs: this.#core.clock.now() }
    this.#agents.delete(agentId)
    this.#agents.set(agentId, agent)
    const [oldest] = this.#agents.keys()
    if (oldest && this.#agents.size > MAX_AGENTS) {
      this.#agents.delete(oldest)
      this.#core.store.run('DELETE FROM lmao_agents WHERE agent_id = ?', oldest)
    }
    this.heard.emit({ agent, isNew: !known || (!known.presence && agent.presence !== undefined) })
    return agent
  }
}
