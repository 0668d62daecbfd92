import { backoffMs } from '../../../base/async/backoff.ts'
import type { Clock } from '../../../base/async/clock.ts'
import { Timer } from '../../../base/async/timer.ts'
import { messageOf } from '../../../base/values/errors.ts'
import { shardTopicOf } from './message.ts'
import type { Reach } from './reach.ts'
import { WakuNode } from './waku-node.ts'

const REDIAL = { firstMs: 500, longestMs: 30_000 }

interface UplinkEvents {
  received(data: Uint8Array): void
  /** `problem` may have changed. */
  changed(): void
}

/** A relay's link to other machines: a Waku node, which stays connected to the peers that it was given. */
export class Uplink {
  readonly #node: WakuNode
  readonly #peers: readonly string[]
  readonly #clock: Clock
  readonly #events: UplinkEvents
  /** Resolves once each peer has been tried. */
  readonly joined: Promise<unknown>
  /** What to do when the connection to a peer ends. */
  readonly #onLoss = new Map<string, () => void>()
  /** Why each of the peers that it was given is not connected. */
  readonly #unreached = new Map<string, string>()
  readonly #redialTimers: Timer[] = []
  #closed = false

  static async start({ listen, peers }: Reach, clock: Clock, events: UplinkEvents): Promise<Uplink> {
    return new Uplink(await WakuNode.start(listen), peers, clock, events)
  }

  private constructor(node: WakuNode, peers: readonly string[], clock: Clock, events: UplinkEvents) {
    this.#node = node
    this.#peers = peers
    this.#clock = clock
    this.#events = events
    node.received.on(events.received)
    node.disconnected.on((peerId) => {
      const onLoss = this.#onLoss.get(peerId)
      this.#onLoss.delete(peerId)
      if (!this.#closed) onLoss?.()
    })
    this.joined = Promise.allSettled(peers.map((address) => this.#stayConnected(address)))
  }

  /** Why it is cut off, if it was given peers and reaches none. */
  get problem(): string | undefined {
    const isCutOff = this.#peers.length > 0 && this.#peers.every((address) => this.#unreached.has(address))
    return isCutOff ? [...this.#unreached.values()].join(' ') : undefined
  }

  /** Reaches the peers that are connected now. */
  async publish(topic: string, data: Uint8Array): Promise<void> {
    await this.#node.publish(shardTopicOf(topic), data)
  }

  close(): Promise<void> {
    this.#closed = true
    for (const timer of this.#redialTimers) timer.clear()
    return this.#node.close()
  }

  /** Resolves once the first attempt has ended. */
  #stayConnected(address: string): Promise<void> {
    let failures = 0
    const redial = (why: string): void => {
      this.#unreached.set(address, `The peer ${address} ${why}`)
      if (this.problem) this.#events.changed()
      if (!this.#closed) timer.set(backoffMs(REDIAL, ++failures))
    }
    const dial = (): Promise<void> =>
      this.#node.dial(address).then(
        (peerId) => {
          failures = 0
          this.#unreached.delete(address)
          this.#onLoss.set(peerId, () => redial('hung up.'))
          this.#events.changed()
        },
        (error) => redial(`was not reached: ${messageOf(error)}.`),
      )
    const timer = new Timer(this.#clock, dial)
    this.#redialTimers.push(timer)
    return dial()
  }
}
