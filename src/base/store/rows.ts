// Schemas for what is read back from the database, so that code never acts on a row of another shape than it expects.
import * as z from 'zod'
import type { Address } from '../values/address.ts'
import { parsedBy } from '../values/schemas.ts'

/** A text column that holds JSON. */
export function jsonColumn<Value>(schema: z.ZodType<Value>): z.ZodType<Value, string> {
  return z
    .string()
    .transform(parsedBy((text): unknown => JSON.parse(text)))
    .pipe(schema)
}

// Building a schema costs more than most reads, so one that a call uses is built once, outside it.
export const textColumn = z.string()
export const bytesColumn = z.instanceof(Buffer)

/** SQLite has no booleans: it keeps 0 and 1. */
export const flagColumn = z.number().transform((value) => value !== 0)

/** An address that was checked in full before it was stored. Decoding it again at each read would cost more than the read. */
export const storedAddress = z.custom<Address>((value) => typeof value === 'string' && value.startsWith('logos1'))

/** An amount, which is kept as decimal text because it can exceed 64 bits. */
export const storedAmount = z
  .string()
  .regex(/^-?\d+$/)
  .transform(BigInt)
