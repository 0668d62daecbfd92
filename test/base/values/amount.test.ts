import fc from 'fast-check'
import { describe, expect, it } from 'vitest'
import { formatAmount, LEZ, MAX_AMOUNT, parseAmount, parseBaseUnits } from '../../../src/base/values/amount.ts'

const USDC = { symbol: 'USDC', decimals: 6 }
const GOLD = { symbol: 'Gold', decimals: 0 }

describe('amounts with a unit', () => {
  it.each([
    ['1.5 LEZ', 1_500_000_000n],
    [' 1.5lez ', 1_500_000_000n],
    ['"1.5\u00a0LEZ"', 1_500_000_000n],
    ['.25 LEZ', 250_000_000n],
    ['0.0000000010 LEZ', 1n],
    ['9007199.254740993 LEZ', 9_007_199_254_740_993n],
    ['25 nanoLEZ', 25n],
    ['25 lepta', 25n],
    ['25', 25n],
  ])('reads %j exactly', (typed, amount) => expect(parseAmount(typed)).toBe(amount))

  it.each([
    ['2 USDC', 'is in USDC, and LEZ is expected here'],
    ['1,5 LEZ', 'could be misread'],
    ['1,500 LEZ', 'could be misread'],
    ['1 500 LEZ', 'could be misread'],
    ['0.0000000001 LEZ', 'is finer than the smallest amount, 1 nanoLEZ'],
    ['1.5', 'has no unit, as in "1.5 LEZ"'],
    ['-1 LEZ', 'non-negative'],
    ['1e9', 'not a whole'],
    [`1${'0'.repeat(30)} LEZ`, 'over the largest amount'],
  ])('refuses %j, and says why', (typed, cause) => expect(() => parseAmount(typed)).toThrow(cause))

  it('takes no unit where a program writes the amount', () => {
    expect(() => parseBaseUnits('1 LEZ')).toThrow('base units')
  })

  it('writes a tiny amount in a small unit', () => {
    const amounts = [0n, 25n, 99_999n, 100_000n, 1_500_000_000n, -2_000_000_000n]
    expect(amounts.map((amount) => formatAmount(amount))).toEqual([
      '0 LEZ',
      '25 nanoLEZ',
      '99999 nanoLEZ',
      '0.0001 LEZ',
      '1.5 LEZ',
      '-2 LEZ',
    ])
    expect(formatAmount('5', USDC)).toBe('0.000005 USDC')
  })

  it('reads back whatever it writes', () => {
    const amounts = fc.oneof(fc.bigInt(0n, MAX_AMOUNT), fc.bigInt(0n, 10n ** 7n))
    const readsBack = fc.property(amounts, fc.constantFrom(LEZ, USDC, GOLD), (amount, asset) => {
      expect(parseAmount(formatAmount(amount, asset), asset)).toBe(amount)
    })
    fc.assert(readsBack, { seed: 1, numRuns: 300 })
  })
})
