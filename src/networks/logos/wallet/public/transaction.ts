// Public transfers, which need no proof. The agent signs them itself, because the wallet module can neither derive an
// account from a label nor be told which nonce to use.
import { createECDH } from 'node:crypto'
import * as z from 'zod'
import { amountHex, fromHex, type Id, littleEndian, padded, publicAccountId, sha256, toHex } from '../ids.ts'

/** The order of secp256k1. */
const KEYS = 0xfffffffffffffffffffffffffffffffebaaedce6af48a03bbfd25e8cd0364141n

/** The secret key of a payment's marker: an empty account that signs that one payment, and so can never sign again with nonce 0. */
export const markerSchema = z
  .string()
  .refine(
    (secret) => /^[0-9a-f]{64}$/.test(secret) && BigInt(`0x${secret}`) > 0n && BigInt(`0x${secret}`) < KEYS,
    'Expected a secret key.',
  )

/** Borsh puts a list behind its length. */
export function listHex(items: string[], length = items.length): string {
  return toHex(littleEndian(BigInt(length), 4)) + items.join('')
}

export function noncesHex(nonces: bigint[]): string {
  return listHex(nonces.map(amountHex))
}

export function messageHash(message: string): Buffer {
  return fromHex(sha256(padded('/LEE/v0.3/Message/Public/'), fromHex(message)))
}

/** BIP-340 keeps only the x coordinate. */
export function publicKeyOf(secret: Uint8Array): string {
  const pair = createECDH('secp256k1')
  pair.setPrivateKey(secret)
  return toHex(pair.getPublicKey(null, 'compressed').subarray(1))
}

export function accountOf(secret: Uint8Array): Id {
  return publicAccountId(publicKeyOf(secret))
}

/** `secrets` are in the order of the message's nonces. The same message always gives the same transaction. */
export async function signMessage(message: string, secrets: Uint8Array[]): Promise<{ wire: string; hash: Id }> {
  const { schnorr } = await import('@noble/curves/secp256k1.js')
  const hash = messageHash(message)
  const witnesses = secrets.map((secret) => toHex(schnorr.sign(hash, secret, new Uint8Array(32))) + publicKeyOf(secret))
  const body = message + listHex(witnesses)
  return { wire: `00${body}`, hash: sha256(fromHex(body)) }
}
