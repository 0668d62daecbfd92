import type { Caller } from '../../base/values/caller.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Json, JsonObject } from '../../base/values/json.ts'
import { peerBehind } from '../../core/gate/authority.ts'
import type { PluginContext, PluginDefinition, TypedSchema } from './define.ts'

function isTyped(input: PluginDefinition['input']): input is TypedSchema<JsonObject> {
  return input !== undefined && '~standard' in input
}

export function inputSchemaOf({ input = { type: 'object' } }: PluginDefinition): JsonObject {
  return isTyped(input) ? (input['~standard'].jsonSchema.input({ target: 'draft-2020-12' }) as JsonObject) : input
}

/** The gate has checked all that JSON Schema can say but for patterns. This checks the rest. */
export async function validate({ input = {} }: PluginDefinition, params: Json): Promise<JsonObject> {
  if (!isTyped(input) && !JSON.stringify(input).includes('"pattern')) return params as JsonObject
  const schema = isTyped(input) ? input : (await import('./input-schema.ts')).validatorOf(input)
  const outcome = await schema['~standard'].validate(params)
  if (outcome.issues) throw new AgentError('invalid_argument', outcome.issues.map((issue) => issue.message).join('; '))
  return outcome.value as JsonObject
}

export function badInput(message: string): Error {
  return new AgentError('invalid_argument', message)
}

/** What a skill is told of its caller. */
export function shownCaller(caller: Caller): PluginContext['caller'] {
  const peer = peerBehind(caller)
  if (peer !== undefined) return { kind: 'peer', address: peer }
  return { kind: caller.kind, ...('address' in caller && { address: caller.address }) }
}
