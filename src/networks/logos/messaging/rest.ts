import { abortable, type Cancel, type Clock, MINUTE_MS, SECOND_MS, within } from '../../../base/async/clock.ts'
import type { Emitter } from '../../../base/async/emitter.ts'
import { messageOf } from '../../../base/values/errors.ts'
import type { Log } from '../../../base/values/log.ts'
import type { Messaging, MessagingFinding, MessagingState, RateLimit } from './port.ts'
import { RestHealth } from './rest-health.ts'
import { type HistoryPage, type HistoryPosition, type RelayedMessage, RestNode, TOPICS_PER_QUERY } from './rest-node.ts'
import { Poller, PollRotation } from './rest-polling.ts'
import { RestTopic } from './rest-topic.ts'
import { isContentTopic } from './topics.ts'

export interface RestOptions {
  url: string
  clock: Clock
  log: Log
  /** Keeps the time up to which everything was read, so that the next start catches up from there. */
  mark?: { get(): number | undefined; set(timeMs: number): void }
  /** Whether others may call at any moment and wait for the answer, as they do of a seller. */
  isOnCall?(): boolean
}

const RLN_LIMIT = { messages: 100, periodMs: 10 * MINUTE_MS }
/** With no mark, this much history is read: enough for the cards and presence that are current. */
const FIRST_LOOK_BACK_MS = 10 * MINUTE_MS
/** An answer is likely for this long after we publish. */
const EAGER_MS = 30 * SECOND_MS
const RELAY_PAUSE_MS = { shortest: 2, eager: 100, idle: SECOND_MS }
/** A node that answers this fast is on our machine or next to it, and an agent on call asks it more often. */
const NEARBY = { withinMs: 10, eager: 50, idle: 80 }
const STORE_PAUSE_MS = { eager: 500, idle: 5 * SECOND_MS }
/** A round asks for the topics last heard from and a few of the rest, so its cost does not grow with their number. */
const RELAY_ROUND = { recent: 3, others: 3 }
const RELEASE_MS = 2 * SECOND_MS
const NEW_TOPICS_PER_ROUND = 32
/** With more topics than this, one query for all recent traffic costs less than naming them ten at a time. */
const UNFILTERED = { overTopics: 4 * TOPICS_PER_QUERY, withinMs: 2 * MINUTE_MS }
/** The cache is shared by all topics, so far fewer than its 50 on one of them can mean that some were evicted. */
const CROWDED = 8
/** LMAO's REST transport ignores sharding: it sends and listens on this one pubsub topic. */
const LMAO = { topics: /^\/(lmao|waku-a2a)\//, pubsubTopic: '/waku/2/default-waku/proto' }

/**
 * Messaging through a standalone node's REST API. Its relay cache is quick but small, and gives each message to one
 * reader only. So the cache is polled for speed, and Store is swept for whatever the cache lost.
 */
export class RestMessaging implements Messaging {
  readonly connected: Emitter<void>
  readonly #options: RestOptions
  readonly #node: RestNode
  readonly #topics = new Map<string, RestTopic>()
  /** Topics that the node may not be subscribed to, and those that it is. One that it refuses is in neither. */
  readonly #unconfirmed = new Set<RestTopic>()
  readonly #relayRotation = new PollRotation<RestTopic>(RELAY_ROUND)
  readonly #dropped = new Set<string>()
  readonly #relay: Poller
  readonly #store: Poller
  readonly #marker: Poller
  readonly #health: RestHealth
  #markMs: number
  #publishedAtMs = Number.NEGATIVE_INFINITY
  #sweptAllAtMs = Number.NEGATIVE_INFINITY
  #quickestMs = Number.POSITIVE_INFINITY
  #lastStampMicros = 0
  /** Publishing waits on this, or an answer could come before the node listens for it. */
  #confirming: PromiseWithResolvers<void> | undefined

  constructor(options: RestOptions) {
    const { url, clock, mark } = options
    this.#options = options
    this.#node = new RestNode(url)
    this.#health = new RestHealth(this.#node.name, options.log)
    this.connected = this.#health.connected
    this.#markMs = mark?.get() ?? clock.now() - FIRST_LOOK_BACK_MS
    this.#relay = new Poller(clock, () => this.#relayRound())
    this.#store = new Poller(clock, () => this.#storeRound())
    this.#marker = new Poller(clock, async () => this.#advanceMark())
  }

  async start(): Promise<void> {
    try {
      this.#health.setReport(await this.#node.health())
    } catch (error) {
      this.#health.fail('relay', messageOf(error))
      throw error
    }
    this.#health.recover('relay')
    for (const poller of [this.#relay, this.#store, this.#marker]) poller.start()
  }

  async stop(): Promise<void> {
    // Closing also fails a start that is under way.
    if (!this.#health.report) return this.#node.close()
    const stopped = Promise.all([this.#store.stop(), this.#marker.stop()])
    const names = [...this.#topics.keys(), ...this.#dropped]
    const released = this.#relay.stop().then(() => Promise.all(names.map((name) => this.#node.release(name))))
    // A node that is down or hangs must not hold up the stop.
    await Promise.allSettled([within(this.#options.clock, RELEASE_MS, released, 'The node is slow.')])
    this.#node.close()
    await stopped
    this.#letPublish()
    this.#saveMark(this.#settledMs())
    this.#health.setReport(undefined)
  }

  subscribe(name: string, listener: (payload: Uint8Array) => void): Cancel {
    const topic = this.#topics.get(name) ?? this.#add(name)
    topic.listeners.add(listener)
    return () => {
      if (!topic.listeners.delete(listener) || topic.listeners.size > 0) return
      this.#topics.delete(name)
      this.#unconfirmed.delete(topic)
      this.#relayRotation.delete(topic)
      this.#dropped.add(name)
    }
  }

  async publish(topic: string, payload: Uint8Array): Promise<void> {
    const { clock } = this.#options
    if (this.#unconfirmed.size > 0 && this.#relay.isRunning) {
      this.#confirming ??= Promise.withResolvers()
      this.#relay.hurry(0)
      await this.#confirming.promise
    }
    const routes = LMAO.topics.test(topic) ? [undefined, LMAO.pubsubTopic] : [undefined]
    const sent = await Promise.allSettled(
      routes.map((route) => this.#node.publish(topic, payload, this.#stamp(), route)),
    )
    if (sent.every((outcome) => outcome.status === 'rejected')) {
      const refusal = messageOf(sent[0]?.reason)
      // The node's refusals have a text and no code.
      if (/NoPeersToPublish|not enough peers/.test(refusal)) this.#health.fail('peers', refusal)
      throw sent[0]?.reason
    }
    this.#health.recover('peers')
    this.#publishedAtMs = clock.elapsedMs()
    this.#relay.hurry(RELAY_PAUSE_MS.shortest)
    this.#store.hurry(STORE_PAUSE_MS.eager)
  }

  /** The node answers a publication only once it has passed it on. */
  publishConfirmed(topic: string, payload: Uint8Array, signal: AbortSignal): Promise<void> {
    return abortable(this.publish(topic, payload), signal)
  }

  state(): MessagingState {
    return this.#health.state()
  }

  rateLimit(): RateLimit | undefined {
    return this.#health.report?.rateLimited ? RLN_LIMIT : undefined
  }

  async check(): Promise<MessagingFinding[]> {
    return this.#health.findings()
  }

  /** Store orders by stamp and relay drops equal messages, so no two are the same. */
  #stamp(): number {
    const nowMicros = Math.floor(this.#options.clock.now() * 1000)
    // Further ahead than this, the clock was set back, and Store would refuse the old time.
    const isJustAhead = this.#lastStampMicros >= nowMicros && this.#lastStampMicros < nowMicros + 1_000_000
    this.#lastStampMicros = isJustAhead ? this.#lastStampMicros + 1 : nowMicros
    return this.#lastStampMicros
  }

  #add(name: string): RestTopic {
    const topic = new RestTopic(name, this.#markMs)
    this.#topics.set(name, topic)
    this.#dropped.delete(name)
    this.#doubt(topic)
    this.#relay.hurry(0)
    if (!isContentTopic(name)) this.#store.hurry(0)
    return topic
  }

  /** Returns the pause before the next round. */
  async #relayRound(): Promise<number> {
    try {
      if (this.#health.hasFault('relay') || !this.#health.report?.ready)
        this.#health.setReport(await this.#node.health())
      const [dropped] = this.#dropped
      if (dropped && this.#dropped.delete(dropped)) await this.#node.release(dropped)
      const topics = new Set([...[...this.#unconfirmed].slice(0, NEW_TOPICS_PER_ROUND), ...this.#relayRotation.next()])
      const outcomes = await Promise.allSettled([...topics].map((topic) => this.#poll(topic)))
      for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason
      this.#report('relay', undefined)
    } catch (error) {
      this.#report('relay', messageOf(error))
      this.#doubtSubscriptions()
      this.#letPublish()
      return this.#quietMs() < EAGER_MS ? RELAY_PAUSE_MS.eager : RELAY_PAUSE_MS.idle
    }
    if (this.#unconfirmed.size === 0) this.#letPublish()
    if (this.#unconfirmed.size + this.#dropped.size > 0) return 0
    const quietMs = this.#quietMs()
    const { eager, idle } = this.#quickestMs <= NEARBY.withinMs && this.#options.isOnCall?.() ? NEARBY : RELAY_PAUSE_MS
    return quietMs > EAGER_MS ? idle : Math.min(RELAY_PAUSE_MS.shortest + quietMs / 8, eager)
  }

  async #poll(topic: RestTopic): Promise<void> {
    const { clock } = this.#options
    const askedAtMs = clock.elapsedMs()
    const messages = await this.#node.take(topic.name)
    this.#quickestMs = Math.min(this.#quickestMs, clock.elapsedMs() - askedAtMs)
    if (topic.listeners.size === 0) return
    // A subscription that has gone most likely means a restart, which took the others too.
    if (!messages && !this.#unconfirmed.has(topic)) this.#doubtSubscriptions()
    const isRelayed = messages !== undefined || (await this.#node.subscribe(topic.name))
    if (topic.listeners.size === 0) return
    const wasUnconfirmed = this.#unconfirmed.delete(topic)
    if (wasUnconfirmed && isRelayed) this.#relayRotation.add(topic)
    if (wasUnconfirmed || (messages?.length ?? 0) >= CROWDED) {
      topic.fallBehind()
      if (this.#health.hasFault('store')) this.#deliver(topic, topic.caughtUp())
      else this.#store.hurry(0)
    }
    this.#deliver(topic, topic.relayed(messages ?? []))
  }

  #letPublish(): void {
    this.#confirming?.resolve()
    this.#confirming = undefined
  }

  #doubtSubscriptions(): void {
    for (const topic of this.#topics.values()) this.#doubt(topic)
  }

  /** A topic that cannot be sharded has no relay subscription, and is read from Store alone. */
  #doubt(topic: RestTopic): void {
    if (isContentTopic(topic.name)) this.#unconfirmed.add(topic)
    this.#relayRotation.delete(topic)
  }

  /** Returns the pause before the next round. */
  async #storeRound(): Promise<number> {
    const { clock } = this.#options
    // Sweeping a topic before it is subscribed would leave a gap between the two.
    const topics = [...this.#topics.values()].filter((topic) => !this.#unconfirmed.has(topic))
    const isFull = clock.elapsedMs() >= this.#fullSweepDueMs()
    if (isFull) this.#sweptAllAtMs = clock.elapsedMs()
    const recentMs = clock.now() - UNFILTERED.withinMs
    const due = topics.filter((topic) => isFull || topic.isBehind)
    const isUnfiltered = due.length > UNFILTERED.overTopics && due.every(({ settledMs }) => settledMs > recentMs)
    try {
      while (due.length > 0) {
        await this.#sweep(due.splice(0, isUnfiltered ? due.length : TOPICS_PER_QUERY))
        this.#report('store', undefined)
      }
    } catch (error) {
      this.#report('store', messageOf(error))
      for (const topic of this.#topics.values()) this.#deliver(topic, topic.caughtUp())
    }
    return this.#fullSweepDueMs() - clock.elapsedMs()
  }

  #fullSweepDueMs(): number {
    const isEager = this.#quietMs() < EAGER_MS && !this.#health.hasFault('store')
    return this.#sweptAllAtMs + (isEager ? STORE_PAUSE_MS.eager : STORE_PAUSE_MS.idle)
  }

  async #sweep(topics: RestTopic[]): Promise<void> {
    const beganMs = this.#options.clock.now()
    const fromMs = Math.min(...topics.map((topic) => topic.sweepFromMs(beganMs)))
    const starts = topics.map((topic) => ({ topic, wasBehind: topic.isBehind, settledMs: topic.settledMs }))
    const names = topics.length > TOPICS_PER_QUERY ? [] : topics.map(({ name }) => name)
    let position: HistoryPosition | undefined = { fromMs }
    while (position) {
      if (!this.#store.isRunning) return
      const page: HistoryPage = await this.#node.history(names, position, beganMs)
      position = page.next
      for (const { topic, wasBehind, settledMs } of starts) {
        // One that fell behind meanwhile needs a sweep that begins after its gap.
        if (topic.isBehind && !wasBehind) continue
        const stored = page.messages.filter((message) => message.topic === topic.name && message.timeMs >= settledMs)
        this.#deliver(topic, position ? topic.unseen(stored) : topic.caughtUp(stored))
        if (!position) topic.swept(fromMs, beganMs)
      }
    }
  }

  #deliver(topic: RestTopic, messages: RelayedMessage[]): void {
    if (messages.length === 0) return
    this.#relayRotation.favour(topic)
    this.#relay.hurry(RELAY_PAUSE_MS.shortest)
    for (const { payload } of messages) {
      for (const listener of topic.listeners) {
        try {
          listener(payload)
        } catch (error) {
          this.#options.log.error({ error: messageOf(error) }, 'message listener failed')
        }
      }
    }
  }

  /** The saved mark is always one step old, so that what was just passed on is replayed after a crash. */
  #advanceMark(): number {
    this.#saveMark(this.#markMs)
    this.#markMs = this.#settledMs()
    return MINUTE_MS
  }

  #saveMark(timeMs: number): void {
    try {
      if (timeMs !== this.#options.mark?.get()) this.#options.mark?.set(timeMs)
    } catch (error) {
      this.#options.log.warn({ error: messageOf(error) }, 'the history mark was not saved')
    }
  }

  #settledMs(): number {
    if (this.#topics.size === 0) return this.#markMs
    return [...this.#topics.values()].reduce((earliest, { settledMs }) => Math.min(earliest, settledMs), Infinity)
  }

  #quietMs(): number {
    return this.#options.clock.elapsedMs() - this.#publishedAtMs
  }

  /** A request that fails because messaging stops is no fault of the node's. */
  #report(part: 'relay' | 'store', fault: string | undefined): void {
    if (fault === undefined) {
      if (this.#health.recover(part)) this.#store.hurry(0)
    } else if (this.#relay.isRunning) this.#health.fail(part, fault)
  }
}
