import * as z from 'zod'
import { type Connection, defaultFolder } from '../base/store/home.ts'
import { type JsonObject, parseArguments } from '../base/values/json.ts'
import type { Core } from '../core/gate/core.ts'
import { LocalBus } from '../networks/embedded/bus.ts'
import { chainOptionsFrom, LOCAL_SEQUENCER_URL } from '../networks/embedded/chain/chain.ts'
import { LocalNetwork } from '../networks/embedded/network.ts'
import type { ModuleBus } from '../networks/logos/bus.ts'
import { DeliveryMessaging, PRIVATE_NODE, presetNode } from '../networks/logos/messaging/delivery.ts'
import type { Messaging } from '../networks/logos/messaging/port.ts'
import { ModuleStorage } from '../networks/logos/storage/module-storage.ts'
import type { Storage } from '../networks/logos/storage/port.ts'
import { testnetTransport, testnetUrl } from '../networks/logos/wallet/default-chain.ts'
import { httpTransport, type SequencerTransport } from '../networks/logos/wallet/sequencer.ts'
import type { SequencerUrl } from '../networks/logos/wallet/wallet-home.ts'

/** With the public chain that fits `lez_core`, the only public hosts that the agent dials unasked. */
const MESSAGING_PRESET = 'logos.test'

export interface NetworkOptions {
  /** Logos network: the host's modules. Without it, only standalone nodes can be reached. */
  bus?: ModuleBus
  /** Local network: one that several homes in this process share, in place of the one in the home's `localDir`. */
  local?: LocalNetwork
}

export interface Network {
  bus: ModuleBus
  messaging: Messaging
  storage: Storage
  sequencer: SequencerTransport
  sequencerUrl: SequencerUrl
  local?: LocalNetwork
}

/** Gives a home its ports, until the core stops. Each connects at first use. */
export async function connectNetwork(core: Core, connection: Connection, options: NetworkOptions): Promise<Network> {
  const { clock, log } = core
  const { bus, local } =
    core.network === 'local' ? joinLocal(core, connection, options.local) : { bus: options.bus ?? new LocalBus(clock) }
  const { messagingUrl, storageUrl, sequencerUrl } = connection
  const messaging = messagingUrl
    ? new (await import('../networks/logos/messaging/rest.ts')).RestMessaging({
        url: messagingUrl,
        clock,
        log,
        mark: core.store.cell('messaging.rest_mark', z.number()),
        isOnCall: () => core.config.offers.get().size > 0,
      })
    : new DeliveryMessaging(bus, { clock, log, node: local ? PRIVATE_NODE : messagingNode(connection) })
  const storage = storageUrl
    ? new (await import('../networks/logos/storage/rest-storage.ts')).RestStorage(storageUrl, clock)
    : new ModuleStorage(bus, clock)
  const chain = local
    ? { sequencer: local.chain.sequencer, sequencerUrl: LOCAL_SEQUENCER_URL }
    : remoteChain(bus, sequencerUrl)
  return { bus, messaging, storage, ...chain, local }
}

function remoteChain(bus: ModuleBus, sequencerUrl: string | undefined): Pick<Network, 'sequencer' | 'sequencerUrl'> {
  if (sequencerUrl !== undefined) return { sequencer: httpTransport(sequencerUrl), sequencerUrl }
  return { sequencer: testnetTransport(bus, httpTransport), sequencerUrl: testnetUrl }
}

function joinLocal(core: Core, connection: Connection, shared?: LocalNetwork): Pick<Network, 'bus' | 'local'> {
  const { localDir: dir = defaultFolder('local'), listen, peers } = connection
  const local =
    shared ??
    new LocalNetwork({ dir, clock: core.clock, chain: chainOptionsFrom(process.env), delivery: { listen, peers } })
  if (!shared) core.background.onStop(() => local.close())
  const bus = local.join(core.identity.address)
  core.background.onStop(() => bus.close())
  return { bus, local }
}

function messagingNode({ messagingConfig = MESSAGING_PRESET }: Connection): JsonObject {
  return messagingConfig.startsWith('{') ? (parseArguments(messagingConfig) as JsonObject) : presetNode(messagingConfig)
}
