import type { Address } from '../../base/values/address.ts'
import type { Messaging } from '../../networks/logos/messaging/port.ts'
import type { Core } from '../gate/core.ts'
import type { Device } from './channel.ts'
import type { Inbound } from './inbound.ts'
import type { Intake } from './intake.ts'
import type { Mls } from './mls/mls.ts'
import type { MlsQueue } from './mls-queue.ts'
import type { Outbox } from './outbox.ts'
import type { Pace } from './pace.ts'
import type { RateBudget } from './rate-budget.ts'
import type { SequenceNumbers } from './sequence-numbers.ts'

/** What the pieces of one channel share. */
export interface Parts {
  core: Core
  self: Device
  messaging: Messaging
  mls: Mls
  numbers: SequenceNumbers
  mlsQueue: MlsQueue
  rateBudget: RateBudget
  intake: Intake
  outbox: Outbox
  inbound: Inbound
  pace(): Pace
  isFavoured(address: Address): boolean
}

export function fullDeviceId({ address, device }: Device): string {
  return `${address}/${device}`
}

/** Runs `read` on bytes that anyone could have published. If it throws, they count as a dropped message. */
export function readOrDrop<T>(core: Core, read: () => T): T | undefined {
  try {
    return read()
  } catch {
    core.counters.add('messages_dropped')
    return undefined
  }
}
