// What an agent that is low on funds and its treasury say to each other.
import * as z from 'zod'
import { baseUnitsSchema } from '../../base/values/schemas.ts'
import { invoiceSchema } from '../../core/payments/payments.ts'

export const REFILL_REQUEST = 'refill.request'
export const REFILL_REFUSAL = 'refill.refusal'
export const REFILL_PURPOSE = 'a refill'

const id = z.uuid()

/** It is repeated, unchanged, until the money arrives or it is refused. */
export const refillRequestSchema = z.object({ id, amount: baseUnitsSchema, invoice: invoiceSchema })

/** Nothing was paid for the request, and nothing will be. */
export const refillRefusalSchema = z.object({ id, reason: z.string().max(1000) })
