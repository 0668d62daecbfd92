import fc from 'fast-check'
import { expect, test } from 'vitest'
import { decodeExpiry, encodeExpiry } from '../../../src/core/channel/expiry.ts'

test('an expiry is stored as the homes of format 1 hold it', () => {
  expect(encodeExpiry({ by: 'deadline', atMs: 1_800_000_000_000.5 })).toBe(1_800_000_000_001)
  expect(encodeExpiry({ by: 'retention', atMs: 1_800_000_000_000 })).toBe(1_127_699_906_842_624)
})

test('either kind of expiry survives being stored', () => {
  const expiry = fc.record({ by: fc.constantFrom('deadline', 'retention'), atMs: fc.integer({ min: 0, max: 2 ** 48 }) })
  fc.assert(
    fc.property(expiry, (given) => void expect(decodeExpiry(encodeExpiry(given))).toEqual(given)),
    { seed: 1 },
  )
})
