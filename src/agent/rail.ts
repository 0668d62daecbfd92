import { flagSchema } from '../base/values/schemas.ts'
import type { Core } from '../core/gate/core.ts'
import { REFUND_KEY } from '../core/payments/invoicing.ts'
import { ActorRail } from '../networks/logos/wallet/actors/actor-rail.ts'
import { ActorSequencer } from '../networks/logos/wallet/actors/sequencer.ts'
import { LezWallet } from '../networks/logos/wallet/lez-wallet.ts'
import { PublicLezRail } from '../networks/logos/wallet/public/public-rail.ts'
import { type ReleaseRail, railOfRelease } from '../networks/logos/wallet/release-rail.ts'
import { ACTOR_RELEASE } from '../networks/logos/wallet/releases/releases.ts'
import { Sequencer } from '../networks/logos/wallet/sequencer.ts'
import { urlFor } from '../networks/logos/wallet/wallet-home.ts'
import type { Network } from './network.ts'
import { walletFiles } from './wallet-files.ts'

/** A tab's deposits and the rests that come back: the labels of their invoices, and the keys of their payments. */
const TAB_MONEY = /^(?:invoice\/tab(?:-refund)?|tab-deposit|refund(?:-\d+)?:tab):/

/** The rail for LEZ, through the network's `lez_core` module and its sequencer. It opens nothing yet. */
export function createRail(
  core: Core,
  network: Pick<Network, 'bus' | 'sequencer' | 'sequencerUrl' | 'local'>,
): ReleaseRail {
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
  const isPublic = core.settings.define({
    key: 'public_payments',
    description:
      'Whether tabs with agents that allow it too are paid by public transfers, which need no proof and hide nothing. LEZ v0.4 needs it for any payment.',
    schema: flagSchema,
    initial: false,
    tightens: (next) => !next,
  })
  const older = new PublicLezRail({
    isOn: () => isPublic.get(),
    mayBePublic: (label) => TAB_MONEY.test(label),
    isOwnInvoice: (label) => label.startsWith('invoice/tab-refund:'),
    store,
    clock,
    identity,
    wallet,
    sequencer,
    sequencerUrl,
    inclusionWaitMs,
    mint: local?.chain.mint,
  })
  const createActorRail = (): ActorRail =>
    new ActorRail(
      {
        store,
        clock,
        identity,
        sequencer: new ActorSequencer(network.sequencer),
        sequencerUrl: urlFor(sequencerUrl, ACTOR_RELEASE),
        inclusionWaitMs,
        isOn: () => isPublic.get(),
        isRefund: (key) => REFUND_KEY.test(key),
        firstKeyOf: (key) => key.replace(REFUND_KEY, 'refund:'),
        mint: local?.chain.mint,
      },
      older.programs,
    )
  return railOfRelease({ store, bus: network.bus, sequencer, stopping: core.background.signal, older, createActorRail })
}
