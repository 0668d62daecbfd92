import type { Core } from '../core/gate/core.ts'
import { LezWallet } from '../networks/logos/wallet/lez-wallet.ts'
import { LezRail } from '../networks/logos/wallet/rail/lez-rail.ts'
import { Sequencer } from '../networks/logos/wallet/sequencer.ts'
import type { Network } from './network.ts'
import { walletFiles } from './wallet-files.ts'

/** The rail for LEZ, through the network's `lez_core` module and its sequencer. It opens nothing yet. */
export function createRail(
  core: Core,
  network: Pick<Network, 'bus' | 'sequencer' | 'sequencerUrl' | 'local'>,
): LezRail {
  const { store, clock, identity } = core
  const sequencer = new Sequencer(network.sequencer)
  const wallet = new LezWallet({
    ...walletFiles(core, network.bus),
    sequencer,
    sequencerUrl: network.sequencerUrl,
    stopping: core.background.signal,
    phrase: () => identity.phrase(),
    onDamage(path) {
      const text = `The wallet file ${path} is damaged. It was left as it is, and the wallet is rebuilt from the recovery phrase.`
      core.notices.emit({ kind: 'wallet', text })
    },
  })
  const { inclusionWaitMs } = core.timings
  const { sequencerUrl, local } = network
  return new LezRail({
    store,
    clock,
    identity,
    wallet,
    sequencer,
    sequencerUrl,
    inclusionWaitMs,
    mint: local?.chain.mint,
  })
}
