import { failureOf } from '../base/values/reply.ts'
import { createChannel } from '../core/channel/create.ts'
import { type Core, startCore, stopCore } from '../core/gate/core.ts'
import { keepForOwnAgents } from '../features/keepers/keeping/keeping.ts'
import { addMessaging } from '../features/messaging/messaging.ts'
import { KnownAgents } from '../features/owner/device/agents.ts'
import { addDeviceSide } from '../features/owner/device/device-side.ts'
import { type DeviceCall, Owner } from '../features/owner/device/owner-api.ts'
import { createParcels } from '../features/vault/parcels.ts'
import { addVault } from '../features/vault/vault.ts'
import { type HomeOptions, type OpenHome, openHome } from './home.ts'
import { connectNetwork, type NetworkOptions } from './network.ts'

export interface OwnerOptions extends Omit<HomeOptions, 'role'>, NetworkOptions {
  /** The agent to talk to, by address or name. It is remembered. */
  agent?: string
}

export type RunningOwner = Owner & { readonly core: Core }

/** Opens a person's home, creating it if it is new. It has no wallet, and reaches agents over messaging only. */
export async function openOwner(options: OwnerOptions): Promise<RunningOwner> {
  const opened = await openHome({ ...options, role: 'owner' })
  try {
    const owner = await startOwner(opened, options)
    if (options.agent !== undefined) await owner.use(options.agent)
    return owner
  } catch (error) {
    await stopCore(opened.core)
    throw error
  }
}

/** Wires and starts an open home. If that fails, the caller stops its core. */
export async function startOwner({ core, record }: OpenHome, options: NetworkOptions): Promise<RunningOwner> {
  const { messaging, storage } = await connectNetwork(core, record.connection, options)
  const channel = createChannel(core, messaging, createParcels(core, storage))
  const { groups } = addMessaging(core, channel)
  const vault = addVault(core, { storage, channel, groups })
  addDeviceSide(core, channel, vault)
  keepForOwnAgents(core, { channel, vault: vault.inside }, new KnownAgents(core.store))
  await startCore(core)
  // An agent's answer is on the agent's disk already, so it need not wait for ours.
  const device: DeviceCall = (skill, params, callOptions) =>
    core.gate.invoke({ kind: 'operator', door: 'library' }, skill, params, callOptions).catch(failureOf)
  const owner = new Owner({ address: core.identity.address, home: core.home, device, close: () => stopCore(core) })
  return Object.assign(owner, { core })
}
