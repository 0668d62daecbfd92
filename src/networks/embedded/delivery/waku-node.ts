import '../../../base/async/polyfills.ts'
import { createHash } from 'node:crypto'
import { noise } from '@chainsafe/libp2p-noise'
import { yamux } from '@chainsafe/libp2p-yamux'
import { type GossipSub, gossipsub, StrictNoSign } from '@libp2p/gossipsub'
import { identify } from '@libp2p/identify'
import { tcp } from '@libp2p/tcp'
import { multiaddr } from '@multiformats/multiaddr'
import { createLibp2p, type Libp2p, type Libp2pOptions } from 'libp2p'
import { MAX_MESSAGE_BYTES, pubsubTopic } from '../../logos/messaging/topics.ts'
import { CLUSTER, directTopic, SHARD_COUNT } from './message.ts'

const WAKU_RELAY = '/vac/waku/relay/2.0.0'
const DIAL_TIMEOUT_MS = 10_000
const MAX_CONNECTIONS = 1000
/** What one peer may have on its way here. It is read in one go, while every other peer waits. */
const WINDOW_BYTES = 256 * 1024

/** The fields that turn gossipsub into Waku Relay, which its public type leaves out. */
type Router = GossipSub & { protocols: string[]; direct: Set<string>; streamsOutbound: Map<string, unknown> }

type Internals = { components: { addressManager: { _updatePeerStoreAddresses: { stop(): void } } } }

/** The TCP transport writes each piece of a frame apart, which takes up to four packets and wakes the peer for each. */
const wholeWrites: ReturnType<NonNullable<Libp2pOptions['connectionProtector']>> = {
  async protect(connection) {
    const send = connection.send.bind(connection)
    return Object.assign(connection, { send: (pieces: Parameters<typeof send>[0]) => send(pieces.subarray()) })
  },
}

interface NodeEvents {
  /** Whether the peer is on this machine. Those get every message at once, with no mesh to wait for. */
  isNeighbour(peerId: string): boolean
  received(data: Uint8Array): void
  disconnected(peerId: string): void
}

/** A libp2p node that speaks Waku Relay. It discovers nobody, and dials only what it is told to. */
export class WakuNode {
  readonly peerId: string
  readonly port: number
  readonly #node: Libp2p
  readonly #router: Router
  readonly #closing = new AbortController()

  static async start(listen: string | undefined, events: NodeEvents): Promise<WakuNode> {
    const node = await createLibp2p({
      start: false,
      addresses: { listen: ['/ip4/127.0.0.1/tcp/0', ...(listen ? [listen] : [])] },
      transports: [tcp({ inboundSocketInactivityTimeout: 0, outboundSocketInactivityTimeout: 0 })],
      connectionProtector: () => wholeWrites,
      connectionEncrypters: [noise()],
      streamMuxers: [yamux({ streamOptions: { maxStreamWindowSize: WINDOW_BYTES } })],
      connectionMonitor: { enabled: false },
      connectionManager: {
        maxConnections: MAX_CONNECTIONS,
        inboundConnectionThreshold: MAX_CONNECTIONS,
        maxIncomingPendingConnections: MAX_CONNECTIONS,
      },
      services: {
        identify: identify(),
        relay: gossipsub({
          globalSignaturePolicy: StrictNoSign,
          msgIdFn: ({ topic, data }) => {
            const scope = topic.startsWith(directTopic('')) ? topic : ''
            return createHash('sha256').update(scope).update(data).digest()
          },
          fallbackToFloodsub: false,
          allowPublishToZeroTopicPeers: true,
          ignoreDuplicatePublishError: true,
          tagMeshPeers: false,
          maxInboundDataLength: 8 * MAX_MESSAGE_BYTES,
          mcacheLength: 3,
          mcacheGossip: 2,
          seenTTL: 30_000,
          // Many honest relays share one address here.
          scoreParams: { IPColocationFactorWeight: 0 },
        }),
      },
    })
    const router = node.services.relay as Router
    router.protocols = [WAKU_RELAY]
    router.addEventListener('message', ({ detail }) => {
      if (detail.data.length <= MAX_MESSAGE_BYTES) events.received(detail.data)
    })
    node.addEventListener('peer:connect', ({ detail }) => {
      if (events.isNeighbour(String(detail))) router.direct.add(String(detail))
    })
    node.addEventListener('peer:disconnect', ({ detail }) => {
      router.direct.delete(String(detail))
      events.disconnected(String(detail))
    })
    await node.start()
    for (let shard = 0; shard < SHARD_COUNT; shard++) router.subscribe(pubsubTopic(CLUSTER, shard))
    router.subscribe(directTopic(String(node.peerId)))
    return new WakuNode(node, router)
  }

  private constructor(node: Libp2p, router: Router) {
    this.#node = node
    this.#router = router
    this.peerId = String(node.peerId)
    const loopback = node.getMultiaddrs().map((address) => /^\/ip4\/127\.0\.0\.1\/tcp\/(\d+)/.exec(String(address)))
    this.port = Number(loopback.find(Boolean)?.[1])
  }

  /** Resolves with the peer's id once a message published here would reach it. */
  async dial(address: string): Promise<string> {
    const timeout = AbortSignal.timeout(DIAL_TIMEOUT_MS)
    const connection = await this.#node.dial(multiaddr(address), { signal: timeout })
    const peerId = String(connection.remotePeer)
    // The router has no event for its outbound stream, which opens within a few turns of the event loop.
    while (!this.reaches(peerId)) {
      // A connection whose relay stream has broken never mends, so make way for a new one.
      if (timeout.aborted) connection.abort(timeout.reason)
      this.#closing.signal.throwIfAborted()
      if (connection.status !== 'open') throw new Error(`The relay at ${address} hung up`)
      await new Promise((resolve) => setTimeout(resolve, 1))
    }
    return peerId
  }

  reaches(peerId: string): boolean {
    if (!this.#router.streamsOutbound.has(peerId)) return false
    // A neighbour announces all its topics at once. What another machine relays is its own affair.
    return !this.#router.direct.has(peerId) || this.#router.getSubscribers(directTopic(peerId)).length > 0
  }

  async publish(topic: string, data: Uint8Array): Promise<void> {
    await this.#router.publish(topic, data)
  }

  async close(): Promise<void> {
    this.#closing.abort()
    await this.#node.stop()
    // Stopping leaves this timer behind, which would keep a finished command alive for another second.
    ;(this.#node as Libp2p & Internals).components.addressManager._updatePeerStoreAddresses.stop()
  }
}
