import { expect, test } from 'vitest'
import { HOUR_MS, MINUTE_MS } from '../../../src/base/async/clock.ts'
import { silentLog } from '../../../src/base/values/log.ts'
import { createChannel } from '../../../src/core/channel/create.ts'
import { SELF_TEST_MS, SELF_TESTS_A_PERIOD } from '../../../src/core/channel/self-test.ts'
import { startCore } from '../../../src/core/gate/core.ts'
import { DELIVERY_MODULE, DeliveryMessaging, presetNode } from '../../../src/networks/logos/messaging/delivery.ts'
import { CONNECT_WAIT_MS } from '../../../src/networks/logos/messaging/node-state.ts'
import { testCore } from '../../support/core.ts'
import { memoryParcels, testMessaging } from '../../support/messaging.ts'
import { range, world } from './world.ts'

async function checked({ node = presetNode('logos.dev'), ...options } = {}) {
  const made = await world(options)
  const { clock, delivery } = made
  const core = testCore({ clock })
  const { bus } = testMessaging(delivery, clock, 'a')
  const channel = createChannel(core, new DeliveryMessaging(bus, { clock, log: silentLog, node }), memoryParcels())
  await startCore(core)
  await made.settle()
  const findings = async () => (await Promise.all(core.checks.map((check) => check()))).flat()
  return {
    ...made,
    bus,
    channel,
    finding: async () => (await clock.until(findings())).find(({ check }) => check === 'messaging'),
    status: () => Object.assign({}, ...core.status.map((fields) => fields())).messaging,
  }
}

const containing = (text) => expect.stringContaining(text)

test.each(['0.2', '0.3'])('%s: a node that loses its peers is reported, though it hears itself', async (version) => {
  const { finding, status, delivery, clock, captured } = await checked({ version })
  const before = captured.length
  expect(status()).toMatchObject({ state: 'connected', problem: undefined })
  expect(await finding()).toMatchObject({ state: 'ok', detail: containing('sent and received') })
  expect(captured.length - before).toBe(1)
  delivery.setLinked('a', false)
  expect(status()).toMatchObject({ state: 'connecting', problem: containing('no peer') })
  expect(await finding()).toMatchObject({ state: 'failed', detail: containing('no peer'), mend: containing('--peer') })
  await clock.advance(CONNECT_WAIT_MS)
  expect(status().state).toBe('failed')
  delivery.setLinked('a', true)
  expect([status().state, (await finding()).state]).toEqual(['connected', 'ok'])
})

test('what waited through an outage is sent as soon as the node has peers again', async () => {
  const { channel, device, delivery, clock, until } = await checked()
  const b = await device('b')
  delivery.setLinked('a', false)
  channel.send(b.address, 'note', 'waited')
  await clock.advance(3 * HOUR_MS)
  delivery.setLinked('a', true)
  expect(await until(() => b.notes().length > 0)).toBeLessThan(2000)
})

test('a node of release 0.2 that another module stops is reported until the module is loaded anew', async () => {
  const { finding, status, bus, delivery, clock } = await checked({ version: '0.2' })
  await bus.call(DELIVERY_MODULE, 'stop', [])
  expect(status()).toMatchObject({ state: 'failed', problem: containing('stopped by another module') })
  await clock.advance(MINUTE_MS)
  expect(status().state).toBe('failed')
  expect(await finding()).toMatchObject({
    detail: containing('stopped by another'),
    mend: containing('reload delivery_module'),
  })
  await bus.unload(DELIVERY_MODULE)
  bus.load(DELIVERY_MODULE, delivery.module('a'))
  expect((await finding()).state).toBe('ok')
})

test('a configuration that the module refuses is named', async () => {
  const { finding, status } = await checked({ node: presetNode('logos.tset') })
  expect(status()).toMatchObject({ state: 'failed', problem: containing('messaging configuration') })
  expect(await finding()).toMatchObject({ state: 'failed', mend: containing('--messaging-config') })
})

test('a node that claims peers and passes nothing on fails the check in a few seconds', async () => {
  const { finding, bus, clock } = await checked()
  bus.intercept = async ({ method }, proceed) => (method === 'send' ? { success: true, value: 'id' } : proceed())
  const beganMs = clock.elapsedMs()
  expect(await finding()).toMatchObject({ state: 'failed', detail: containing('did not take it') })
  expect(clock.elapsedMs() - beganMs).toBeLessThan(SELF_TEST_MS + 500)
})

test('under a rate limit a monitor costs few messages, and none once the budget is short', async () => {
  const { finding, channel, captured, clock } = await checked({
    rateLimit: { messages: 100, periodMs: 10 * MINUTE_MS },
  })
  const before = captured.length
  for (const _ of range(58)) {
    expect((await finding()).state).toBe('ok')
    await clock.advance(10_000)
  }
  expect(captured.length - before).toBe(SELF_TESTS_A_PERIOD)
  await clock.advance(10 * MINUTE_MS)
  for (const _ of range(60)) channel.broadcast('/test/1/noise/proto', Buffer.of(1))
  expect(await finding()).toMatchObject({ state: 'warning', detail: containing('rate limit') })
})
