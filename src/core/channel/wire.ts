// The bytes of a session's messages. docs/protocols/channel.md specifies them. Each decoder throws on anything else.
import { createHash, randomBytes } from 'node:crypto'
import * as z from 'zod'
import { type Address, signingKeyOf } from '../../base/values/address.ts'
import { jsonSchema } from '../../base/values/schemas.ts'
import { MAX_PAYLOAD_BYTES } from '../gate/gate.ts'
import { decrypt, EMPTY, encrypt, NONCE_BYTES } from './mls/primitives.ts'

/** A larger body travels as a parcel. The network's 150 KiB must also hold the headers and a rate-limit proof. */
export const MAX_INLINE_BYTES = 128 * 1024
/** Of the bodies that share a packet. Their numbers and kinds take room too. */
export const MAX_SHARED_BYTES = 64 * 1024
/** The largest payload, and room for what a capability wraps it in. */
export const MAX_BODY_BYTES = MAX_PAYLOAD_BYTES + 64 * 1024
export const MAX_FRAMES_IN_PACKET = 512
export const LANE_BYTES = 48

/** One MLS message. It holds the frames numbered above `after`, up to `last`. */
export type Packet = { after: number; last: number; sealed: Uint8Array }

export type Envelope = {
  /** Grows with every message of a device, which tells a new message from a replayed one. */
  stamp: number
  /** The `last` of the newest packet that the sender has opened and acted on. */
  ack: number
  /** The highest `ack` that the sender has had. */
  base: number
  flags: number
  packets: Packet[]
}

/** The sender has just started, and missed what was sent meanwhile. */
export const WOKE = 1
/** The sender holds packets that come after one that it lacks. */
export const GAP = 2
/** The sender could not fetch the parcel in the next packet. */
export const STUCK = 4
/** Before this session, the sender had later messages from another home with the recipient's device id. */
export const BEHIND = 8

const HEADER_BYTES = 25
const PACKET_HEADER_BYTES = 20

/** A private path through the network: a topic, and the key for what is published there, both from 48 secret bytes. */
export class Lane {
  readonly topic: string
  readonly #key: Uint8Array

  constructor(secret: Uint8Array) {
    this.#key = secret.subarray(0, 32)
    this.topic = topicOf(secret.subarray(32, LANE_BYTES))
  }

  wrap(plaintext: Uint8Array): Buffer {
    const nonce = randomBytes(NONCE_BYTES)
    return Buffer.concat([nonce, encrypt(this.#key, nonce, EMPTY, plaintext)])
  }

  unwrap(payload: Uint8Array): Buffer {
    return decrypt(this.#key, payload.subarray(0, NONCE_BYTES), EMPTY, payload.subarray(NONCE_BYTES))
  }
}

/** A topic that anyone who knows the address can work out. */
export function addressTopic(use: string, address: Address): string {
  return topicOf(
    createHash('sha256').update(`logos-agent/1/${use}`).update(signingKeyOf(address)).digest().subarray(0, 16),
  )
}

function topicOf(name: Uint8Array): string {
  return `/logos-agent/1/${Buffer.from(name).toString('hex')}/proto`
}

export function uint64(value: number): Buffer {
  const bytes = Buffer.alloc(8)
  bytes.writeBigUInt64BE(BigInt(value))
  return bytes
}

export function readUint64(bytes: Buffer, offset: number): number {
  const value = Number(bytes.readBigUInt64BE(offset))
  if (!Number.isSafeInteger(value)) throw new RangeError('A number is over 2^53 - 1')
  return value
}

export function encodeEnvelope({ stamp, ack, base, flags, packets }: Envelope): Buffer {
  const parts = packets.flatMap(({ after, last, sealed }) => [
    uint64(after),
    uint64(last),
    uint64(sealed.length).subarray(4),
    sealed,
  ])
  return Buffer.concat([uint64(stamp), uint64(ack), uint64(base), Uint8Array.of(flags), ...parts])
}

export function decodeEnvelope(bytes: Buffer): Envelope {
  const packets: Packet[] = []
  for (let offset = HEADER_BYTES; offset < bytes.length; ) {
    const [after, last] = [readUint64(bytes, offset), readUint64(bytes, offset + 8)]
    const start = offset + PACKET_HEADER_BYTES
    offset = start + bytes.readUInt32BE(offset + 16)
    if (offset > bytes.length || last <= after) throw new RangeError('A packet is cut short or empty')
    // A copy, so that a kept packet does not keep the whole message alive.
    packets.push({ after, last, sealed: Buffer.from(bytes.subarray(start, offset)) })
  }
  const [stamp, ack, base] = [readUint64(bytes, 0), readUint64(bytes, 8), readUint64(bytes, 16)]
  return { stamp, ack, base, flags: bytes.readUInt8(24), packets }
}

const receivedParcelSchema = z.object({
  cid: z.string().max(200),
  key: z.string().max(200),
  size: z.int().min(0).max(MAX_BODY_BYTES),
})
const framesSchema = z
  .array(z.tuple([z.int(), z.string(), jsonSchema, receivedParcelSchema.optional()]))
  .max(MAX_FRAMES_IN_PACKET)

/** Its number, its kind, and its body or where to fetch that. */
export type Frame = z.infer<typeof framesSchema>[number]

/** `body` and `parcel` are JSON text already. */
export function encodeFrames(frames: { number: number; kind: string; body: string; parcel: string | null }[]): Buffer {
  const encoded = frames.map(
    ({ number, kind, body, parcel }) => `[${number},${JSON.stringify(kind)},${parcel ? `null,${parcel}` : body}]`,
  )
  return Buffer.from(`[${encoded.join(',')}]`)
}

export function decodeFrames(text: string): Frame[] {
  const frames = framesSchema.parse(JSON.parse(text))
  if (frames.length > 1 && frames.some((frame) => frame[3])) throw new RangeError('A parcel travels alone')
  return frames
}
