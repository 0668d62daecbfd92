import fc from 'fast-check'
import { expect, it } from 'vitest'
import { flawOfBinary } from '../../../../src/networks/logos/wallet/programs/binary.ts'
import { programBinary } from '../../../support/program-binary.ts'

it('takes a whole binary, and none that ends before its kernel', () => {
  const cuts = fc.property(fc.integer({ min: 4, max: 500 }), fc.nat(), (programBytes, cut) => {
    const binary = programBinary(programBytes, 4)
    expect(flawOfBinary(binary)).toBeUndefined()
    expect(flawOfBinary(binary.subarray(0, cut % binary.length))).toEqual(expect.any(String))
  })
  fc.assert(cuts, { seed: 1 })
})

it('names a flaw in any other bytes, also behind the right first four', () => {
  const junk = fc.property(fc.constantFrom('', 'R0BF'), fc.uint8Array(), (start, bytes) => {
    expect(flawOfBinary(Buffer.concat([Buffer.from(start), bytes]))).toEqual(expect.any(String))
  })
  fc.assert(junk, { seed: 1 })
})
