import { createHash } from 'node:crypto'
import { base58 } from '@scure/base'
import * as z from 'zod'
import { AgentError } from '../../../base/values/errors.ts'

/** Accounts, programs and hashes are 32 bytes in lower-case hex. */
export type Id = string

/** A shielded address. It is safe to publish. */
export type ShieldedKeys = { npk: string; vpk: string }

/** Shielded keys with a secret one-time identifier, all in hex. The chain accepts one payment to it, ever. */
export const invoiceSchema = z.object({ npk: z.string(), vpk: z.string(), identifier: z.string() })
export type Invoice = z.infer<typeof invoiceSchema>

export const VIEWING_KEY_BYTES = 1184
/** A viewing key starts with 12-bit numbers below this modulus. */
const MODULUS = 3329
const COEFFICIENT_BYTES = 1152
export const ZERO_ID: Id = '00'.repeat(32)

export const fromHex = (hex: string): Buffer => Buffer.from(hex, 'hex')
export const toHex = (bytes: Uint8Array | readonly number[]): string => Buffer.from(bytes).toString('hex')

export function isHex(text: unknown, bytes: number): text is string {
  return typeof text === 'string' && text.length === bytes * 2 && /^[0-9a-f]*$/i.test(text)
}

/** The modulus check of FIPS 203, section 7.2. The stock wallet checks only the length, and then aborts on a bad key. */
export function isViewingKey(text: string): boolean {
  if (!isHex(text, VIEWING_KEY_BYTES)) return false
  const key = fromHex(text)
  for (let offset = 0; offset < COEFFICIENT_BYTES; offset += 3) {
    const pair = key.readUIntLE(offset, 3)
    if ((pair & 0xfff) >= MODULUS || pair >> 12 >= MODULUS) return false
  }
  return true
}

export function sha256(...parts: (Uint8Array | string)[]): Id {
  return parts.reduce((hash, part) => hash.update(part), createHash('sha256')).digest('hex')
}

export function padded(text: string): Buffer {
  const bytes = Buffer.alloc(32)
  bytes.write(text)
  return bytes
}

export function littleEndian(value: bigint, bytes: number): Buffer {
  return fromHex(value.toString(16).padStart(bytes * 2, '0')).reverse()
}

export function fromLittleEndian(bytes: Uint8Array): bigint {
  return BigInt(`0x0${Buffer.from(bytes).reverse().toString('hex')}`)
}

/** The wallet's spelling of a u128. */
export const amountHex = (amount: bigint): string => toHex(littleEndian(amount, 16))

export function publicAccountId(key: string): Id {
  return sha256(padded('/LEE/v0.3/AccountId/Public/'), fromHex(key))
}

/** The private account that a payment to `invoice` creates. */
export function noteId({ npk, vpk, identifier }: Invoice): Id {
  return sha256(padded('/LEE/v0.3/AccountId/Private/'), fromHex(npk + vpk + identifier))
}

/** Published when the note is created, which is why it can be created only once. */
export function creationNullifier(note: Id): Id {
  return sha256(padded('/LEE/v0.3/Nullifier/Initialize/'), fromHex(note))
}

/** The nonce of a note that nothing has touched since its creation. */
export function firstNonce(note: Id): bigint {
  return fromLittleEndian(fromHex(sha256(fromHex(note + ZERO_ID))).subarray(0, 16))
}

export function programAccountId(program: Id, seed: Uint8Array): Id {
  return sha256(padded('/LEE/v0.2/AccountId/PDA/'), fromHex(program), seed)
}

/** LEZ v0.2 deployments are unsigned, so the binary alone fixes their hash. */
export function deploymentHash(binary: Uint8Array): Id {
  return sha256(littleEndian(BigInt(binary.length), 4), binary)
}

export const toBase58 = (id: Id): string => base58.encode(fromHex(id))
export const publicName = (id: Id): string => `Public/${toBase58(id)}`

/** Reads `Public/<base58>`, bare base58, or 64 hex digits. */
export function parseId(text: string): Id {
  const bare = text.trim().replace(/^public\//i, '')
  const digits = bare.replace(/^0x/i, '')
  if (isHex(digits, 32)) return digits.toLowerCase()
  const bytes = /^[1-9A-HJ-NP-Za-km-z]{32,44}$/.test(bare) ? base58.decode(bare) : undefined
  if (bytes?.length === 32) return toHex(bytes)
  throw new AgentError(
    'invalid_argument',
    `"${text.trim().slice(0, 80)}" is not a public id: one is 32 bytes, as Public/<base58> or 64 hex digits.`,
  )
}
