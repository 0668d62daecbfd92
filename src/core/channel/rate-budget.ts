import * as z from 'zod'
import type { Timer } from '../../base/async/timer.ts'
import type { Cell } from '../../base/store/store.ts'
import { messageOf } from '../../base/values/errors.ts'
import type { Messaging, RateLimit } from '../../networks/logos/messaging/port.ts'
import type { Core } from '../gate/core.ts'

/**
 * A message is sent only while less than its priority's share of the rate limit is used. For example, with a limit of
 * 100 the last 20 are kept for the owner. `spare` is for broadcasts and for resends to devices that do not answer.
 */
const SHARES = { favoured: 1, ordinary: 0.8, spare: 0.6, stranger: 0.5 }
const PRIORITIES = ['favoured', 'ordinary', 'spare', 'stranger'] as const
const MAX_WAITING_WELCOMES = 1024
const MAX_BROADCAST_BYTES = 8 * 1024 * 1024

export type Priority = keyof typeof SHARES

/** Called when its turn comes, so that the message holds all there is to say by then. */
type Compose = () => { topic: string; payload: Uint8Array } | undefined

/** The one way out to the network: within its rate limit, and only after the disk has what a message depends on. */
export class RateBudget {
  readonly #core: Core
  readonly #messaging: Messaging
  /** When each message of the last period was sent. A restart must not forget them. */
  readonly #used: Cell<number[]>
  readonly #waiting: Record<Priority, Map<unknown, Compose>> = {
    favoured: new Map(),
    ordinary: new Map(),
    spare: new Map(),
    stranger: new Map(),
  }
  readonly #publishing = new Set<Promise<void>>()
  readonly #nextTurn: Timer
  #broadcastBytes = 0
  #open = false
  #isHeld = false
  #hasSpoken = false

  constructor(core: Core, messaging: Messaging) {
    this.#core = core
    this.#messaging = messaging
    this.#used = core.store.cell('channel.airtime', z.array(z.number()))
    this.#nextTurn = core.background.timer('rate budget', () => this.#grant())
  }

  /** Until the network is reached, everything waits. */
  open(): void {
    this.#open = true
    this.#grant()
  }

  /** While it is held, only `publishNow` sends. */
  hold(isHeld: boolean): void {
    this.#isHeld = isHeld
    this.#grant()
  }

  /** Whether any request or broadcast has been sent since the start. */
  get hasSpoken(): boolean {
    return this.#hasSpoken
  }

  /** A request that waits under the same key is replaced. */
  request(key: unknown, priority: Priority, compose: Compose): void {
    const waiting = this.#waiting[priority]
    if (priority === 'stranger' && waiting.size >= MAX_WAITING_WELCOMES) this.#core.counters.add('messages_shed')
    else waiting.set(key, compose)
    this.#grant()
  }

  /** Broadcasts go out in order. One that finds too many waiting is dropped. */
  broadcast(topic: string, payload: Uint8Array): void {
    const bytes = Math.max(payload.length, 1024)
    if (this.#broadcastBytes + bytes > MAX_BROADCAST_BYTES) {
      this.#core.counters.add('messages_shed')
      return
    }
    this.#broadcastBytes += bytes
    this.request(Symbol(), 'spare', () => {
      this.#broadcastBytes -= bytes
      return { topic, payload }
    })
  }

  /** Whether a message of this priority could be sent now. */
  hasRoom(priority: Priority): boolean {
    return this.#waitMs(priority) <= 0
  }

  /** Counts one message against the limit. */
  count(): void {
    const limit = this.#messaging.rateLimit()
    if (limit) this.#used.set([...this.#recent(limit), this.#core.clock.now()])
  }

  async close(): Promise<void> {
    this.#open = false
    await Promise.all(this.#publishing)
  }

  #grant(): void {
    if (!this.#open || this.#isHeld) return
    this.#nextTurn.clear()
    for (const priority of PRIORITIES) {
      for (const [key, compose] of this.#waiting[priority]) {
        const waitMs = this.#waitMs(priority)
        if (waitMs > 0) {
          this.#nextTurn.set(waitMs)
          return
        }
        this.#waiting[priority].delete(key)
        const message = compose()
        if (!message) continue
        this.#hasSpoken = true
        this.publishNow(message.topic, message.payload)
      }
    }
  }

  #waitMs(priority: Priority): number {
    const limit = this.#messaging.rateLimit()
    if (!limit) return 0
    const blocking = this.#recent(limit).at(-Math.ceil(limit.messages * SHARES[priority]))
    return blocking === undefined ? 0 : blocking + limit.periodMs - this.#core.clock.now()
  }

  #recent({ periodMs }: RateLimit): number[] {
    const now = this.#core.clock.now()
    // Times far ahead come from a clock that has been set back since.
    return (this.#used.get() ?? []).filter((sentMs) => Math.abs(now - sentMs) < periodMs)
  }

  /** It passes all that waits, so its caller asks `hasRoom` first. */
  publishNow(topic: string, payload: Uint8Array): void {
    const { store, counters, log } = this.#core
    this.count()
    const publishing = store
      .durable()
      .then(() => this.#messaging.publish(topic, payload))
      .then(
        () => counters.add('messages_sent'),
        (error) => {
          counters.add('messages_refused')
          log.debug({ error: messageOf(error) }, 'a message was not sent')
        },
      )
      .finally(() => this.#publishing.delete(publishing))
    this.#publishing.add(publishing)
  }
}
