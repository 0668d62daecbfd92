// HPKE (RFC 9180) in base mode, single-shot, with X25519, HKDF-SHA-256 and AES-128-GCM, on node:crypto.
// `@hpke/core` cannot take its place: it runs on WebCrypto, which answers from a thread pool in a later turn of the
// event loop, and an MLS operation must end within one turn (see suite.ts). The X25519 of `@noble/curves` answers at
// once, but takes some twenty times as long as Node's, and anyone can make an agent do it by sending a hello.
import { diffieHellman, type KeyObject, randomBytes } from 'node:crypto'
import { privateKeyFrom, publicBytesOf, publicKeyFrom } from '../../../base/identity/keys.ts'
import { decrypt, EMPTY, encrypt, expand, hmac, NONCE_BYTES } from './primitives.ts'

export const KEY_BYTES = 16
const KEM = Buffer.from('KEM\x00\x20', 'latin1')
const SUITE = Buffer.from('HPKE\x00\x20\x00\x01\x00\x01', 'latin1')

export class KeyPair {
  readonly secret: Uint8Array
  readonly publicKey: Uint8Array
  readonly #key: KeyObject

  constructor(secret: Uint8Array = randomBytes(32)) {
    this.secret = secret
    this.#key = privateKeyFrom('X25519', secret)
    this.publicKey = publicBytesOf(this.#key)
  }

  static derive(material: Uint8Array): KeyPair {
    return new KeyPair(labeledExpand(KEM, labeledExtract(KEM, EMPTY, 'dkp_prk', material), 'sk', EMPTY, 32))
  }

  agree(publicKey: Uint8Array): Buffer {
    return diffieHellman({ privateKey: this.#key, publicKey: publicKeyFrom('X25519', publicKey) })
  }
}

export function seal(
  recipient: Uint8Array,
  plaintext: Uint8Array,
  info: Uint8Array,
  associated = EMPTY,
): { enc: Uint8Array; ct: Uint8Array } {
  const ephemeral = new KeyPair()
  const { key, nonce } = schedule(ephemeral.agree(recipient), ephemeral.publicKey, recipient, info)
  return { enc: ephemeral.publicKey, ct: encrypt(key, nonce, associated, plaintext) }
}

export function open(own: KeyPair, enc: Uint8Array, ct: Uint8Array, info: Uint8Array, associated = EMPTY): Buffer {
  const { key, nonce } = schedule(own.agree(enc), enc, own.publicKey, info)
  return decrypt(key, nonce, associated, ct)
}

function schedule(agreed: Buffer, enc: Uint8Array, recipient: Uint8Array, info: Uint8Array) {
  const extracted = labeledExtract(KEM, EMPTY, 'eae_prk', agreed)
  const shared = labeledExpand(KEM, extracted, 'shared_secret', Buffer.concat([enc, recipient]), 32)
  const context = Buffer.concat([
    Uint8Array.of(0),
    labeledExtract(SUITE, EMPTY, 'psk_id_hash', EMPTY),
    labeledExtract(SUITE, EMPTY, 'info_hash', info),
  ])
  const secret = labeledExtract(SUITE, shared, 'secret', EMPTY)
  return {
    key: labeledExpand(SUITE, secret, 'key', context, KEY_BYTES),
    nonce: labeledExpand(SUITE, secret, 'base_nonce', context, NONCE_BYTES),
  }
}

function labeledExtract(suite: Buffer, salt: Uint8Array, label: string, material: Uint8Array): Buffer {
  return hmac(salt, 'HPKE-v1', suite, label, material)
}

function labeledExpand(suite: Buffer, key: Buffer, label: string, info: Uint8Array, length: number): Buffer {
  const labeled = [Uint8Array.of(0, length), Buffer.from('HPKE-v1'), suite, Buffer.from(label), info]
  return expand(key, Buffer.concat(labeled), length)
}
