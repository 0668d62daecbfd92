import { isObject, type Json, type JsonObject } from '../../base/values/json.ts'

const KEPT = new Set(['type', 'description', 'enum', 'required', 'default'])
const SPELLINGS = new Set(['string,number', 'boolean,string'])
/** References may form a circle, or unfold into far more text than they are. */
const MAX_REFERENCES = 32

/**
 * A skill's parameters in the part of JSON Schema that every provider takes. Gemini refuses lists of types and
 * references, and llama.cpp turns bounds into a grammar that long repetitions break. Nothing is lost by leaving a
 * rule out, because the skill checks its parameters anyway.
 *
 * A built-in skill takes a number or a flag as text too. The model needs only one of those spellings.
 */
export function portableSchema(root: JsonObject, { isBuiltIn = false } = {}): JsonObject {
  let referencesLeft = MAX_REFERENCES

  function convert(given: Json | undefined): JsonObject {
    if (!isObject(given)) return {}
    const { $ref, allOf, ...own } = given
    if (typeof $ref === 'string') return convert(referencesLeft-- > 0 ? { ...resolve(root, $ref), ...own } : own)
    if (Array.isArray(allOf)) return convert(Object.assign({}, ...allOf.filter(isObject), own))

    const schema = Object.fromEntries(Object.entries(own).filter(([key, value]) => KEPT.has(key) && value !== null))
    if (own.const !== undefined) schema.enum = [own.const]
    if (!Array.isArray(own.required)) delete schema.required
    if (isObject(own.properties)) {
      const fields = Object.entries(own.properties)
      schema.properties = Object.fromEntries(fields.map(([name, field]) => [name, convert(field)]))
    }
    if (own.type === 'array') schema.items = convert(own.items)

    const ways = Array.isArray(own.type) ? own.type.map((type) => ({ ...own, type })) : (own.anyOf ?? own.oneOf)
    if (!Array.isArray(ways)) return schema
    const all = ways.map(convert).filter(({ type }) => type !== 'null')
    const options = isBuiltIn && SPELLINGS.has(all.map(({ type }) => type).join()) ? all.slice(0, 1) : all
    const { description } = schema
    if (options.length === 1) return { ...(Array.isArray(own.type) ? {} : schema), ...options[0], description }
    return { ...(Array.isArray(own.type) ? { description } : schema), anyOf: options.length > 0 ? options : undefined }
  }

  return { properties: {}, ...convert(root), type: 'object', anyOf: undefined }
}

function resolve(root: JsonObject, reference: string): JsonObject {
  const step = (node: Json | undefined, key: string) => (isObject(node) && Object.hasOwn(node, key) ? node[key] : null)
  const found = reference.split('/').slice(1).reduce<Json | undefined>(step, root)
  return isObject(found) ? found : {}
}
