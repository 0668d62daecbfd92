import { bech32m } from '@scure/base'
import { AgentError } from './errors.ts'

/** An Ed25519 public key in lower-case bech32m (BIP 350), such as `logos1…`. Agents and people both have one. */
export type Address = `logos1${string}`

const PREFIX = 'logos'

export function addressOf(signingKey: Uint8Array): Address {
  return bech32m.encode(PREFIX, bech32m.toWords(signingKey))
}

export function signingKeyOf(address: Address): Uint8Array {
  return bech32m.decodeToBytes(address).bytes
}

/** Whether `text` is meant as an address. It may still be mistyped. */
export function looksLikeAddress(text: string): boolean {
  return text.trim().toLowerCase().startsWith(`${PREFIX}1`)
}

/** Accepts any letter case and surrounding spaces. */
export function parseAddress(text: string): Address {
  const clean = text.trim().toLowerCase()
  const decoded = bech32m.decodeUnsafe(clean)
  if (decoded && decoded.prefix === PREFIX && (bech32m.fromWordsUnsafe(decoded.words) || []).length === 32) {
    return clean as Address
  }
  const problem = looksLikeAddress(clean) ? 'its checksum fails, so copy it again' : `one starts with ${PREFIX}1`
  throw new AgentError('invalid_argument', `"${clean.slice(0, 80)}" is not an address: ${problem}.`)
}
