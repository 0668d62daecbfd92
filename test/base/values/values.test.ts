import { diffieHellman } from 'node:crypto'
import fc from 'fast-check'
import { describe, expect, it } from 'vitest'
import { Identity, newPhrase, parsePhrase } from '../../../src/base/identity/identity.ts'
import { agreementKeyOf, privateKeyFrom, publicKeyFrom, verifySignature } from '../../../src/base/identity/keys.ts'
import { addressOf, parseAddress, signingKeyOf } from '../../../src/base/values/address.ts'
import { MAX_AMOUNT, parseAmount } from '../../../src/base/values/amount.ts'
import { AgentError } from '../../../src/base/values/errors.ts'
import { parseArguments } from '../../../src/base/values/json.ts'
import { oneLine, printable } from '../../../src/base/values/text.ts'
import { newIdentity } from '../../support/core.ts'

const check = (...args) => fc.assert(fc.property(...args), { seed: 1, numRuns: 500 })
const anyText = fc.string({ unit: 'binary' })
const keys = fc.uint8Array({ minLength: 32, maxLength: 32 })

describe('amounts', () => {
  it.each([10, '10', '10.0', ' 10 \r\n', '"10"', '010', 10n])('%s is ten', (given) => {
    expect(parseAmount(given)).toBe(10n)
  })

  it.each([0.5, '10.5', -1, '-1', '1e3', '0x10', '1,000', '1.000', '', null, true, [1], 2 ** 53, `${MAX_AMOUNT + 1n}`])(
    '%j is refused',
    (given) => {
      expect(() => parseAmount(given)).toThrow(AgentError)
    },
  )

  it('pass through JSON arguments without rounding', () => {
    check(fc.bigInt(0n, MAX_AMOUNT), (amount) => {
      expect(parseAmount(parseArguments(`{"amount":${amount}}`).amount)).toBe(amount)
    })
    expect(() => parseAmount(parseArguments('{"amount":10.0000000000000000001}').amount)).toThrow('not a whole')
  })
})

describe('addresses', () => {
  it('round-trip in any case, with spaces', () => {
    check(keys, (key) => {
      expect(signingKeyOf(parseAddress(` ${addressOf(key).toUpperCase()}\r\n`))).toEqual(key)
    })
  })

  it('catch any one mistyped character', () => {
    check(
      keys,
      fc.integer({ min: 6, max: 63 }),
      fc.constantFrom(...'qpzry9x8gf2tvdw0s3jn54khce6mua7l'),
      (key, at, typed) => {
        const address = addressOf(key)
        fc.pre(address[at] !== typed)
        expect(() => parseAddress(address.slice(0, at) + typed + address.slice(at + 1))).toThrow('checksum fails')
      },
    )
  })

  it('refuse other text with our own error', () => {
    check(anyText, (text) => void expect(() => parseAddress(text)).toThrow(AgentError))
  })
})

describe('arguments', () => {
  it('read the same with a BOM and CRLF', () => {
    expect(parseArguments('\ufeff{\r\n"a": 1\r\n}\r\n')).toEqual({ a: 1 })
  })

  it('match JSON.parse while numbers are exact', () => {
    check(fc.jsonValue(), (value) => {
      const text = JSON.stringify(value, (_, item) => (typeof item === 'number' ? item % 2 ** 53 : item))
      expect(JSON.stringify(parseArguments(text))).toBe(text)
    })
  })

  it('keep a __proto__ key as data', () => {
    const parsed = parseArguments('{"__proto__":{"amount":5}}')
    expect([parsed.amount, Object.keys(parsed)]).toEqual([undefined, ['__proto__']])
  })

  it('name the limit when nested far too deep', () => {
    expect(() => parseArguments('['.repeat(200_000) + ']'.repeat(200_000))).toThrow('limit of 64')
  })
})

it('text from others holds nothing that a terminal obeys', () => {
  check(anyText, (text) => {
    expect(printable(`\x1b[2J\x9b\r\u202e${text}`).replace(/[\n\t]/g, '')).not.toMatch(/[\p{Cc}\u202e]/u)
    expect(oneLine(`\n${text}`)).not.toMatch(/\p{Cc}/u)
  })
})

describe('identities', () => {
  it('have a pinned derivation', () => {
    expect(new Identity(`${'abandon '.repeat(23)}art`).address).toMatchInlineSnapshot(
      `"logos1p3na4cunp3kgekl0tmhq28zc34qu7zf42g6sgvqrw34cwg9s34xsr39lx7"`,
    )
  })

  it('come from a phrase as people write it down', () => {
    const phrase = newPhrase()
    const written = phrase.split(' ').map((word, index) => `${index + 1}. ${word.toUpperCase()},`)
    expect(parsePhrase(`\ufeff${written.join('\r\n')}`)).toBe(phrase)
  })

  it.each([
    ['abandon '.repeat(12), 'has 12 words'],
    ['abandon '.repeat(24), 'checksum'],
    [`abandon abandn ${'abandon '.repeat(22)}`, 'word 2'],
  ])('say what is wrong with a phrase', (phrase, problem) => {
    expect(() => parsePhrase(phrase)).toThrow(problem)
  })

  it('sign for one purpose only', () => {
    const identity = newIdentity()
    const data = Buffer.from('data')
    const signature = identity.sign('card', data)
    expect(['card', 'approval'].map((purpose) => verifySignature(identity.address, purpose, data, signature))).toEqual([
      true,
      false,
    ])
  })

  it('agree on a secret from addresses alone', () => {
    const [a, b] = [newIdentity(), newIdentity()]
    const agree = (own, other) =>
      diffieHellman({
        privateKey: privateKeyFrom('X25519', own.agreementSecret()),
        publicKey: publicKeyFrom('X25519', agreementKeyOf(other.address)),
      })
    expect(agree(a, b)).toEqual(agree(b, a))
  })
})
