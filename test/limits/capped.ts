import { onTestFinished } from 'vitest'
import { connectNetwork } from '../../src/agent/network.ts'
import { systemClock } from '../../src/base/async/clock.ts'
import { createChannel } from '../../src/core/channel/create.ts'
import { startCore } from '../../src/core/gate/core.ts'
import { createParcels } from '../../src/features/vault/parcels.ts'
import { LocalNetwork } from '../../src/networks/embedded/network.ts'
import { testCore } from '../support/core.ts'
import { testMachine } from '../support/processes.ts'
import { connectTo, peakMemoryBytes } from '../support/running.ts'

export const MIB = 1024 * 1024

/** A machine on which every process dies if its heap outgrows `heapMib`. */
export const cappedMachine = (heapMib) => testMachine({ NODE_OPTIONS: `--max-old-space-size=${heapMib}` })

export async function agentOn(machine, flags = [], name = 'agent') {
  const home = machine.home(name)
  const { address, pid } = await home.up(flags)
  return { ...(await connectTo(home.path)), home, address, pid, peakBytes: () => peakMemoryBytes(pid) }
}

/** Someone on the machine's network with a channel and nothing else, who can therefore send any frame. */
export async function strangerOn(machine) {
  const local = new LocalNetwork({ dir: machine.env.AGENT_LOCAL_DIR, clock: systemClock })
  onTestFinished(() => local.close())
  const core = testCore()
  const { messaging, storage } = await connectNetwork(core, {}, { local })
  const channel = createChannel(core, messaging, createParcels(core, storage))
  await startCore(core)
  return { core, channel, messaging }
}
