import { createHash, randomUUID } from 'node:crypto'
import { hostname } from 'node:os'
import canonicalize from 'canonicalize'
import { abortable, type Cancel, DAY_MS, HOUR_MS, isoTime, MINUTE_MS, SECOND_MS } from '../../../base/async/clock.ts'
import type { Address } from '../../../base/values/address.ts'
import { AgentError } from '../../../base/values/errors.ts'
import type { Json, JsonObject } from '../../../base/values/json.ts'
import type { Reply } from '../../../base/values/reply.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { CallOptions } from '../../../core/gate/skill.ts'
import { FRAMES, noticesFrame, replyFrame, updateFrame, welcomeFrame } from '../frames.ts'
import type { KnownAgents } from './agents.ts'
import type { Inbox } from './inbox.ts'
import { REPEATED } from './owner-api.ts'

export type RequestOptions = Pick<CallOptions, 'signal' | 'onProgress' | 'onChunk'> & {
  /** How long the agent may give no sign of life. A call that it is working on may take any time. */
  timeoutMs?: number
}

export const DEFAULT_TIMEOUT_MS = { local: 15 * SECOND_MS, logos: 30 * SECOND_MS }
/** The agent refuses a request that reaches it later than this. */
export const REQUEST_LIFETIME_MS = 15 * MINUTE_MS
/** Asking for signs of life spends the network's message budget. */
const PROBE_INTERVAL_MS = { local: 5 * SECOND_MS, logos: MINUTE_MS }

/** In place of the id of a frame that the channel no longer tries to deliver. */
const GIVEN_UP = ''

const LOST: Reply = {
  ok: false,
  code: 'interrupted',
  error: 'The agent has no record of the request, as happens after a restore. It may or may not have taken effect.',
}

const MIGRATIONS = [
  `CREATE TABLE owner_requests (
     id TEXT PRIMARY KEY, agent TEXT NOT NULL, skill TEXT NOT NULL, digest TEXT NOT NULL, frame TEXT NOT NULL,
     delivered INTEGER NOT NULL, deadline INTEGER NOT NULL, reply TEXT, keep_until INTEGER NOT NULL
   ) STRICT;
   CREATE INDEX owner_requests_by_digest ON owner_requests (digest);
   CREATE INDEX owner_requests_by_frame ON owner_requests (frame)`,
]

type Row = {
  id: string
  agent: Address
  skill: string
  frame: string
  delivered: number
  deadline: number
  reply: string | null
}
type Answer = { reply: Reply; fleeting: boolean }
type Waiter = { agent: Address; options: RequestOptions; resolve(answer: Answer): void; heard(): void }
type Parts = { core: Core; channel: Channel; agents: KnownAgents; inbox: Inbox }

/** Calls on agents. One whose answer nobody saw is joined, not sent again, when it is repeated. */
export class Requests {
  readonly #parts: Parts
  readonly #waiters = new Map<string, Waiter>()

  constructor(parts: Parts) {
    this.#parts = parts
    const { core, channel, agents, inbox } = parts
    const { store, retention, background } = core
    store.migrate('owner requests', MIGRATIONS)
    const forget = (): unknown => store.run('DELETE FROM owner_requests WHERE keep_until < ?', retention.now())
    background.every('request retention', HOUR_MS, forget, MINUTE_MS)

    channel.settled.on(({ id, kind, outcome }) => {
      if (kind !== FRAMES.call) return
      if (outcome === 'delivered') store.run('UPDATE owner_requests SET delivered = 1 WHERE frame = ?', id)
      // It may have arrived all the same, so its id must stay.
      else store.run('UPDATE owner_requests SET frame = ? WHERE frame = ?', GIVEN_UP, id)
    })
    channel.handle(FRAMES.reply, replyFrame, ({ from, body }) => this.#answered(from.address, body.id, body))
    channel.handle(FRAMES.update, updateFrame, ({ from, body: { id, progress, chunks } }) => {
      const waiter = this.#waiters.get(id)
      if (waiter?.agent !== from.address) return
      waiter.heard()
      if (progress) waiter.options.onProgress?.(progress)
      for (const chunk of chunks) waiter.options.onChunk?.(chunk)
    })
    channel.handle(FRAMES.welcome, welcomeFrame, ({ from, body }) => {
      agents.rename(from.address, body.name)
      // Frames keep their order, so an answer that has not come before this never will.
      if (body.not_running && this.#row(body.not_running)?.reply === null) {
        this.#answered(from.address, body.not_running, { reply: LOST, fleeting: false })
      }
      for (const waiter of this.#waiters.values()) if (waiter.agent === from.address) waiter.heard()
    })
    channel.handle(FRAMES.notices, noticesFrame, ({ from, body }) => {
      if (agents.has(from.address)) for (const notice of body) inbox.add({ ...notice, agent: from.address })
    })
  }

  /** Names this device to the agent, which answers with its own name and resends what is outstanding. */
  greet(agent: Address, waiting_for?: string): void {
    const { core, channel } = this.#parts
    const expiresAtMs = core.clock.now() + MINUTE_MS
    channel.send(agent, FRAMES.hello, { name: hostname().slice(0, 80), waiting_for }, { expiresAtMs })
    channel.nudge(agent)
  }

  async call(agent: Address, skill: string, params: Json, options: RequestOptions = {}): Promise<Reply> {
    const { core, channel, agents } = this.#parts
    const { store, clock } = core
    channel.assertStarted()
    if (agents.add(agent)) this.greet(agent)
    const digest = createHash('sha256')
      .update(canonicalize([agent, skill.trim().toLowerCase(), params]) ?? '')
      .digest('hex')
    const send = (id: string): void => {
      const deadline = clock.now() + REQUEST_LIFETIME_MS
      // Long after the agent would refuse it, it must not hold up later calls.
      const expiresAtMs = deadline + REQUEST_LIFETIME_MS
      const frame = channel.send(agent, FRAMES.call, { id, skill, params, deadline_ms: deadline }, { expiresAtMs })
      const row = [id, agent, skill, digest, frame, deadline, clock.now() + 7 * DAY_MS]
      store.run('INSERT OR REPLACE INTO owner_requests VALUES (?, ?, ?, ?, ?, 0, ?, NULL, ?)', ...row)
    }
    const sql = 'SELECT * FROM owner_requests WHERE digest = ? AND (reply IS NULL OR keep_until >= ?)'
    const earlier = store.all<Row>(sql, digest, clock.now()).find(({ id }) => !this.#waiters.has(id))
    if (earlier) {
      if (earlier.reply === null && earlier.frame === GIVEN_UP) send(earlier.id)
      const { reply, fleeting } = await this.#join(earlier, options)
      if (!fleeting) {
        options.onProgress?.({ stage: REPEATED })
        return reply
      }
    }
    const id = randomUUID()
    send(id)
    return (await this.#wait(agent, id, options)).reply
  }

  /** Sends a frame that is answered like a call, and is dropped if it cannot be delivered at once. */
  async exchange(agent: Address, kind: string, body: JsonObject, options: RequestOptions): Promise<Reply> {
    const { core, channel } = this.#parts
    const id = randomUUID()
    channel.send(agent, kind, { ...body, id }, { expiresAtMs: core.clock.now() + MINUTE_MS })
    return (await this.#wait(agent, id, options)).reply
  }

  async #join({ id, agent, reply }: Row, options: RequestOptions): Promise<Answer> {
    if (reply === null) {
      this.greet(agent, id)
      return this.#wait(agent, id, options)
    }
    this.#parts.core.store.run('DELETE FROM owner_requests WHERE id = ?', id)
    return { reply: JSON.parse(reply) as Reply, fleeting: false }
  }

  async #wait(agent: Address, id: string, options: RequestOptions): Promise<Answer> {
    const { background, network } = this.#parts.core
    const timeoutMs = options.timeoutMs ?? DEFAULT_TIMEOUT_MS[network]
    const { promise, resolve, reject } = Promise.withResolvers<Answer>()
    let cancel: Cancel | undefined
    const probeAfter = (quietMs: number, graceMs: number): void => {
      cancel?.()
      cancel = background.after('owner probe', quietMs, () => {
        this.greet(agent, id)
        cancel = background.after('owner time-out', graceMs, () => reject(this.#silence(id, timeoutMs)))
      })
    }
    probeAfter(timeoutMs / 3, (2 * timeoutMs) / 3)
    this.#waiters.set(id, { agent, options, resolve, heard: () => probeAfter(PROBE_INTERVAL_MS[network], timeoutMs) })
    try {
      return await abortable(abortable(promise, options.signal), background.signal)
    } finally {
      cancel?.()
      this.#waiters.delete(id)
    }
  }

  #row(id: string): Row | undefined {
    return this.#parts.core.store.get<Row>('SELECT * FROM owner_requests WHERE id = ?', id)
  }

  #answered(agent: Address, id: string, answer: Answer): void {
    const { core, inbox } = this.#parts
    const waiter = this.#waiters.get(id)
    if (waiter?.agent === agent) waiter.resolve(answer)
    const row = this.#row(id)
    if (row?.agent !== agent) return
    if (waiter || answer.fleeting) {
      core.store.run('DELETE FROM owner_requests WHERE id = ?', id)
      return
    }
    const { reply } = answer
    const now = core.clock.now()
    const sql = 'UPDATE owner_requests SET reply = ?, keep_until = ? WHERE id = ?'
    core.store.run(sql, JSON.stringify(reply), now + REQUEST_LIFETIME_MS, id)
    const outcome = reply.ok ? `has finished: ${JSON.stringify(reply.result).slice(0, 500)}` : `failed: ${reply.error}`
    inbox.add({ agent, kind: 'late_answer', text: `Your earlier ${row.skill} ${outcome}`, at: isoTime(now) })
  }

  #silence(id: string, timeoutMs: number): AgentError {
    const { clock, network } = this.#parts.core
    const row = this.#row(id)
    const silence = `The agent gave no answer for ${Math.round(timeoutMs / SECOND_MS)} s. Check that it runs on the ${network} network, and that this device is not revoked.`
    if (!row) return new AgentError('timeout', silence)
    const minutesLeft = Math.ceil((row.deadline - clock.now()) / MINUTE_MS)
    const fate = row.delivered
      ? 'The request reached it, and goes on when it is back.'
      : minutesLeft > 0
        ? `The request is still queued, and runs if the agent gets it within ${minutesLeft} minutes.`
        : 'The request is too old to start now.'
    return new AgentError('timeout', `${silence} ${fate} Repeating it is safe: it will not run twice.`)
  }
}
