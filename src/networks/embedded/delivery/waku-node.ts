import '../../../base/async/polyfills.ts'
import { createHash } from 'node:crypto'
import { noise } from '@chainsafe/libp2p-noise'
import { yamux } from '@chainsafe/libp2p-yamux'
import { type GossipSub, gossipsub, StrictNoSign } from '@libp2p/gossipsub'
import { identify } from '@libp2p/identify'
import { tcp } from '@libp2p/tcp'
import { lpStream } from '@libp2p/utils'
import { multiaddr } from '@multiformats/multiaddr'
import { createLibp2p, type Libp2p, type Libp2pOptions } from 'libp2p'
import { Emitter } from '../../../base/async/emitter.ts'
import { MAX_MESSAGE_BYTES, pubsubTopic } from '../../logos/messaging/topics.ts'
import { CLUSTER, SHARD_COUNT } from './message.ts'
import { decodeCluster, encodeMetadata, MAX_METADATA_BYTES, METADATA_PROTOCOL } from './metadata.ts'

const WAKU_RELAY = '/vac/waku/relay/2.0.0'
const DIAL_TIMEOUT_MS = 10_000
const MAX_CONNECTIONS = 1000
/** What one peer may have on its way here. It is read in one go, while every other peer waits. */
const WINDOW_BYTES = 256 * 1024

/** The fields that turn gossipsub into Waku Relay, which its public type leaves out. */
type Router = GossipSub & { protocols: string[]; streamsOutbound: Map<string, unknown> }

type Connection = Awaited<ReturnType<Libp2p['dial']>>
type Stream = Awaited<ReturnType<Connection['newStream']>>

/** The cluster that the other end of each connection has named. */
const CLUSTERS = new WeakMap<Connection, number | undefined>()

type Internals = { components: { addressManager: { _updatePeerStoreAddresses: { stop(): void } } } }

/** The TCP transport writes each piece of a frame apart, which takes up to four packets and wakes the peer for each. */
const wholeWrites: ReturnType<NonNullable<Libp2pOptions['connectionProtector']>> = {
  async protect(connection) {
    const send = connection.send.bind(connection)
    return Object.assign(connection, { send: (pieces: Parameters<typeof send>[0]) => send(pieces.subarray()) })
  },
}

/** A libp2p node that speaks Waku Relay. It discovers nobody, and dials only what it is told to. */
export class WakuNode {
  readonly received = new Emitter<Uint8Array>()
  /** Gives the id of a peer whose connection has ended. */
  readonly disconnected = new Emitter<string>()
  readonly #node: Libp2p
  readonly #router: Router
  readonly #closing = new AbortController()

  static async start(listen: string | undefined): Promise<WakuNode> {
    const node = await createLibp2p({
      start: false,
      addresses: { listen: listen ? [listen] : [] },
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
          msgIdFn: ({ data }) => createHash('sha256').update(data).digest(),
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
    await node.handle(METADATA_PROTOCOL, exchangeMetadata)
    await node.start()
    for (let shard = 0; shard < SHARD_COUNT; shard++) router.subscribe(pubsubTopic(CLUSTER, shard))
    return new WakuNode(node, router)
  }

  private constructor(node: Libp2p, router: Router) {
    this.#node = node
    this.#router = router
    router.addEventListener('message', ({ detail }) => {
      if (detail.data.length <= MAX_MESSAGE_BYTES) this.received.emit(detail.data)
    })
    node.addEventListener('peer:disconnect', ({ detail }) => this.disconnected.emit(String(detail)))
  }

  /** Resolves with the peer's id once a message published here would reach it. The peer may be of any make. */
  async dial(address: string): Promise<string> {
    const timeout = AbortSignal.timeout(DIAL_TIMEOUT_MS)
    const connection = await this.#node.dial(multiaddr(address), { signal: timeout })
    // Not every relay has the protocol. One of another cluster may hang up first, but it has then asked us.
    await connection
      .newStream(METADATA_PROTOCOL, { signal: timeout })
      .then((stream) => exchangeMetadata(stream, connection))
      .catch(() => {})
    const cluster = CLUSTERS.get(connection)
    // A node that was given no cluster says 0, and relays whatever topics it was given.
    if (!cluster || cluster === CLUSTER) return this.#untilRelaying(connection, timeout)
    const mismatch = new Error(`it is on cluster ${cluster}, and the local network is cluster ${CLUSTER}`)
    connection.abort(mismatch)
    throw mismatch
  }

  async #untilRelaying(connection: Connection, timeout: AbortSignal): Promise<string> {
    const peerId = String(connection.remotePeer)
    // The router has no event for its outbound stream, which opens within a few turns of the event loop.
    while (!this.#router.streamsOutbound.has(peerId)) {
      // A connection whose relay stream has broken never mends, so make way for a new one.
      if (timeout.aborted) connection.abort(timeout.reason)
      this.#closing.signal.throwIfAborted()
      if (connection.status !== 'open') throw new Error('it hung up')
      await new Promise((resolve) => setTimeout(resolve, 1))
    }
    return peerId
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

/** What we say does not depend on what we hear, so asking and answering are the same. */
async function exchangeMetadata(stream: Stream, connection: Connection): Promise<void> {
  const signal = AbortSignal.timeout(DIAL_TIMEOUT_MS)
  const messages = lpStream(stream, { maxDataLength: MAX_METADATA_BYTES })
  await messages.write(encodeMetadata(), { signal })
  CLUSTERS.set(connection, decodeCluster((await messages.read({ signal })).subarray()))
  await stream.close({ signal })
}
