import { hash } from 'node:crypto'
import { expect, it } from 'vitest'
import { canonicalJson, digestOfJson } from '../../../src/base/values/canonical.ts'

it('writes fields in order, and digests that text', () => {
  const value = { b: ['\\ud800', '😀'], a: 1, c: undefined }
  const text = '{"a":1,"b":["\\\\ud800","😀"]}'
  expect(canonicalJson(value)).toBe(text)
  expect(digestOfJson(value)).toBe(hash('sha256', text))
  expect(digestOfJson(value, 'base64')).toBe(hash('sha256', text, 'base64'))
})

it('gives text with a lone surrogate a form to sign, and a digest of its own', () => {
  expect(canonicalJson(['a\ud800', '\\\udc00'])).toBe('["a\ufffd","\\\\\ufffd"]')
  const texts = ['\ud800', '\ud801', '\ufffd', '\\ud800', '\\\ud800', '\ud800\\ud800', '\\ud800\ud800']
  expect(new Set(texts.map((text) => digestOfJson(text))).size).toBe(texts.length)
  expect(digestOfJson({ a: '\ud800', b: 1 })).toBe(digestOfJson({ b: 1, a: '\ud800' }))
})
