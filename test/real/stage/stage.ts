import { inject } from 'vitest'
import { MINUTE_MS } from '../../../src/base/async/clock.ts'
import { stageAt, type Venue } from '../../live/stage.ts'
import { startChain } from './chain.ts'
import { startDeliveryNode, startStorageNode } from './nodes.ts'
import { environmentIn, workFolder } from './programs.ts'

/**
 * A new chain, a delivery node, a storage node and an owner, all until the test ends. Each agent runs from our bundle
 * in a real logoscore of its own, with the real `lez_core` and `delivery_module`.
 *
 * @example
 * const stage = await realStage()
 * const payer = await stage.agent('payer', 100, { per_tx_limit: 50 })
 * await stage.chain.pay(await payer.call('wallet.address'), 5)
 * await stage.delivery.stop()
 * await stage.delivery.start()
 * await kill(payer.home, 'lez_core')
 * await payer.cli('doctor')
 */
export async function realStage(chainOptions: Parameters<typeof startChain>[0] = {}) {
  const [chain, delivery, storage] = await Promise.all([
    startChain(chainOptions),
    startDeliveryNode(),
    startStorageNode(),
  ])
  const dir = workFolder('homes')
  const venue: Venue = {
    network: 'logos',
    connection: {
      logoscore: inject('parts').LOGOSCORE_BIN,
      modulesDir: inject('folders').modules,
      sequencerUrl: chain.url,
      messagingConfig: JSON.stringify(delivery.moduleConfig),
      storageUrl: storage.url,
    },
    ownerConnection: { messagingUrl: delivery.url, storageUrl: storage.url },
    // That folder has no bundle, so `agent up` uses the installed module, and does not unpack another for each home.
    env: { ...environmentIn(dir), AGENT_BUNDLE_DIR: dir },
    patienceMs: MINUTE_MS,
    pay: async (actor, amount) => chain.pay(await actor.call('wallet.address'), amount),
  }
  const stage = await stageAt(venue, dir)
  return { ...stage, chain, delivery, storage }
}
