import * as z from 'zod'
import type { Identity } from '../../base/identity/identity.ts'
import { verifySignature } from '../../base/identity/keys.ts'
import type { Address } from '../../base/values/address.ts'
import { canonicalJson } from '../../base/values/canonical.ts'
import type { JsonObject } from '../../base/values/json.ts'
import { jsonObjectSchema } from '../../base/values/schemas.ts'

/** A held request, as the owner sees it. */
export type Approval = {
  approval_id: string
  /** `spend`, or `call` for a whole skill call. */
  kind: string
  /** Exactly what will happen. A spend has at least `amount` and `recipient`; a call has `skill` and `params`. */
  terms: JsonObject
  /** The terms in one sentence. It can hold outside text. */
  summary: string
  /** Why it was held. */
  reason: string
  requested_by: string
  created_at: string
  expires_at: string
}

export const approvalSchema: z.ZodType<Approval> = z.object({
  approval_id: z.string(),
  kind: z.string(),
  terms: jsonObjectSchema,
  summary: z.string(),
  reason: z.string(),
  requested_by: z.string(),
  created_at: z.string(),
  expires_at: z.string(),
})

const PURPOSE = 'approval'

/** The owner's yes: a signature over the agent, the id, the exact terms and the expiry, in base64. */
export function signApproval(owner: Identity, agent: Address, approval: Approval): string {
  return owner.sign(PURPOSE, approvalBytes(agent, approval)).toString('base64')
}

export function isApprovedBy(owner: Address, agent: Address, approval: Approval, signature: string): boolean {
  return verifySignature(owner, PURPOSE, approvalBytes(agent, approval), Buffer.from(signature, 'base64'))
}

function approvalBytes(agent: Address, { approval_id, kind, terms, expires_at }: Approval): Buffer {
  return Buffer.from(canonicalJson({ agent, approval_id, kind, terms, expires_at }))
}
