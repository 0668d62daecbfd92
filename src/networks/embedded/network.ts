import type { Clock } from '../../base/async/clock.ts'
import { LocalBus } from './bus.ts'
import { type ChainOptions, LocalChain } from './chain/chain.ts'
import { LocalDelivery, type LocalDeliveryOptions } from './delivery/delivery.ts'
import { LocalStorage, type LocalStorageOptions } from './storage/local-storage.ts'

export interface LocalNetworkOptions {
  /** Where its members meet. */
  dir: string
  clock: Clock
  /** Keeps messages and the ledger inside this process. Stored files still go in `dir`. */
  inMemory?: boolean
  chain?: ChainOptions
  delivery?: Partial<LocalDeliveryOptions>
  storage?: Partial<LocalStorageOptions>
}

/** The embedded network: play money, a content store and a relay, behind the stock modules' own methods. */
export class LocalNetwork {
  readonly chain: LocalChain
  readonly delivery: LocalDelivery
  readonly storage: LocalStorage
  readonly #clock: Clock

  constructor({ dir, clock, inMemory, chain, delivery, storage }: LocalNetworkOptions) {
    const shared = inMemory ? undefined : dir
    this.#clock = clock
    this.chain = new LocalChain({ dir: shared, clock, ...chain })
    this.delivery = new LocalDelivery({ dir: shared, clock, ...delivery })
    this.storage = new LocalStorage({ dir, clock, ...storage })
  }

  /** One member's own set of modules. Faults and captures know its messaging node by `name`. */
  join(name: string): LocalBus {
    return new LocalBus(this.#clock, {
      lez_core: this.chain.module(),
      delivery_module: this.delivery.module(name),
      storage_module: this.storage.module(name),
    })
  }

  async close(): Promise<void> {
    await Promise.all([this.delivery.close(), this.storage.close(), this.chain.close()])
  }
}
