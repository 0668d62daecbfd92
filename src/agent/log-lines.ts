// In a home with a passphrase each line of the log is encrypted by itself, so a kill or a full disk spoils only one.
import { xchacha20poly1305 } from '@noble/ciphers/chacha.js'
import { managedNonce } from '@noble/ciphers/utils.js'

const SEALED = 'sealed:'
const cipher = managedNonce(xchacha20poly1305)

export function isSealedLine(line: string): boolean {
  return line.startsWith(SEALED)
}

/** Neither the line nor the result has a line end. */
export function sealLine(line: string, key: Buffer): string {
  return SEALED + Buffer.from(cipher(key).encrypt(Buffer.from(line))).toString('base64')
}

/** A line that is not sealed stays as it is. */
export function openLine(line: string, key: Buffer): string {
  if (!isSealedLine(line)) return line
  try {
    return Buffer.from(cipher(key).decrypt(Buffer.from(line.slice(SEALED.length), 'base64'))).toString()
  } catch {
    return 'A line of the log is damaged.'
  }
}
