import * as z from 'zod'
import type { JsonObject } from '../../base/values/json.ts'
import { jsonObjectSchema } from '../../base/values/schemas.ts'

export function validatorOf(schema: JsonObject): z.ZodType {
  return z.fromJSONSchema(schema as z.core.JSONSchema.JSONSchema)
}

/** Leaves out regular expressions: a slow one must stall the skill's own process, never the agent's. */
export function patternlessValidatorOf(schema: JsonObject): z.ZodType {
  const text = JSON.stringify(schema, (key, value: unknown) => {
    if (key === 'pattern' && typeof value === 'string') return undefined
    const keyedByPattern = typeof value === 'object' && value !== null && 'patternProperties' in value
    return keyedByPattern ? { ...value, patternProperties: undefined, additionalProperties: undefined } : value
  })
  return validatorOf(jsonObjectSchema.parse(JSON.parse(text)))
}
