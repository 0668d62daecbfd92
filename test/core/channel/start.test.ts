import { expect, test, vi } from 'vitest'
import * as z from 'zod'
import { sleep } from '../../../src/base/async/clock.ts'
import { createChannel } from '../../../src/core/channel/create.ts'
import { startCore } from '../../../src/core/gate/core.ts'
import { testCore } from '../../support/core.ts'
import { memoryParcels, testChannel, testDelivery, testMessaging } from '../../support/messaging.ts'
import { VirtualClock } from '../../support/virtual-clock.ts'

test('a node that is slow to start holds up neither the agent nor, in the end, its messages', async () => {
  const clock = new VirtualClock()
  const delivery = testDelivery({ clock })
  const [slow, other] = [testCore({ clock }), testCore({ clock })]
  const heard = []
  testChannel(other, delivery).handle('note', z.string(), ({ body }) => heard.push(body))
  const { bus, messaging } = testMessaging(delivery, clock)
  bus.intercept = ({ method }, proceed) => (method === 'createNode' ? sleep(clock, 25_000).then(proceed) : proceed())
  const channel = createChannel(slow, messaging, memoryParcels())

  await clock.until(Promise.all([startCore(slow), startCore(other)]))
  expect(clock.elapsedMs()).toBeLessThan(10_000)
  channel.send(other.identity.address, 'note', 'early')
  await clock.advance(60_000)
  expect(heard).toEqual(['early'])
})

test('no frame is handled before every feature has started, and none is lost meanwhile', async () => {
  const clock = new VirtualClock()
  const delivery = testDelivery({ clock })
  const [slow, other] = [testCore({ clock }), testCore({ clock })]
  const events = []
  testChannel(slow, delivery).handle('note', z.string(), ({ body }) => events.push(body))
  slow.background.onStart(() => sleep(clock, 60_000).then(() => void events.push('started')))
  testChannel(other, delivery).send(slow.identity.address, 'note', 'early')
  await clock.until(Promise.all([startCore(slow), startCore(other)]), 500)
  await clock.until(vi.waitUntil(() => events.length === 2, { timeout: 60_000 }))
  expect(events).toEqual(['started', 'early'])
})
