import { hash } from 'node:crypto'
import canonicalize from 'canonicalize'
import type { Json } from './json.ts'

/** In the output of `JSON.stringify`: a backslash, or half of a surrogate pair that stands alone. */
const BACKSLASH_OR_LONE_SURROGATE = /\\\\|\\ud[89a-f][0-9a-f]{2}/g
const BACKSLASH = '\\\\'

/** RFC 8785, which has no form for a lone surrogate: text that holds one gets U+FFFD in its place. */
export function canonicalJson(value: Json): string {
  return canonicalWith(JSON.stringify(value), (escaped) => (escaped === BACKSLASH ? escaped : '\ufffd'))
}

/** The SHA-256 of the canonical form. Values that differ have different digests, even if only in a lone surrogate. */
export function digestOfJson(value: Json, encoding: 'hex' | 'base64' = 'hex'): string {
  const text = JSON.stringify(value)
  const isWellFormed = (text.match(BACKSLASH_OR_LONE_SURROGATE) ?? []).every((escaped) => escaped === BACKSLASH)
  if (isWellFormed) return hash('sha256', canonicalize(JSON.parse(text)) ?? '', encoding)
  // The escapes are spelled out as text, under a prefix with which no JSON begins.
  return hash('sha256', `!${canonicalWith(text, (escaped) => escaped.replaceAll('\\', BACKSLASH))}`, encoding)
}

function canonicalWith(text: string, replace: (escaped: string) => string): string {
  return canonicalize(JSON.parse(text.replace(BACKSLASH_OR_LONE_SURROGATE, replace))) ?? ''
}
