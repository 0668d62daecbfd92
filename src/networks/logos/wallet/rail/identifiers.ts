import type { Identity } from '../../../../base/identity/identity.ts'
import { type Invoice, sha256, toHex } from '../ids.ts'
import { type Profile, releaseOf } from '../port.ts'

/** A secret identifier that the recovery phrase and `label` always give, so that no restore makes a second one. */
export function identifierFor(identity: Identity, profile: Profile, label: string): string {
  return toHex(identity.derive(`payment/${sha256(label)}`, releaseOf(profile).identifierBytes))
}

export function ownInvoice(identity: Identity, profile: Profile, label: string): Invoice {
  return { npk: profile.npk, vpk: profile.vpk, identifier: identifierFor(identity, profile, label) }
}
