import { expect, onTestFinished, test } from 'vitest'
import { sleep, systemClock } from '../../../../src/base/async/clock.ts'
import { Emitter } from '../../../../src/base/async/emitter.ts'
import { silentLog } from '../../../../src/base/values/log.ts'
import { LocalBus } from '../../../../src/networks/embedded/bus.ts'
import { DeliveryModule } from '../../../../src/networks/embedded/delivery/module.ts'
import { DELIVERY_MODULE, DeliveryMessaging, PRIVATE_NODE } from '../../../../src/networks/logos/messaging/delivery.ts'
import { shardOf } from '../../../../src/networks/logos/messaging/topics.ts'
import { tempDir } from '../../../support/core.ts'
import { testDelivery, testMessaging } from '../../../support/messaging.ts'
import { VirtualClock } from '../../../support/virtual-clock.ts'
import { collect, messagingContract, newTopic, publishUntilSeen } from './contract.ts'

const twoEnds = (options) => {
  const delivery = testDelivery(options)
  return [testMessaging(delivery).messaging, testMessaging(delivery).messaging]
}

function adapterOn(bus) {
  const messaging = new DeliveryMessaging(bus, { clock: systemClock, log: silentLog, node: PRIVATE_NODE })
  onTestFinished(() => messaging.stop())
  return messaging
}

messagingContract('delivery_module 0.3 on the hub', async () => twoEnds({}))
messagingContract('delivery_module 0.2 on the hub', async () => twoEnds({ version: '0.2' }))
messagingContract('delivery_module 0.3 on the relay', async () => twoEnds({ dir: tempDir() }))

test("shards match upstream's vectors", () => {
  expect([shardOf('/toychat/2/huilong/proto', 8), shardOf('/0/toychat2/2/huilong/proto', 8)]).toEqual([3, 6])
})

test('a missing module is named, and is used once it is loaded', async () => {
  const delivery = testDelivery()
  const bus = new LocalBus(systemClock)
  const messaging = adapterOn(bus)
  const topic = newTopic()
  const { seen } = collect(messaging, topic)
  await expect(messaging.start()).rejects.toThrow('delivery_module is not loaded')
  expect(messaging.state()).toMatchObject({ state: 'failed', mend: expect.stringContaining('Install delivery_module') })
  bus.load(DELIVERY_MODULE, delivery.module())
  await publishUntilSeen(messaging, topic, Buffer.from('echo'), seen)
})

test('an unknown version is refused by name', async () => {
  const { channelSend: _, ...methods } = testDelivery().module().methods
  const bus = new LocalBus(systemClock, { [DELIVERY_MODULE]: { methods, events: new Emitter(), close() {} } })
  await expect(adapterOn(bus).start()).rejects.toThrow(/delivery_module is neither version 0.2 nor 0.3.*channelSend/)
})

test('subscriptions come back after the module is reloaded', async () => {
  const delivery = testDelivery()
  const [a, b] = [testMessaging(delivery), testMessaging(delivery)]
  const topic = newTopic()
  const { seen } = collect(b.messaging, topic)
  await Promise.all([a.messaging.start(), b.messaging.start()])
  await b.bus.unload(DELIVERY_MODULE)
  b.bus.load(DELIVERY_MODULE, delivery.module())
  await publishUntilSeen(a.messaging, topic, Buffer.from('again'), seen)
})

test("another module's node is used, and is never unsubscribed or stopped", async () => {
  const { bus, messaging } = testMessaging(testDelivery())
  await bus.call(DELIVERY_MODULE, 'createNode', ['{}'])
  const called = []
  bus.intercept = ({ method }, proceed) => {
    called.push(method)
    return proceed()
  }
  await messaging.start()
  collect(messaging, newTopic()).cancel()
  await messaging.publish(newTopic(), Buffer.from('x'))
  expect((await messaging.check())[0].detail).toContain('its maker chose the network')
  await messaging.stop()
  expect(called).toContain('subscribe')
  expect(called.filter((method) => ['unsubscribe', 'stop'].includes(method))).toEqual([])
})

test('the rate limit comes from the RLN module, and the doctor reports a missing membership', async () => {
  const { bus, messaging } = testMessaging(testDelivery({ rateLimit: { messages: 100, periodMs: 60_000 } }))
  await messaging.start()
  expect(messaging.rateLimit()).toEqual({ messages: 100, periodMs: 60_000 })
  expect((await messaging.check())[1].state).toBe('warning')
  let granted = 0
  const methods = { get_epoch_quota: (_registry, _identifier, _time) => JSON.stringify({ rate_limit: granted }) }
  bus.load('liblogos_rln_module', { methods, events: new Emitter(), close() {} })
  expect((await messaging.check())[1]).toMatchObject({ state: 'failed', mend: expect.stringContaining('fund') })
  granted = 20
  expect((await messaging.check())[1].state).toBe('ok')
  expect(messaging.rateLimit()).toEqual({ messages: 20, periodMs: 60_000 })
})

test('a topic that the node refuses harms no other, and topics that were only sent on do not pile up', async () => {
  const { bus, messaging } = testMessaging(testDelivery())
  const dropped = []
  bus.intercept = ({ method, args }, proceed) => {
    if (method === 'unsubscribe') dropped.push(args[0])
    return proceed()
  }
  collect(messaging, '/five/parts/are/too/many')
  await messaging.start()
  const topics = Array.from({ length: 258 }, newTopic)
  await publishUntilSeen(messaging, topics[0], Buffer.of(1), collect(messaging, topics[0]).seen)
  for (const topic of topics) await messaging.publish(topic, Buffer.of(1))
  await expect.poll(() => dropped).toEqual([topics[1]])
})

test('a node whose start fails, or that another module stops, is started again', async () => {
  const clock = new VirtualClock()
  let starts = 0
  const transport = {
    start: async () => (++starts === 1 ? Promise.reject(new Error('no route')) : undefined),
    close: async () => {},
    publish: async () => {},
    subscribe() {},
    unsubscribe() {},
  }
  const connect = ({ linked }) => {
    linked(true)
    return transport
  }
  const bus = new LocalBus(clock, { [DELIVERY_MODULE]: new DeliveryModule({ clock }, connect) })
  const messaging = new DeliveryMessaging(bus, { clock, log: silentLog, node: PRIVATE_NODE })
  await messaging.start()
  await clock.advance(0)
  expect(messaging.state()).toMatchObject({ state: 'failed', cause: 'no route' })
  await clock.advance(60_000)
  expect([starts, messaging.state().state]).toEqual([2, 'connected'])
  await bus.call(DELIVERY_MODULE, 'stop', [])
  await clock.advance(60_000)
  expect([starts, messaging.state().state]).toEqual([3, 'connected'])
})

test("an agent and an owner's app on one node do not end each other's subscriptions", async () => {
  const delivery = testDelivery()
  const [{ bus, messaging: maker }, { messaging: sender }] = [testMessaging(delivery), testMessaging(delivery)]
  const guest = adapterOn(bus)
  for (const messaging of [maker, guest, sender]) await messaging.start()
  const topic = newTopic()
  const { seen } = collect(guest, topic)
  collect(maker, topic).cancel()
  await maker.publish(newTopic(), Buffer.of(1))
  await sender.publish(topic, Buffer.of(2))
  await expect.poll(() => seen.length).toBe(1)
})

test('the quota is found under the later name of the RLN module too', async () => {
  const { bus, messaging } = testMessaging(testDelivery({ rateLimit: { messages: 100, periodMs: 60_000 } }))
  const get_epoch_quota = (_registry, _identifier, _time) => ({ success: true, value: { rate_limit: 20 } })
  bus.load('rln_module', { methods: { get_epoch_quota }, events: new Emitter(), close() {} })
  await messaging.start()
  expect(messaging.rateLimit()).toEqual({ messages: 20, periodMs: 60_000 })
})

test('a node that takes 20 s to start, and refuses subscriptions until then, gets them when it has', async () => {
  const clock = new VirtualClock()
  const subscribed = []
  const transport = { start: () => sleep(clock, 20_000), subscribe: (topic) => subscribed.push(topic) }
  const module = new DeliveryModule({ clock }, () => transport)
  const messaging = new DeliveryMessaging(new LocalBus(clock, { [DELIVERY_MODULE]: module }), {
    clock,
    log: silentLog,
    node: PRIVATE_NODE,
  })
  const topics = [newTopic(), newTopic()]
  collect(messaging, topics[0])
  await messaging.start()
  collect(messaging, topics[1])
  expect(await module.methods.subscribe(newTopic())).toMatchObject({ success: false })
  await clock.advance(19_000)
  expect([subscribed, messaging.state().state]).toEqual([[], 'connecting'])
  await clock.advance(1000)
  expect(new Set(subscribed)).toEqual(new Set(topics))
})
