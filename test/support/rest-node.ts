import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import { text } from 'node:stream/consumers'
import { onTestFinished } from 'vitest'

type Message = { payload: string; contentTopic: string; timestamp: bigint; pubsubTopic?: string }
type Answer = [status: number, body: unknown]

export type Flavour = 'delivery' | 'go-waku'
export const FLAVOURS: Flavour[] = ['delivery', 'go-waku']
export const NAMED_PUBSUB_TOPIC = '/waku/2/default-waku/proto'

const SHARDED_TOPIC = /^(\/0)?(\/[^/]+){4}$/
const MAX_MESSAGE_BYTES = 153_600
const DAY_NANOSECONDS = 86_400_000_000_000n
const SKEW_NANOSECONDS = 20_000_000_000n

/**
 * A strict stand-in for a standalone node's REST API, on loopback. As `delivery` it follows Logos Delivery's source;
 * as `go-waku` it follows what the real go-waku does. `misuses` lists requests that would harm a real node.
 */
export class StandInNode {
  url = ''
  requests: string[] = []
  misuses: string[] = []
  archive: Message[] = []
  subscriptions = new Set<string>()
  hasStore = true
  hasRln = false
  /** Logos Delivery keeps a message that no peer took, and refuses the request. */
  hasPeers = true
  /** Ends a kept connection at its next request, as a node or a proxy does that has just closed it. */
  dropsKeptConnections = false
  now = () => Date.now()
  readonly #flavour: Flavour
  #cache: Message[] = []
  readonly #used = new WeakSet()
  #server = createServer(async (request, response) => {
    if (this.dropsKeptConnections && this.#used.has(request.socket)) return void request.socket.destroy()
    this.#used.add(request.socket)
    if (this.#flavour === 'delivery') response.setHeader('connection', 'close')
    const url = new URL(request.url ?? '', 'http://node')
    const body = await text(request).catch(() => '')
    this.requests.push(`${request.method} ${decodeURIComponent(url.pathname)}`)
    const [status, answer] = this.#answer(request.method ?? '', url, body)
    const json = JSON.stringify(answer, (_, value) => (typeof value === 'bigint' ? `#${value}#` : value))
    const isPlain = typeof answer === 'string' && url.pathname !== '/health'
    response.writeHead(status).end(isPlain ? answer : json.replace(/"#(\d+)#"/g, '$1'))
  })

  constructor(flavour: Flavour) {
    this.#flavour = flavour
  }

  /** After `stop`, it comes back on the same port with its archive, and without its cache and subscriptions. */
  async start() {
    const port = this.url ? Number(new URL(this.url).port) : 0
    await new Promise<void>((resolve) => this.#server.listen(port, '127.0.0.1', resolve))
    this.url = `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`
  }

  async stop() {
    const closed = new Promise((resolve) => this.#server.close(resolve))
    this.#server.closeAllConnections()
    await closed
    this.forget()
  }

  /** A restart too quick for anyone to see. */
  forget() {
    this.#cache = []
    this.subscriptions.clear()
  }

  /** A message arrives from the network. */
  receive(contentTopic: string, payload: string | Uint8Array, timeMs = this.now()) {
    const timestamp = BigInt(timeMs) * 1_000_000n + BigInt(this.archive.length) * 1000n
    this.#relay({ contentTopic, payload: Buffer.from(payload).toString('base64'), timestamp })
  }

  #relay(message: Message) {
    const offset = message.timestamp - BigInt(this.now()) * 1_000_000n
    if (offset <= SKEW_NANOSECONDS && -offset <= SKEW_NANOSECONDS) this.archive.push(message)
    if (message.pubsubTopic || !this.subscriptions.has(message.contentTopic)) return
    this.#cache.push(message)
    if (this.#flavour === 'delivery' && this.#cache.length > 50) this.#cache.sort(byTime).shift()
  }

  #answer(method: string, { pathname, searchParams }: URL, body: string): Answer {
    const isGo = this.#flavour === 'go-waku'
    const [, route, topic = ''] = /^(.*?)(?:\/(%2F[^/]*))?$/.exec(pathname) ?? []
    switch (`${method} ${route}`) {
      case 'GET /health': {
        if (isGo) return this.hasRln ? [200, 'Node is healthy'] : [501, 'Non RLN healthcheck is not implemented']
        const protocolsHealth = [{ Relay: 'READY' }, { 'Rln Relay': this.hasRln ? 'READY' : 'NOT_MOUNTED' }]
        return [200, { nodeHealth: 'READY', connectionStatus: 'Connected', protocolsHealth }]
      }
      case 'POST /relay/v1/auto/subscriptions':
        return this.#subscribe(JSON.parse(body))
      case 'DELETE /relay/v1/auto/subscriptions':
        if (!isGo) this.misuses.push('unsubscribed, which leaves the whole shard')
        for (const name of JSON.parse(body)) this.subscriptions.delete(name)
        return [200, true]
      case 'GET /relay/v1/auto/messages':
        return this.#take(decodeURIComponent(topic))
      case 'POST /relay/v1/auto/messages':
        return this.#publish(body)
      case 'POST /relay/v1/messages':
        return isGo && decodeURIComponent(topic) === NAMED_PUBSUB_TOPIC
          ? this.#publish(body, NAMED_PUBSUB_TOPIC)
          : [400, 'Failed to publish: Node not subscribed to topic']
      case 'GET /store/v3/messages':
        if (isGo) return [400, { statusCode: 400, statusDesc: 'pubsubTopic and contentTopics are required' }]
        return this.hasStore ? this.#history(searchParams) : [412, 'No suitable service peer & no discovery method']
      case 'GET /store/v1/messages':
        if (!isGo) return [404, 'Not Found']
        return this.hasStore ? this.#history(searchParams) : [500, { error_message: 'not running local store' }]
      default:
        return [404, 'Not Found']
    }
  }

  #subscribe(topics: string[]): Answer {
    const isGo = this.#flavour === 'go-waku'
    if (!topics.every((topic) => SHARDED_TOPIC.test(topic))) return [isGo ? 400 : 500, 'Subscribe failed: bad topic']
    if (isGo && topics.length > 1) this.misuses.push('made a subscription that cannot be read')
    for (const topic of topics) this.subscriptions.add(topic)
    return [200, isGo ? true : 'OK']
  }

  #take(topic: string): Answer {
    if (!this.subscriptions.has(topic)) return [404, topic]
    const taken = this.#cache.filter((message) => message.contentTopic === topic)
    this.#cache = this.#cache.filter((message) => message.contentTopic !== topic)
    // Logos Delivery fills the gaps in its cache from the end, so it keeps no order.
    if (this.#flavour === 'delivery') return [200, taken.reverse()]
    return [200, taken.length > 0 ? taken : null]
  }

  #publish(body: string, pubsubTopic?: string): Answer {
    const { payload, contentTopic } = JSON.parse(body)
    const bytes = Buffer.from(payload, 'base64')
    if (bytes.length === 0 || bytes.toString('base64') !== payload) return [400, 'Invalid payload']
    if (!pubsubTopic && !SHARDED_TOPIC.test(contentTopic)) return [400, 'Failed to publish: invalid content topic']
    if (bytes.length + contentTopic.length > MAX_MESSAGE_BYTES) return [400, 'Failed to publish: message too large']
    const timestamp = BigInt(/"timestamp":(\d+)[,}]/.exec(body)?.[1] ?? 0)
    this.#relay({ payload, contentTopic, timestamp, pubsubTopic })
    return this.hasPeers ? [200, 'OK'] : [400, 'Failed to publish: publish failed in relay: NoPeersToPublish']
  }

  #history(query: URLSearchParams): Answer {
    const topics = query.get('contentTopics')?.split(',') ?? []
    if (topics.length > 10) return [400, 'too many content topics']
    const digest = query.get('digest')
    if (digest && /[+/]/.test(digest)) return [400, { error_message: 'illegal base64 data' }]
    const start = BigInt(query.get('startTime') ?? 0)
    const end = query.has('endTime') ? BigInt(query.get('endTime')) : undefined
    const range = (end ?? BigInt(this.now()) * 1_000_000n) - start
    if (this.#flavour === 'delivery' && range > DAY_NANOSECONDS) return [400, 'time range exceeds 24h']
    const found = this.archive
      .filter(({ timestamp }) => end === undefined || timestamp <= end)
      .filter((m) => (topics.length === 0 || topics.includes(m.contentTopic)) && m.timestamp >= start)
      .sort(byTime)
    const cursor = query.get('cursor') ?? query.get('storeTime')
    const from = cursor ? found.indexOf(this.archive[Number(cursor)] as Message) + 1 : 0
    const to = from + Math.min(Number(query.get('pageSize') ?? 20), 100)
    const page = found.slice(from, to)
    const next = to < found.length ? String(this.archive.indexOf(found[to - 1] as Message)) : undefined
    if (this.#flavour === 'go-waku') {
      const position = next && { pubsubTopic: '', senderTime: '0', storeTime: next, digest: 'ab+/' }
      return [200, { messages: page.length > 0 ? page : null, cursor: position }]
    }
    const withData = query.get('includeData') === 'true'
    const messages = page.map((message) => ({ messageHash: '0x00', message: withData ? message : undefined }))
    return [200, { requestId: '', statusCode: 200, statusDesc: 'OK', messages, paginationCursor: next }]
  }
}

const byTime = (a: Message, b: Message) => Number(a.timestamp - b.timestamp)

/** A stand-in that stops when the test ends. */
export async function startStandInNode(flavour: Flavour = 'delivery') {
  const node = new StandInNode(flavour)
  await node.start()
  onTestFinished(() => node.stop())
  return node
}
