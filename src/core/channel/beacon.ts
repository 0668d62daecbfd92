// A device publishes a beacon when it starts. Hellos that it missed are then repeated at once, not hours later.
import type { Identity } from '../../base/identity/identity.ts'
import { verifySignature } from '../../base/identity/keys.ts'
import type { Address } from '../../base/values/address.ts'
import { addressTopic, readUint64, uint64 } from './wire.ts'

const PURPOSE = 'beacon'

export function beaconTopic(address: Address): string {
  return addressTopic(PURPOSE, address)
}

export function beaconOf(identity: Identity, nowMs: number): Buffer {
  const time = uint64(Math.floor(nowMs))
  return Buffer.concat([time, identity.sign(PURPOSE, time)])
}

/** When the beacon was made. Throws unless the address signed it. */
export function readBeacon(address: Address, payload: Uint8Array): number {
  const time = Buffer.from(payload.subarray(0, 8))
  if (!verifySignature(address, PURPOSE, time, payload.subarray(8))) throw new Error('A beacon is forged')
  return readUint64(time, 0)
}
