import * as z from 'zod'
import { verifySignature } from '../../base/identity/keys.ts'
import { addressSchema } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'

/** Nothing else is signed under this purpose, so no such signature can pass for an approval, a receipt or a payment. */
const PURPOSE = 'plain-message'

// Two texts with broken surrogates would have the same bytes, and so the same signature.
const messageField = z.string().refine((text) => !/\p{Surrogate}/u.test(text), 'It is not valid Unicode.')

/** Lets the agent prove that it wrote a text, and check that another did. */
export function addSignatures({ skills, identity }: Core): void {
  skills.add({
    name: 'agent.sign',
    description: 'Signs a text as this agent. The signature authorises no payment and no approval.',
    // A signature is the agent's word, made to be shown to others.
    effect: 'send',
    trustedResult: true,
    resumable: true,
    input: z.strictObject({ message: messageField.describe('The exact text.') }),
    aliases: { text: 'message' },
    output: () => z.object({ signer: z.string(), signature: z.string() }),
    run: ({ message }) => ({
      signer: identity.address,
      signature: identity.sign(PURPOSE, Buffer.from(message)).toString('base64'),
    }),
  })
  skills.add({
    name: 'agent.verify',
    description: 'Checks that an agent signed a text with agent.sign.',
    effect: 'read',
    trustedResult: true,
    input: z.strictObject({
      message: messageField.describe('The exact text.'),
      signature: z.string().trim().pipe(z.base64()).describe('The signature, in base64.'),
      signer: addressSchema.describe("The signer's address."),
    }),
    aliases: { text: 'message', address: 'signer' },
    output: () => z.object({ valid: z.boolean() }),
    run: ({ message, signature, signer }) => ({
      valid: verifySignature(signer, PURPOSE, Buffer.from(message), Buffer.from(signature, 'base64')),
    }),
  })
}
