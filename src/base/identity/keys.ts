import { createPrivateKey, createPublicKey, type KeyObject, verify } from 'node:crypto'
import { ed25519 } from '@noble/curves/ed25519.js'
import { type Address, signingKeyOf } from '../values/address.ts'

export type Curve = 'Ed25519' | 'X25519'

/** The fixed PKCS #8 bytes before a raw 32-byte secret (RFC 8410). */
const PKCS8_PREFIX: Record<Curve, Buffer> = {
  Ed25519: Buffer.from('302e020100300506032b657004220420', 'hex'),
  X25519: Buffer.from('302e020100300506032b656e04220420', 'hex'),
}

export function privateKeyFrom(curve: Curve, secret: Uint8Array): KeyObject {
  return createPrivateKey({ key: Buffer.concat([PKCS8_PREFIX[curve], secret]), format: 'der', type: 'pkcs8' })
}

export function publicKeyFrom(curve: Curve, bytes: Uint8Array): KeyObject {
  return createPublicKey({
    key: { kty: 'OKP', crv: curve, x: Buffer.from(bytes).toString('base64url') },
    format: 'jwk',
  })
}

/** The raw public half of a private or public key. */
export function publicBytesOf(key: KeyObject): Buffer {
  return Buffer.from(key.export({ format: 'jwk' }).x ?? '', 'base64url')
}

/** The X25519 key that an address implies (RFC 7748, section 4.1), so that an address alone is enough to encrypt to. */
export function agreementKeyOf(address: Address): Uint8Array {
  return ed25519.utils.toMontgomery(signingKeyOf(address))
}

/** The bytes that are signed. The purpose keeps a signature from being valid for anything else. */
export function signedBytes(purpose: string, data: Uint8Array): Buffer {
  return Buffer.concat([Buffer.from(`logos-agent/1/${purpose}\0`), data])
}

/** Reading a key from its address costs as much as a check, and checks mostly come in runs from one signer. */
let lastSigner: { address: Address; key: KeyObject } | undefined

export function verifySignature(signer: Address, purpose: string, data: Uint8Array, signature: Uint8Array): boolean {
  if (lastSigner?.address !== signer)
    lastSigner = { address: signer, key: publicKeyFrom('Ed25519', signingKeyOf(signer)) }
  return verify(null, signedBytes(purpose, data), lastSigner.key, signature)
}
