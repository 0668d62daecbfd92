import { join } from 'node:path'
import type { EmbeddedModule } from '../bus.ts'
import { type Blocks, type Faults, Hub } from './hub.ts'
import { EVERY_TOPIC, type Transport, type TransportEvents, type WakuMessage } from './message.ts'
import { DeliveryModule, type ModuleOptions } from './module.ts'
import { type Reach, reachOf } from './reach.ts'
import { Relay } from './relay.ts'

export interface LocalDeliveryOptions extends ModuleOptions {
  /** Where the relays of one machine meet. Without it, the network stays inside this process. */
  dir?: string
  /** With `dir`: also accept other machines here, as `HOST:PORT` or a multiaddress. */
  listen?: string
  /** With `dir`: relays on other machines to stay connected to, each as `HOST:PORT` or a multiaddress. */
  peers?: readonly string[]
  faults?: Faults
  seed?: number
}

/** The embedded network's messaging: a hub inside the process, or a Waku relay for each node. */
export class LocalDelivery {
  /** Without `dir`: what goes wrong from now on. */
  faults: Faults
  /** Without `dir`: partitions, and the loss of chosen messages. */
  blocks: Blocks = () => false
  readonly #options: LocalDeliveryOptions
  readonly #reach: Reach
  readonly #hub: Hub
  readonly #opened: Pick<EmbeddedModule, 'close'>[] = []

  constructor(options: LocalDeliveryOptions) {
    this.#options = options
    this.#reach = reachOf(options.listen, options.peers)
    this.faults = options.faults ?? {}
    this.#hub = new Hub(options.clock, options.seed ?? 0, this)
  }

  /** A new node, as a `delivery_module`. */
  module(name = `node-${this.#opened.length}`): EmbeddedModule {
    const module = new DeliveryModule(this.#options, (events) => this.#transport(name, events, this.#reach))
    this.#opened.push(module)
    return module
  }

  /** Without `dir`: takes all peers from the node of that name, or gives them back. Unlike with `blocks`, it knows. */
  setLinked(name: string, isLinked: boolean): void {
    this.#hub.setLinked(name, isLinked)
  }

  /** Joins as an observer. The array grows by each message that any node publishes from now on, lost ones too. */
  async capture(): Promise<WakuMessage[]> {
    const seen: WakuMessage[] = []
    const joined = Promise.withResolvers<unknown>()
    const events: TransportEvents = { receive: (message) => seen.push(message), linked: joined.resolve }
    const observer = this.#transport('observer', events, { peers: [] })
    this.#opened.push(observer)
    observer.subscribe(EVERY_TOPIC)
    await observer.start()
    await joined.promise
    return seen
  }

  async close(): Promise<void> {
    await Promise.all(this.#opened.splice(0).map((opened) => opened.close()))
    this.#hub.close()
  }

  #transport(name: string, events: TransportEvents, reach: Reach): Transport {
    const { dir, clock } = this.#options
    return dir === undefined ? this.#hub.transport(name, events) : new Relay(join(dir, 'relay'), reach, clock, events)
  }
}
