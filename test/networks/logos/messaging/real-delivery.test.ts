import { describe, expect, onTestFinished, test } from 'vitest'
import { DAY_MS, systemClock } from '../../../../src/base/async/clock.ts'
import { silentLog } from '../../../../src/base/values/log.ts'
import { createChannel } from '../../../../src/core/channel/create.ts'
import { startCore } from '../../../../src/core/gate/core.ts'
import { DELIVERY_MODULE, DeliveryMessaging } from '../../../../src/networks/logos/messaging/delivery.ts'
import { RestMessaging } from '../../../../src/networks/logos/messaging/rest.ts'
import { tempDir, testCore } from '../../../support/core.ts'
import { memoryParcels, testDelivery, testMessaging } from '../../../support/messaging.ts'
import { collect, messagingContract, newTopic, publishUntilSeen } from './contract.ts'
import {
  DELIVERY_MODULES_DIR,
  DELIVERY_NODE_BIN,
  LOGOSCORE_BIN,
  nodeBeside,
  startDeliveryHost,
  startDeliveryNode,
} from './real-delivery.ts'

const common = { clock: systemClock, log: silentLog }
const rest = ({ url }, more = {}) => new RestMessaging({ url, ...common, ...more })
const embedded = (node) => testMessaging(testDelivery({ dir: tempDir(), peers: [node.multiaddr] })).messaging

async function twoNodes() {
  const first = await startDeliveryNode()
  return [first, await startDeliveryNode({ peer: first.multiaddr })]
}

async function inHost(node) {
  const host = await startDeliveryHost()
  return { ...host, messaging: new DeliveryMessaging(host.bus, { ...common, node }) }
}

/** Starts a channel on `messaging`, and gives a function that runs its `messaging` check. */
async function doctorOf(messaging) {
  const core = testCore()
  createChannel(core, messaging, memoryParcels())
  await startCore(core)
  return async () =>
    (await Promise.all(core.checks.map((check) => check()))).flat().find((f) => f.check === 'messaging')
}

const failed = (text) => ({ state: 'failed', detail: expect.stringContaining(text) })

describe.skipIf(!DELIVERY_NODE_BIN)('a real Logos Delivery node (needs DELIVERY_NODE_BIN)', () => {
  messagingContract('REST', async () => (await twoNodes()).map((node) => rest(node)))
  messagingContract('an embedded relay that has it as its peer, and a client of its REST API', async () => {
    const node = await startDeliveryNode()
    return [embedded(node), rest(node)]
  })

  test('the doctor names a node with no peer, one of another cluster, and one that has gone', async () => {
    const node = await startDeliveryNode()
    const overRest = await doctorOf(rest(node))
    expect(await overRest()).toMatchObject(failed('no relay peer'))
    const asPeer = await doctorOf(embedded(node))
    for (const doctor of [asPeer, overRest]) await expect.poll(doctor).toMatchObject({ state: 'ok' })
    await node.stop()
    await expect.poll(asPeer).toMatchObject(failed(node.multiaddr))
    expect(await overRest()).toMatchObject(failed('does not answer'))
    await node.start()
    for (const doctor of [asPeer, overRest]) await expect.poll(doctor).toMatchObject({ state: 'ok' })
    const foreign = await doctorOf(embedded(await startDeliveryNode({ cluster: 78 })))
    await expect.poll(foreign).toMatchObject(failed('it is on cluster 78'))
  })

  test('a reader that was off for two days catches up from Store', async () => {
    const [first, second] = await twoNodes()
    const [topic, sender] = [newTopic(), rest(first)]
    const reader = rest(second, { mark: { get: () => Date.now() - 2 * DAY_MS, set() {} } })
    onTestFinished(async () => void (await Promise.all([sender.stop(), reader.stop()])))
    await sender.start()
    await expect.poll(() => sender.publish(topic, Buffer.of(1))).toBeUndefined()
    const { seen } = collect(reader, topic)
    await reader.start()
    await expect.poll(() => seen).toContain('01')
    expect(await reader.check()).toMatchObject([{ state: 'ok' }])
  })
})

describe.skipIf(!DELIVERY_NODE_BIN || !DELIVERY_MODULES_DIR || !LOGOSCORE_BIN)(
  'the real delivery_module (needs DELIVERY_NODE_BIN, DELIVERY_MODULES_DIR and LOGOSCORE_BIN)',
  () => {
    messagingContract('in two hosts', async () => {
      const node = nodeBeside(await startDeliveryNode())
      return [(await inHost(node)).messaging, (await inHost(node)).messaging]
    })

    test('the doctor names a configuration that the module refuses', async () => {
      const doctor = await doctorOf((await inHost({ mode: 'Bogus' })).messaging)
      expect(await doctor()).toMatchObject(failed('messaging configuration'))
    })

    test('a node that another module stops is named, and works again once the module is reloaded', async () => {
      const node = await startDeliveryNode()
      const { bus, messaging, reload } = await inHost(nodeBeside(node))
      const doctor = await doctorOf(messaging)
      await expect.poll(doctor).toMatchObject({ state: 'ok' })
      const restarted = new Promise((resolve) => bus.on(DELIVERY_MODULE, 'nodeStarted', resolve))
      await bus.call(DELIVERY_MODULE, 'stop', [])
      await expect.poll(() => messaging.state().state).toBe('failed')
      await restarted
      expect(await doctor()).toMatchObject({ detail: expect.stringContaining('stopped by another module') })
      await reload()
      await expect.poll(doctor).toMatchObject({ state: 'ok' })
      const [topic, sender] = [newTopic(), rest(node)]
      await publishUntilSeen(sender, topic, Buffer.of(1), collect(messaging, topic).seen)
    })
  },
)
