import { randomUUID } from 'node:crypto'
import type { Clock } from '../../../base/async/clock.ts'
import { Emitter } from '../../../base/async/emitter.ts'
import { Lazy } from '../../../base/async/lazy.ts'
import { Timer } from '../../../base/async/timer.ts'
import { messageOf } from '../../../base/values/errors.ts'
import { isObject, type JsonObject } from '../../../base/values/json.ts'
import type { RateLimit } from '../../logos/messaging/port.ts'
import { isContentTopic, MAX_MESSAGE_BYTES } from '../../logos/messaging/topics.ts'
import type { EmbeddedModule, ModuleEvent } from '../bus.ts'
import { encodeMessage, hashOf, type Transport, type TransportEvents, type WakuMessage } from './message.ts'

export interface ModuleOptions {
  clock: Clock
  /** The release of the stock module to imitate. By default, 0.3. */
  version?: '0.2' | '0.3'
  /** For each node, in fixed epochs. Messages over it wait for the next epoch. */
  rateLimit?: RateLimit
}

const MODES = ['Core', 'Edge']
const PRESETS = ['logos.test', 'logos.dev', 'twn', 'status.prod']

type Result = { success: boolean; value: unknown; error: string | null }

/** The methods and events of the stock `delivery_module`, over a transport of ours. */
export class DeliveryModule implements EmbeddedModule {
  readonly events = new Emitter<ModuleEvent>()
  readonly methods: EmbeddedModule['methods']
  readonly #options: ModuleOptions
  readonly #transport: Transport
  readonly #topics = new Set<string>()
  readonly #queued: { id: string; message: WakuMessage }[] = []
  #created = false
  #isRunning = false
  #isLinked = false
  /** Release 0.2 starts again after a stop, and then keeps no peer until the module is loaded anew. */
  #isSpoiled = false
  #status = 'Disconnected'
  readonly #node = new Lazy(() => this.#start())
  #epoch = { index: 0, used: 0 }
  readonly #nextEpoch: Timer

  constructor(options: ModuleOptions, connect: (events: TransportEvents) => Transport) {
    this.#options = options
    this.#nextEpoch = new Timer(options.clock, () => this.#drain())
    this.#transport = connect({
      receive: (message) => {
        if (!this.#isSpoiled) this.#receive(message)
      },
      linked: (isLinked) => {
        this.#isLinked = isLinked
        this.#reportStatus()
      },
    })
    const common = {
      createNode: (config: string) => attempt(() => this.#create(config)),
      start: () => this.#withNode(() => void this.#node.get()),
      stop: () => this.#withNode(() => this.#stop()),
      subscribe: (topic: string) => this.#withNode(() => this.#subscribe(topic)),
      unsubscribe: (topic: string) =>
        this.#withNode(() => {
          if (this.#topics.delete(topic)) this.#transport.unsubscribe(topic)
        }),
      send: (topic: string, payload: Uint8Array) => this.#withNode(() => this.#send(topic, payload)),
      channelSend: (_channel: string, _payload: Uint8Array) => this.#withNode(() => refuse('No such channel')),
    }
    const newer = {
      getConnectionStatus: () => this.#withNode(() => this.#status),
      rlnState: () =>
        attempt(() =>
          options.rateLimit
            ? { state: 'Ready', message: '', epochSizeSec: options.rateLimit.periodMs / 1000 }
            : { state: 'Disabled', message: '' },
        ),
    }
    this.methods = options.version === '0.2' ? common : { ...common, ...newer }
  }

  async close(): Promise<void> {
    this.#created = false
    this.#nextEpoch.clear()
    this.#topics.clear()
    await this.#transport.close()
  }

  #withNode(work: () => unknown): Promise<Result> {
    return attempt(() => (this.#created ? work() : refuse('Context not initialized')))
  }

  #create(config: string): void {
    if (this.#created) refuse('Context already initialized')
    const { mode = 'Core', preset = 'logos.test' } = parseConfig(config)
    // The stock module gives the reason only in its log.
    if (!MODES.includes(String(mode)) || !PRESETS.includes(String(preset))) refuse('Failed to create Delivery context')
    this.#created = true
  }

  async #start(): Promise<void> {
    try {
      await this.#transport.start()
    } catch (error) {
      this.#emit('nodeStarted', false, messageOf(error))
      this.#stop()
      return
    }
    this.#isRunning = true
    this.#emit('nodeStarted', true, '')
    this.#reportStatus()
  }

  /** The transport stays up, unheard, until the module is closed. No change of connection is reported. */
  #stop(): void {
    this.#node.forget()
    this.#isSpoiled ||= this.#isRunning && this.#options.version === '0.2'
    this.#isRunning = false
    this.#status = 'Disconnected'
    for (const topic of this.#topics) this.#transport.unsubscribe(topic)
    this.#topics.clear()
    this.#emit('nodeStopped', true, '')
  }

  #reportStatus(): void {
    const status = this.#isRunning && this.#isLinked && !this.#isSpoiled ? 'Connected' : 'Disconnected'
    if (status === this.#status) return
    this.#status = status
    this.#emit('connectionStateChanged', status)
  }

  #subscribe(topic: string): void {
    if (!this.#isRunning && this.#options.version !== '0.2') refuse('The node is not started')
    this.#addTopic(topic)
    this.#transport.subscribe(topic)
  }

  #addTopic(topic: string): void {
    if (!isContentTopic(topic)) refuse(`Invalid content topic: ${topic}`)
    this.#topics.add(topic)
  }

  #send(topic: string, payload: Uint8Array): string {
    if (!(payload instanceof Uint8Array)) refuse('The payload is not bytes')
    if (!this.#isRunning) refuse('The node is not started')
    const message = { topic, payload: Buffer.from(payload), timestampNs: this.#nowNs() }
    const id = randomUUID()
    if (encodeMessage(message).length > MAX_MESSAGE_BYTES) {
      const reason = `Message size exceeded maximum of ${MAX_MESSAGE_BYTES} bytes`
      if (this.#options.version !== '0.2') refuse(reason)
      this.#emit('messageError', id, hashOf(message), reason)
      return id
    }
    // Sending subscribes, as it does upstream. Here that brings the echo, and draws no traffic from others.
    this.#addTopic(topic)
    this.#queued.push({ id, message })
    this.#drain()
    if (this.#queued.length > 0 && this.#options.version !== '0.2') this.#emit('messageQueued', id, hashOf(message))
    return id
  }

  #drain(): void {
    const { clock, rateLimit = { messages: Number.POSITIVE_INFINITY, periodMs: 1 } } = this.#options
    const index = Math.floor(clock.now() / rateLimit.periodMs)
    if (index !== this.#epoch.index) this.#epoch = { index, used: 0 }
    for (const { id, message } of this.#queued.splice(0, rateLimit.messages - this.#epoch.used)) {
      this.#epoch.used++
      void this.#publish(id, message)
    }
    if (this.#queued.length === 0) this.#nextEpoch.clear()
    else this.#nextEpoch.set((index + 1) * rateLimit.periodMs - clock.now())
  }

  /** A relay hears its own message whether or not any peer took it. */
  async #publish(id: string, message: WakuMessage): Promise<void> {
    let hash: string
    try {
      if (this.#isSpoiled) refuse('Unable to send within retry time window')
      await this.#transport.publish(message)
      hash = hashOf(message)
      this.#emit('messagePropagated', id, hash)
    } catch (error) {
      hash = hashOf(message)
      this.#emit('messageError', id, hash, messageOf(error))
    }
    this.#receive(message, hash)
  }

  #receive(message: WakuMessage, hash?: string): void {
    if (!this.#topics.has(message.topic)) return
    const source = this.#options.version === '0.2' ? [] : ['live']
    const args = [hash ?? hashOf(message), message.topic, message.payload, ...source, String(message.timestampNs)]
    this.events.emit({ name: 'messageReceived', args })
  }

  #emit(name: string, ...args: unknown[]): void {
    this.events.emit({ name, args: [...args, String(this.#nowNs())] })
  }

  #nowNs(): bigint {
    return BigInt(Math.floor(this.#options.clock.now())) * 1_000_000n
  }
}

function parseConfig(text: string): JsonObject {
  try {
    const config: unknown = JSON.parse(text)
    return isObject(config) ? config : refuse('Not an object')
  } catch {
    return refuse('Invalid JSON config')
  }
}

function refuse(reason: string): never {
  throw new Error(reason)
}

async function attempt(work: () => unknown): Promise<Result> {
  try {
    return { success: true, value: (await work()) ?? null, error: null }
  } catch (error) {
    return { success: false, value: null, error: messageOf(error) }
  }
}
