import { createHash, type KeyObject, randomBytes, sign, timingSafeEqual, verify } from 'node:crypto'
import type { CiphersuiteImpl } from 'ts-mls'
import { publicKeyFrom } from '../../../base/identity/keys.ts'
import { KEY_BYTES, KeyPair, open, seal } from './hpke.ts'
import { decrypt, EMPTY, encrypt, expand, hmac, NONCE_BYTES } from './primitives.ts'

export const SUITE_NAME = 'MLS_128_DHKEMX25519_AES128GCM_SHA256_Ed25519'

/**
 * The cipher suite on node:crypto. Every promise is settled at once, so an MLS operation ends within the turn of the
 * event loop that began it. It signs with `signingKey` whatever key it is handed, so stored states hold none.
 */
export function cipherSuite(signingKey: KeyObject): CiphersuiteImpl {
  const unused = (): Promise<never> => Promise.reject(new Error('This MLS operation is not used here'))
  const pairOf = (privateKey: KeyPair) => ({ privateKey, publicKey: privateKey.publicKey })
  // Loading a key costs half as much as using it, and a state hands over the same array each time.
  const loaded = new WeakMap<Uint8Array, KeyObject>()
  const verifyingKey = (bytes: Uint8Array): KeyObject => {
    const key = loaded.get(bytes) ?? publicKeyFrom('Ed25519', bytes)
    loaded.set(bytes, key)
    return key
  }
  const hpke = {
    keyLength: KEY_BYTES,
    nonceLength: NONCE_BYTES,
    seal: async (...args: Parameters<typeof seal>) => seal(...args),
    open: async (...args: Parameters<typeof open>) => open(...args),
    importPrivateKey: async (secret: Uint8Array) => new KeyPair(secret),
    exportPrivateKey: async (pair: KeyPair) => Uint8Array.from(pair.secret),
    importPublicKey: async (key: Uint8Array) => key,
    exportPublicKey: async (key: Uint8Array) => key,
    generateKeyPair: async () => pairOf(new KeyPair()),
    deriveKeyPair: async (material: Uint8Array) => pairOf(KeyPair.derive(material)),
    encryptAead: async (key: Uint8Array, nonce: Uint8Array, associated = EMPTY, plaintext = EMPTY) =>
      encrypt(key, nonce, associated, plaintext),
    decryptAead: async (key: Uint8Array, nonce: Uint8Array, associated = EMPTY, ciphertext = EMPTY) =>
      decrypt(key, nonce, associated, ciphertext),
    exportSecret: unused,
    importSecret: unused,
  }
  return {
    name: SUITE_NAME,
    // The library types its keys as WebCrypto's, but only ever hands them back.
    hpke: hpke as unknown as CiphersuiteImpl['hpke'],
    rng: { randomBytes },
    kdf: {
      size: 32,
      extract: async (salt, material) => hmac(salt, material),
      expand: async (key, info, length) => expand(key, info, length),
    },
    hash: {
      digest: async (data) => createHash('sha256').update(data).digest(),
      mac: async (key, data) => hmac(key, data),
      verifyMac: async (key, mac, data) => mac.length === 32 && timingSafeEqual(mac, hmac(key, data)),
    },
    signature: {
      sign: async (_key, message) => sign(null, message, signingKey),
      verify: async (key, message, signature) => verify(null, message, verifyingKey(key), signature),
      keygen: unused,
    },
  }
}
