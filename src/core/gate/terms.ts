import { digestOfJson } from '../../base/values/canonical.ts'
import type { Json } from '../../base/values/json.ts'

/**
 * A digest of what a call asks for, by which a repeat is told from another call under the same key. The order of
 * fields makes no difference, nor whether a number is written as text, as flags and positional methods give it.
 */
export function digestOfTerms(skill: string, params: Json): string {
  const asText = (_: string, value: unknown): unknown => (typeof value === 'number' ? String(value) : value)
  return digestOfJson(JSON.parse(JSON.stringify([skill, params], asText)), 'base64')
}
