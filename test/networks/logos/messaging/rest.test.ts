import { createServer } from 'node:http'
import type { AddressInfo } from 'node:net'
import fc from 'fast-check'
import { describe, expect, onTestFinished, test } from 'vitest'
import { type Clock, DAY_MS, HOUR_MS, systemClock } from '../../../../src/base/async/clock.ts'
import { silentLog } from '../../../../src/base/values/log.ts'
import { RestMessaging, type RestOptions } from '../../../../src/networks/logos/messaging/rest.ts'
import { PollRotation } from '../../../../src/networks/logos/messaging/rest-polling.ts'
import { NODES } from '../../../support/nodes.ts'
import { FLAVOURS, NAMED_PUBSUB_TOPIC, startStandInNode } from '../../../support/rest-node.ts'
import { messagingContract } from './contract.ts'

const TOPIC = '/logos-agent/1/one/proto'
const numbers = (count: number) => Array.from({ length: count }, (_, index) => String(index))

/** Time passes `speed` times as fast, so pauses of seconds cost a test little. */
function hastyClock(speed: number): Clock & { offsetMs: number } {
  return {
    ...systemClock,
    offsetMs: 0,
    now() {
      return Date.now() + this.offsetMs
    },
    elapsedMs: () => performance.now() * speed,
    after: (delayMs, action) => systemClock.after(delayMs / speed, action),
  }
}

async function connect(url: string, options: Partial<RestOptions> = {}, topics = [TOPIC]) {
  const port = new RestMessaging({ url, clock: hastyClock(20), log: silentLog, ...options })
  const heard: string[] = []
  for (const topic of topics) port.subscribe(topic, (payload) => heard.push(Buffer.from(payload).toString()))
  onTestFinished(() => port.stop())
  await port.start()
  return { port, heard, say: (text: string, topic = TOPIC) => port.publish(topic, Buffer.from(text)) }
}

function memoryMark(value?: number) {
  return {
    get: () => value,
    set(next: number) {
      value = next
    },
  }
}

describe.each(NODES)('through $name', ({ name, skip, start }) => {
  describe.skipIf(skip)('REST', () => {
    messagingContract(name, async () => {
      const { url } = await start()
      return [0, 1].map(() => new RestMessaging({ url, clock: hastyClock(20), log: silentLog }))
    })
  })

  test.skipIf(skip)('two readers of one topic both get everything, once', async () => {
    const node = await start()
    const [a, b] = [await connect(node.url), await connect(node.url)]
    for (const text of numbers(20)) await a.say(text)
    await expect.poll(() => Math.min(a.heard.length, b.heard.length)).toBeGreaterThanOrEqual(20)
    for (const { heard } of [a, b]) expect(heard.toSorted()).toEqual(numbers(20).sort())
  })

  test.skipIf(skip)('a reader that was away catches up over several pages, in order', async () => {
    const node = await start()
    const sender = await connect(node.url, {}, [])
    for (const text of numbers(230)) await sender.say(text)
    const witness = await connect(node.url)
    await expect.poll(() => witness.heard.length).toBe(230)
    const { heard } = await connect(node.url)
    await expect.poll(() => heard).toEqual(numbers(230))
  })

  test.skipIf(skip)('it goes on after the node restarts, and says so meanwhile', async () => {
    const node = await start()
    const { port, heard, say } = await connect(node.url)
    await say('before')
    await expect.poll(() => heard).toEqual(['before'])
    await node.stop()
    await expect(say('lost')).rejects.toThrow(/does not answer/)
    await expect.poll(() => port.state()).toMatchObject({ state: 'failed', cause: expect.stringMatching(/not answer/) })
    await node.start()
    await say('after')
    await expect.poll(() => heard).toEqual(['before', 'after'])
    await expect.poll(() => port.state().state).toBe('connected')
  })

  test.skipIf(skip)('it hears each of 100 topics', async () => {
    const node = await start()
    const topics = numbers(100).map((name) => `/logos-agent/1/${name}/proto`)
    const { heard, say } = await connect(node.url, {}, topics)
    for (const [index, topic] of topics.entries()) await say(String(index), topic)
    await expect.poll(() => heard.toSorted()).toEqual(numbers(100).sort())
  })
})

describe.each(FLAVOURS)('with a %s stand-in', (flavour) => {
  test('100 messages between two polls all arrive, once each, in order', async () => {
    const node = await startStandInNode(flavour)
    const { heard } = await connect(node.url)
    node.receive(TOPIC, 'first')
    await expect.poll(() => heard).toEqual(['first'])
    for (const text of numbers(100)) node.receive(TOPIC, text)
    await expect.poll(() => heard.length).toBeGreaterThanOrEqual(101)
    const sweeps = () => node.requests.filter((request) => request.includes('/store/')).length
    const before = sweeps()
    await expect.poll(sweeps).toBeGreaterThan(before + 1)
    expect(heard).toEqual(['first', ...numbers(100)])
  })

  test('a message that a flood on another topic evicts still arrives', async () => {
    const node = await startStandInNode(flavour)
    const { heard } = await connect(node.url, {}, [TOPIC, '/logos-agent/1/two/proto'])
    await expect.poll(() => node.subscriptions.size).toBe(2)
    node.receive(TOPIC, 'rare')
    for (const text of numbers(60)) node.receive('/logos-agent/1/two/proto', text)
    await expect.poll(() => heard.toSorted()).toEqual([...numbers(60), 'rare'].sort())
  })

  test('with no Store it still relays, subscribes again after an unseen restart, and warns', async () => {
    const node = await startStandInNode(flavour)
    node.hasStore = false
    const topics = numbers(20).map((name) => `/logos-agent/1/${name}/proto`)
    const { port, heard } = await connect(node.url, {}, topics)
    await expect.poll(() => node.subscriptions.size).toBe(20)
    node.forget()
    await expect.poll(() => node.subscriptions.size).toBe(20)
    for (const text of numbers(30)) node.receive(topics[7] as string, text)
    await expect.poll(() => heard).toEqual(numbers(30))
    expect(await port.check()).toMatchObject([{ state: 'warning', mend: expect.stringContaining('--store') }])
  })

  test('it catches up from its mark after hours away, and moves the mark on', async () => {
    const node = await startStandInNode(flavour)
    const markMs = Date.now() - 5 * HOUR_MS
    for (const [text, timeMs] of [['read', markMs - 1000] as const, ['missed', markMs + 1000] as const]) {
      node.now = () => timeMs
      node.receive(TOPIC, text)
    }
    const mark = memoryMark(markMs)
    const { port, heard } = await connect(node.url, { mark, clock: systemClock })
    await expect.poll(() => heard).toEqual(['missed'])
    expect(mark.get()).toBe(markMs)
    await port.stop()
    expect(mark.get()).toBeGreaterThan(Date.now() - HOUR_MS)
  })

  test.each([2, 400])('after %i days away it reads all that Store has, in ranges that it accepts', async (days) => {
    const node = await startStandInNode(flavour)
    const startMs = Date.now() - 2 * DAY_MS
    for (const number of numbers(240)) {
      node.now = () => startMs + 1000 + Number(number) * (HOUR_MS / 5)
      node.receive(TOPIC, number)
    }
    node.now = () => Date.now()
    const { port, heard } = await connect(node.url, { mark: memoryMark(startMs - (days - 2) * DAY_MS) })
    await expect.poll(() => heard).toEqual(numbers(240))
    expect(await port.check()).toMatchObject([{ state: 'ok' }])
  })

  test('a kept connection that the node has closed fails no request', async () => {
    const node = await startStandInNode(flavour)
    node.dropsKeptConnections = true
    const { port, heard, say } = await connect(node.url)
    for (const text of numbers(10)) await say(text)
    await expect.poll(() => heard.toSorted()).toEqual(numbers(10))
    expect(port.state()).toEqual({ state: 'connected' })
  })

  test('it leaves go-waku no unread subscription, and never takes a shard from Logos Delivery', async () => {
    const node = await startStandInNode(flavour)
    const { port } = await connect(node.url)
    const cancel = port.subscribe('/logos-agent/1/brief/proto', () => {})
    await expect.poll(() => node.subscriptions.size).toBe(2)
    cancel()
    await port.stop()
    expect(node.subscriptions.size).toBe(flavour === 'go-waku' ? 0 : 2)
    expect(node.misuses).toEqual([])
  })

  test('it reports the rate limit of a node with RLN only', async () => {
    const node = await startStandInNode(flavour)
    expect((await connect(node.url)).port.rateLimit()).toBeUndefined()
    node.hasRln = true
    expect((await connect(node.url)).port.rateLimit()).toEqual({ messages: 100, periodMs: 600_000 })
  })
})

test('a node with no relay peer is named as the cause, until it has one', async () => {
  const node = await startStandInNode()
  const { port, say } = await connect(node.url)
  node.hasPeers = false
  await expect(say('alone')).rejects.toThrow('NoPeersToPublish')
  expect(port.state()).toMatchObject({ state: 'failed', problem: expect.stringContaining('no relay peer') })
  node.hasPeers = true
  await say('together')
  expect(port.state()).toEqual({ state: 'connected' })
})

test('a stolen message from a sender whose clock is slow is found by a long sweep', async () => {
  const node = await startStandInNode()
  const clock = hastyClock(20)
  const { heard } = await connect(node.url, { clock })
  node.receive(TOPIC, 'first')
  await expect.poll(() => heard).toEqual(['first'])
  const timestamp = BigInt(Date.now() - 15_000) * 1_000_000n
  node.archive.push({ contentTopic: TOPIC, payload: btoa('late'), timestamp })
  clock.offsetMs = 31_000
  await expect.poll(() => heard).toEqual(['first', 'late'])
})

test('a mark from a clock that ran a day fast hides nothing new', async () => {
  const node = await startStandInNode()
  node.receive(TOPIC, 'now')
  const { heard } = await connect(node.url, { mark: memoryMark(Date.now() + DAY_MS) })
  await expect.poll(() => heard).toEqual(['now'])
})

test('idle, it makes a few requests a second, even with 300 topics', async () => {
  const node = await startStandInNode()
  const clock = hastyClock(20)
  const topics = numbers(300).map((name) => `/logos-agent/1/${name}/proto`)
  const { heard } = await connect(node.url, { clock }, topics)
  node.receive(topics[299] as string, 'last')
  await expect.poll(() => heard).toEqual(['last'])
  const [startMs, before] = [clock.elapsedMs(), node.requests.length]
  await expect.poll(() => node.requests.length).toBeGreaterThan(before + 100)
  expect((node.requests.length - before) / ((clock.elapsedMs() - startMs) / 1000)).toBeLessThan(10)
})

test.each([
  { isOnCall: true, answerMs: 0, pauseMs: 80 },
  { isOnCall: true, answerMs: 11, pauseMs: 1000 },
  { isOnCall: false, answerMs: 0, pauseMs: 1000 },
])('idle, on call $isOnCall, $answerMs ms from the node: it polls every $pauseMs ms', async (given) => {
  const node = await startStandInNode()
  const pausesMs: number[] = []
  const clock: Clock = {
    ...systemClock,
    elapsedMs: () => node.requests.length * given.answerMs,
    after(delayMs, action) {
      if (delayMs > 0 && delayMs <= 1000) pausesMs.push(delayMs)
      return systemClock.after(delayMs / 20, action)
    },
  }
  await connect(node.url, { clock, isOnCall: () => given.isOnCall })
  await expect.poll(() => pausesMs.slice(-3)).toEqual([given.pauseMs, given.pauseMs, given.pauseMs])
})

test("LMAO's topics also go where its REST transport listens, the older ones only there", async () => {
  const node = await startStandInNode('go-waku')
  const old = '/waku-a2a/1/task/02ab/proto'
  const { heard, say } = await connect(node.url, {}, [old, '/lmao/1/presence/proto'])
  await say('old', old)
  await say('new', '/lmao/1/presence/proto')
  await expect.poll(() => new Set(heard)).toEqual(new Set(['new', 'old']))
  expect(node.archive.map((message) => message.pubsubTopic).sort()).toEqual([
    NAMED_PUBSUB_TOPIC,
    NAMED_PUBSUB_TOPIC,
    undefined,
  ])
  const strict = await connect((await startStandInNode('delivery')).url, {}, [old])
  await expect(strict.say('old', old)).rejects.toThrow(/400 Failed to publish: invalid content topic/)
})

test('a wrong URL is refused with the cause, and its password is never shown', async () => {
  expect(() => new RestMessaging({ url: '127.0.0.1:8645', clock: systemClock, log: silentLog })).toThrow(/look like/)
  const web = createServer((_, response) => response.end('<html>\x1b[2J')).listen(0, '127.0.0.1')
  await new Promise((resolve) => web.on('listening', resolve))
  const url = `http://user:hunter2@127.0.0.1:${(web.address() as AddressInfo).port}/`
  await expect(connect(url)).rejects.toThrow(/^http:\/\/127[.\d:]+ did not answer as .* 200 <html>\\u001b/)
  web.closeAllConnections()
  await new Promise((resolve) => web.close(resolve))
  await expect(connect(url)).rejects.toThrow(/^The messaging node at http:\/\/127[.\d:]+ does not answer/)
})

test('a rotation gives every item a turn, whatever is favoured', () => {
  const property = fc.property(fc.integer({ min: 1, max: 40 }), fc.array(fc.nat(50)), (count, favoured) => {
    const rotation = new PollRotation<number>({ recent: 3, others: 3 })
    for (let item = 0; item < count; item++) rotation.add(item)
    for (const item of favoured) rotation.favour(item)
    const rounds = Array.from({ length: Math.ceil(count / 3) }, () => rotation.next())
    expect(new Set(rounds.flat()).size).toBe(count)
    expect(Math.max(...rounds.map((round) => round.length))).toBeLessThanOrEqual(6)
  })
  fc.assert(property, { seed: 1 })
})
