import './values/polyfills.ts'
import { resolve } from 'node:path'
import type { AgentConfig, LogosAgent, MemoryNetwork, OwnerConfig } from './library/types.ts'
import type { Owner } from './owner/device/owner-api.ts'

export * as z from 'zod'
export type { AgentConfig, CallConfig, LogosAgent, MemoryNetwork, OwnerConfig } from './library/types.ts'
export { defineSkill, type PluginContext, type PluginDefinition } from './plugins/define.ts'
export type { Address } from './values/address.ts'
export { AgentError, type ErrorCode } from './values/errors.ts'
export type { Json, JsonObject } from './values/json.ts'
export type { Owner }

// The agent loads on first use, so that a sandboxed skill can import `defineSkill` alone.

/** Starts an agent in this process, on a home that lasts. */
export async function createAgent(config: AgentConfig): Promise<LogosAgent> {
  return (await import('./library/agents.ts')).createAgent(config)
}

/** Opens a person's home, from which agents are steered over messaging. */
export async function openOwner(config: OwnerConfig): Promise<Owner> {
  return (await import('./agent/owner.ts')).openOwner({ ...config, home: resolve(config.home) })
}

export async function createMemoryNetwork(): Promise<MemoryNetwork> {
  return (await import('./library/agents.ts')).createMemoryNetwork()
}
