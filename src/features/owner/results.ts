// What the `owner.*` and `device.*` skills return.

import * as z from 'zod'
import { approvalSchema } from '../../core/gate/approval-terms.ts'
import type { Signing } from '../../core/gate/approvals.ts'
import { addressOutput } from '../messaging/results.ts'

export const pairingOutput = () => z.object({ code: z.string(), expires_at: z.string() })

export const decisionOutput = <Status extends string>(status: Status) =>
  approvalSchema.and(z.object({ status: z.literal(status) }))

/** A request that needs several approvers is only `signed` until the last of them signs. */
export const signingOutput = () =>
  approvalSchema.and(z.object({ status: z.enum(['approved', 'signed']), signatures_missing: z.number().optional() }))
export type SigningResult = z.infer<ReturnType<typeof signingOutput>>

export function signedResult({ approval, missing }: Signing): SigningResult {
  return missing > 0
    ? { status: 'signed', signatures_missing: missing, ...approval }
    : { status: 'approved', ...approval }
}

export const ownerDeviceOutput = () =>
  z.object({
    device: z.string(),
    name: z.string(),
    this_device: z.boolean(),
    first_seen: z.string(),
    last_seen: z.string(),
  })

export const knownAgentOutput = () => z.object({ address: addressOutput, name: z.string(), current: z.boolean() })
