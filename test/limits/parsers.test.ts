import fc from 'fast-check'
import { expect, test } from 'vitest'
import { parsePhrase } from '../../src/base/identity/identity.ts'
import { parseAmount } from '../../src/base/values/amount.ts'
import { AgentError } from '../../src/base/values/errors.ts'
import { parseArguments } from '../../src/base/values/json.ts'
import { Settings } from '../../src/core/gate/settings.ts'
import { encodeReceipt, readReceipt } from '../../src/features/messaging/group-wire.ts'
import { reachOf } from '../../src/networks/embedded/delivery/reach.ts'
import { testNetwork } from '../support/agents.ts'
import { newIdentity, operator, testCore } from '../support/core.ts'

// Properties of the parsers that have none beside their own tests.

const check = (...args) => fc.assert(fc.property(...args), { seed: 1, numRuns: 200 })
const anyText = fc.string({ unit: 'binary' })
const blank = fc.string({ unit: fc.constantFrom(' ', '\t', '\r\n'), maxLength: 2 })
const madeOf = (...pieces) => fc.oneof(anyText, fc.string({ unit: fc.constantFrom(...pieces) }))

function readsOrRefuses(parse) {
  try {
    parse()
  } catch (error) {
    if (!(error instanceof AgentError)) throw error
  }
  return true
}

test.each([
  ['amounts', parseAmount, madeOf('0', '9', '.', 'e', '-', '+', '"', ' ', '_', '0x', '99999999999999999999')],
  ['arguments', parseArguments, madeOf('{', '}', '[', ']', '"a"', '"', '\\', ':', ',', '1e999', '-', '0.1', 'null')],
  ['phrases', parsePhrase, madeOf('zoo ', 'abandon '.repeat(23), '1.', 'ß')],
  ['relay addresses', (text) => reachOf(text), madeOf('/ip4/', '/tcp/', '[', ']', ':', '::1', '127.0.0.1', '99999')],
])('%s: any text is read, or refused with our own error', (_, parse, texts) => {
  check(texts, (text) => void expect(readsOrRefuses(() => parse(text))).toBe(true))
})

test('a phrase is the same in any case, numbered, and over several lines', () => {
  const words = newIdentity().phrase().split(' ')
  const manner = fc.record({ upper: fc.boolean(), numbered: fc.boolean(), gap: fc.constantFrom(' ', ', ', '\r\n') })
  check(fc.array(manner, { minLength: 24, maxLength: 24 }), (manners) => {
    const written = manners.map(({ upper, numbered, gap }, at) => {
      return `${numbered ? `${at + 1}. ` : ''}${upper ? words[at].toUpperCase() : words[at]}${gap}`
    })
    expect(parsePhrase(`\ufeff${written.join('')}`)).toBe(words.join(' '))
  })
})

test("a relay's host and port become a multiaddress, which is read as itself", () => {
  const hosts = fc.oneof(
    fc.ipV4().map((ip) => [ip, `/ip4/${ip}`]),
    fc.ipV6().map((ip) => [`[${ip}]`, `/ip6/${ip}`]),
    fc.domain().map((name) => [name, `/dns/${name}`]),
  )
  check(hosts, fc.nat(65_535), blank, ([typed, host], port, space) => {
    const listen = `${host}/tcp/${port}`
    expect(reachOf(`${space}${typed}:${port}${space}`, [listen])).toEqual({ listen, peers: [listen] })
  })
})

test('offers are the same as a list, as JSON text and as an object', () => {
  const { settings, config } = testCore()
  const offers = fc.dictionary(fc.stringMatching(/^[a-z][a-z.]{0,8}$/), fc.bigInt(0n, 2n ** 128n - 1n).map(String))
  check(offers, blank, (prices, space) => {
    const list = Object.entries(prices).map(([skill, price]) => [skill.toUpperCase(), '=', price].join(space))
    for (const given of [list.join(`,${space}`), JSON.stringify(prices), prices]) {
      settings.apply({ offers: given })
      expect([...config.offers.get()].map(([skill, price]) => [skill, `${price}`])).toEqual(Object.entries(prices))
    }
  })
})

const anyValue = fc.oneof(
  fc.jsonValue({ maxDepth: 2 }),
  madeOf('{', '}', '[', ']', '"a"', ':', ',', '=', '1', '*', 'a', ' ', 'http://127.0.0.1', '/', 'true'),
)

test('every setting refuses a value with our own error, or reads it back the same at the next start', async () => {
  const { core } = await testNetwork().agent()
  expect(core.settings.all().length).toBeGreaterThan(20)
  for (const { definition } of core.settings.all()) {
    check(anyValue, (value) => {
      // A store of its own, so that the agent acts on none of these values.
      const cells = new Map()
      const store = { cell: (name) => ({ get: () => cells.get(name), set: (json) => cells.set(name, json) }) }
      const setting = new Settings(store).define(definition)
      readsOrRefuses(() => setting.set(setting.parse(value)))
      expect(new Settings(store).define(definition).shown(), definition.key).toEqual(setting.shown())
    })
  }
})

test('every parameter of every skill takes any value, or refuses it with our own error', async () => {
  const { core, call } = await testNetwork().agent()
  const skills = await call('meta.skills')
  expect(skills.length).toBeGreaterThan(50)
  for (const { name, params } of skills) {
    const given = fc.record(Object.fromEntries(params.map(({ name }) => [name, anyValue])), { requiredKeys: [] })
    const property = fc.property(given, (values) => readsOrRefuses(() => core.gate.check(operator, name, values)))
    fc.assert(property, { seed: 1, numRuns: 50 })
  }
})

test("a group's receipt survives encoding, and with any byte changed it is refused or says nothing", () => {
  const identity = newIdentity()
  check(anyText, fc.nat(), fc.nat(), fc.integer({ min: 1, max: 255 }), (device, number, place, flip) => {
    const bytes = encodeReceipt(identity, 'group', new Map([[device, number]]))
    expect(readReceipt(bytes, 'group', device)).toEqual({ from: identity.address, number })
    // The first byte, which says that it is a receipt, is read before this.
    bytes[1 + (place % (bytes.length - 1))] ^= flip
    expect(() => readReceipt(bytes, 'group', device).from).toThrow()
  })
})
