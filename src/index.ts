import './base/async/polyfills.ts'
import { resolve } from 'node:path'
import type { OwnSkill } from './doors/library/calls.ts'
import type { AgentConfig, LogosAgent, MemoryNetwork, OwnerConfig } from './doors/library/types.ts'
import type { Owner } from './features/owner/device/owner-api.ts'

export * as z from 'zod'
export type { Address } from './base/values/address.ts'
export { AgentError, type ErrorCode } from './base/values/errors.ts'
export type { Json, JsonObject } from './base/values/json.ts'
export type { CallConfig } from './doors/library/calls.ts'
export type { Skills } from './doors/library/skills.generated.ts'
export type { AgentConfig, AgentEvents, LogosAgent, MemoryNetwork, OwnerConfig } from './doors/library/types.ts'
export {
  defineSkill,
  type PluginContext,
  type PluginDefinition,
  type PluginFile,
  type PriceContext,
} from './features/plugins/define.ts'
export type { Owner }

// The agent loads on first use, so that a sandboxed skill can import `defineSkill` alone.

/** Starts an agent in this process, on a home that lasts. */
export async function createAgent<const Own extends readonly OwnSkill[] = []>(
  config: AgentConfig<Own>,
): Promise<LogosAgent<Own>> {
  return (await import('./doors/library/agents.ts')).createAgent(config)
}

/** Opens a person's home, from which agents are steered over messaging. */
export async function openOwner(config: OwnerConfig): Promise<Owner> {
  return (await import('./agent/owner.ts')).openOwner({ ...config, home: resolve(config.home) })
}

export async function createMemoryNetwork(): Promise<MemoryNetwork> {
  return (await import('./doors/library/agents.ts')).createMemoryNetwork()
}
