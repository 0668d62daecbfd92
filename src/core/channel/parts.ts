import type { Address } from '../../base/values/address.ts'
import type { Messaging } from '../../networks/logos/messaging/port.ts'
import type { Core } from '../gate/core.ts'
import type { Airtime } from './airtime.ts'
import type { Device } from './channel.ts'
import type { Inbound } from './inbound.ts'
import type { Mls } from './mls/mls.ts'
import type { Numbers } from './numbers.ts'
import type { Outbox } from './outbox.ts'
import type { Pace } from './pace.ts'
import type { Pump } from './pump.ts'

/** What the pieces of one channel share. */
export interface Parts {
  core: Core
  self: Device
  messaging: Messaging
  mls: Mls
  numbers: Numbers
  pump: Pump
  airtime: Airtime
  outbox: Outbox
  inbound: Inbound
  pace(): Pace
  isFavoured(address: Address): boolean
}

export function keyOf({ address, device }: Device): string {
  return `${address}/${device}`
}

/** Runs `read` on bytes that anyone could have published. What it throws is counted as junk. */
export function unlessJunk<T>(core: Core, read: () => T): T | undefined {
  try {
    return read()
  } catch {
    core.counters.add('messages_dropped')
    return undefined
  }
}
