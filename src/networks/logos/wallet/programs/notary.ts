import * as z from 'zod'
import { hexOfLength, type Notary } from '../../../programs.ts'
import { creationNullifier, fromHex, type Invoice, noteId, padded, sha256, VIEWING_KEY_BYTES } from '../ids.ts'
import { type Profile, releaseOf } from '../port.ts'
import { actionSchema, type LezAction } from '../rail/action.ts'
import type { OwnKeys } from '../rail/own-keys.ts'
import type { Sequencer } from '../sequencer.ts'

const shieldedClaimSchema = z.object({
  version: z.literal(1),
  digest: hexOfLength(32),
  salt: hexOfLength(32),
  npk: hexOfLength(32),
  vpk: hexOfLength(VIEWING_KEY_BYTES),
  identifier_bytes: z.literal([16, 32]),
})
/** On LEZ v0.4 the commitment itself stands in a public transaction. */
const publicClaimSchema = z.object({ version: z.literal(2), digest: hexOfLength(32), salt: hexOfLength(32) })
const claimSchema = z.discriminatedUnion('version', [shieldedClaimSchema, publicClaimSchema])
const placeFields = { block: z.int().min(1), chain: hexOfLength(32).optional() }

/**
 * A stamp is a payment of 1 to our own keys, whose identifier commits to the content. The chain publishes a hash of
 * that, and the salt keeps it from telling anyone anything until they are shown the receipt.
 */
export function lezNotary(sequencer: Sequencer, profile: () => Profile, ownKeys: OwnKeys): Notary {
  return {
    receiptSchema: z.discriminatedUnion('version', [
      shieldedClaimSchema.extend(placeFields),
      publicClaimSchema.extend(placeFields),
    ]),
    // The first block comes from the configuration, so two chains can share it. The second has the time when it was made.
    chain: async () => (await sequencer.header(2))?.hash,
    stamp(digest, salt, recorded) {
      const { identifierBytes } = releaseOf(profile())
      const earlier = actionSchema.optional().parse(recorded)
      const { npk, vpk } =
        earlier?.kind === 'stamp' ? earlier.invoice : ownKeys.invoiceWith(identifierFor(digest, salt, identifierBytes))
      const claim = shieldedClaimSchema.parse({ version: 1, digest, salt, npk, vpk, identifier_bytes: identifierBytes })
      const action: LezAction = { kind: 'stamp', invoice: invoiceFor(claim) }
      return { action, amount: 1n, claim }
    },
    async find(given, first, last) {
      const claim = claimSchema.parse(given)
      const trace =
        claim.version === 1 ? creationNullifier(noteId(invoiceFor(claim))) : commitmentFor(claim.digest, claim.salt)
      return sequencer.find(trace, first, Math.min(last, await sequencer.height()))
    },
  }
}

function invoiceFor({ digest, salt, npk, vpk, identifier_bytes }: z.infer<typeof shieldedClaimSchema>): Invoice {
  return { npk, vpk, identifier: identifierFor(digest, salt, identifier_bytes) }
}

function identifierFor(digest: string, salt: string, bytes: number): string {
  return commitmentFor(digest, salt).slice(0, bytes * 2)
}

export function commitmentFor(digest: string, salt: string): string {
  return sha256(padded('logos-agent/1/notary'), fromHex(salt + digest))
}
