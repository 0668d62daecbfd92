import { isSafeNumber } from 'lossless-json'
import { AgentError, messageOf } from './errors.ts'

export type Json = null | boolean | number | string | readonly Json[] | JsonObject
/** A field that is `undefined` is left out on the wire. */
export type JsonObject = { readonly [key: string]: Json | undefined }

export const MAX_ARGUMENT_BYTES = 1024 * 1024
export const MAX_ARGUMENT_DEPTH = 64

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
  assertDepth(plain, MAX_ARGUMENT_DEPTH)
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
  assertDepth(value, MAX_ARGUMENT_DEPTH)
  if (Buffer.byteLength(JSON.stringify(value) ?? '') > maxBytes) throw tooLarge(maxBytes)
}

function assertDepth(value: unknown, levelsLeft: number): void {
  if (typeof value !== 'object' || value === null) return
  if (levelsLeft === 0) throw tooDeep()
  for (const child of Object.values(value)) assertDepth(child, levelsLeft - 1)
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
