import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join, resolve } from 'node:path'
import { startAgent } from '../../agent/agent.ts'
import { openOwner } from '../../agent/owner.ts'
import { systemClock } from '../../base/async/clock.ts'
import { type Json, withBigintsAsText } from '../../base/values/json.ts'
import { resultOf } from '../../base/values/reply.ts'
import { operatorKey } from '../../core/gate/jobs.ts'
import type { PluginDefinition } from '../../features/plugins/define.ts'
import { LocalNetwork } from '../../networks/embedded/network.ts'
import type { CallConfig, OwnSkill } from './calls.ts'
import { LIBRARY_CALLER, listen } from './events.ts'
import type { AgentConfig, LogosAgent, MemoryNetwork } from './types.ts'

export async function createAgent<Own extends readonly OwnSkill[]>(
  config: AgentConfig<Own>,
  local?: LocalNetwork,
): Promise<LogosAgent<Own>> {
  const { address, core, stop } = await startAgent({
    ...config,
    local,
    home: resolve(config.home),
    fund: config.fund?.toString(),
    skills: config.skills as readonly PluginDefinition[] | undefined,
  })
  const call = async (skill: string, params: Json = {}, options: CallConfig = {}): Promise<Json> => {
    const key = operatorKey(options.key)
    return resultOf(
      await core.gate.call(
        LIBRARY_CALLER,
        skill,
        withBigintsAsText(params),
        key === undefined ? options : { ...options, key },
      ),
    )
  }
  return {
    address,
    call: call as unknown as LogosAgent<Own>['call'],
    on: (name, listener) => listen(core, name, listener),
    stop,
  }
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
