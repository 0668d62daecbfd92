// A group's roster, as its creator signs it so that any member can pass it on.
import { createHash } from 'node:crypto'
import * as z from 'zod'
import type { Identity } from '../../base/identity/identity.ts'
import { verifySignature } from '../../base/identity/keys.ts'
import type { Address } from '../../base/values/address.ts'
import { addressSchema } from '../../base/values/schemas.ts'

export const MAX_MEMBERS = 256

const PURPOSE = 'roster'

export const groupIdSchema = z
  .string()
  .trim()
  .toLowerCase()
  .regex(/^group-[0-9a-f]{32}$/, 'Expected a group id: "group-" and 32 hex digits.')

/** Without `signature`, a roster counts only when it comes from the creator itself. */
export const rosterSchema = z.object({
  salt: z.hex().length(32),
  name: z.string().max(80),
  version: z.int(),
  members: z.array(addressSchema).max(MAX_MEMBERS),
  signature: z.base64().length(88).optional(),
})
export type Roster = z.infer<typeof rosterSchema>

/** An id commits to its creator, so nobody else can speak for the group. */
export function groupIdOf(creator: Address, salt: string): string {
  return `group-${createHash('sha256').update(`logos-agent/1/group/${creator}/${salt}`).digest('hex').slice(0, 32)}`
}

/** Leaves out whatever else a group holds. */
export function rosterOf({ salt, name, version, members, signature }: Roster): Roster {
  return { salt, name, version, members, signature }
}

export function signRoster(creator: Identity, roster: Roster): string {
  return creator.sign(PURPOSE, signedBytes(roster)).toString('base64')
}

export function isSignedBy(creator: Address, roster: Roster): boolean {
  const { signature } = roster
  return (
    signature !== undefined && verifySignature(creator, PURPOSE, signedBytes(roster), Buffer.from(signature, 'base64'))
  )
}

function signedBytes({ salt, name, version, members }: Roster): Buffer {
  return Buffer.from(JSON.stringify([salt, name, version, members]))
}
