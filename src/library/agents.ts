import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { startAgent } from '../agent/agent.ts'
import { LocalNetwork } from '../local/network.ts'
import type { PluginDefinition } from '../plugins/define.ts'
import { operatorKey } from '../skills/jobs.ts'
import { systemClock } from '../values/clock.ts'
import type { Json } from '../values/json.ts'
import { resultOf } from '../values/reply.ts'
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
  const agents: Promise<LogosAgent>[] = []
  return {
    createAgent(config) {
      const agent = createAgent({ ...config, home: join(dir, `agent-${agents.length}`) }, local)
      agents.push(agent)
      return agent
    },
    async close() {
      await Promise.allSettled(agents.map(async (agent) => (await agent).stop()))
      await local.close()
      await rm(dir, { recursive: true, force: true })
    },
  }
}
