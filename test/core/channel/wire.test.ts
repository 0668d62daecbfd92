import { randomBytes } from 'node:crypto'
import fc from 'fast-check'
import * as stock from 'ts-mls'
import { expect, test } from 'vitest'
import { addressOf, signingKeyOf } from '../../../src/base/values/address.ts'
import { beaconOf, readBeacon } from '../../../src/core/channel/beacon.ts'
import { Hellos, inboxTopic } from '../../../src/core/channel/hello.ts'
import { encodeState, leavesOf, Mls } from '../../../src/core/channel/mls/mls.ts'
import { SUITE_NAME } from '../../../src/core/channel/mls/suite.ts'
import { decodeEnvelope, decodeFrames, encodeEnvelope, encodeFrames } from '../../../src/core/channel/wire.ts'
import { newIdentity } from '../../support/core.ts'

const options = { seed: 1, numRuns: 200 }
const count = fc.integer({ min: 0, max: 2 ** 52 })
const bytes = fc.uint8Array({ maxLength: 200 }).map((array) => Buffer.from(array))
const DEVICE = '0123456789abcdef'

function attempt(work) {
  try {
    return work()
  } catch {
    return undefined
  }
}

test('envelopes survive encoding, and whatever decodes is exactly one encoding', () => {
  const packet = fc.tuple(count, bytes).map(([after, sealed]) => ({ after, last: after + 1, sealed }))
  const envelope = fc.record({ stamp: count, ack: count, base: count, flags: fc.nat(255), packets: fc.array(packet) })
  fc.assert(
    fc.property(envelope, fc.nat(), bytes, (value, cut, tail) => {
      const encoded = encodeEnvelope(value)
      expect(decodeEnvelope(encoded)).toEqual(value)
      const mangled = Buffer.concat([encoded.subarray(0, cut % encoded.length), tail])
      const decoded = attempt(() => decodeEnvelope(mangled))
      if (decoded) expect(encodeEnvelope(decoded)).toEqual(mangled)
    }),
    options,
  )
})

test('frames survive encoding, whatever their kind and body hold', () => {
  const frame = fc.record({ number: count, kind: fc.string(), body: fc.json(), parcel: fc.constant(null) })
  fc.assert(
    fc.property(fc.array(frame), (frames) => {
      const expected = frames.map(({ number, kind, body }) => [number, kind, JSON.parse(body)])
      expect(decodeFrames(encodeFrames(frames).toString())).toEqual(expected)
    }),
    options,
  )
  expect(() => decodeFrames('[[1,"a",null,{"cid":"c","key":"k","size":1e9}]]')).toThrow()
})

test('a hello opens whole or not at all', async () => {
  const [from, to] = [newIdentity(), newIdentity()]
  const { keyPackage } = await new Mls(from, DEVICE).newJoinKeys()
  const hello = { stamp: 5, replyLane: randomBytes(48), known: [DEVICE], keyPackage: Buffer.from(keyPackage) }
  const [sealed, reader] = [new Hellos(from).seal(to.address, hello), new Hellos(to)]
  expect(reader.open(sealed)).toEqual({ ...hello, from: { address: from.address, device: DEVICE } })
  expect([reader.isFrom(from.address, sealed), reader.isFrom(to.address, sealed)]).toEqual([true, false])
  const opens = (at) => attempt(() => reader.open(sealed.with(at, sealed[at] ^ 4))) !== undefined
  fc.assert(
    fc.property(fc.nat(sealed.length - 1), (at) => opens(at) === (at >= 32 && at < 48)),
    options,
  )
})

test('the inbox topic is the documented one', () => {
  expect(inboxTopic(addressOf(new Uint8Array(32)))).toBe('/logos-agent/1/87eb6295418092b6ee48766f4571e3b4/proto')
})

async function stockMember(identity, claimed = identity) {
  const suite = await stock.getCiphersuiteImpl(stock.getCiphersuiteFromName(SUITE_NAME), stock.nobleCryptoProvider)
  const name = Buffer.concat([signingKeyOf(claimed.address), Buffer.from(DEVICE, 'hex')])
  const keys = {
    publicKey: signingKeyOf(identity.address),
    signKey: identity.signingKey.export({ format: 'der', type: 'pkcs8' }),
  }
  const credential = { credentialType: 'basic', identity: name }
  const made = await stock.generateKeyPackageWithKey(
    credential,
    stock.defaultCapabilities(),
    stock.defaultLifetime,
    [],
    keys,
    suite,
  )
  const keyPackage = stock.encodeMlsMessage({
    version: 'mls10',
    wireformat: 'mls_key_package',
    keyPackage: made.publicPackage,
  })
  return { suite, keyPackage, ...made }
}

test("our cipher suite and the library's own talk to each other", async () => {
  const [ours, theirs] = [newIdentity(), newIdentity()]
  const mls = new Mls(ours, DEVICE)
  const { suite, keyPackage, publicPackage, privatePackage } = await stockMember(theirs)
  const { state, welcome } = await mls.commit(await mls.newGroup(), { add: [keyPackage] })
  const [message] = stock.decodeMlsMessage(welcome, 0)
  const joined = await stock.joinGroup(message.welcome, publicPackage, privatePackage, stock.emptyPskIndex, suite)
  const { privateMessage } = await stock.createApplicationMessage(joined, Buffer.from('hi'), suite)
  const sealed = stock.encodeMlsMessage({ version: 'mls10', wireformat: 'mls_private_message', privateMessage })
  const opened = await mls.open(state, sealed)
  expect([opened.text, leavesOf(state)[opened.sender].address]).toEqual(['hi', theirs.address])
  await expect(mls.open(opened.state, sealed)).rejects.toThrow('past')
  expect(Buffer.from(encodeState(opened.state)).includes(ours.signingSecret())).toBe(false)
})

test("a credential that names another's address is refused", async () => {
  const mls = new Mls(newIdentity(), DEVICE)
  const { keyPackage } = await stockMember(newIdentity(), newIdentity())
  await expect(mls.commit(await mls.newGroup(), { add: [keyPackage] })).rejects.toThrow('credential')
})

test('a beacon counts only whole, and only for its address', () => {
  const identity = newIdentity()
  const beacon = beaconOf(identity, 1234)
  expect(readBeacon(identity.address, beacon)).toBe(1234)
  expect(() => readBeacon(newIdentity().address, beacon)).toThrow()
  const reads = (bytes) => attempt(() => readBeacon(identity.address, bytes)) !== undefined
  fc.assert(
    fc.property(
      fc.nat(beacon.length - 1),
      (at) => !reads(beacon.with(at, beacon[at] ^ 4)) && !reads(beacon.subarray(0, at)),
    ),
    options,
  )
})

test('a whole MLS exchange ends within the turn of the event loop that began it', async () => {
  const [greeter, welcomer] = [new Mls(newIdentity(), DEVICE), new Mls(newIdentity(), DEVICE)]
  const exchange = async () => {
    const keys = await greeter.newJoinKeys()
    const { state, welcome } = await welcomer.commit(await welcomer.newGroup(), { add: [keys.keyPackage] })
    const { sealed } = await greeter.seal(await greeter.join(welcome, keys), Buffer.from('in time'))
    return (await welcomer.open(state, sealed)).text
  }
  const nextTurn = new Promise((resolve) => setImmediate(resolve, 'too late'))
  expect(await Promise.race([exchange(), nextTurn])).toBe('in time')
})
