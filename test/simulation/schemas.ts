// Takes the place of zod in the bundle. Each start of an agent builds thousands of schemas, always the same ones. A
// schema never changes, so one that is built from the same parts in two runs is kept, and given out from then on.
import * as zod from 'zod'

export * from 'zod'

const METHODS = ['optional', 'nullable', 'nullish', 'default', 'describe', 'min', 'max', 'trim', 'toLowerCase', 'regex']
METHODS.push('length', 'positive', 'nonnegative', 'extend', 'pick', 'omit', 'partial', 'pipe', 'refine', 'transform')

const ID = Symbol('id')
const kept = new Map<string, unknown>()
let builtLastRun = new Set<string>()
let builtThisRun = new Set<string>()
const prototypes = new Set<object>()
let lastId = 0

/** A schema that is built twice in one run may hold on to one of its agents, so that does not count. */
export function beginRun() {
  builtLastRun = builtThisRun
  builtThisRun = new Set()
}

/** Plain data goes by its content, and anything else by its identity. */
function nameOf(part): string {
  if (typeof part === 'string') return JSON.stringify(part)
  if (part !== Object(part) || part instanceof RegExp) return typeof part + String(part)
  if (Array.isArray(part)) return `[${part.map(nameOf)}]`
  if (Object.getPrototypeOf(part) === Object.prototype) {
    const fields = Object.entries(Object.getOwnPropertyDescriptors(part))
    return `{${fields.map(([key, { value, get }]) => `${JSON.stringify(key)}:${nameOf(get ?? value)}`)}}`
  }
  if (!Object.hasOwn(part, ID)) Object.defineProperty(part, ID, { value: ++lastId })
  return `#${part[ID]}`
}

function sharing(build, buildersName = nameOf(build)) {
  return (...parts) => {
    const name = buildersName + nameOf(parts)
    if (kept.has(name)) return kept.get(name)
    const isRepeat = builtLastRun.has(name)
    // Compiling a schema costs more than it saves, unless the schema is kept.
    zod.config({ jitless: !isRepeat })
    const schema = build(...parts)
    shareMethods(Object.getPrototypeOf(schema))
    if (isRepeat) kept.set(name, schema)
    else builtThisRun.add(name)
    return schema
  }
}

/** zod binds a method to its schema when it is first read. */
function shareMethods(prototype: object) {
  if (prototypes.has(prototype)) return
  prototypes.add(prototype)
  for (const method of METHODS) {
    const bind = Object.getOwnPropertyDescriptor(prototype, method)?.get
    if (!bind) continue
    Object.defineProperty(prototype, method, {
      get() {
        const value = sharing(bind.call(this), `${nameOf(this)}.${method}`)
        return Object.defineProperty(this, method, { value })[method]
      },
    })
  }
}

export const array = sharing(zod.array)
export const boolean = sharing(zod.boolean)
export const discriminatedUnion = sharing(zod.discriminatedUnion)
export const int = sharing(zod.int)
export const literal = sharing(zod.literal)
export const number = sharing(zod.number)
export const object = sharing(zod.object)
export const record = sharing(zod.record)
export const strictObject = sharing(zod.strictObject)
export const string = sharing(zod.string)
export const union = sharing(zod.union)
export const unknown = sharing(zod.unknown)
const oneOf = sharing(zod.enum)

export { oneOf as enum }
