import { expect, test } from 'vitest'
import { addBounded } from '../../../src/base/values/bounded-set.ts'

test('a full set gives up its oldest item, and only for a new one', () => {
  const set = new Set()
  const removed = ['a', 'b', 'a', 'c'].map((item) => addBounded(set, item, 2))
  expect(removed).toEqual([undefined, undefined, undefined, 'a'])
  expect([...set]).toEqual(['b', 'c'])
})
