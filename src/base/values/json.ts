import { isSafeNumber } from 'lossless-json'
import { AgentError, messageOf } from './errors.ts'

export type Json = null | boolean | number | string | readonly Json[] | JsonObject
/** A field that is `undefined` is left out on the wire. */
export type JsonObject = { readonly [key: string]: Json | undefined }

export const MAX_ARGUMENT_BYTES = 1024 * 1024
export const MAX_ARGUMENT_DEPTH = 64

const LONGEST_ESCAPE_BYTES = '\\u0000'.length
const LONGEST_NUMBER_BYTES = '-0.0000012345678901234567'.length
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}

/**
 * Reads a call's arguments as a person typed or saved them; blank text means none.
 * A number that JavaScript would round becomes its decimal text, so no amount changes on the way in.
 */
export function parseArguments(text: string): Json {
  if (Buffer.byteLength(text) > MAX_ARGUMENT_BYTES) throw tooLarge()
  const trimmed = text.trim()
  if (trimmed === '') return {}
  const plain = parseText(trimmed)
  assertWithinLimits(plain, Infinity)
  const exact = trimmed.replace(STRING_OR_NUMBER, (token) =>
    token[0] === '"' || isSafeNumber(token) ? token : `"${token}"`,
  )
  return exact === trimmed ? plain : (JSON.parse(exact) as Json)
}

function parseText(text: string): Json {
  try {
    return JSON.parse(text) as Json
  } catch (error) {
    throw new AgentError('invalid_argument', `The arguments are not valid JSON: ${messageOf(error)}.`)
  }
}

/** Throws unless `value` is nested at most 64 deep and its JSON text is at most `maxBytes`. */
export function assertWithinLimits(value: unknown, maxBytes = MAX_ARGUMENT_BYTES): void {
  // Writing the text out only to measure it would cost as much as sending it.
  if (mostBytesOf(value, MAX_ARGUMENT_DEPTH) <= maxBytes) return
  if (Buffer.byteLength(JSON.stringify(value) ?? '') > maxBytes) throw tooLarge(maxBytes)
}

/** No less than the size of the JSON text, or NaN for what is not plain JSON. Throws if the value is nested too deep. */
export function mostBytesOf(value: unknown, levelsLeft = Infinity): number {
  if (typeof value === 'string') return (value.length + 1) * LONGEST_ESCAPE_BYTES
  if (typeof value === 'bigint' || typeof value === 'function') return Number.NaN
  if (typeof value !== 'object' || value === null) return LONGEST_NUMBER_BYTES
  if (levelsLeft === 0) throw tooDeep()
  let bytes = Array.isArray(value) || Object.getPrototypeOf(value) === Object.prototype ? 2 : Number.NaN
  if (Array.isArray(value)) for (const item of value) bytes += mostBytesOf(item, levelsLeft - 1) + 1
  else for (const [key, item] of Object.entries(value)) bytes += mostBytesOf(key, 0) + mostBytesOf(item, levelsLeft - 1)
  return bytes
}

function tooLarge(maxBytes = MAX_ARGUMENT_BYTES): AgentError {
  const limit = `${maxBytes / 1024 / 1024} MiB`
  return new AgentError('limit_exceeded', `The arguments are over the limit of ${limit}. Pass large data as a file.`)
}

function tooDeep(): AgentError {
  return new AgentError('limit_exceeded', `The arguments are nested deeper than the limit of ${MAX_ARGUMENT_DEPTH}.`)
}

/** A program's value with each `bigint` as decimal text, which is how an amount travels. All else stays as it is. */
export function withBigintsAsText(value: unknown, levelsLeft = MAX_ARGUMENT_DEPTH): Json {
  if (typeof value === 'bigint') return String(value)
  const inner = (item: unknown): Json => withBigintsAsText(item, levelsLeft - 1)
  if (levelsLeft < 0) throw tooDeep()
  if (Array.isArray(value)) return value.map(inner)
  if (!isObject(value) || Object.getPrototypeOf(value) !== Object.prototype) return value as Json
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, inner(item)]))
}
