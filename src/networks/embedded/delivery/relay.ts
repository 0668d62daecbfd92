import { hash } from 'node:crypto'
import type { Clock } from '../../../base/async/clock.ts'
import { Lazy } from '../../../base/async/lazy.ts'
import { addBounded } from '../../../base/values/bounded-set.ts'
import { MeetingFolder } from './meeting-folder.ts'
import {
  decodeMessage,
  EVERY_TOPIC,
  encodeMessage,
  type Transport,
  type TransportEvents,
  type WakuMessage,
} from './message.ts'
import { NeighbourSockets } from './neighbour-sockets.ts'
import type { Reach } from './reach.ts'
import type { Uplink } from './uplink.ts'

/** Two uplinks of one machine may each pass on the same message, within moments of each other. */
const REMEMBERED_MESSAGES = 2048

/**
 * One node of the local network. It sends each message straight to the sockets of those on its machine who listen on
 * the topic. Only a relay that is to reach other machines has an uplink. That one listens on every topic, and passes
 * on in each direction what comes from the other.
 */
export class Relay implements Transport {
  readonly #reach: Reach
  readonly #clock: Clock
  readonly #events: TransportEvents
  readonly #folder: MeetingFolder
  readonly #topics = new Set<string>()
  readonly #recentHashes = new Set<string>()
  readonly #sending = new Set<Promise<unknown>>()
  readonly #running = new Lazy(() => this.#start())
  readonly #sockets = new NeighbourSockets((data) => this.#receive(data, (topic) => this.#uplink?.publish(topic, data)))
  #uplink: Uplink | undefined
  #isListening = false
  #closed = false

  constructor(dir: string, reach: Reach, clock: Clock, events: TransportEvents) {
    this.#folder = new MeetingFolder(dir)
    this.#reach = reach
    this.#clock = clock
    this.#events = events
  }

  async start(): Promise<void> {
    await this.#running.get()
    void Promise.resolve(this.#uplink?.joined).then(() => this.#reportLink())
  }

  /** Messages that were accepted go out first, since a command's process ends right after its last one. */
  async close(): Promise<void> {
    if (this.#closed) return
    this.#closed = true
    await Promise.allSettled([this.#running.started, ...this.#sending])
    for (const topic of this.#topics) this.unsubscribe(topic)
    await Promise.all([this.#sockets.close(), this.#uplink?.close()])
  }

  subscribe(topic: string): void {
    this.#topics.add(topic)
    if (this.#isListening) this.#folder.listen(topic)
  }

  unsubscribe(topic: string): void {
    this.#topics.delete(topic)
    if (this.#isListening) this.#folder.ignore(topic)
  }

  publish(message: WakuMessage): Promise<void> {
    return this.#beforeClosing(async () => {
      await this.#running.get()
      const data = encodeMessage(message)
      const uplink = this.#uplink
      const sendAbroad = uplink?.joined.then(() => uplink.publish(message.topic, data))
      await Promise.all([this.#sendToNeighbours(message.topic, data), sendAbroad])
      if (uplink?.problem) throw new Error(uplink.problem)
    })
  }

  async #beforeClosing(send: () => Promise<unknown> | undefined): Promise<void> {
    const sending = Promise.resolve(send())
    this.#sending.add(sending)
    await sending.finally(() => this.#sending.delete(sending))
  }

  #sendToNeighbours(topic: string, data: Uint8Array): Promise<void> {
    return this.#sockets.send(new Set([topic, EVERY_TOPIC].flatMap((one) => this.#folder.listeners(one))), data)
  }

  #receive(data: Uint8Array, passOn: (topic: string) => Promise<void> | undefined): void {
    const message = decodeMessage(data)
    if (!message || this.#isRepeat(data)) return
    // Relays promise no delivery, so it is for the sender to try again.
    if (this.#uplink && !this.#closed) this.#beforeClosing(() => passOn(message.topic)).catch(() => {})
    this.#events.receive(message)
  }

  #isRepeat(data: Uint8Array): boolean {
    const digest = hash('sha256', data, 'base64')
    if (this.#recentHashes.has(digest)) return true
    addBounded(this.#recentHashes, digest, REMEMBERED_MESSAGES)
    return false
  }

  #reportLink(): void {
    if (!this.#closed) this.#events.linked(this.#uplink?.problem === undefined)
  }

  async #start(): Promise<void> {
    if (!this.#isListening) {
      this.#folder.prepare()
      await this.#sockets.listen(this.#folder.socket)
      this.#isListening = true
      for (const topic of this.#topics) this.#folder.listen(topic)
    }
    if (this.#reach.listen === undefined && this.#reach.peers.length === 0) return
    // Loading and starting libp2p would be a fifth of every start.
    const { Uplink } = await import('./uplink.ts')
    this.#uplink = await Uplink.start(this.#reach, this.#clock, {
      received: (data) => this.#receive(data, (topic) => this.#sendToNeighbours(topic, data)),
      changed: () => this.#reportLink(),
    })
    this.subscribe(EVERY_TOPIC)
  }
}
