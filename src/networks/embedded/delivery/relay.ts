import type { Cancel, Clock } from '../../../base/async/clock.ts'
import { Directory, type Entry } from './directory.ts'
import {
  decodeMessage,
  directTopic,
  EVERY_TOPIC,
  encodeMessage,
  type Receive,
  shardTopicOf,
  type Transport,
  type WakuMessage,
} from './message.ts'
import type { Reach } from './reach.ts'
import type { WakuNode } from './waku-node.ts'

/** A topic with more listeners than this is spread through the shard, and not sent to each. */
const FEW_LISTENERS = 4
const FIRST_REDIAL_MS = 500
const LONGEST_REDIAL_MS = 30_000

type Running = { node: WakuNode; directory: Directory }

/**
 * One Waku relay. Each keeps a connection to the oldest on its machine, which joins them all. A message for a few
 * listeners goes straight to them, so its cost does not grow with the network. Once some relay wants every topic
 * (an observer, or a link to other machines), all messages go through the shard.
 */
export class Relay implements Transport {
  readonly #dir: string
  readonly #reach: Reach
  readonly #clock: Clock
  readonly #receive: Receive
  readonly #topics = new Set<string>()
  readonly #dialling = new Map<string, Promise<boolean>>()
  readonly #publishing = new Set<Promise<void>>()
  /** What to do when the connection to a peer ends. */
  readonly #onLoss = new Map<string, () => void>()
  readonly #timers = new Set<Cancel>()
  #starting: Promise<Running> | undefined
  #directory: Directory | undefined
  /** Only the shard needs this, so a relay that hangs holds up no direct message. */
  #joined: Promise<unknown> | undefined
  #closed = false

  constructor(dir: string, reach: Reach, clock: Clock, receive: Receive) {
    this.#dir = dir
    this.#reach = reach
    this.#clock = clock
    this.#receive = receive
    if (reach.listen !== undefined || reach.peers.length > 0) this.#topics.add(EVERY_TOPIC)
  }

  async start(): Promise<void> {
    await this.#running()
    await this.#joined
  }

  /** Messages that were accepted go out first, since a command's process ends right after its last one. */
  async close(): Promise<void> {
    if (this.#closed) return
    this.#closed = true
    await Promise.allSettled(this.#publishing)
    const running = await this.#starting?.catch(() => undefined)
    for (const cancel of this.#timers) cancel()
    for (const topic of this.#topics) this.unsubscribe(topic)
    running?.directory.leave()
    await running?.node.close()
  }

  subscribe(topic: string): void {
    this.#topics.add(topic)
    this.#directory?.listen(topic)
  }

  unsubscribe(topic: string): void {
    this.#topics.delete(topic)
    this.#directory?.ignore(topic)
  }

  publish(message: WakuMessage): Promise<void> {
    const publishing = this.#publish(message).finally(() => this.#publishing.delete(publishing))
    this.#publishing.add(publishing)
    return publishing
  }

  async #publish(message: WakuMessage): Promise<void> {
    const { node, directory } = await this.#running()
    const data = encodeMessage(message)
    const listeners = directory.listeners(message.topic)
    const observers = directory.listeners(EVERY_TOPIC)
    const few = listeners.length <= FEW_LISTENERS
    if (few && observers.length === 0 && !this.#topics.has(EVERY_TOPIC)) {
      const sendTo = async (entry: Entry): Promise<void> => {
        if (await this.#meet(node, entry)) await node.publish(directTopic(entry.peerId), data)
      }
      await Promise.all(listeners.map(sendTo))
    } else {
      await Promise.all([...observers, ...(few ? listeners : [])].map((entry) => this.#meet(node, entry)))
      await this.#joined
      await node.publish(shardTopicOf(message.topic), data)
    }
  }

  #running(): Promise<Running> {
    this.#starting ??= this.#start().catch((error) => {
      this.#starting = undefined
      throw error
    })
    return this.#starting
  }

  async #start(): Promise<Running> {
    const { WakuNode } = await import('./waku-node.ts')
    const node = await WakuNode.start(this.#reach.listen, {
      isNeighbour: (peerId) => this.#directory?.has(peerId) ?? false,
      received: (data) => {
        const message = decodeMessage(data)
        if (message) this.#receive(message)
      },
      disconnected: (peerId) => {
        const onLoss = this.#onLoss.get(peerId)
        this.#onLoss.delete(peerId)
        if (!this.#closed) onLoss?.()
      },
    })
    try {
      const directory = new Directory(this.#dir, node.port, node.peerId)
      this.#directory = directory
      for (const topic of this.#topics) directory.listen(topic)
      this.#joined = Promise.allSettled([
        this.#joinOldest({ node, directory }),
        ...this.#reach.peers.map((address) => this.#stayConnected(node, address, FIRST_REDIAL_MS)),
      ])
      return { node, directory }
    } catch (error) {
      await node.close()
      throw error
    }
  }

  async #joinOldest(running: Running): Promise<void> {
    for (const entry of running.directory.others()) {
      if (this.#closed) return
      if (!(await this.#meet(running.node, entry))) continue
      this.#onLoss.set(entry.peerId, () => void this.#joinOldest(running).catch(() => {}))
      return
    }
  }

  async #stayConnected(node: WakuNode, address: string, delayMs: number): Promise<void> {
    const redial = (afterMs: number): void => {
      if (this.#closed) return
      const cancel = this.#clock.after(afterMs, () => {
        this.#timers.delete(cancel)
        void this.#stayConnected(node, address, Math.min(2 * afterMs, LONGEST_REDIAL_MS))
      })
      this.#timers.add(cancel)
    }
    await node.dial(address).then(
      (peerId) => this.#onLoss.set(peerId, () => redial(FIRST_REDIAL_MS)),
      () => redial(delayMs),
    )
  }

  #meet(node: WakuNode, { peerId, port }: Entry): boolean | Promise<boolean> {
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
