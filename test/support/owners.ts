import { onTestFinished } from 'vitest'
import { type OwnerOptions, openOwner } from '../../src/agent/owner.ts'
import { silentLog } from '../../src/base/values/log.ts'
import { testNetwork } from './agents.ts'
import { tempDir } from './core.ts'

/** For a call that will get no answer, and that `clock.outwait` hurries to its end. */
export const BRIEF = { timeoutMs: 5000 }

/** A `testNetwork` on which owners' devices can be started too. */
export function ownerNetwork(options: Parameters<typeof testNetwork>[0] = {}) {
  const network = testNetwork(options)
  const { local, clock } = network

  /** A device. `heard` grows by each notice that reaches it. */
  async function device(given: Partial<OwnerOptions> = {}) {
    const owner = await openOwner({ local, clock, log: silentLog, home: tempDir(), ...given })
    onTestFinished(() => owner.close())
    const heard = []
    void owner.watch((notice) => heard.push(notice))
    return Object.assign(owner, { heard })
  }

  /** An agent with 1000 to spend and limits of 50 and 500, and a device of its owner's. */
  async function owned(agentOptions = {}) {
    const owner = await device()
    const settings = { owner: owner.address, per_tx_limit: 50, per_period_limit: 500, ...agentOptions.settings }
    const agent = await network.agent({ fund: '1000', ...agentOptions, settings })
    await owner.use(agent.address)
    return { owner, agent }
  }

  return { ...network, device, owned }
}
