import { schnorr } from '@noble/curves/secp256k1.js'
import fc from 'fast-check'
import { describe, expect, it } from 'vitest'
import { AgentError } from '../../../../src/base/values/errors.ts'
import * as ids from '../../../../src/networks/logos/wallet/ids.ts'
import { VIEWING_KEY } from './vectors.ts'

describe("LEZ's own test vectors", () => {
  it('derives a public account', () => {
    const key = ids.toHex(
      schnorr.getPublicKey(ids.fromHex('10a26a9aec7d34b82364eeae45c5294dbb0a764b000b94eeb9b58511dc487c4d')),
    )
    expect(key).toBe('b6eb0e598cb1fbcb8ffbb13bd9deef0e4ad4c6bb39382873f7b509e05f3214fa')
    expect(ids.publicName(ids.publicAccountId(key))).toBe('Public/6iArKUXxhUJqS7kCaPNhwMWt3ro71PDyBj7jwAyE2VQV')
  })

  const v3 = '2c79718322653561576f534e9d223bf86967c2897fdd191169547281b753a8c1'
  const v2 = '3ab5cf18e385c0e7f2d8e6db1fe3ec5e63f5cefbedbd58dad76a42e388988cda'
  it.each([
    [v3, '00'.repeat(32), 'd3e4f128424b6371953dea3e0c8bc85253933276bbee41fb36e5599711683ef0'],
    [v3, ids.toHex([...Array(32).keys()]), 'df4123d303f4b5ae23d484a8e73c4af13c47f675618b32a888ef5ec8a5dffa5c'],
    [v2, ids.amountHex(0n), 'e295639352d361981f2e5771edf4c56c47bfa1c78cb1f7495f40ca5a089dbc93'],
    [v2, ids.amountHex(1n), '2c24de32399fd706f6362d965e949447d471a50abba2b84660232ae6fb48ed50'],
  ])('derives the note of %s and %s', (npk, identifier, id) => {
    expect(ids.sha256(ids.fromHex(VIEWING_KEY))).toBe(
      'e68d60857f9cb41f88c278ca430e472c6df5679fd5bac3ce872334293c5d0c42',
    )
    expect(ids.noteId({ npk, vpk: VIEWING_KEY, identifier })).toBe(id)
  })

  it('derives a creation nullifier', () => {
    expect(ids.creationNullifier('70bcc1819637e44358a81d97055c17be11a2a4ff1d692aba2b0b9da884e111a3')).toBe(
      '953b5fb502c2148f48e968f33b4643f36e4d6d848b6f337d805c6b2efc041495',
    )
  })
})

it('writes amounts as 16 little-endian bytes', () => {
  expect(ids.amountHex(1000n)).toBe('e8030000000000000000000000000000')
  const roundTrips = (amount) => ids.fromLittleEndian(ids.fromHex(ids.amountHex(amount))) === amount
  fc.assert(fc.property(fc.bigInt(0n, 2n ** 128n - 1n), roundTrips), { seed: 1 })
})

it('reads an id in each spelling, and refuses all else with a clear error', () => {
  fc.assert(
    fc.property(fc.uint8Array({ minLength: 32, maxLength: 32 }), fc.string(), (bytes, junk) => {
      const id = ids.toHex(bytes)
      for (const text of [id, `0x${id.toUpperCase()}`, ` ${ids.publicName(id)}\r\n`, `public/${ids.toBase58(id)}`]) {
        expect(ids.parseId(text)).toBe(id)
      }
      expect(() => ids.parseId(junk)).toThrow(AgentError)
    }),
    { seed: 1 },
  )
})

it('takes a real viewing key, and none with a number at the modulus', () => {
  const ending = (pair) => `${VIEWING_KEY.slice(0, 2298)}${pair}${'ff'.repeat(32)}`
  expect([VIEWING_KEY, ending('000dd0')].map(ids.isViewingKey)).toEqual([true, true])
  expect([ending('010d00'), ending('0010d0'), VIEWING_KEY.slice(2)].map(ids.isViewingKey)).toEqual([
    false,
    false,
    false,
  ])
})
