import * as z from 'zod'
import { parseAddress } from './address.ts'
import { type Asset, LEZ, parseAmount, parseBaseUnits } from './amount.ts'
import { AgentError, ERROR_CODES, messageOf } from './errors.ts'
import { type Json, type JsonObject, parseArguments } from './json.ts'
import type { Reply } from './reply.ts'

/** Turns a parser that throws into a zod transform that reports the parser's own message. */
export function parsedBy<Input, Output>(parser: (value: Input) => Output) {
  return (value: Input, context: z.RefinementCtx<Input>): Output => {
    try {
      return parser(value)
    } catch (error) {
      context.addIssue({ code: 'custom', message: messageOf(error) })
      return z.NEVER
    }
  }
}

const stringOrNumber = z.union([z.string(), z.number()], 'Expected a whole number.')

/** An amount of `asset` as a person gives it, such as `"2 USDC"` or a number of base units. It yields base units. */
export function amountIn(asset: Asset) {
  return z
    .union([z.string(), z.number()], `Expected an amount, such as "1.5 ${asset.symbol}".`)
    .transform(parsedBy((value: string | number) => parseAmount(value, asset)))
}

export const amountSchema = amountIn(LEZ)
/** Base units with no unit, as programs and peers write them. */
export const baseUnitsSchema = stringOrNumber.transform(parsedBy(parseBaseUnits))
export const addressSchema = z.string().transform(parsedBy(parseAddress))

/** Any JSON value, unchecked: what reaches a schema came from a JSON parser. */
export const jsonSchema = z.unknown() as z.ZodType<Json, Json>

/** Any JSON object, with its fields unchecked. */
export const jsonObjectSchema = z.record(z.string(), jsonSchema) as z.ZodType<JsonObject>

export const errorCodeSchema = z.enum(ERROR_CODES)

export const replySchema: z.ZodType<Reply> = z.discriminatedUnion('ok', [
  z.object({ ok: z.literal(true), result: jsonSchema.default(null) }),
  z.object({ ok: z.literal(false), error: z.string(), code: errorCodeSchema }),
])

/** A list or an object, also when typed as JSON text, as flags and positional module methods give it. */
export function jsonText<Output>(schema: z.ZodType<Output>): z.ZodType<Output> {
  return z.preprocess(
    parsedBy((value: unknown) => (typeof value === 'string' ? parseArguments(value) : value)),
    schema,
  )
}

/** A list without repeats, also when typed as JSON text or with commas between the items. */
export function listOf<Item>(item: z.ZodType<Item>, max: number): z.ZodType<Item[]> {
  const split = (given: unknown): unknown =>
    typeof given === 'string' && !/^\s*\[/.test(given) ? (given.match(/[^,\s](?:[^,]*[^,\s])?/g) ?? []) : given
  return z.preprocess(split, jsonText(z.array(item).max(max))).transform((items) => [...new Set(items)])
}

/** A whole number in a range, also when typed as text, as flags and positional module methods give it. */
export function wholeNumber(min: number, max: number): z.ZodType<number, string | number> {
  return stringOrNumber
    .transform((value) => Number(/^(["']?)(-?\d+)(?:\.0*)?\1$/.exec(String(value).trim())?.[2]))
    .pipe(z.number('Expected a whole number.').min(min).max(max))
}

/** A boolean, also when typed as `true`, `Yes`, `on`, `0` and the like. */
export const flagSchema = z.union([z.boolean(), z.string().trim().pipe(z.stringbool())], 'Expected true or false.')

/** Compiling a schema takes about as long as this many uses of it, so a short run compiles none. */
const USES_BEFORE_COMPILING = 200
const inUse = new WeakMap<z.ZodType, { uses: number; quickest: z.ZodType }>()

/** The same as `schema.safeParse`, and several times as fast for a schema that is used often. */
export function safeParse<Output>(schema: z.ZodType<Output>, value: unknown): z.ZodSafeParseResult<Output> {
  let known = inUse.get(schema)
  if (!known) {
    known = { uses: 0, quickest: schema }
    inUse.set(schema, known)
  }
  if (++known.uses === USES_BEFORE_COMPILING) known.quickest = z.compile(schema)
  return (known.quickest as z.ZodType<Output>).safeParse(value)
}

/** Parses `value`, or throws an `invalid_argument` error that names `subject` and each wrong field. */
export function parseWith<Output>(schema: z.ZodType<Output>, value: unknown, subject: string): Output {
  const quick = safeParse(schema, value)
  if (quick.success) return quick.data
  const parsed = schema.safeParse(value, { error: (issue) => (issue.input === undefined ? 'Required.' : undefined) })
  if (parsed.success) return parsed.data
  const problems = parsed.error.issues.slice(0, 5).map(({ path, message }) => {
    const sentence = message.endsWith('.') ? message : `${message}.`
    return path.length > 0 ? `${path.join('.')}: ${sentence}` : sentence
  })
  throw new AgentError('invalid_argument', `${subject}: ${problems.join(' ')}`)
}
