import { spawnSync } from 'node:child_process'
import { mkdirSync, readdirSync, writeFileSync } from 'node:fs'
import { connect, createServer } from 'node:net'
import { join } from 'node:path'
import { noise } from '@chainsafe/libp2p-noise'
import { yamux } from '@chainsafe/libp2p-yamux'
import { tcp } from '@libp2p/tcp'
import { lpStream } from '@libp2p/utils'
import fc from 'fast-check'
import { createLibp2p } from 'libp2p'
import { expect, onTestFinished, test } from 'vitest'
import { systemClock } from '../../../../src/base/async/clock.ts'
import { signingKeyOf } from '../../../../src/base/values/address.ts'
import { encodeMessage } from '../../../../src/networks/embedded/delivery/message.ts'
import {
  decodeCluster,
  encodeMetadata,
  METADATA_PROTOCOL,
} from '../../../../src/networks/embedded/delivery/metadata.ts'
import { messageSplitter, withLength } from '../../../../src/networks/embedded/delivery/neighbour-sockets.ts'
import { MAX_MESSAGE_BYTES } from '../../../../src/networks/logos/messaging/topics.ts'
import { range, world } from '../../../core/channel/world.ts'
import { tempDir } from '../../../support/core.ts'
import { testDelivery, testMessaging } from '../../../support/messaging.ts'
import { collect, newTopic, publishUntilSeen } from '../../logos/messaging/contract.ts'

/** A node with a `LocalDelivery` of its own, as a process has. It has joined the network once this resolves. */
async function relay(dir, topic, options = {}) {
  const delivery = testDelivery({ dir, ...options })
  const { messaging } = testMessaging(delivery)
  const { seen } = collect(messaging, topic)
  await messaging.start()
  const isSettled = () => messaging.state().state !== 'connecting' || messaging.state().cause !== undefined
  if (options.peers) await messaging.publish(newTopic(), Buffer.of(0))
  await expect.poll(isSettled, { interval: 5 }).toBe(true)
  return { messaging, seen, state: messaging.state().state, close: () => delivery.close() }
}

async function freePort() {
  const server = createServer()
  await new Promise((resolve) => server.listen(0, '127.0.0.1', resolve))
  const { port } = server.address()
  await new Promise((resolve) => server.close(resolve))
  return port
}

test('a node that starts, publishes once and closes at once gets its message through, and leaves nothing', async () => {
  const [dir, topic] = [tempDir(), newTopic()]
  const listener = await relay(dir, topic)
  for (const number of range(3)) {
    const delivery = testDelivery({ dir })
    const { messaging } = testMessaging(delivery)
    await messaging.start()
    await messaging.publish(topic, Buffer.alloc(100_000, number))
    await delivery.close()
  }
  await expect.poll(() => listener.seen.map((hex) => hex.slice(0, 2))).toEqual(['00', '01', '02'])
  await listener.close()
  expect(readdirSync(join(dir, 'relay'))).toEqual([])
})

test('a topic with many listeners reaches each once, also after one has gone', async () => {
  const [dir, topic] = [tempDir(), newTopic()]
  const relays = []
  for (const _ of range(7)) relays.push(await relay(dir, topic))
  await relays[6].messaging.publish(topic, Buffer.of(1))
  await expect.poll(() => relays.map(({ seen }) => seen)).toEqual(Array(7).fill(['01']))
  await relays[0].close()
  for (const { seen } of relays.slice(1)) await publishUntilSeen(relays[6].messaging, topic, Buffer.of(2), seen)
})

test("a killed process's entries are removed, and a stray file does no harm", async () => {
  const [dir, topic] = [tempDir(), newTopic()]
  const dead = `${spawnSync(process.execPath, ['-v']).pid}_0000dead`
  for (const folder of ['.', 'sometopic']) {
    mkdirSync(join(dir, 'relay', folder), { recursive: true })
    writeFileSync(join(dir, 'relay', folder, dead), '')
  }
  writeFileSync(join(dir, 'relay', '.DS_Store'), '')
  expect((await relay(dir, topic)).state).toBe('connected')
  expect(readdirSync(join(dir, 'relay'), { recursive: true }).join()).not.toMatch(/0000dead|sometopic/)
})

test('two machines form one network through listen and peers, whichever starts first', async () => {
  const [here, there, topic, port] = [tempDir(), tempDir(), newTopic(), await freePort()]
  await relay(here, newTopic(), { peers: [` 127.0.0.1:${port} `] })
  await relay(there, newTopic(), { listen: `/ip4/127.0.0.1/tcp/${port}` })
  const [near, far] = [await relay(here, topic), await relay(there, topic)]
  await publishUntilSeen(near.messaging, topic, Buffer.of(1), far.seen)
  await publishUntilSeen(far.messaging, topic, Buffer.of(2), near.seen)
})

test('a machine with two uplinks joins the machines at their other ends, and a message arrives once', async () => {
  const [west, middle, east, topic] = [tempDir(), tempDir(), tempDir(), newTopic()]
  for (const far of [west, east]) {
    const address = `127.0.0.1:${await freePort()}`
    await relay(far, newTopic(), { listen: address })
    await relay(middle, newTopic(), { peers: [address] })
  }
  const [first, ...others] = [await relay(west, topic), await relay(middle, topic), await relay(east, topic)]
  await publishUntilSeen(first.messaging, topic, Buffer.of(1), others[1].seen)
  for (const byte of [2, 3]) await first.messaging.publish(topic, Buffer.of(byte))
  for (const { seen } of [first, ...others]) {
    await expect.poll(() => seen.filter((hex) => hex !== '01')).toEqual(['02', '03'])
  }
})

test('a message arrives once on a machine that has several uplinks to the same peer', async () => {
  const [here, there, topic, address] = [tempDir(), tempDir(), newTopic(), `127.0.0.1:${await freePort()}`]
  const far = await relay(there, topic, { listen: address })
  const near = [await relay(here, topic)]
  for (const _ of range(3)) near.push(await relay(here, topic, { peers: [address] }))
  await publishUntilSeen(far.messaging, topic, Buffer.of(1), near[0].seen)
  for (const byte of [2, 3]) await far.messaging.publish(topic, Buffer.of(byte))
  for (const { seen } of near) await expect.poll(() => seen.filter((hex) => hex !== '01').sort()).toEqual(['02', '03'])
})

test("a process's relays need two descriptors each to reach one another, however many they are", async () => {
  const [dir, topic] = [tempDir(), newTopic()]
  const relays = await Promise.all(range(20).map(() => relay(dir, topic)))
  const descriptors = () => readdirSync('/proc/self/fd').length
  const before = descriptors()
  await Promise.all(relays.map(({ messaging }, index) => messaging.publish(topic, Buffer.of(index))))
  await expect.poll(() => relays.map(({ seen }) => seen.length)).toEqual(Array(20).fill(20))
  expect(descriptors() - before).toBeLessThanOrEqual(2 * 20)
})

test('a peer that is not there is named as the cause, until it comes', async () => {
  const address = `127.0.0.1:${await freePort()}`
  const { messaging } = await relay(tempDir(), newTopic(), { peers: [address] })
  expect(messaging.state().cause).toMatch(/^The peer \/ip4\/127.* was not reached: .*ECONNREFUSED/)
  await relay(tempDir(), newTopic(), { listen: address })
  await expect.poll(() => messaging.state()).toEqual({ state: 'connected' })
})

test('it tells its cluster to a node that asks as Logos Delivery does, and names a node of another cluster', async () => {
  const node = await createLibp2p({
    addresses: { listen: ['/ip4/127.0.0.1/tcp/0'] },
    transports: [tcp()],
    connectionEncrypters: [noise()],
    streamMuxers: [yamux()],
  })
  onTestFinished(() => node.stop())
  const answers = []
  const ask = async (connection) => {
    const stream = lpStream(await connection.newStream(METADATA_PROTOCOL))
    await stream.write(encodeMetadata(2))
    answers.push(Buffer.from((await stream.read()).subarray()).toString('hex'))
  }
  await node.handle(METADATA_PROTOCOL, (_, connection) => ask(connection).finally(() => connection.close()))
  const { messaging } = await relay(tempDir(), newTopic(), { peers: [String(node.getMultiaddrs()[0])] })
  expect(answers[0]).toBe('084d1a080001020304050607')
  expect(messaging.state().cause).toContain('it is on cluster 2, and the local network is cluster 77')
})

test('a cluster survives encoding, and no bytes make its decoder throw', () => {
  const property = fc.property(fc.nat(65_535), fc.uint8Array(), (cluster, junk) => {
    expect(decodeCluster(encodeMetadata(cluster))).toBe(cluster)
    decodeCluster(junk)
  })
  fc.assert(property, { seed: 1 })
})

test('a port that is taken shows in the doctor, and a malformed address is refused', async () => {
  const listen = `127.0.0.1:${await freePort()}`
  await relay(tempDir(), newTopic(), { listen })
  const { messaging } = await relay(tempDir(), newTopic(), { listen })
  expect(messaging.state()).toMatchObject({ state: 'failed', cause: expect.stringContaining('EADDRINUSE') })
  expect(() => testDelivery({ peers: ['example'] })).toThrow('HOST:PORT')
})

test('a capture of the relay shows no plaintext and no address', async () => {
  const { device, captured } = await world({ dir: tempDir(), clock: systemClock })
  const [a, b] = [await device('a'), await device('b')]
  a.channel.send(b.address, 'ask', 'a secret plan')
  await expect.poll(() => a.notes()).toEqual(['a secret plan'])
  await expect.poll(() => captured.length).toBeGreaterThanOrEqual(4)
  const wire = Buffer.concat(captured.flatMap(({ topic, payload }) => [Buffer.from(topic), payload]))
  const keys = [a, b].map(({ address }) => Buffer.from(signingKeyOf(address)))
  const secrets = [
    'a secret plan',
    a.address,
    b.address,
    a.channel.device,
    ...keys,
    ...keys.map((key) => key.toString('hex', 0, 8)),
  ]
  expect(secrets.filter((secret) => wire.includes(secret))).toEqual([])
})

test('a burst of 20 MB arrives whole', async () => {
  const [dir, topic] = [tempDir(), newTopic()]
  const [from, to] = [await relay(dir, newTopic()), await relay(dir, topic)]
  await Promise.all(range(200).map((number) => from.messaging.publish(topic, Buffer.alloc(100_000, number))))
  await expect.poll(() => to.seen.map((hex) => Number.parseInt(hex.slice(0, 2), 16))).toEqual(range(200))
})

test('neighbours meet in a folder whose path is too long for a socket, and leave nothing there', async () => {
  const [dir, topic] = [join(tempDir(), 'long'.repeat(30)), newTopic()]
  const [from, to] = [await relay(dir, newTopic()), await relay(dir, topic)]
  await from.messaging.publish(topic, Buffer.of(1))
  await expect.poll(() => to.seen).toEqual(['01'])
  await Promise.all([from.close(), to.close()])
  expect(readdirSync(join(dir, 'relay'))).toEqual([])
})

test("a neighbour's socket carries messages, and hangs up on one that is over the network's limit", async () => {
  const [dir, topic] = [tempDir(), newTopic()]
  const { seen } = await relay(dir, topic)
  const [entry] = readdirSync(join(dir, 'relay'), { withFileTypes: true }).filter((found) => found.isSocket())
  const socket = connect(join(dir, 'relay', entry.name)).on('error', () => {})
  const message = (payload) => withLength(encodeMessage({ topic, payload, timestampNs: 0n }))
  socket.resume().write(message(Buffer.of(1)))
  await expect.poll(() => seen).toEqual(['01'])
  socket.write(message(Buffer.alloc(MAX_MESSAGE_BYTES)))
  await expect.poll(() => socket.closed).toBe(true)
  expect(seen).toEqual(['01'])
})

test('a stream gives the same messages wherever it is cut', () => {
  const property = fc.property(fc.array(fc.uint8Array()), fc.integer({ min: 1, max: 40 }), (messages, step) => {
    const [stream, split] = [Buffer.concat(messages.map(withLength)), messageSplitter()]
    const pieces = range(Math.ceil(stream.length / step)).map((at) => stream.subarray(at * step, (at + 1) * step))
    expect(pieces.flatMap(split)).toEqual(messages.map((message) => Buffer.from(message)))
  })
  fc.assert(property, { seed: 1 })
})
