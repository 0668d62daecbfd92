import './values/polyfills.ts'

export * as z from 'zod'
export { defineSkill, type PluginContext, type PluginDefinition } from './plugins/define.ts'
export type { Address } from './values/address.ts'
export { AgentError, type ErrorCode } from './values/errors.ts'
export type { Json, JsonObject } from './values/json.ts'
export type { Reply } from './values/reply.ts'
