import { randomUUID } from 'node:crypto'
import { onTestFinished } from 'vitest'
import { type Clock, systemClock } from '../../src/base/async/clock.ts'
import { silentLog } from '../../src/base/values/log.ts'
import { createChannel } from '../../src/core/channel/create.ts'
import type { Core } from '../../src/core/gate/core.ts'
import { LocalBus } from '../../src/networks/embedded/bus.ts'
import { LocalDelivery, type LocalDeliveryOptions } from '../../src/networks/embedded/delivery/delivery.ts'
import { DELIVERY_MODULE, DeliveryMessaging, PRIVATE_NODE } from '../../src/networks/logos/messaging/delivery.ts'

/** An embedded messaging network that closes when the test ends. */
export function testDelivery(options: Partial<LocalDeliveryOptions> = {}) {
  const delivery = new LocalDelivery({ clock: systemClock, ...options })
  onTestFinished(() => delivery.close())
  return delivery
}

/** The real adapter over a new node of `delivery`. */
export function testMessaging(delivery: LocalDelivery, clock: Clock = systemClock, name?: string) {
  const bus = new LocalBus(clock, { [DELIVERY_MODULE]: delivery.module(name) })
  return { bus, messaging: new DeliveryMessaging(bus, { clock, log: silentLog, node: PRIVATE_NODE }) }
}

/** Parcels in memory, for tests of the channel alone. Nodes that share it can fetch each other's. */
export function memoryParcels() {
  const kept = new Map<string, Uint8Array>()
  return {
    kept,
    async put(bytes: Uint8Array) {
      const cid = randomUUID()
      kept.set(cid, bytes)
      return { cid, key: 'key', size: bytes.length }
    },
    get: async ({ cid }) => kept.get(cid) ?? Promise.reject(new Error('No such parcel')),
    discard: async ({ cid }) => void kept.delete(cid),
  }
}

/** The real channel for `core`, on a new node of `delivery`. It starts with the core. */
export function testChannel(
  core: Core,
  delivery: LocalDelivery,
  { name = undefined, parcels = memoryParcels(), hasOneHome = false } = {},
) {
  return createChannel(core, testMessaging(delivery, core.clock, name).messaging, parcels, { hasOneHome })
}
