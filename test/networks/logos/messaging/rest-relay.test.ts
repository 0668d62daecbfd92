import { expect, onTestFinished, test } from 'vitest'
import { systemClock } from '../../../../src/base/async/clock.ts'
import { silentLog } from '../../../../src/base/values/log.ts'
import { shardTopicOf } from '../../../../src/networks/embedded/delivery/message.ts'
import { RestMessaging } from '../../../../src/networks/logos/messaging/rest.ts'
import { RestNode } from '../../../../src/networks/logos/messaging/rest-node.ts'
import { tempDir } from '../../../support/core.ts'
import { testDelivery, testMessaging } from '../../../support/messaging.ts'
import { realNode } from '../../../support/nodes.ts'
import { WAKU_BIN } from '../../../support/waku-node.ts'
import { collect, newTopic, publishUntilSeen } from './contract.ts'

test.skipIf(!WAKU_BIN)('the embedded relay and a real go-waku node relay for each other (needs WAKU_BIN)', async () => {
  const [outward, inward] = [newTopic(), newTopic()]
  const shard = shardTopicOf(outward)
  const node = await realNode([`--pubsub-topic=${shard}`])
  const { messaging: embedded } = testMessaging(testDelivery({ dir: tempDir(), peers: [node.multiaddr] }))
  const rest = new RestMessaging({ url: node.url, clock: systemClock, log: silentLog })
  const api = new RestNode(node.url)
  onTestFinished(async () => void (await Promise.all([embedded.stop(), rest.stop(), api.close()])))
  await Promise.all([embedded.start(), rest.start()])

  // go-waku shards automatically on cluster 1 only, so its side names the embedded network's shard.
  const onShard = { publish: (topic, payload) => api.publish(topic, payload, Date.now() * 1000, shard) }
  const [heardInside, heardOutside] = [collect(embedded, inward).seen, collect(rest, outward).seen]
  await publishUntilSeen(onShard, inward, Buffer.from('in'), heardInside)
  await publishUntilSeen(embedded, outward, Buffer.from('out'), heardOutside)
  expect([heardInside[0], heardOutside[0]]).toEqual(['696e', '6f7574'])
})
