import fc from 'fast-check'
import { expect, test } from 'vitest'
import { decodeMessage, encodeMessage, hashOf } from '../../../../src/networks/embedded/delivery/message.ts'
import { range } from '../../../core/channel/world.ts'
import { testDelivery, testMessaging } from '../../../support/messaging.ts'
import { VirtualClock } from '../../../support/virtual-clock.ts'
import { collect, newTopic } from '../../logos/messaging/contract.ts'

async function sendAll(options, count) {
  const clock = new VirtualClock()
  const delivery = testDelivery({ clock, ...options })
  const [a, b] = [testMessaging(delivery, clock).messaging, testMessaging(delivery, clock).messaging]
  const topic = newTopic()
  const [echoed, { seen }] = [collect(a, topic).seen, collect(b, topic)]
  await Promise.all([a.start(), b.start()])
  for (const number of range(count)) await a.publish(topic, Buffer.of(number))
  await clock.advance(200)
  return { clock, seen, echoed }
}

test("the message hash matches upstream's vector", () => {
  const payload = Buffer.from('010203045445535405060708', 'hex')
  const message = { topic: '/waku/2/default-content/proto', payload, timestampNs: 0x175789bfa23f8400n }
  expect(hashOf(message, '/waku/2/rs/0/0')).toBe('0xcccab07fed94181c83937c8ca8340c9108492b7ede354a6d95421ad34141fd37')
})

test('messages survive encoding, and no bytes make the decoder throw', () => {
  const bytes = fc.uint8Array().map((array) => Buffer.from(array))
  const message = fc.record({ topic: fc.string(), payload: bytes, timestampNs: fc.bigInt(0n, 2n ** 63n - 1n) })
  fc.assert(
    fc.property(message, bytes, (value, junk) => {
      expect(decodeMessage(encodeMessage(value))).toEqual(value)
      decodeMessage(junk)
    }),
    { seed: 1 },
  )
})

test('a whole message of 153,600 bytes is taken, and one byte more is not', async () => {
  const { methods } = testDelivery().module()
  const topic = newTopic()
  expect(await methods.send(topic, Buffer.of(1))).toMatchObject({ success: false, error: 'Context not initialized' })
  await methods.createNode('{}')
  await methods.start()
  await expect.poll(async () => (await methods.getConnectionStatus()).value).toBe('Connected')
  const overhead = encodeMessage({ topic, payload: Buffer.alloc(100_000), timestampNs: 2n ** 60n }).length - 100_000
  expect((await methods.send(topic, Buffer.alloc(153_600 - overhead))).success).toBe(true)
  expect((await methods.send(topic, Buffer.alloc(153_601 - overhead))).error).toContain('size exceeded')
})

test('a node hears itself, and messages over the rate limit wait for the next epoch', async () => {
  const { clock, seen, echoed } = await sendAll({ rateLimit: { messages: 3, periodMs: 60_000 } }, 5)
  expect([seen, echoed]).toEqual(Array(2).fill(['00', '01', '02']))
  await clock.advance(60_000)
  expect(seen).toHaveLength(5)
})

test('faults lose, repeat and reorder, the same way for the same seed', async () => {
  const faults = { loss: 0.2, repeat: 0.2, reorder: 0.2 }
  const [first, same, other] = await Promise.all(
    [1, 1, 2].map(async (seed) => (await sendAll({ seed, faults }, 100)).seen),
  )
  expect(first).toEqual(same)
  expect(first).not.toEqual(other)
  expect(new Set(first).size).toBeLessThan(Math.min(95, first.length))
  expect(first).not.toEqual(first.toSorted())
})
