import { onTestFinished } from 'vitest'
import { type AgentOptions, startAgent } from '../../src/agent/agent.ts'
import { silentLog } from '../../src/base/values/log.ts'
import { resultOf } from '../../src/base/values/reply.ts'
import { LocalNetwork, type LocalNetworkOptions } from '../../src/networks/embedded/network.ts'
import { putBlankDatabase } from './blank-database.ts'
import { operator, tempDir } from './core.ts'
import { SkippingClock } from './skipping-clock.ts'

/** An embedded network inside the test's process, and a way to start whole agents on it. */
export function testNetwork(networkOptions: Partial<LocalNetworkOptions> = {}) {
  const { clock = new SkippingClock() } = networkOptions
  const local = new LocalNetwork({ dir: tempDir(), inMemory: true, ...networkOptions, clock })
  onTestFinished(() => local.close())

  async function agent(options: Partial<AgentOptions> = {}) {
    const home = options.home ?? tempDir()
    // A new home with a passphrase is encrypted from its first page on.
    if (!options.passphrase) putBlankDatabase(home)
    const extend = (core) => {
      // A first start from a phrase listens for keepers, and those exist only in the tests that move the clock.
      if (!networkOptions.clock) core.timings = { ...core.timings, ownerListenMs: 0 }
      options.extend?.(core)
    }
    const started = await startAgent({ local, clock, log: silentLog, ...options, home, extend })
    onTestFinished(() => started.stop())
    const { core } = started
    return {
      ...started,
      home,
      /** The reply envelope of an operator's call. */
      reply: (skill, params = {}, callOptions = {}) => core.gate.call(operator, skill, params, callOptions),
      /** The result of an operator's call; throws a failure. */
      call: async (skill, params = {}, callOptions = {}) =>
        resultOf(await core.gate.call(operator, skill, params, callOptions)),
      /** Ends the agent as a kill would, losing what is not committed. */
      async crash() {
        core.store.abandon()
        await started.stop()
      },
      /** Starts it again on the same home, without its first settings and funds. */
      restart: () => agent({ ...options, home, settings: undefined, fund: undefined }),
    }
  }

  return { local, clock, agent }
}
