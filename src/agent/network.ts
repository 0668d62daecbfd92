import { LocalBus } from '../local/bus.ts'
import { LocalNetwork } from '../local/network.ts'
import type { ModuleBus } from '../logos/bus.ts'
import type { Core } from '../skills/core.ts'
import { type Connection, defaultFolder } from '../store/home.ts'

export interface NetworkOptions {
  /** Logos network: the host's modules. Without it, only standalone nodes can be reached. */
  bus?: ModuleBus
  /** Local network: one that several homes in this process share, in place of the one in the home's `localDir`. */
  local?: LocalNetwork
}

export interface Network {
  bus: ModuleBus
  local?: LocalNetwork
}

/** Connects a home to its network until the core stops. */
export async function connectNetwork(core: Core, connection: Connection, options: NetworkOptions): Promise<Network> {
  const { clock, background } = core
  if (core.network === 'logos') return { bus: options.bus ?? new LocalBus(clock) }
  const { localDir = defaultFolder('local'), listen, peers } = connection
  const local = options.local ?? new LocalNetwork({ dir: localDir, clock, listen, peers })
  if (!options.local) background.onStop(() => local.close())
  const bus = local.join()
  background.onStop(() => bus.close())
  return { bus, local }
}
