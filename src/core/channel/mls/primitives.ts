import { createCipheriv, createDecipheriv, createHmac } from 'node:crypto'

export const NONCE_BYTES = 12
const TAG_BYTES = 16
export const EMPTY: Uint8Array = new Uint8Array()

export function hmac(key: Uint8Array, ...parts: (Uint8Array | string)[]): Buffer {
  const mac = createHmac('sha256', key)
  for (const part of parts) mac.update(part)
  return mac.digest()
}

/** HKDF-Expand (RFC 5869), which node:crypto offers only together with Extract. */
export function expand(key: Uint8Array, info: Uint8Array, length: number): Buffer {
  const blocks: Buffer[] = []
  while (blocks.length * 32 < length) {
    blocks.push(hmac(key, blocks.at(-1) ?? EMPTY, info, Uint8Array.of(blocks.length + 1)))
  }
  return Buffer.concat(blocks, length)
}

/** AES-GCM, with a key of 16 or 32 bytes. */
export function encrypt(key: Uint8Array, nonce: Uint8Array, associated: Uint8Array, plaintext: Uint8Array): Buffer {
  const cipher = createCipheriv(cipherFor(key), key, nonce).setAAD(associated)
  return Buffer.concat([cipher.update(plaintext), cipher.final(), cipher.getAuthTag()])
}

/** Throws unless the ciphertext is authentic. */
export function decrypt(key: Uint8Array, nonce: Uint8Array, associated: Uint8Array, ciphertext: Uint8Array): Buffer {
  const decipher = createDecipheriv(cipherFor(key), key, nonce, { authTagLength: TAG_BYTES })
  decipher.setAAD(associated).setAuthTag(ciphertext.subarray(-TAG_BYTES))
  const plaintext = decipher.update(ciphertext.subarray(0, -TAG_BYTES))
  decipher.final()
  return plaintext
}

function cipherFor(key: Uint8Array): 'aes-128-gcm' | 'aes-256-gcm' {
  return key.length === 16 ? 'aes-128-gcm' : 'aes-256-gcm'
}
