import type { Address } from '../base/values/address.ts'
import { parseAmount } from '../base/values/amount.ts'
import { createChannel } from '../core/channel/create.ts'
import { type Core, startCore, stopCore } from '../core/gate/core.ts'
import { addMetaSkills } from '../core/gate/meta.ts'
import { assertSoundOffers } from '../core/gate/offers.ts'
import { applyGivenSettings, type GivenSettings } from '../core/gate/standing-settings.ts'
import { addAutomation } from '../features/automation/automation.ts'
import { addContacts } from '../features/contacts/contacts.ts'
import type { EvmNode } from '../features/evm/evm.ts'
import { offerKeeping } from '../features/keepers/keeping/keeping.ts'
import { addKeepers, type Keepers } from '../features/keepers/using/keepers.ts'
import { addLmao } from '../features/lmao/lmao.ts'
import { addMessaging } from '../features/messaging/messaging.ts'
import { addMind } from '../features/mind/mind.ts'
import { addOwnerSide } from '../features/owner/agent-side.ts'
import type { PluginDefinition } from '../features/plugins/define.ts'
import { addPlugins } from '../features/plugins/plugins.ts'
import { addPrograms } from '../features/programs/programs.ts'
import { TaskFiles } from '../features/tasks/files/task-files.ts'
import { addTasks } from '../features/tasks/tasks.ts'
import { createParcels } from '../features/vault/parcels.ts'
import { addVault } from '../features/vault/vault.ts'
import { addMoney, type Money } from '../features/wallet/money.ts'
import { type HomeOptions, openHome } from './home.ts'
import { connectNetwork, type Network, type NetworkOptions } from './network.ts'
import { createRail } from './rail.ts'

/** What whoever starts the agent may set, with no approval. */
export type Setup = GivenSettings & {
  /** Local network: play money, minted once however often it is asked for. */
  fund?: string
}

export interface AgentOptions extends Omit<HomeOptions, 'role'>, NetworkOptions, Setup {
  /** In Logos Core, settings arrive after the start. This is the owner among them, whose backup a first start may take. */
  comingOwner?: string
  /** Skills of the program that embeds the agent. */
  skills?: readonly PluginDefinition[]
  /** Runs once every capability is wired, before the agent starts. */
  extend?(core: Core): void
  /** For tests: another way to the node at `connection.evmRpc`, or a quicker pace. */
  evm?: Omit<EvmNode, 'url'>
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
  const firstFunds = fundsOf(options)
  const { core, record, created } = await openHome({ ...options, role: 'agent' })
  try {
    const network = await connectNetwork(core, record.connection, options)
    const { money, keepers } = await wire(core, network, record.connection.evmRpc, options)
    options.extend?.(core)

    const apply = async (setup: Setup): Promise<void> => {
      const funds = fundsOf(setup)
      assertTypedOffers(core, setup)
      applyGivenSettings(core, setup)
      if (funds !== undefined) await money.fund(funds)
      await core.store.durable()
    }
    const offersBefore = core.config.offers.get()
    applyGivenSettings(core, options, { isNewHome: created })
    await startCore(core)
    if (await keepers.comeHome(options.comingOwner)) {
      await stopCore(core)
      return startAgent(options)
    }
    // Only now have the third-party skills loaded.
    try {
      assertTypedOffers(core, options)
    } catch (error) {
      core.config.offers.set(offersBefore)
      throw error
    }
    if (firstFunds !== undefined) await money.fund(firstFunds)
    // The local wallet opens at once, so the first status has a balance. A real one may take minutes.
    else if (network.local) await money.payments.ready().catch(() => {})
    core.log.info({ address: core.identity.address, network: core.network }, 'agent started')
    return { address: core.identity.address, core, network, created, apply, stop: () => stopCore(core) }
  } catch (error) {
    await stopCore(core)
    throw error
  }
}

/** The order is that in which they start: skills exist before the card lists them, and turns resume last. */
async function wire(
  core: Core,
  network: Network,
  evmRpc: string | undefined,
  { skills, evm }: AgentOptions,
): Promise<{ money: Money; keepers: Keepers }> {
  const { bus, storage } = network
  addMetaSkills(core)
  const channel = createChannel(core, network.messaging, createParcels(core, storage), { hasOneHome: true })
  const { groups } = addMessaging(core, channel)
  const vault = addVault(core, { storage, channel, groups }).inside
  offerKeeping(core, channel, vault)
  addOwnerSide(core, channel)
  const rail = createRail(core, network)
  const money = addMoney(core, { rail, channel })
  addContacts(core, rail.direct)
  addPrograms(core, { spending: money.payments, programs: rail.programs })
  const webPayer = evmRpc
    ? (await import('../features/evm/evm.ts')).addEvm(core, money.payments, { ...evm, url: evmRpc })
    : undefined
  const files = new TaskFiles(core, storage, vault)
  addPlugins(core, { bus, files: files.calls }, skills)
  addTasks(core, { channel, payments: money.payments, programs: rail.programs, files })
  addLmao(core, { channel, storage })
  addAutomation(core, addMind(core, webPayer))
  return { money, keepers: addKeepers(core, channel, vault) }
}

/** Offers from a variable are not refused, for an agent that starts unattended must not be kept down by one. */
function assertTypedOffers({ config, skills }: Core, { typedSettings }: Setup): void {
  if (typedSettings?.offers !== undefined) assertSoundOffers(skills, config.offers.parse(typedSettings.offers).keys())
}

function fundsOf({ fund }: Setup): bigint | undefined {
  return fund === undefined ? undefined : parseAmount(fund)
}
