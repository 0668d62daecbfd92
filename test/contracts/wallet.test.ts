import { onTestFinished } from 'vitest'
import { systemClock as clock } from '../../src/base/async/clock.ts'
import { LocalBus } from '../../src/networks/embedded/bus.ts'
import { LocalChain } from '../../src/networks/embedded/chain/chain.ts'
import { LezWallet } from '../../src/networks/logos/wallet/lez-wallet.ts'
import type { ReleaseName } from '../../src/networks/logos/wallet/releases/releases.ts'
import { httpTransport, Sequencer } from '../../src/networks/logos/wallet/sequencer.ts'
import { tempDir } from '../support/core.ts'
import { RELEASE_NAMES } from '../support/money.ts'
import { serveSequencer } from '../support/sequencer-node.ts'
import { type Chain, sequencerContract, walletContract } from './wallet.ts'

async function simulatedChain(release: ReleaseName): Promise<Chain> {
  const chain = new LocalChain({ clock, release, blockIntervalMs: 50, hasFullSizeFiles: true })
  onTestFinished(() => chain.close())
  const sequencerUrl = await serveSequencer(chain)
  const sequencer = new Sequencer(httpTransport(sequencerUrl))
  function wallet(phrase: string) {
    const bus = new LocalBus(clock, { lez_core: chain.module() })
    onTestFinished(() => bus.close())
    const home = { dir: tempDir(), sequencerUrl, phrase: () => phrase, onDamage: () => {} }
    return new LezWallet({ ...home, bus, sequencer, stopping: new AbortController().signal })
  }
  return { sequencer, wallet, pay: chain.mint }
}

for (const release of RELEASE_NAMES) {
  const name = `the simulated lez_core ${release}`
  sequencerContract(name, async () => (await simulatedChain(release)).sequencer)
  walletContract(name, () => simulatedChain(release))
}
