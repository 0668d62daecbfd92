import { backoffMs } from '../../../base/async/backoff.ts'
import type { Clock } from '../../../base/async/clock.ts'
import { Lazy } from '../../../base/async/lazy.ts'
import { Timer } from '../../../base/async/timer.ts'
import { messageOf } from '../../../base/values/errors.ts'
import { MeetingFolder, type Neighbour } from './meeting-folder.ts'
import {
  decodeMessage,
  directTopic,
  EVERY_TOPIC,
  encodeMessage,
  shardTopicOf,
  type Transport,
  type TransportEvents,
  type WakuMessage,
} from './message.ts'
import { NeighbourSockets } from './neighbour-sockets.ts'
import type { Reach } from './reach.ts'
import type { WakuNode } from './waku-node.ts'

/** A topic with more listeners than this is spread through the shard, and not sent to each. */
const FEW_LISTENERS = 4
const REDIAL = { firstMs: 500, longestMs: 30_000 }

type Running = { node: WakuNode; folder: MeetingFolder }

/**
 * One Waku relay. Each keeps a connection to the oldest on its machine, which joins them all. A message for a few
 * listeners goes straight to them, by their sockets if they have any, so its cost does not grow with the network.
 * Once some relay wants every topic (an observer, or a link to other machines), all messages go through the shard.
 */
export class Relay implements Transport {
  readonly #dir: string
  readonly #reach: Reach
  readonly #clock: Clock
  readonly #events: TransportEvents
  readonly #topics = new Set<string>()
  readonly #dialling = new Map<string, Promise<boolean>>()
  readonly #publishing = new Set<Promise<void>>()
  /** What to do when the connection to a peer ends. */
  readonly #onLoss = new Map<string, () => void>()
  /** Why each of the peers that it was given is not connected. */
  readonly #unreached = new Map<string, string>()
  readonly #redialTimers: Timer[] = []
  readonly #running = new Lazy(() => this.#start())
  readonly #sockets = new NeighbourSockets((data) => this.#receive(data))
  #folder: MeetingFolder | undefined
  /** Only the shard needs this, so a relay that hangs holds up no direct message. */
  #joined: Promise<unknown> | undefined
  #closed = false

  constructor(dir: string, reach: Reach, clock: Clock, events: TransportEvents) {
    this.#dir = dir
    this.#reach = reach
    this.#clock = clock
    this.#events = events
    if (reach.listen !== undefined || reach.peers.length > 0) this.#topics.add(EVERY_TOPIC)
  }

  async start(): Promise<void> {
    await this.#running.get()
    void this.#joined?.then(() => this.#reportLink())
  }

  /** Messages that were accepted go out first, since a command's process ends right after its last one. */
  async close(): Promise<void> {
    if (this.#closed) return
    this.#closed = true
    await Promise.allSettled(this.#publishing)
    const running = await this.#running.started?.catch(() => undefined)
    for (const timer of this.#redialTimers) timer.clear()
    for (const topic of this.#topics) this.unsubscribe(topic)
    const flushed = this.#sockets.close()
    running?.folder.leave()
    await Promise.all([flushed, running?.node.close()])
  }

  subscribe(topic: string): void {
    this.#topics.add(topic)
    this.#folder?.listen(topic)
  }

  unsubscribe(topic: string): void {
    this.#topics.delete(topic)
    this.#folder?.ignore(topic)
  }

  publish(message: WakuMessage): Promise<void> {
    const publishing = this.#publish(message).finally(() => this.#publishing.delete(publishing))
    this.#publishing.add(publishing)
    return publishing
  }

  async #publish(message: WakuMessage): Promise<void> {
    const { node, folder } = await this.#running.get()
    const data = encodeMessage(message)
    const listeners = folder.listeners(message.topic)
    const observers = folder.listeners(EVERY_TOPIC)
    const few = listeners.length <= FEW_LISTENERS
    if (few && observers.length === 0 && !this.#topics.has(EVERY_TOPIC)) {
      const sendTo = async (neighbour: Neighbour): Promise<void> => {
        if (await this.#sockets.send(neighbour.socket, data)) return
        if (await this.#meet(node, neighbour)) await node.publish(directTopic(neighbour.peerId), data)
      }
      await Promise.all(listeners.map(sendTo))
    } else {
      await Promise.all([...observers, ...(few ? listeners : [])].map((neighbour) => this.#meet(node, neighbour)))
      await this.#joined
      await node.publish(shardTopicOf(message.topic), data)
    }
    if (this.#isCutOff()) throw new Error([...this.#unreached.values()].join(' '))
  }

  /** A relay that was given no peers has its own machine for a network. */
  #isCutOff(): boolean {
    const { peers } = this.#reach
    return peers.length > 0 && peers.every((address) => this.#unreached.has(address))
  }

  #receive(data: Uint8Array): void {
    const message = decodeMessage(data)
    if (message) this.#events.receive(message)
  }

  #reportLink(): void {
    if (!this.#closed) this.#events.linked(!this.#isCutOff())
  }

  async #start(): Promise<Running> {
    const { WakuNode } = await import('./waku-node.ts')
    const node = await WakuNode.start(this.#reach.listen, {
      isNeighbour: (peerId) => this.#folder?.has(peerId) ?? false,
      received: (data) => this.#receive(data),
      disconnected: (peerId) => {
        const onLoss = this.#onLoss.get(peerId)
        this.#onLoss.delete(peerId)
        if (!this.#closed) onLoss?.()
      },
    })
    try {
      const folder = new MeetingFolder(this.#dir, node.port, node.peerId)
      await this.#sockets.listen(folder.socket)
      this.#folder = folder
      for (const topic of this.#topics) folder.listen(topic)
      this.#joined = Promise.allSettled([
        this.#joinOldest({ node, folder }),
        ...this.#reach.peers.map((address) => this.#stayConnected(node, address)),
      ])
      return { node, folder }
    } catch (error) {
      await node.close()
      throw error
    }
  }

  async #joinOldest(running: Running): Promise<void> {
    for (const neighbour of running.folder.others()) {
      if (this.#closed) return
      if (!(await this.#meet(running.node, neighbour))) continue
      this.#onLoss.set(neighbour.peerId, () => void this.#joinOldest(running).catch(() => {}))
      return
    }
  }

  /** Resolves once the first attempt has ended. */
  #stayConnected(node: WakuNode, address: string): Promise<void> {
    let failures = 0
    const redial = (why: string): void => {
      this.#unreached.set(address, `The peer ${address} ${why}`)
      if (this.#isCutOff()) this.#reportLink()
      if (!this.#closed) timer.set(backoffMs(REDIAL, ++failures))
    }
    const dial = (): Promise<void> =>
      node.dialRemote(address).then(
        (peerId) => {
          failures = 0
          this.#unreached.delete(address)
          this.#onLoss.set(peerId, () => redial('hung up.'))
          this.#reportLink()
        },
        (error) => redial(`was not reached: ${messageOf(error)}.`),
      )
    const timer = new Timer(this.#clock, dial)
    this.#redialTimers.push(timer)
    return dial()
  }

  #meet(node: WakuNode, { peerId, port }: Neighbour): boolean | Promise<boolean> {
    let dialling = this.#dialling.get(peerId)
    if (dialling) return dialling
    if (node.reaches(peerId)) return true
    dialling = node
      .dial(`/ip4/127.0.0.1/tcp/${port}/p2p/${peerId}`)
      .then(Boolean, () => false)
      .finally(() => this.#dialling.delete(peerId))
    this.#dialling.set(peerId, dialling)
    return dialling
  }
}
