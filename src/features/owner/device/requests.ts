import { randomUUID } from 'node:crypto'
import { hostname } from 'node:os'
import { abortable, isoTime, MINUTE_MS, SECOND_MS } from '../../../base/async/clock.ts'
import { PendingReplies } from '../../../base/async/pending-replies.ts'
import type { Address } from '../../../base/values/address.ts'
import { AgentError } from '../../../base/values/errors.ts'
import type { Json, JsonObject } from '../../../base/values/json.ts'
import type { Reply } from '../../../base/values/reply.ts'
import type { Channel } from '../../../core/channel/channel.ts'
import type { Core } from '../../../core/gate/core.ts'
import {
  describeOutcome,
  FRAMES,
  MAX_RESEMBLED,
  noticesFrame,
  replyFrame,
  updateFrame,
  welcomeFrame,
} from '../frames.ts'
import type { KnownAgents } from './agents.ts'
import type { NoticeLog } from './notice-log.ts'
import { REPEATED, type RequestOptions } from './owner-api.ts'
import { digestOf, NO_FRAME, type Request, RequestLog } from './request-log.ts'

/** The agent refuses a request that reaches it later than this. */
export const REQUEST_LIFETIME_MS = 15 * MINUTE_MS

const LOST: Reply = {
  ok: false,
  code: 'interrupted',
  error: 'The agent has no record of the request, as happens after a restore. It may or may not have taken effect.',
}

type CallOptions = RequestOptions & {
  key?: string
  /** Whether running it twice could do harm, so that a time-out must say how to repeat it under its key. */
  needsKey?: boolean
}
/** A `disposable` answer is to a call that changed nothing, so it is not kept if nobody waits for it. */
type Answer = { reply: Reply; disposable: boolean }
/** `heard` is called at each sign of life from the agent. */
type Waiter = { agent: Address; options: RequestOptions; heard(): void }
type Parts = { core: Core; channel: Channel; agents: KnownAgents; notices: NoticeLog }

/** Calls on agents. Each has a key, the caller's or a new one, and only a call with the same key is a repeat. */
export class Requests {
  readonly #parts: Parts
  readonly #pending = new PendingReplies<string, Reply, Waiter>()
  readonly #log: RequestLog

  constructor(parts: Parts) {
    this.#parts = parts
    const { core, channel, agents, notices } = parts
    this.#log = new RequestLog(core)

    channel.settled.on(({ id, kind, outcome }) => kind === FRAMES.call && this.#log.settle(id, outcome))
    channel.handle(FRAMES.reply, replyFrame, ({ from, body: { id, reply, fleeting } }) =>
      this.#answered(from.address, id, { reply, disposable: fleeting }),
    )
    channel.handle(FRAMES.update, updateFrame, ({ from, body: { id, progress, chunks } }) => {
      for (const waiter of this.#pending.detailsOf(id)) {
        if (waiter.agent !== from.address) continue
        waiter.heard()
        if (progress) waiter.options.onProgress?.(progress)
        for (const chunk of chunks) waiter.options.onChunk?.(chunk)
      }
    })
    channel.handle(FRAMES.welcome, welcomeFrame, ({ from, body }) => {
      agents.rename(from.address, body.name)
      // Frames keep their order, so an answer that has not come before this never will.
      if (body.not_running && this.#log.find(body.not_running)?.reply === null) {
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

  async call(agent: Address, skill: string, params: Json, options: CallOptions = {}): Promise<Reply> {
    const { channel, agents } = this.#parts
    channel.assertStarted()
    if (agents.add(agent)) this.greet(agent)
    const id = this.#log.idFor(agent, options.key)
    const digest = digestOf(agent, skill, params)
    const earlier = this.#log.find(id)
    if (!earlier) {
      this.#send({ id, agent, skill, digest, resembles: this.#resembled(digest, options.key) }, params)
      return this.#wait(agent, id, options)
    }
    if (earlier.digest !== digest) {
      throw new AgentError('conflict', `That key was used for another request (${earlier.skill}). Give a new key.`)
    }
    options.onProgress?.({ stage: REPEATED })
    if (earlier.reply !== null) {
      this.#log.remove(id)
      return earlier.reply
    }
    if (earlier.frame === NO_FRAME) this.#send(earlier, params)
    else this.greet(agent, id)
    return this.#wait(agent, id, options)
  }

  /** Sends a frame that is answered like a call, and is dropped if it cannot be delivered at once. */
  async exchange(agent: Address, kind: string, body: JsonObject, options: RequestOptions): Promise<Reply> {
    const { core, channel } = this.#parts
    const id = randomUUID()
    channel.send(agent, kind, { ...body, id }, { expiresAtMs: core.clock.now() + MINUTE_MS })
    return this.#wait(agent, id, options)
  }

  /**
   * The earlier requests with the same terms that nobody waits for. The agent refuses the new one if it could pay
   * twice. A key says that it is meant, and that the caller is done with the answers that have come.
   */
  #resembled(digest: string, key: string | undefined): string[] {
    const unseen = this.#log.withDigest(digest).filter(({ id }) => this.#pending.detailsOf(id).length === 0)
    if (key === undefined) return unseen.slice(0, MAX_RESEMBLED).map(({ id }) => id)
    for (const { id, reply } of unseen) if (reply !== null) this.#log.remove(id)
    return []
  }

  #send(request: Pick<Request, 'id' | 'agent' | 'skill' | 'digest' | 'resembles'>, params: Json): void {
    const { core, channel } = this.#parts
    const { id, agent, skill, digest, resembles } = request
    const deadline = core.clock.now() + REQUEST_LIFETIME_MS
    // Long after the agent would refuse it, it must not hold up later calls.
    const expiresAtMs = deadline + REQUEST_LIFETIME_MS
    const body = { id, skill, params, deadline_ms: deadline, resembles: resembles.length > 0 ? resembles : undefined }
    const frame = channel.send(agent, FRAMES.call, body, { expiresAtMs })
    this.#log.add({ id, agent, skill, digest, resembles, frame, deadline })
  }

  /** When the agent has been quiet for a while it is asked for a sign of life, and the wait ends if none comes. */
  async #wait(agent: Address, id: string, options: CallOptions): Promise<Reply> {
    const { background, timings } = this.#parts.core
    const timeoutMs = options.timeoutMs ?? timings.ownerSilenceMs
    let graceMs = (2 * timeoutMs) / 3
    const giveUp = background.timer('owner time-out', () =>
      this.#pending.fail(id, this.#silence(id, timeoutMs, options)),
    )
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

  #answered(agent: Address, id: string, { reply, disposable }: Answer): void {
    const { core, notices } = this.#parts
    const isAwaited = this.#pending.detailsOf(id)[0]?.agent === agent && this.#pending.answer(id, reply)
    const request = this.#log.find(id)
    if (request?.agent !== agent) return
    if (isAwaited || disposable) {
      this.#log.remove(id)
      return
    }
    this.#log.keepReply(id, reply)
    const text = `Your earlier ${request.skill} ${describeOutcome(reply)}`
    notices.add({ agent, kind: 'late_answer', text, at: isoTime(core.clock.now()) })
  }

  #silence(id: string, timeoutMs: number, { key = id, needsKey }: CallOptions): AgentError {
    const { clock, network } = this.#parts.core
    const row = this.#log.find(id)
    const silence = `The agent gave no answer for ${Math.round(timeoutMs / SECOND_MS)} s. Check that it runs on the ${network} network, and that this device is not revoked.`
    if (!row) return new AgentError('timeout', silence)
    const minutesLeft = Math.ceil((row.deadline - clock.now()) / MINUTE_MS)
    const fate = row.delivered
      ? 'The request reached it, and goes on when it is back.'
      : minutesLeft > 0
        ? `The request is still queued, and runs if the agent gets it within ${minutesLeft} minutes.`
        : 'The request is too old to start now.'
    const advice = needsKey
      ? `To learn its outcome, repeat it with its key: \`--key ${key}\`. It will not run twice.`
      : 'Repeating it is safe.'
    return new AgentError('timeout', `${silence} ${fate} ${advice}`)
  }
}
