import type { Clock } from '../values/clock.ts'
import { LocalBus } from './bus.ts'

export interface LocalNetworkOptions {
  /** Where its members meet. */
  dir: string
  clock: Clock
  /** Keeps messages and the ledger inside this process. */
  inMemory?: boolean
  listen?: string
  peers?: string[]
}

/** The embedded network: play money, a content store and a relay, behind the stock modules' own methods. */
export class LocalNetwork {
  readonly #clock: Clock

  constructor(options: LocalNetworkOptions) {
    this.#clock = options.clock
  }

  /** One member's own set of modules. */
  join(): LocalBus {
    return new LocalBus(this.#clock)
  }

  async close(): Promise<void> {}
}
