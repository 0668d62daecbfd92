import fc from 'fast-check'
import { expect, it } from 'vitest'
import { assertWithinLimits } from '../../../src/base/values/json.ts'

it('the limit on a value is exactly the size of its JSON text', () => {
  const odd = [
    ['\0\0\ud800'],
    { '\0': '\0' },
    [undefined],
    new Array(9),
    -0.0000012345678901234567,
    { at: new Date(0) },
  ]
  const property = fc.property(fc.jsonValue({ stringUnit: 'binary', maxDepth: 4 }), (value) => {
    const bytes = Buffer.byteLength(JSON.stringify(value))
    assertWithinLimits(value, bytes)
    expect(() => assertWithinLimits(value, bytes - 1)).toThrow('over the limit')
  })
  fc.assert(property, { seed: 1, examples: odd.map((value) => [value as never]) })
  expect(() => assertWithinLimits({ amount: 1n })).toThrow('BigInt')
})
