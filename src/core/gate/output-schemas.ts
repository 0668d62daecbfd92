import * as z from 'zod'
import type { JsonObject } from '../../base/values/json.ts'
import { heldResultSchema } from './approvals.ts'
import type { Registry } from './registry.ts'

/** By skill name, the JSON Schema of every result that a call can have. Only skills that answer with an object are listed. */
export function outputSchemasOf(skills: Registry): JsonObject {
  const schemas = skills.all().flatMap((skill) => {
    const output = skill.output?.()
    if (!output || !describesObject(jsonSchemaOf(output))) return []
    // The gate can answer for any skill that the call waits for the owner.
    const { $schema: _, ...schema } = jsonSchemaOf(z.union([output, heldResultSchema]))
    return [[skill.name, { type: 'object', ...schema }]]
  })
  return Object.fromEntries(schemas)
}

/**
 * The `input` form allows fields that the schema does not name. A client checks a result after the call has taken
 * effect, so a field that a newer agent adds must not make a payment look as if it had failed.
 */
function jsonSchemaOf(schema: z.ZodType): z.core.JSONSchema.JSONSchema {
  return z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' })
}

function describesObject({ type, anyOf, oneOf, allOf }: z.core.JSONSchema.JSONSchema): boolean {
  return type === 'object' || ((anyOf ?? oneOf ?? allOf)?.every(describesObject) ?? false)
}
