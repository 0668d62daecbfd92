import { systemClock as clock } from '../../src/base/async/clock.ts'
import { silentLog as log } from '../../src/base/values/log.ts'
import { DeliveryMessaging } from '../../src/networks/logos/messaging/delivery.ts'
import { RestMessaging } from '../../src/networks/logos/messaging/rest.ts'
import { RestStorage } from '../../src/networks/logos/storage/rest-storage.ts'
import { LezWallet } from '../../src/networks/logos/wallet/lez-wallet.ts'
import { type Chain, sequencerContract, walletContract } from '../contracts/wallet.ts'
import { messagingContract } from '../networks/logos/messaging/contract.ts'
import { storageContract } from '../support/storage-contract.ts'
import { startChain } from './stage/chain.ts'
import { startHostBus } from './stage/host.ts'
import { startDeliveryNode, startStorageNode } from './stage/nodes.ts'
import { workFolder } from './stage/programs.ts'

messagingContract('the real delivery_module, in two hosts', async () => {
  const { moduleConfig: node } = await startDeliveryNode()
  const hosts = await Promise.all([startHostBus('delivery_module'), startHostBus('delivery_module')])
  return hosts.map(({ bus }) => new DeliveryMessaging(bus, { clock, log, node }))
})

messagingContract('two real delivery nodes, over REST', async () => {
  const first = await startDeliveryNode()
  const second = await startDeliveryNode({ staticnode: first.multiaddr })
  return [first, second].map(({ url }) => new RestMessaging({ url, clock, log }))
})

storageContract('the real storage node, over REST', async () => {
  // By default it searches for an unknown file for hours, and the adapter gives up after two minutes.
  const { url } = await startStorageNode({ 'block-retries': 2 })
  return new RestStorage(url, clock)
})

sequencerContract('the real one', async () => (await startChain()).sequencer)

walletContract('the real lez_core', async (): Promise<Chain> => {
  const { url: sequencerUrl, sequencer, pay } = await startChain()
  // A module holds one wallet, and a test of the contract makes at most three.
  const hosts = await Promise.all([1, 2, 3].map(() => startHostBus('lez_core')))
  function wallet(phrase: string) {
    const home = { dir: workFolder('wallet'), sequencerUrl, phrase: () => phrase, onDamage: () => {} }
    return new LezWallet({ ...home, bus: hosts.pop().bus, sequencer, stopping: new AbortController().signal })
  }
  return { sequencer, wallet, pay }
})
