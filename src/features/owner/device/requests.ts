import { createHash, randomUUID } from 'node:crypto'
import { hostname } from 'node:os'
import canonicalize from 'canonicalize'
import * as z from 'zod'
import { abortable, DAY_MS, isoTime, MINUTE_MS, SECOND_MS } from '../../../base/async/clock.ts'
import { PendingReplies } from '../../../base/async/pending-replies.ts'
import { flagColumn, jsonColumn, storedAddress } from '../../../base/store/rows.ts'
import type { Address } from '../../../base/values/address.ts'
import { AgentError } from '../../../base/values/errors.ts'
import type { Json, JsonObject } from '../../../base/values/json.ts'
import type { Reply } from '../../../base/values/reply.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import type { Core } from '../../../core/gate/core.ts'
import { FRAMES, noticesFrame, receivedReplySchema, replyFrame, updateFrame, welcomeFrame } from '../frames.ts'
import type { KnownAgents } from './agents.ts'
import type { NoticeLog } from './notice-log.ts'
import { REPEATED, type RequestOptions } from './owner-api.ts'

/** The agent refuses a request that reaches it later than this. */
export const REQUEST_LIFETIME_MS = 15 * MINUTE_MS

/** The `frame` column holds the id of the frame that carries the request, or this once the channel has given it up. */
const NO_FRAME = ''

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

const requestRow = z.object({
  id: z.string(),
  agent: storedAddress,
  skill: z.string(),
  frame: z.string(),
  delivered: flagColumn,
  deadline: z.number(),
  /** An answer that came when nobody was waiting. */
  reply: jsonColumn(receivedReplySchema).nullable(),
})
type Row = z.infer<typeof requestRow>
/** A `disposable` answer is to a call that changed nothing, so it is not kept for a repeat of the call. */
type Answer = { reply: Reply; disposable: boolean }
/** `heard` is called at each sign of life from the agent. */
type Waiter = { agent: Address; options: RequestOptions; heard(): void }
type Parts = { core: Core; channel: Channel; agents: KnownAgents; notices: NoticeLog }

/** Calls on agents. One whose answer nobody saw is joined, not sent again, when it is repeated. */
export class Requests {
  readonly #parts: Parts
  readonly #pending = new PendingReplies<string, Answer, Waiter>()

  constructor(parts: Parts) {
    this.#parts = parts
    const { core, channel, agents, notices } = parts
    const { store, retention } = core
    store.migrate('owner requests', MIGRATIONS)
    retention.keep(0, 'DELETE FROM owner_requests WHERE keep_until < ?')

    channel.settled.on(({ id, kind, outcome }) => {
      if (kind !== FRAMES.call) return
      if (outcome === 'delivered') store.run('UPDATE owner_requests SET delivered = 1 WHERE frame = ?', id)
      // It may have arrived all the same, so its id must stay.
      else store.run('UPDATE owner_requests SET frame = ? WHERE frame = ?', NO_FRAME, id)
    })
    channel.handle(FRAMES.reply, replyFrame, ({ from, body: { id, reply, fleeting } }) =>
      this.#answered(from.address, id, { reply, disposable: fleeting }),
    )
    channel.handle(FRAMES.update, updateFrame, ({ from, body: { id, progress, chunks } }) => {
      const waiter = this.#waiterFor(id)
      if (waiter?.agent !== from.address) return
      waiter.heard()
      if (progress) waiter.options.onProgress?.(progress)
      for (const chunk of chunks) waiter.options.onChunk?.(chunk)
    })
    channel.handle(FRAMES.welcome, welcomeFrame, ({ from, body }) => {
      agents.rename(from.address, body.name)
      // Frames keep their order, so an answer that has not come before this never will.
      if (body.not_running && this.#row(body.not_running)?.reply === null) {
        this.#answered(from.address, body.not_running, { reply: LOST, disposable: false })
      }
      const waiters = this.#pending.keys().flatMap((id) => this.#pending.detailsOf(id))
      for (const waiter of waiters) if (waiter.agent === from.address) waiter.heard()
    })
    channel.handle(FRAMES.notices, noticesFrame, ({ from, body }) => {
      if (agents.has(from.address)) for (const notice of body) notices.add({ ...notice, agent: from.address })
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
      const keep_until = clock.now() + 7 * DAY_MS
      store.insert('owner_requests', { id, agent, skill, digest, frame, delivered: 0, deadline, keep_until }, 'replace')
    }
    const sql = 'SELECT * FROM owner_requests WHERE digest = ? AND (reply IS NULL OR keep_until >= ?)'
    const earlier = store.rows(requestRow, sql, digest, clock.now()).find(({ id }) => !this.#waiterFor(id))
    if (earlier) {
      if (earlier.reply === null && earlier.frame === NO_FRAME) send(earlier.id)
      const { reply, disposable } = await this.#join(earlier, options)
      if (!disposable) {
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
    return { reply, disposable: false }
  }

  /** When the agent has been quiet for a while it is asked for a sign of life, and the wait ends if none comes. */
  async #wait(agent: Address, id: string, options: RequestOptions): Promise<Answer> {
    const { background, timings } = this.#parts.core
    const timeoutMs = options.timeoutMs ?? timings.ownerSilenceMs
    let graceMs = (2 * timeoutMs) / 3
    const giveUp = background.timer('owner time-out', () => this.#pending.fail(id, this.#silence(id, timeoutMs)))
    const probe = background.timer('owner probe', () => {
      this.greet(agent, id)
      giveUp.set(graceMs)
    })
    probe.set(timeoutMs / 3)
    const heard = (): void => {
      giveUp.clear()
      graceMs = timeoutMs
      probe.set(timings.ownerProbeMs)
    }
    const answer = this.#pending.wait(id, options.signal, { agent, options, heard })
    try {
      return await abortable(answer, background.signal, () => this.#pending.fail(id, background.signal.reason))
    } finally {
      probe.clear()
      giveUp.clear()
    }
  }

  /** A request has at most one waiter: a second caller with the same call makes a request of its own. */
  #waiterFor(id: string): Waiter | undefined {
    return this.#pending.detailsOf(id)[0]
  }

  #row(id: string): Row | undefined {
    return this.#parts.core.store.row(requestRow, 'SELECT * FROM owner_requests WHERE id = ?', id)
  }

  #answered(agent: Address, id: string, answer: Answer): void {
    const { core, notices } = this.#parts
    const waiter = this.#waiterFor(id)
    if (waiter?.agent === agent) this.#pending.answer(id, answer)
    const row = this.#row(id)
    if (row?.agent !== agent) return
    if (waiter || answer.disposable) {
      core.store.run('DELETE FROM owner_requests WHERE id = ?', id)
      return
    }
    const { reply } = answer
    const now = core.clock.now()
    const sql = 'UPDATE owner_requests SET reply = ?, keep_until = ? WHERE id = ?'
    core.store.run(sql, JSON.stringify(reply), now + REQUEST_LIFETIME_MS, id)
    const outcome = reply.ok ? `has finished: ${JSON.stringify(reply.result).slice(0, 500)}` : `failed: ${reply.error}`
    notices.add({ agent, kind: 'late_answer', text: `Your earlier ${row.skill} ${outcome}`, at: isoTime(now) })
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
