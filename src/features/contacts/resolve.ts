// Finds the places in a call where a name stands for an address. Skills declare nothing for this: such a place is one
// at which the skill's own schema refuses the name and takes the address.
import type * as z from 'zod'
import { AgentError } from '../../base/values/errors.ts'
import { isObject, type Json, type JsonObject } from '../../base/values/json.ts'
import { didYouMean } from '../../base/values/nearest.ts'
import type { Skill } from '../../core/gate/skill.ts'
import type { Contact, ContactBook } from './contact-book.ts'
import { MAX_NAME_CHARACTERS } from './name.ts'

/** In a built-in skill these always hold an address, though the schema may leave the check to the skill. */
const ADDRESS_PARAMS = ['recipient', 'agent_address']
/** Longer text is content, and no list of names. */
const MAX_LIST_CHARACTERS = 4096
/** Each item of a list that is typed with commas or as JSON. */
const ITEM = /[^\s,"[\]{}:=](?:[^,"[\]{}:=]*[^\s,"[\]{}:=])?/g

type Lookup = (name: string) => Contact | undefined
type Check = (value: Json) => number

export function resolveParams(book: ContactBook, skill: Skill, params: JsonObject): JsonObject {
  const fields = Object.entries(params).map(([field, value]) => {
    if (value === undefined) return [field, value]
    const faults: Check = (tried) => faultsIn(skill.input, { ...params, [field]: tried }, field)
    const lookup: Lookup = (name) => book.named(name)
    if (skill.inputSchema || !ADDRESS_PARAMS.includes(field)) return [field, resolveValue(lookup, value, faults)]
    const resolved = replaceNames(value, (name) => lookup(name)?.address)
    if (resolved === value && typeof value === 'string') refuseNearMiss(book, value, faults)
    return [field, resolved]
  })
  return Object.fromEntries(fields)
}

export function resolveSetting(lookup: Lookup, schema: z.ZodType, value: Json): Json {
  return resolveValue(lookup, value, (tried) => faultsIn(schema, tried))
}

function resolveValue(lookup: Lookup, value: Json, faults: Check): Json {
  const resolved = replaceNames(value, (name) => lookup(name)?.address)
  if (resolved === value) return value
  // A place that only wants longer text would take this as well.
  const decoy = replaceNames(value, (name) => lookup(name)?.address.replace(/./g, 'x'))
  return faults(resolved) < Math.min(faults(value), faults(decoy)) ? resolved : value
}

/** Returns `value` itself if it holds no name. */
function replaceNames(value: Json, addressOf: (name: string) => string | undefined): Json {
  if (typeof value === 'string') {
    if (value.length > MAX_LIST_CHARACTERS || value.includes('://')) return value
    const replaced = value.replace(ITEM, (item) => (item.length <= MAX_NAME_CHARACTERS && addressOf(item)) || item)
    return replaced === value ? value : replaced.trim()
  }
  if (typeof value !== 'object' || value === null) return value
  const before = Object.entries(value)
  const after = before.map(([key, item]) => [key, replaceNames(item ?? null, addressOf)] as const)
  if (after.every(([, item], at) => item === (before[at]?.[1] ?? null))) return value
  return isObject(value) ? Object.fromEntries(after) : after.map(([, item]) => item)
}

function faultsIn(schema: z.ZodType, value: Json, field?: string): number {
  const issues = schema.safeParse(value).error?.issues ?? []
  return issues.filter(({ path }) => field === undefined || path[0] === field).length
}

function refuseNearMiss(book: ContactBook, typed: string, faults: Check): void {
  if (typed.length > MAX_NAME_CHARACTERS || faults(typed) === 0) return
  const names = book.all().map(({ name }) => name)
  const suggestion = didYouMean(typed, names)
  if (suggestion) throw new AgentError('invalid_argument', `No contact is named "${typed}".${suggestion}`)
}
