import { abortable, type Cancel, type Clock, withTimeout } from '../../../base/async/clock.ts'
import { Lock } from '../../../base/async/concurrency.ts'
import { Emitter } from '../../../base/async/emitter.ts'
import { Lazy } from '../../../base/async/lazy.ts'
import { PendingReplies } from '../../../base/async/pending-replies.ts'
import { Timer } from '../../../base/async/timer.ts'
import { addBounded } from '../../../base/values/bounded-set.ts'
import { AgentError, hasCode, messageOf } from '../../../base/values/errors.ts'
import type { JsonObject } from '../../../base/values/json.ts'
import type { Log } from '../../../base/values/log.ts'
import type { ModuleBus } from '../bus.ts'
import {
  DELIVERY_MODULE,
  detectVersion,
  invoke,
  type Membership,
  type ModuleVersion,
  membershipFinding,
  readMembership,
} from './delivery-calls.ts'
import { CONNECT_WAIT_MS, NodeState, RELOAD } from './node-state.ts'
import type { Messaging, MessagingFinding, MessagingState, RateLimit, Trouble } from './port.ts'
import { isContentTopic, MAX_MESSAGE_BYTES } from './topics.ts'

export { DELIVERY_MODULE }

const RECONNECT_MS = 5000
const MAX_SEND_TOPICS = 256
const CHECK_CONFIGURATION = "Correct --messaging-config or --listen. The host's log has the node's own reason."

/** Every preset dials public nodes. */
export function presetNode(preset: string): JsonObject {
  return { mode: 'Core', preset }
}

/** A node that dials nobody and listens on loopback. */
export const PRIVATE_NODE: JsonObject = {
  mode: 'Core',
  messagingOverrides: {
    'cluster-id': 77,
    'num-shards-in-network': 8,
    'listen-address': '127.0.0.1',
    nat: 'none',
    'discv5-discovery': false,
    'quic-support': false,
  },
}

interface DeliveryOptions {
  clock: Clock
  log: Log
  /** For `createNode`, unless another module has made the node already. */
  node: JsonObject
  /** Replaces the limit that the node reports. */
  rateLimit?: RateLimit
}

type Listener = (payload: Uint8Array) => void

/** The agent and the owner's app can be in one host, where the node keeps one set of topics for both. */
const STARTED = new WeakMap<ModuleBus, Set<DeliveryMessaging>>()

/** Logos Messaging through the stock `delivery_module`, whose one node all modules of a host share. */
export class DeliveryMessaging implements Messaging {
  readonly connected: Emitter<void>
  readonly #bus: ModuleBus
  readonly #options: DeliveryOptions
  readonly #listeners = new Map<string, Set<Listener>>()
  /** Least recently used first. */
  readonly #sendTopics = new Set<string>()
  #detach: Cancel[] = []
  readonly #retry: Timer
  readonly #connection = new Lazy(() =>
    this.#open().catch((error: unknown) => {
      this.#reconnect(RECONNECT_MS)
      throw error
    }),
  )
  /** Changes of subscription reach the node in order, and before any later message. */
  readonly #subscribing = new Lock()
  #subscribedFor: Promise<void> | undefined
  readonly #state: NodeState
  readonly #starting = new PendingReplies<'node', void>()
  /** What became of each message, by the id that `send` gave. */
  readonly #fates = new Emitter<{ id: unknown; error?: string }>()
  #version: ModuleVersion | undefined
  #ownsNode = false
  #isRunning = false
  #rate: RateLimit | undefined

  constructor(bus: ModuleBus, options: DeliveryOptions) {
    this.#bus = bus
    this.#options = options
    this.#retry = new Timer(options.clock, () => this.#connectInBackground())
    this.#state = new NodeState(options.clock)
    this.connected = this.#state.connected
  }

  /** Does not wait for a node that is slow to start. Subscriptions and messages do. */
  async start(): Promise<void> {
    // Events that come before anyone listens are gone, so listen first.
    if (this.#detach.length === 0) this.#listen()
    await this.#connect()
  }

  /** Leaves the node running: other modules may have begun to use it. */
  async stop(): Promise<void> {
    for (const detach of this.#detach.splice(0)) detach()
    this.#retry.clear()
    this.#connection.forget()
    this.#starting.fail('node', new AgentError('not_running', 'Messaging has stopped.'))
  }

  subscribe(topic: string, listener: Listener): Cancel {
    // The node carries no such topic, and its refusal would fail every reconnection.
    if (!isContentTopic(topic)) return () => {}
    const listeners = this.#listeners.get(topic) ?? new Set()
    if (listeners.size === 0) {
      this.#listeners.set(topic, listeners)
      this.#change('subscribe', topic)
    }
    listeners.add(listener)
    return () => {
      if (!listeners.delete(listener) || listeners.size > 0) return
      this.#listeners.delete(topic)
      this.#release(topic)
    }
  }

  async publish(topic: string, payload: Uint8Array): Promise<void> {
    await this.#send(topic, payload)
  }

  async publishConfirmed(topic: string, payload: Uint8Array, signal: AbortSignal): Promise<void> {
    const sent = this.#send(topic, payload)
    const { promise, resolve, reject } = Promise.withResolvers<void>()
    sent.catch(reject)
    // The event can come before the answer that gives its id.
    const detach = this.#fates.on(async ({ id, error }) => {
      if (id !== (await sent.catch(() => undefined))) return
      if (error === undefined) resolve()
      else reject(new AgentError('unavailable', error))
    })
    await abortable(promise, signal).finally(detach)
  }

  state(): MessagingState {
    return this.#state.get()
  }

  rateLimit(): RateLimit | undefined {
    return this.#options.rateLimit ?? this.#rate
  }

  async check(): Promise<MessagingFinding[]> {
    if (this.#version === undefined || !this.#connection.started) return []
    const origin = this.#ownsNode ? '' : ' It was there before this agent started, so its maker chose the network.'
    const detail = `It runs in ${DELIVERY_MODULE} ${this.#version}.${origin}`
    const node: MessagingFinding = { check: 'messaging node', state: 'ok', detail }
    if (this.#version === '0.2') return [node]
    return [node, membershipFinding(await this.#membership(), this.#state.sendError)]
  }

  /** Gives the id under which the node reports on the message. */
  async #send(topic: string, payload: Uint8Array): Promise<unknown> {
    // Release 0.2 takes such a message, and fails it only later.
    if (payload.length + topic.length > MAX_MESSAGE_BYTES) {
      throw new AgentError('limit_exceeded', `A message is limited to ${MAX_MESSAGE_BYTES} bytes.`)
    }
    await this.#connect()
    await this.#subscribing.run(() => {})
    const id = await invoke(this.#bus, 'send', topic, payload)
    this.#sentOn(topic)
    return id
  }

  /** Sending subscribes the node, so topics that were used once would pile up in it. */
  #sentOn(topic: string): void {
    this.#sendTopics.delete(topic)
    const oldest = addBounded(this.#sendTopics, topic, MAX_SEND_TOPICS)
    if (oldest !== undefined) this.#release(oldest)
  }

  #release(topic: string): void {
    const isWanted = [...(STARTED.get(this.#bus) ?? [])].some((adapter) => adapter.#listeners.has(topic))
    if (this.#ownsNode && !isWanted) this.#change('unsubscribe', topic)
  }

  #listen(): void {
    const on = (event: string, listener: (args: unknown[]) => void): Cancel =>
      this.#bus.on(DELIVERY_MODULE, event, listener)
    const started = STARTED.get(this.#bus) ?? new Set()
    STARTED.set(this.#bus, started.add(this))
    this.#detach = [
      () => void started.delete(this),
      on('messageReceived', ([, topic, payload]) => {
        if (!(payload instanceof Uint8Array)) return
        for (const listener of this.#listeners.get(String(topic)) ?? []) listener(payload)
      }),
      // It proves no loss, so it only informs the doctor.
      on('messageError', (args) => {
        this.#state.sendError = String(args.at(-2))
        this.#fates.emit({ id: args[0], error: this.#state.sendError })
      }),
      on('messagePropagated', ([id]) => {
        this.#state.propagated()
        this.#fates.emit({ id })
      }),
      on('connectionStateChanged', ([status]) => this.#state.reported(status)),
      on('nodeStarted', ([success, message]) => this.#nodeStarted(success === true, String(message))),
      on('nodeStopped', () => {
        this.#isRunning = false
        this.#state.stopped()
        this.#reconnect(RECONNECT_MS)
      }),
      on('rlnStateChanged', () => void this.#membership().catch(() => {})),
      this.#bus.onReload(DELIVERY_MODULE, () => {
        this.#ownsNode = false
        this.#isRunning = false
        this.#state.reset()
        this.#reconnect(0)
      }),
    ]
  }

  #nodeStarted(success: boolean, cause: string): void {
    this.#isRunning = success
    if (success) {
      // If nobody here waits for it, another module has started the node, which then has none of our topics.
      if (!this.#starting.answer('node') && !this.#connection.started) this.#reconnect(0)
      return
    }
    this.#fail({ problem: 'The messaging node did not start.', cause, mend: CHECK_CONFIGURATION })
    this.#reconnect(RECONNECT_MS)
  }

  #fail(trouble: Trouble): void {
    const before = this.state()
    const isNews = before.state !== 'failed' || before.cause !== trouble.cause
    if (isNews) this.#options.log.error({ error: trouble.cause }, trouble.problem)
    this.#state.fail(trouble)
  }

  #connect(): Promise<void> {
    if (this.#detach.length === 0) return Promise.reject(new AgentError('not_running', 'Messaging is not started.'))
    return this.#connection.get()
  }

  #reconnect(delayMs: number): void {
    this.#connection.forget()
    this.#starting.fail('node', new AgentError('unavailable', 'The messaging node is gone.'))
    this.#retry.clear()
    if (this.#detach.length === 0) return
    if (delayMs === 0) this.#connectInBackground()
    else this.#retry.set(delayMs)
  }

  /** A failure sets the timer for the next attempt. */
  #connectInBackground(): void {
    this.#connect().catch(() => {})
  }

  async #open(): Promise<void> {
    const version = await detectVersion(this.#bus).catch((error: unknown) => {
      const mend = `Install ${DELIVERY_MODULE} 0.3, if it is missing. ${RELOAD}`
      this.#fail({ problem: messageOf(error), mend })
      throw error
    })
    this.#version = version
    await this.#createNode()
    if (version === '0.3' && (await invoke(this.#bus, 'getConnectionStatus')) !== 'Disconnected') {
      this.#isRunning = true
      this.#state.reported('Connected')
    }
    // Before 0.3, starting a node twice does harm, and nothing tells whether another module has started it.
    const mustStart = !this.#isRunning && (this.#ownsNode || version === '0.3')
    const subscribed = this.#subscribeAll(mustStart ? this.#startNode() : undefined)
    if (version === '0.3') await this.#membership()
    if (this.#isRunning || !mustStart) await subscribed
  }

  async #createNode(): Promise<void> {
    try {
      await invoke(this.#bus, 'createNode', JSON.stringify(this.#options.node))
      this.#ownsNode = true
    } catch (error) {
      const cause = messageOf(error)
      // The module's failures have a text and no code.
      if (cause.includes('already initialized')) return
      const problem = `${DELIVERY_MODULE} made no node from the messaging configuration.`
      this.#fail({ problem, cause, mend: CHECK_CONFIGURATION })
      throw error
    }
  }

  /** A node that was running already may not report a start, so after a long wait it is taken to run. */
  async #startNode(): Promise<void> {
    const limit = { timeoutMs: CONNECT_WAIT_MS, message: 'The messaging node reported no start.' }
    await withTimeout(this.#options.clock, limit, (signal) =>
      Promise.all([this.#starting.wait('node', signal), invoke(this.#bus, 'start')]),
    ).catch((error: unknown) => {
      if (!hasCode(error, 'timeout')) throw error
    })
  }

  /** Newer releases refuse a subscription until the node has started. */
  #subscribeAll(started: Promise<void> | undefined): Promise<void> {
    const connection = this.#connection.started
    this.#subscribedFor = connection
    started?.catch(() => {})
    return this.#subscribing
      .run(async () => {
        await started
        for (const topic of this.#listeners.keys()) await invoke(this.#bus, 'subscribe', topic)
        if (this.#connection.started === connection) this.#state.ready()
      })
      .catch((error: unknown) => this.#subscriptionFailed(connection, error))
  }

  #subscriptionFailed(connection: Promise<void> | undefined, error: unknown): void {
    if (this.#connection.started !== connection) return
    this.#fail({ problem: 'The messaging node takes no subscription.', cause: messageOf(error), mend: RELOAD })
    this.#reconnect(RECONNECT_MS)
  }

  /** Until the connection has queued all topics, a change has nothing to add to them. */
  #change(method: 'subscribe' | 'unsubscribe', topic: string): void {
    const connection = this.#connection.started
    if (!connection || this.#subscribedFor !== connection) return
    this.#subscribing
      .run(() => invoke(this.#bus, method, topic))
      .catch((error: unknown) => method === 'subscribe' && this.#subscriptionFailed(connection, error))
  }

  async #membership(): Promise<Membership> {
    const membership = await readMembership(this.#bus, this.#options.clock)
    this.#rate = membership.rate
    return membership
  }
}
