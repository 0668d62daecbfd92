import './values/polyfills.ts'
import type { AgentConfig, LogosAgent, MemoryNetwork } from './library/types.ts'

export * as z from 'zod'
export type { AgentConfig, CallConfig, LogosAgent, MemoryNetwork } from './library/types.ts'
export { defineSkill, type PluginContext, type PluginDefinition } from './plugins/define.ts'
export type { Address } from './values/address.ts'
export { AgentError, type ErrorCode } from './values/errors.ts'
export type { Json, JsonObject } from './values/json.ts'

// The agent loads on first use, so that a sandboxed skill can import `defineSkill` alone.

/** Starts an agent in this process, on a home that lasts. */
export async function createAgent(config: AgentConfig): Promise<LogosAgent> {
  return (await import('./library/agents.ts')).createAgent(config)
}

export async function createMemoryNetwork(): Promise<MemoryNetwork> {
  return (await import('./library/agents.ts')).createMemoryNetwork()
}
