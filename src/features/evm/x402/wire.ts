// x402 version 2 over HTTP, in the one scheme that the agent uses: `exact`, by EIP-3009.
//
// Only the packages' codecs are used. Their client draws a new nonce for each try and their server calls a public
// facilitator unless told otherwise, so the agent signs, checks and settles payments itself.
import { decodePaymentRequiredHeader, decodePaymentSignatureHeader } from '@x402/core/http'
import type { PaymentRequirements } from '@x402/core/types'
import * as z from 'zod'
import { AgentError } from '../../../base/values/errors.ts'
import { baseUnitsSchema, jsonObjectSchema } from '../../../base/values/schemas.ts'
import { evmAddressSchema, hexSchema, wordSchema } from '../../../networks/evm/values.ts'

export const X402_VERSION = 2

/** The longest that a signature of ours stays good, whatever the seller asks for, and what we ask of buyers. */
export const MAX_TIMEOUT_SECONDS = 300

export function networkOf(chainId: number): PaymentRequirements['network'] {
  return `eip155:${chainId}`
}

const challengeSchema = z.object({
  x402Version: z.literal(X402_VERSION),
  resource: z.looseObject({ url: z.string() }).optional(),
  accepts: z.array(jsonObjectSchema).max(100),
})

export const offerSchema = z.object({
  scheme: z.literal('exact'),
  network: z.string(),
  amount: baseUnitsSchema,
  asset: evmAddressSchema,
  payTo: evmAddressSchema,
  maxTimeoutSeconds: z.int().positive(),
  extra: z.object({ assetTransferMethod: z.literal('eip3009').optional() }).nullish(),
})

const numberSchema = z
  .string()
  .regex(/^\d{1,76}$/)
  .transform(BigInt)

const paymentSchema = z.object({
  x402Version: z.literal(X402_VERSION),
  payload: z.object({
    signature: z.string().length(132).pipe(hexSchema),
    authorization: z.object({
      from: evmAddressSchema,
      to: evmAddressSchema,
      value: numberSchema,
      validAfter: numberSchema,
      validBefore: numberSchema,
      nonce: wordSchema,
    }),
  }),
})
export type SignedPayment = z.infer<typeof paymentSchema>['payload']

export function readChallenge(header: string): z.infer<typeof challengeSchema> {
  try {
    return challengeSchema.parse(decodePaymentRequiredHeader(header))
  } catch {
    throw new AgentError('unsupported', 'The server asks for a payment, but not in version 2 of x402.')
  }
}

export function readPayment(header: string): SignedPayment | undefined {
  try {
    return paymentSchema.parse(decodePaymentSignatureHeader(header)).payload
  } catch {
    return undefined
  }
}
