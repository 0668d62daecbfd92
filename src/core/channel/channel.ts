import type * as z from 'zod'
import type { Cancel } from '../../base/async/clock.ts'
import type { Emitter } from '../../base/async/emitter.ts'
import type { Address } from '../../base/values/address.ts'
import type { Json } from '../../base/values/json.ts'
import type { Pace } from './pace.ts'

/** One home of an address. A person has several; each has its own session. */
export type Device = { address: Address; device: string }

export interface Incoming<Body> {
  /** Authenticated. */
  from: Device
  body: Body
}

export interface SendOptions {
  /** Give up if it has not been sent by then. By default, after 7 days. */
  expiresAtMs?: number
  /** It may wait this long for other frames to share a network message with. Streams use it. */
  lingerMs?: number
}

/** Encrypted, authenticated, forward-secret delivery: in order for each device, and effective once across restarts. */
export interface Channel {
  /** This home's own device id. */
  readonly device: string
  /** An agent has one home, so what that home does not know, nobody at its address knows. A person has many. */
  readonly hasOneHome: boolean
  /**
   * Queues a frame in the open commit, so it is sent if and only if the caller's other writes are kept. Returns its id.
   * To a bare address it goes to every device known, or to the first that answers. Bodies may be up to 64 MiB.
   */
  send(to: Address | Device, kind: string, body: Json, options?: SendOptions): string
  /**
   * One handler for each kind, added before the agent starts. It is synchronous, and its writes and sends commit
   * together with the frame's receipt. A frame that fails the schema, or whose handler throws, is dropped and counted.
   */
  handle<Body>(kind: string, schema: z.ZodType<Body>, handler: (frame: Incoming<Body>) => void): void
  /** The recipient has acknowledged the frame, or it was given up. */
  readonly settled: Emitter<{ id: string; to: Address; kind: string; outcome: 'delivered' | 'expired' }>
  /** This device has a connection again, after a time in which it may have missed what was sent to it. */
  readonly returned: Emitter<void>
  /** A number above all that this device has given before, also across restarts and restores. */
  nextNumber(): number
  devices(address: Address): (Device & { firstSeenMs: number; lastSeenMs: number })[]
  /** Says that the address is probably back, as when its card arrives, so what waits for it is tried again now. */
  nudge(address: Address): void
  /** Throws, naming the cause, if the network has not been reached since the start. Frames are queued all the same. */
  assertStarted(): void
  /** Throws `paused` while another copy of this agent runs in its place, since no frame leaves or arrives then. */
  assertNotStandingBy(): void
  /** The waits that suit the network now. They are longer where it limits how many messages may be sent. */
  pace(): Pace
  /** Ends the device's session, and refuses that device from now on. */
  revoke(device: Device): void
  /** Traffic with these addresses is served first, has part of the rate budget kept for it, and is never evicted. */
  favour(isFavoured: (address: Address) => boolean): void
  /** Unencrypted, unauthenticated and best-effort, within the same rate budget. For cards and presence. */
  broadcast(topic: string, payload: Uint8Array): void
  listen(topic: string, listener: (payload: Uint8Array) => void): Cancel
}
