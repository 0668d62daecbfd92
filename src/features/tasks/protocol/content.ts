import * as z from 'zod'
import { isObject, type Json } from '../../../base/values/json.ts'
import { parseWith } from '../../../base/values/schemas.ts'
import { type Part, partSchema } from './wire.ts'

const partsSchema = z.array(partSchema).min(1)

/** A string is a text part, `{ a2a_parts }` is those parts, null is none, and any other value is a data part. */
export function partsOf(value: Json): Part[] {
  if (value === null) return []
  if (typeof value === 'string') return [{ text: value }]
  if (isObject(value) && value.a2a_parts !== undefined) return parseWith(partsSchema, value.a2a_parts, 'a2a_parts')
  return [{ data: value }]
}

/** The reverse of `partsOf`. */
export function contentOf(parts: readonly Part[]): Json {
  const [first] = parts
  if (!first) return null
  const plain = parts.length === 1 && !first.filename ? (first.text ?? first.data) : undefined
  return plain ?? { a2a_parts: parts }
}

export function textOf(parts: readonly Part[]): string {
  return parts.flatMap((part) => part.text ?? []).join('\n')
}

/** The text of a result of the form `{ a2a_message }`, with which a skill asks to answer as a bare message. */
export function directMessageOf(result: Json): string | undefined {
  return isObject(result) && typeof result.a2a_message === 'string' ? result.a2a_message : undefined
}

export function takesFiles(params: readonly { name: string }[]): boolean {
  return params.some(({ name }) => name === 'files')
}
