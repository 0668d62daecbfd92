import { serialize } from 'borsh'
import fc from 'fast-check'
import { expect, it } from 'vitest'
import { AgentError } from '../../../../src/base/values/errors.ts'
import {
  encodeInstruction,
  MAX_INSTRUCTION_BYTES,
  parseInstruction,
} from '../../../../src/networks/logos/wallet/programs/instruction.ts'
import { RELEASES } from '../../../../src/networks/logos/wallet/releases/releases.ts'

const encode = (given, release) => encodeInstruction(parseInstruction(given), RELEASES[release].wordBytes)

it('encodes as the borsh package does', () => {
  const values = fc.record({
    u8: fc.nat(255),
    u16: fc.nat(65_535),
    u32: fc.nat(),
    u64: fc.bigInt(0n, 2n ** 64n - 1n),
    u128: fc.bigInt(0n, 2n ** 128n - 1n),
    bool: fc.boolean(),
    string: fc.string({ unit: 'grapheme' }),
  })
  fc.assert(
    fc.property(values, (record) => {
      const fields = Object.entries(record).map(([type, value]) => ({ type, value: String(value) }))
      const struct = Object.fromEntries(fields.map(({ type }) => [type, type]))
      expect([...encode({ variant: 3, fields }, '0.5')]).toEqual([3, ...serialize({ struct }, { ...record })])
    }),
    { seed: 1 },
  )
})

it('encodes in words on 0.4', () => {
  const transfer = { variant: 0, fields: [{ type: 'u128', value: String(2n ** 32n + 5n) }] }
  expect(encode(transfer, '0.4')).toEqual(encode('[0, 5, 1, 0, 0]', '0.4'))
  const mixed = {
    fields: [
      { type: 'bytes', value: '0102' },
      { type: 'string', value: 'abcde' },
      { type: 'bool', value: true },
    ],
  }
  expect(encode(mixed, '0.4')).toEqual(encode([2, 1, 2, 5, 0x64636261, 0x65, 1], '0.4'))
  expect(() => encode('01', '0.4')).toThrow(/whole 32-bit words/)
})

it('refuses what does not fit', () => {
  expect(() => encode({ fields: [{ type: 'u8', value: 256 }] }, '0.5')).toThrow(/does not fit in a u8/)
  expect(encode('00'.repeat(MAX_INSTRUCTION_BYTES), '0.5')).toHaveLength(MAX_INSTRUCTION_BYTES)
  expect(() => encode('00'.repeat(MAX_INSTRUCTION_BYTES + 1), '0.5')).toThrow(/limit of 64 KiB/)
})

it('answers any JSON with bytes or a clear error', () => {
  fc.assert(
    fc.property(fc.jsonValue(), (given) => {
      try {
        expect(encode(given, '0.5')).toBeInstanceOf(Buffer)
      } catch (error) {
        expect(error).toBeInstanceOf(AgentError)
      }
    }),
    { seed: 1 },
  )
})
