import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { startAgent } from '../../agent/agent.ts'
import { openOwner } from '../../agent/owner.ts'
import { systemClock } from '../../base/async/clock.ts'
import type { Json } from '../../base/values/json.ts'
import { resultOf } from '../../base/values/reply.ts'
import { operatorKey } from '../../core/gate/jobs.ts'
import type { PluginDefinition } from '../../features/plugins/define.ts'
import { LocalNetwork } from '../../networks/embedded/network.ts'
import type { AgentConfig, CallConfig, LogosAgent, MemoryNetwork } from './types.ts'

export async function createAgent(config: AgentConfig, local?: LocalNetwork): Promise<LogosAgent> {
  const { address, core, stop } = await startAgent({
    ...config,
    local,
    home: resolve(config.home),
    fund: config.fund?.toString(),
    skills: config.skills as PluginDefinition[] | undefined,
  })
  const call = async <Result>(skill: string, params: Json = {}, options: CallConfig = {}): Promise<Result> => {
    const key = operatorKey(options.key)
    return resultOf(
      await core.gate.call({ kind: 'operator', door: 'library' }, skill, params, { ...options, key }),
    ) as Result
  }
  return { address, call, stop }
}

export async function createMemoryNetwork(): Promise<MemoryNetwork> {
  const dir = await mkdtemp(join(tmpdir(), 'logos-agent-'))
  const local = new LocalNetwork({ dir, clock: systemClock, inMemory: true })
  const stops: (() => Promise<void>)[] = []
  const member = <Member>(start: (home: string) => Promise<Member>, stop: (member: Member) => Promise<void>) => {
    const started = start(join(dir, `home-${stops.length}`))
    stops.push(() => started.then(stop))
    return started
  }
  return {
    createAgent: (config) =>
      member(
        (home) => createAgent({ ...config, home }, local),
        (agent) => agent.stop(),
      ),
    createOwner: () =>
      member(
        (home) => openOwner({ home, local }),
        (owner) => owner.close(),
      ),
    async close() {
      await Promise.allSettled(stops.map((stop) => stop()))
      await local.close()
      await rm(dir, { recursive: true, force: true })
    },
  }
}
