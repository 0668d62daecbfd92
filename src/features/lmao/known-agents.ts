import * as z from 'zod'
import { HOUR_MS, isoTime, SECOND_MS } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import { jsonColumn } from '../../base/store/rows.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Core } from '../../core/gate/core.ts'
import type { AgentListing } from './results.ts'
import { agentIdSchema, cardSchema, type EnvelopeOf, VARIANTS, type Variant } from './wire.ts'

export type KnownAgent = {
  agentId: string
  variant: Variant
  card?: EnvelopeOf<'agent_card'>
  presence?: { name: string; capabilities: string[]; untilMs: number }
  seenMs: number
}

const knownColumn = jsonColumn(
  z.object({ agentId: z.string(), dialect: z.enum(VARIANTS), card: cardSchema.optional(), seenMs: z.number() }),
).transform(({ dialect, ...agent }): KnownAgent => ({ ...agent, variant: dialect }))

export const MAX_AGENTS = 1000
const LONGEST_PRESENCE_MS = HOUR_MS

const SCHEMA = 'CREATE TABLE lmao_agents (agent_id TEXT PRIMARY KEY, known TEXT NOT NULL) STRICT, WITHOUT ROWID'

/** The LMAO agents heard of most recently. Cards are kept on disk, as an LMAO agent sends its card only once. */
export class KnownAgents {
  /** Emitted for every card and presence. */
  readonly heard = new Emitter<{ agent: KnownAgent; isNew: boolean }>()
  readonly #core: Core
  /** Least recently heard first. */
  readonly #agents = new Map<string, KnownAgent>()

  constructor(core: Core) {
    this.#core = core
    core.store.migrate('lmao.agents', [SCHEMA])
    const agents = core.store.values(knownColumn, 'SELECT known FROM lmao_agents').sort((a, b) => a.seenMs - b.seenMs)
    for (const agent of agents) this.#agents.set(agent.agentId, agent)
  }

  addCard(card: EnvelopeOf<'agent_card'>, variant: Variant): void {
    const known = this.#agents.get(card.public_key)
    // Anyone can send a card, so it does not overrule the variant that a signed presence gave.
    const agent = this.#update(card.public_key, { card, variant: known?.presence ? known.variant : variant })
    if (JSON.stringify([known?.card, known?.variant]) === JSON.stringify([card, agent.variant])) return
    const { agentId, seenMs } = agent
    const kept = JSON.stringify({ agentId, dialect: agent.variant, card, seenMs })
    this.#core.store.insert('lmao_agents', { agent_id: agentId, known: kept }, 'replace')
  }

  addPresence({ agent_id, name, capabilities, ttl_secs }: EnvelopeOf<'presence'>, variant: Variant): void {
    const untilMs = this.#core.clock.now() + Math.min(ttl_secs * SECOND_MS, LONGEST_PRESENCE_MS)
    this.#update(agent_id, { presence: { name, capabilities, untilMs }, variant })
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

  speaks(variant: Variant): boolean {
    return [...this.#agents.values()].some((agent) => agent.variant === variant)
  }

  /** An id need not be known. A name must be that of exactly one agent, or of exactly one that is online. */
  resolve(idOrName: string): Pick<KnownAgent, 'agentId' | 'variant' | 'card'> {
    const wanted = idOrName.toLowerCase()
    const agentId = agentIdSchema.safeParse(wanted).data ?? this.#idOf(wanted)
    return this.#agents.get(agentId) ?? { agentId, variant: 'current' }
  }

  #idOf(name: string): string {
    const named = this.list().filter((agent) => agent.name.trim().toLowerCase() === name)
    const [only, ...rivals] = named.some(({ online }) => online) ? named.filter(({ online }) => online) : named
    if (!only) throw new AgentError('not_found', `No LMAO agent has the name or id "${name}". See lmao.discover.`)
    if (rivals.length === 0) return only.agent_id
    const message = `${rivals.length + 1} LMAO agents are called "${name}". Give an agent_id from lmao.discover.`
    throw new AgentError('conflict', message)
  }

  #update(agentId: string, change: Pick<KnownAgent, 'card' | 'presence' | 'variant'>): KnownAgent {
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
