import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { printable } from '../../../src/base/values/text.ts'
import { textOf } from '../../../src/features/mind/web-request.ts'

describe("someone else's text", () => {
  test.each([
    ['a\u200fb\u061cc\u200bd\ufeff', 'a\\u200fb\\u061cc\\u200bd\\ufeff'],
    ['pay\u{e0041}\u{e0100}', 'pay\\udb40\\udc41\\udb40\\udd00'],
    ['Ad\u200da\u3164\ufe0f', 'Ad\\u200da\\u3164\\ufe0f'],
    ['я\u200d\u200d', 'я\u200d\\u200d'],
  ])('shows what would be invisible in %j', (text, shown) => expect(printable(text)).toBe(shown))

  test.each(['👩‍👩‍👧', '❤️‍🔥', '1️⃣', 'می‌خواهم', 'Käse 房东'])('keeps %s as it is', (text) =>
    expect(printable(text)).toBe(text),
  )

  test('stays the same JSON', () => {
    const isSame = fc.property(fc.string({ unit: 'binary' }), (text) => {
      expect(JSON.parse(printable(JSON.stringify(text)))).toBe(text)
    })
    fc.assert(isSame, { seed: 1, examples: [['\u{e0041}\u200b']] })
  })
})

describe('a fetched page', () => {
  const latin = (text) => Buffer.from(text, 'latin1')

  test('is read in the character set that it declares', () => {
    expect(textOf(latin('Käse'), 'text/plain; charset="ISO-8859-1"')).toBe('Käse')
    expect(textOf(latin('<meta charset=windows-1252>Käse'), 'text/html')).toContain('Käse')
    expect(textOf(Buffer.from('<meta charset=latin1>Käse'), 'text/html; charset=utf-8')).toContain('Käse')
    expect(textOf(Buffer.from('\ufeffKäse'), undefined)).toBe('Käse')
  })

  test('is refused if its bytes are not what it declares', () => {
    expect(() => textOf(latin('Käse'), 'text/plain')).toThrow('The page is not UTF-8 text')
    expect(() => textOf(latin('x'), 'text/plain; charset=klingon')).toThrow('cannot be read as klingon')
  })
})
