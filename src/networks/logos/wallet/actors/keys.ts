// The keys of public accounts on LEZ v0.4, where each nonce has a key of its own. Upstream's paths in this folder are
// those of logos-blockchain/logos-execution-zone.
import type { Identity } from '../../../../base/identity/identity.ts'
import { amountHex, fromHex, type Id, padded, publicAccountId, sha256 } from '../ids.ts'
import { publicKeyOf } from '../public/transaction.ts'

/** A key's type and a hash of the key, 33 bytes in hex (lee/state_machine/core/src/signing_key.rs). */
export type KeyState = string
export const KEY_STATE_BYTES = 33
const SCHNORR = '00'

/** An account that the agent can sign for. */
export type Keys = { secret: Buffer; id: Id; initialKey: KeyState }

/**
 * From lee/state_machine/src/signature/signing_keys.rs and schnorr.rs. Upstream counts on from 0 if the hash is no valid
 * key, which happens once in 2^128 times.
 */
export function signingKey(secret: Buffer, nonce: bigint): Buffer {
  const seed = sha256(padded('/LEE/v0.3/KeySeed/'), secret, fromHex(SCHNORR + amountHex(nonce)))
  return fromHex(sha256(padded('/LEE/v0.3/KeyGen/Schnorr/'), fromHex(`${seed}00`)))
}

export function stateOfKey(publicKey: string): KeyState {
  return SCHNORR + sha256(padded('/LEE/v0.3/KeyCommitment/Schnorr/'), fromHex(publicKey))
}

export function keyStateAt(secret: Buffer, nonce: bigint): KeyState {
  return stateOfKey(publicKeyOf(signingKey(secret, nonce)))
}

/** `AccountId::for_initial_key` in lee/state_machine/core/src/account.rs. */
export function accountOfKey(initialKey: KeyState): Id {
  return publicAccountId(sha256(padded('/LEE/v0.3/AccountId/Public/Schn/'), fromHex(initialKey.slice(2))))
}

export function keysOf(secret: Buffer): Keys {
  const initialKey = keyStateAt(secret, 0n)
  return { secret, initialKey, id: accountOfKey(initialKey) }
}

/** The `purse` receives, pays, and signs every transaction. The `signer` is the only account that a program may take money from. */
export type OwnKeys = { chain: string; purse: Keys; signer: Keys }

/** A transaction names no chain, so keys that served on two chains would let anyone repeat the payments of one on the other. */
export function ownKeysOn(identity: Identity, chain: string): OwnKeys {
  const keysFor = (name: string): Keys => keysOf(identity.derive(`actor-account/${chain}/${name}`))
  return { chain, purse: keysFor('purse'), signer: keysFor('signer') }
}
