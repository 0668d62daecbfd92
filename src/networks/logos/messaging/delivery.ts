import type { Cancel, Clock } from '../../../base/async/clock.ts'
import { Lock } from '../../../base/async/concurrency.ts'
import { Lazy } from '../../../base/async/lazy.ts'
import { Timer } from '../../../base/async/timer.ts'
import { AgentError, messageOf } from '../../../base/values/errors.ts'
import { isObject, type Json, type JsonObject } from '../../../base/values/json.ts'
import type { Log } from '../../../base/values/log.ts'
import type { ModuleBus } from '../bus.ts'
import type { Messaging, MessagingFinding, RateLimit } from './port.ts'
import { isContentTopic } from './topics.ts'

export const DELIVERY_MODULE = 'delivery_module'
const RLN_MODULE = 'liblogos_rln_module'
/** Builds after 0.3.3 use the second name. */
const RLN_NAMES = [RLN_MODULE, 'rln_module']

/** The module waits up to 30 s for its node. */
const CALL_TIMEOUT_MS = 35_000
const RECONNECT_MS = 5000
const MAX_SEND_TOPICS = 256
const DEFAULT_RATE: RateLimit = { messages: 100, periodMs: 600_000 }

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

type ModuleVersion = '0.2' | '0.3'
type Listener = (payload: Uint8Array) => void
type Membership = { state: string; rate?: RateLimit; missing?: boolean }

/** The agent and the owner's app can be in one host, where the node keeps one set of topics for both. */
const STARTED = new WeakMap<ModuleBus, Set<DeliveryMessaging>>()

/** Logos Messaging through the stock `delivery_module`, whose one node all modules of a host share. */
export class DeliveryMessaging implements Messaging {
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
  #ownsNode = false
  #rate: RateLimit | undefined
  #lastProblem: string | undefined

  constructor(bus: ModuleBus, options: DeliveryOptions) {
    this.#bus = bus
    this.#options = options
    this.#retry = new Timer(options.clock, () => this.#connectInBackground())
  }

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
    await this.#connect()
    await this.#subscribing.run(() => {})
    await this.#invoke('send', topic, payload)
    this.#sentOn(topic)
  }

  rateLimit(): RateLimit | undefined {
    return this.#options.rateLimit ?? this.#rate
  }

  async check(): Promise<MessagingFinding[]> {
    try {
      if ((await this.#connect()) === '0.3') return [await this.#checkConnection(), await this.#checkMembership()]
      const detail = `${DELIVERY_MODULE} 0.2 is running. It does not report its connection.`
      return [{ check: 'messaging', state: 'ok', detail }]
    } catch (error) {
      const mend = `Install ${DELIVERY_MODULE} 0.3 and run \`logoscore load-module ${DELIVERY_MODULE}\`.`
      return [{ check: 'messaging', state: 'failed', detail: messageOf(error), mend }]
    }
  }

  /** Sending subscribes the node, so topics that were used once would pile up in it. */
  #sentOn(topic: string): void {
    this.#sendTopics.delete(topic)
    const [oldest = topic] = this.#sendTopics.add(topic)
    if (this.#sendTopics.size <= MAX_SEND_TOPICS) return
    this.#sendTopics.delete(oldest)
    this.#release(oldest)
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
        this.#lastProblem = String(args.at(-2))
      }),
      on('messagePropagated', () => {
        this.#lastProblem = undefined
      }),
      on('nodeStarted', ([success, message]) => {
        const problem = success ? undefined : String(message)
        if (problem && problem !== this.#lastProblem) {
          this.#options.log.error({ error: problem }, 'the messaging node did not start')
        }
        this.#lastProblem = problem
        if (!success) this.#reconnect(RECONNECT_MS)
      }),
      // The module stops a node whose start failed, and any other module may stop it too.
      on('nodeStopped', () => this.#reconnect(RECONNECT_MS)),
      on('rlnStateChanged', () => void this.#membership().catch(() => {})),
      this.#bus.onReload(DELIVERY_MODULE, () => {
        this.#ownsNode = false
        this.#reconnect(0)
      }),
    ]
  }

  #connect(): Promise<ModuleVersion> {
    if (this.#detach.length === 0) return Promise.reject(new AgentError('not_running', 'Messaging is not started.'))
    return this.#connection.get()
  }

  #reconnect(delayMs: number): void {
    this.#connection.forget()
    this.#retry.clear()
    if (this.#detach.length === 0) return
    if (delayMs === 0) this.#connectInBackground()
    else this.#retry.set(delayMs)
  }

  /** A failure sets the timer for the next attempt. */
  #connectInBackground(): void {
    this.#connect().catch(() => {})
  }

  async #open(): Promise<ModuleVersion> {
    const version = await this.#detectVersion()
    try {
      await this.#invoke('createNode', JSON.stringify(this.#options.node))
      this.#ownsNode = true
    } catch (error) {
      // The module's failures have a text and no code.
      if (!messageOf(error).includes('already initialized')) throw error
    }
    // Before 0.3, starting a node twice does harm.
    if (this.#ownsNode || version === '0.3') await this.#invoke('start')
    for (const topic of this.#listeners.keys()) await this.#invoke('subscribe', topic)
    if (version === '0.3') await this.#membership()
    return version
  }

  async #detectVersion(): Promise<ModuleVersion> {
    const methods = await this.#bus.methods(DELIVERY_MODULE)
    const offered = new Set(methods.map(({ name, argumentCount }) => `${name}/${argumentCount}`))
    // Releases before 0.2 have no channels, and carry payloads as text.
    const needed = ['createNode/1', 'start/0', 'send/2', 'subscribe/1', 'unsubscribe/1', 'channelSend/2']
    const missing = needed.filter((method) => !offered.has(method))
    if (missing.length === 0) return offered.has('getConnectionStatus/0') && offered.has('rlnState/0') ? '0.3' : '0.2'
    throw new AgentError(
      'unsupported',
      `This ${DELIVERY_MODULE} is neither version 0.2 nor 0.3: it lacks ${missing.join(', ')}. Install version 0.3.`,
    )
  }

  #change(method: 'subscribe' | 'unsubscribe', topic: string): void {
    const connection = this.#connection.started
    if (!connection) return
    this.#subscribing
      .run(() => connection.then(() => this.#invoke(method, topic)))
      .catch(() => {
        if (method === 'subscribe' && this.#connection.started === connection) this.#reconnect(RECONNECT_MS)
      })
  }

  /** A node that reports `Ready` may still have no membership. Only the RLN module knows. */
  async #membership(): Promise<Membership> {
    const { state, registryId, rlnIdentifier, epochSizeSec } = objectOf(await this.#invoke('rlnState'))
    if (state === 'Disabled') {
      this.#rate = undefined
      return { state }
    }
    const seconds = String(Math.floor(this.#options.clock.now() / 1000))
    const args = [registryId ?? '', rlnIdentifier ?? '', seconds]
    const granted = await Promise.any(RLN_NAMES.map((name) => this.#bus.call(name, 'get_epoch_quota', args)))
      .then((reply) => Number(objectOf(isObject(reply) && 'success' in reply ? reply.value : reply).rate_limit))
      .catch(() => Number.NaN)
    this.#rate = {
      messages: granted || DEFAULT_RATE.messages,
      periodMs: Number(epochSizeSec) * 1000 || DEFAULT_RATE.periodMs,
    }
    return { state: String(state), rate: granted > 0 ? this.#rate : undefined, missing: granted === 0 }
  }

  async #checkConnection(): Promise<MessagingFinding> {
    const check = 'messaging'
    const status = String(await this.#invoke('getConnectionStatus'))
    const origin = this.#ownsNode ? '' : ' It was there before this agent started, so its maker chose the network.'
    const problem = this.#lastProblem ? ` Its last problem: ${this.#lastProblem}.` : ''
    const detail = `The node is ${status}.${origin}${problem}`
    if (status !== 'Disconnected') return { check, state: 'ok', detail }
    return { check, state: 'failed', detail, mend: 'Check that this machine can reach the network, and its clock.' }
  }

  async #checkMembership(): Promise<MessagingFinding> {
    const check = 'rate-limit membership'
    const { state, rate, missing } = await this.#membership()
    if (state === 'Disabled') return { check, state: 'ok', detail: 'This network needs none.' }
    if (rate) return { check, state: 'ok', detail: `${rate.messages} messages every ${rate.periodMs / 1000} s.` }
    const mend = `Load ${RLN_MODULE} and liblogos_lez_rln_module, and fund their own wallet. They register in a few minutes.`
    return missing || state === 'Failed' || this.#lastProblem?.includes('no_usable_membership')
      ? { check, state: 'failed', detail: 'The node has no membership, so it cannot send.', mend }
      : { check, state: 'warning', detail: `RLN is ${state}, but ${RLN_MODULE} reports no quota.`, mend }
  }

  async #invoke(method: string, ...args: unknown[]): Promise<Json | undefined> {
    const reply = await this.#bus.call(DELIVERY_MODULE, method, args, { timeoutMs: CALL_TIMEOUT_MS })
    if (isObject(reply) && reply.success === true) return reply.value
    const cause = isObject(reply) ? reply.error : 'its reply is not a result'
    throw new AgentError('unavailable', `${DELIVERY_MODULE}.${method} failed: ${cause}.`)
  }
}

/** Modules give structured values as objects or as JSON text. */
function objectOf(value: unknown): JsonObject {
  const parsed: unknown = typeof value === 'string' ? JSON.parse(value) : value
  return isObject(parsed) ? parsed : {}
}
