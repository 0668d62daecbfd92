import { Agent, request as httpRequest } from 'node:http'
import { Agent as SecureAgent } from 'node:https'
import { text } from 'node:stream/consumers'
import * as z from 'zod'
import { DAY_MS, HOUR_MS } from '../../../base/async/clock.ts'
import { AgentError, hasCode, messageOf } from '../../../base/values/errors.ts'
import { oneLine } from '../../../base/values/text.ts'

export type RelayedMessage = { topic: string; payload: Buffer; timeMs: number }
export type Health = { ready: boolean; rateLimited: boolean }
/** A place in the history: the start of a range, and the query parameters that continue within it. */
export type HistoryPosition = { fromMs: number; cursor?: Record<string, string> }
export type HistoryPage = { messages: RelayedMessage[]; next: HistoryPosition | undefined }

type Answer = { status: number; body: string }

/** The most topics that one Store query may name. */
export const TOPICS_PER_QUERY = 10

const TIMEOUT_MS = 10_000
const MAX_SOCKETS = 8
const PAGE_SIZE = '100'
const NANOSECONDS_PER_MS = 1_000_000
/** Logos Delivery refuses a range of over 24 hours. It closes an open one by its own clock, which may be ahead. */
const LONGEST_RANGE_MS = 23 * HOUR_MS
/** Nodes keep a few days, and a sender repeats what was missed for this long. */
const LONGEST_LOOK_BACK_MS = 7 * DAY_MS

const messageSchema = z
  .object({ payload: z.string().nullish(), contentTopic: z.string(), timestamp: z.coerce.number().optional() })
  .transform(
    ({ payload, contentTopic, timestamp }): RelayedMessage => ({
      topic: contentTopic,
      payload: Buffer.from(payload ?? '', 'base64'),
      timeMs: (timestamp ?? 0) / NANOSECONDS_PER_MS,
    }),
  )

/** go-waku writes an empty list as `null`. */
const messagesSchema = z
  .array(messageSchema)
  .nullable()
  .transform((messages) => messages ?? [])

const storeV3Schema = z.object({
  statusCode: z.literal(200),
  messages: z.array(z.object({ message: messageSchema })).default([]),
  paginationCursor: z.string().nullish(),
})

const storeV1Schema = z.object({
  messages: messagesSchema,
  cursor: z.object({ senderTime: z.string(), storeTime: z.string(), digest: z.string() }).optional(),
})

/** Logos Delivery reports with an object, go-waku with one sentence. */
const healthSchema = z.union([
  z.object({ nodeHealth: z.string(), protocolsHealth: z.array(z.record(z.string(), z.unknown())).default([]) }),
  z.string(),
])

/** The REST API of a standalone node, as Logos Delivery (nwaku) and go-waku each serve it. */
export class RestNode {
  /** Without credentials, so it may be shown. */
  readonly name: string
  readonly #url: URL
  readonly #agent: Agent
  #isGoWaku = false
  /** Tells a connection that `close` ended from one that the node did. */
  #closings = 0

  constructor(url: string) {
    const parsed = URL.parse(url.trim())
    if (!parsed || !['http:', 'https:'].includes(parsed.protocol)) {
      throw new AgentError('invalid_argument', 'The messaging URL must look like http://127.0.0.1:8645.')
    }
    this.#url = parsed
    this.name = parsed.origin
    this.#agent = new (parsed.protocol === 'https:' ? SecureAgent : Agent)({ keepAlive: true, maxSockets: MAX_SOCKETS })
  }

  /** Also learns which kind of node this is. */
  async health(): Promise<Health> {
    const answer = await this.#request('GET', '/health')
    const report = this.#parse(healthSchema, answer)
    this.#isGoWaku = typeof report === 'string'
    // go-waku checks only its rate limiter, and answers 501 when it has none.
    if (typeof report === 'string') return { ready: answer.status !== 500, rateLimited: answer.status !== 501 }
    const limiter = report.protocolsHealth.flatMap(Object.entries).find(([protocol]) => /^rln/i.test(protocol))
    return { ready: report.nodeHealth === 'READY', rateLimited: limiter !== undefined && limiter[1] !== 'NOT_MOUNTED' }
  }

  /** Takes what the node has cached for the topic, or `undefined` if it is not subscribed. */
  async take(topic: string): Promise<RelayedMessage[] | undefined> {
    const answer = await this.#request('GET', `/relay/v1/auto/messages/${encodeURIComponent(topic)}`)
    return answer.status === 404 ? undefined : this.#parse(messagesSchema, this.#accepted(answer))
  }

  /** Whether the node took the topic. One a request: go-waku can read back only a subscription to a single topic. */
  async subscribe(topic: string): Promise<boolean> {
    const { status } = await this.#request('POST', '/relay/v1/auto/subscriptions', JSON.stringify([topic]))
    return status === 200
  }

  /**
   * go-waku stops relaying once an unread subscription is full, so it must be told. Logos Delivery evicts instead,
   * and unsubscribing there could take the whole shard from the node's other users.
   */
  async release(topic: string): Promise<void> {
    if (this.#isGoWaku) await this.#request('DELETE', '/relay/v1/auto/subscriptions', JSON.stringify([topic]))
  }

  /** Publishes on the topic's own shard, or else on `pubsubTopic`. */
  async publish(topic: string, payload: Uint8Array, timeMicros: number, pubsubTopic?: string): Promise<void> {
    const path = pubsubTopic ? `/relay/v1/messages/${encodeURIComponent(pubsubTopic)}` : '/relay/v1/auto/messages'
    const encoded = Buffer.from(payload).toString('base64')
    // Written out, as a count of nanoseconds is too large for a JavaScript number.
    const body = `{"payload":"${encoded}","contentTopic":${JSON.stringify(topic)},"timestamp":${timeMicros}000}`
    this.#accepted(await this.#request('POST', path, body))
  }

  /** One page from Store, oldest first. No topics means all of them. `nowMs` is the same for all pages of a reading. */
  async history(topics: string[], position: HistoryPosition, nowMs: number): Promise<HistoryPage> {
    const fromMs = Math.max(position.fromMs, nowMs - LONGEST_LOOK_BACK_MS)
    const toMs = fromMs + LONGEST_RANGE_MS
    const query = new URLSearchParams({ startTime: nanoseconds(fromMs), ascending: 'true', pageSize: PAGE_SIZE })
    if (topics.length > 0) query.set('contentTopics', topics.join(','))
    if (toMs < nowMs) query.set('endTime', nanoseconds(toMs))
    for (const [name, value] of Object.entries(position.cursor ?? {})) query.set(name, value)
    const { messages, cursor } = await this.#page(query)
    if (cursor) return { messages, next: { fromMs, cursor } }
    return { messages, next: toMs < nowMs ? { fromMs: toMs } : undefined }
  }

  async #page(query: URLSearchParams): Promise<Pick<HistoryPage, 'messages'> & Pick<HistoryPosition, 'cursor'>> {
    if (!this.#isGoWaku) {
      const answer = await this.#request('GET', `/store/v3/messages?${query}&includeData=true`)
      const { messages, paginationCursor } = this.#parse(storeV3Schema, this.#accepted(answer))
      return {
        messages: messages.map(({ message }) => message),
        cursor: paginationCursor ? { cursor: paginationCursor } : undefined,
      }
    }
    // go-waku serves its own archive only through version 1, and wants back URL-safe what it gave as standard base64.
    const page = this.#parse(storeV1Schema, this.#accepted(await this.#request('GET', `/store/v1/messages?${query}`)))
    const cursor = page.cursor && {
      ...page.cursor,
      digest: page.cursor.digest.replaceAll('+', '-').replaceAll('/', '_'),
    }
    return { messages: page.messages, cursor }
  }

  /** Ends every connection, and fails the requests on them. */
  close(): void {
    this.#closings++
    this.#agent.destroy()
  }

  #request(method: string, path: string, body = ''): Promise<Answer> {
    const closings = this.#closings
    const options = {
      method,
      path: this.#url.pathname.replace(/\/+$/, '') + path,
      agent: this.#agent,
      timeout: TIMEOUT_MS,
      headers: body ? { 'content-type': 'application/json', 'content-length': Buffer.byteLength(body) } : {},
    }
    return new Promise<Answer>((resolve, reject) => {
      const fail = (cause: unknown): void => {
        const message = `The messaging node at ${this.name} does not answer (${messageOf(cause)}). Start it with its REST API on, or correct the messaging URL.`
        reject(new AgentError('unavailable', message, { cause }))
      }
      const request = httpRequest(this.#url, options, (response) => {
        text(response).then((received) => resolve({ status: response.statusCode ?? 0, body: received }), fail)
      })
      request.on('timeout', () => request.destroy(new Error(`silent for ${TIMEOUT_MS / 1000} s`)))
      request.on('error', (error) => {
        // The node closed a kept connection just as it was used again. No request of ours does harm twice.
        const wasClosed = request.reusedSocket && hasCode(error, 'ECONNRESET', 'EPIPE') && closings === this.#closings
        if (wasClosed) resolve(this.#request(method, path, body))
        else fail(error)
      })
      request.end(body)
    })
  }

  #accepted(answer: Answer): Answer {
    if (answer.status === 200) return answer
    throw new AgentError('unavailable', `The messaging node at ${this.name} refused a request: ${quote(answer)}`)
  }

  #parse<Output>(schema: z.ZodType<Output>, answer: Answer): Output {
    try {
      return schema.parse(JSON.parse(answer.body))
    } catch (cause) {
      const message = `${this.name} did not answer as a working messaging node does. Check the node and the messaging URL. It said: ${quote(answer)}`
      throw new AgentError('unavailable', message, { cause })
    }
  }
}

function nanoseconds(timeMs: number): string {
  return String(BigInt(Math.floor(timeMs)) * BigInt(NANOSECONDS_PER_MS))
}

function quote({ status, body }: Answer): string {
  return `${status} ${oneLine(body.slice(0, 200).trim())}`
}
