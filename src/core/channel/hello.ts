import { timingSafeEqual } from 'node:crypto'
import type { Identity } from '../../base/identity/identity.ts'
import { agreementKeyOf, verifySignature } from '../../base/identity/keys.ts'
import { type Address, signingKeyOf } from '../../base/values/address.ts'
import type { Device } from './channel.ts'
import { KeyPair, open, seal } from './mls/hpke.ts'
import { holderOf } from './mls/mls.ts'
import { hmac } from './mls/primitives.ts'
import { addressTopic, LANE_BYTES, readUint64, uint64 } from './wire.ts'

/** The first message to an address. It asks each device there for a session, unless it holds one of those in `known`. */
export type Hello = { stamp: number; replyLane: Buffer; known: string[]; keyPackage: Uint8Array }

export const MAX_HELLO_BYTES = 2048
export const SESSION_ID_BYTES = 8

const INFO = Buffer.from('logos-agent/1/hello')
const ENC_BYTES = 32
const HINT_END = ENC_BYTES + 16
const SIGNATURE_BYTES = 64
const COUNT_AT = 8 + LANE_BYTES

export function inboxTopic(address: Address): string {
  return addressTopic('inbox', address)
}

/** Seals and opens first-contact messages, for which an address is all that either side knows. */
export class Hellos {
  readonly #identity: Identity
  readonly #own: KeyPair
  #expected: { address: Address; secret: Buffer } | undefined

  constructor(identity: Identity) {
    this.#identity = identity
    this.#own = new KeyPair(identity.agreementSecret())
  }

  seal(to: Address, { stamp, replyLane, known, keyPackage }: Hello): Buffer {
    const ids = Buffer.from(known.join(''), 'hex')
    const body = Buffer.concat([uint64(stamp), replyLane, Uint8Array.of(known.length), ids, keyPackage])
    const signature = this.#identity.sign('hello', Buffer.concat([signingKeyOf(to), body]))
    const recipient = agreementKeyOf(to)
    const { enc, ct } = seal(recipient, Buffer.concat([signature, body]), INFO)
    return Buffer.concat([enc, hintOf(this.#own.agree(recipient), enc, ct), ct])
  }

  /** Throws unless the hello was signed by its sender, for this address. */
  open(payload: Uint8Array): Hello & { from: Device } {
    const plaintext = open(this.#own, payload.subarray(0, ENC_BYTES), payload.subarray(HINT_END), INFO)
    const body = plaintext.subarray(SIGNATURE_BYTES)
    const idsEnd = COUNT_AT + 1 + body.readUInt8(COUNT_AT) * SESSION_ID_BYTES
    const keyPackage = body.subarray(idsEnd)
    const from = holderOf(keyPackage)
    const signed = Buffer.concat([signingKeyOf(this.#identity.address), body])
    if (!verifySignature(from.address, 'hello', signed, plaintext.subarray(0, SIGNATURE_BYTES))) {
      throw new Error('A hello is not signed by its sender')
    }
    const known = body.toString('hex', COUNT_AT + 1, idsEnd).match(/.{16}/g) ?? []
    return { from, stamp: readUint64(body, 0), replyLane: body.subarray(8, COUNT_AT), known, keyPackage }
  }

  /** Picks one address's hellos out of a flood, at the cost of one HMAC each. */
  isFrom(address: Address, payload: Uint8Array): boolean {
    if (this.#expected?.address !== address) {
      this.#expected = { address, secret: this.#own.agree(agreementKeyOf(address)) }
    }
    const hint = hintOf(this.#expected.secret, payload.subarray(0, ENC_BYTES), payload.subarray(HINT_END))
    return payload.length > HINT_END && timingSafeEqual(hint, payload.subarray(ENC_BYTES, HINT_END))
  }
}

function hintOf(secret: Buffer, enc: Uint8Array, ct: Uint8Array): Buffer {
  return hmac(secret, 'logos-agent/1/hint', enc, ct).subarray(0, HINT_END - ENC_BYTES)
}
