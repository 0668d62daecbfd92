import { addMind } from '../mind/mind.ts'
import type { PluginDefinition } from '../plugins/define.ts'
import { addPlugins } from '../plugins/plugins.ts'
import { type Core, startCore, stopCore } from '../skills/core.ts'
import { addMetaSkills } from '../skills/meta.ts'
import type { Address } from '../values/address.ts'
import type { JsonObject } from '../values/json.ts'
import { type HomeOptions, openHome } from './home.ts'
import { connectNetwork, type Network, type NetworkOptions } from './network.ts'

/** What whoever starts the agent may set, with no approval. */
export type Setup = {
  settings?: JsonObject
  /** Local network: play money, minted once however often it is asked for. */
  fund?: string
}

export interface AgentOptions extends Omit<HomeOptions, 'role'>, NetworkOptions, Setup {
  /** Skills of the program that embeds the agent. */
  skills?: readonly PluginDefinition[]
  /** Runs once every capability is wired, before the agent starts. */
  extend?(core: Core): void
}

export interface Agent {
  readonly address: Address
  readonly core: Core
  readonly network: Network
  /** The home was made by this start. */
  readonly created: boolean
  apply(setup: Setup): Promise<void>
  stop(): Promise<void>
}

/** The one place that wires ports and capabilities into an agent. */
export async function startAgent(options: AgentOptions): Promise<Agent> {
  const { core, record, created } = await openHome({ ...options, role: 'agent' })
  try {
    const network = await connectNetwork(core, record.connection, options)
    addMetaSkills(core)
    addPlugins(core, network.bus, options.skills)
    addMind(core)
    options.extend?.(core)

    const apply = async ({ settings = {} }: Setup): Promise<void> => {
      core.settings.apply(settings)
      await core.store.durable()
    }
    core.settings.apply(options.settings ?? {})
    await startCore(core)
    await apply({ fund: options.fund })
    core.log.info({ address: core.identity.address, network: core.network }, 'agent started')
    return { address: core.identity.address, core, network, created, apply, stop: () => stopCore(core) }
  } catch (error) {
    await stopCore(core)
    throw error
  }
}
