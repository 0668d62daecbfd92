import { bech32 } from '@scure/base'
import type { Identity } from '../../base/identity/identity.ts'
import { agreementKeyOf, privateKeyFrom, publicBytesOf } from '../../base/identity/keys.ts'
import type { Address } from '../../base/values/address.ts'

/** The `age1…` recipient for an address. */
export function ageRecipientOf(address: Address): string {
  return bech32.encodeFromBytes('age', agreementKeyOf(address))
}

/** The `AGE-SECRET-KEY-1…` with which the stock `age` tool opens what was encrypted to this identity's address. */
export function ageSecretKeyOf(identity: Identity): string {
  return spellAgeSecret(identity.agreementSecret())
}

export function spellAgeSecret(secret: Uint8Array): string {
  return bech32.encodeFromBytes('age-secret-key-', secret).toUpperCase()
}

/** The `age1…` recipient that an X25519 secret opens. */
export function ageRecipientFor(secret: Uint8Array): string {
  return bech32.encodeFromBytes('age', publicBytesOf(privateKeyFrom('X25519', secret)))
}
