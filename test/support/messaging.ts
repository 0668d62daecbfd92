import { onTestFinished } from 'vitest'
import { LocalBus } from '../../src/local/bus.ts'
import { LocalDelivery, type LocalDeliveryOptions } from '../../src/local/delivery/delivery.ts'
import { DELIVERY_MODULE, DeliveryMessaging, PRIVATE_NODE } from '../../src/logos/messaging/delivery.ts'
import { type Clock, systemClock } from '../../src/values/clock.ts'
import { silentLog } from '../../src/values/log.ts'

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
