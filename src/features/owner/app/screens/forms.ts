// From a JSON Schema to the fields of a form, and from what was typed in them to a value. The schema may be a peer's.
import * as z from 'zod'
import { unitIn } from '../../../../base/values/amount.ts'
import { AgentError, messageOf } from '../../../../base/values/errors.ts'
import { isObject, type Json, type JsonObject, parseArguments } from '../../../../base/values/json.ts'
import { FIELD_KINDS, type Field } from './shapes.ts'
import { inWords, labelFor, timeLabelFor } from './words.ts'

const MOST_FIELDS = 40
const MOST_LEVELS = 4
const MOST_OPTIONS = 24
const LONG_TEXT = /(^|_)(text|prompt|message|instructions|content|data)$/
const NUMBER = /^-?(0|[1-9]\d*)(\.\d+)?$/

export const filledSchema = z.object({
  path: z.array(z.string()).min(1),
  kind: z.enum(FIELD_KINDS),
  label: z.string(),
  value: z.string(),
  required: z.boolean(),
})
type Filled = z.infer<typeof filledSchema>

export function field(name: string, kind: Field['kind'], label: string, more: Partial<Field> = {}): Field {
  const hint = kind === 'amount' ? 'Such as 1.5 LEZ' : undefined
  return { path: name.split('.'), kind, label, value: '', required: true, hint, ...more }
}

/** The fields that fill `name`. What has no form of its own, or too large a one, is one field of JSON. */
export function fieldsOf(schema: Json | undefined, name: string, label: string, current?: Json): Field[] {
  const place = { path: [name], label, required: false }
  const fields = fieldsAt(schema, place, current)
  return fields.length <= MOST_FIELDS ? fields : [{ ...place, kind: 'json', value: textOf('json', current) }]
}

type Place = Pick<Field, 'path' | 'label' | 'required'>

function fieldsAt(given: Json | undefined, place: Place, current: Json | undefined): Field[] {
  const schema = isObject(given) ? given : {}
  const forms = [schema, ...listIn(schema.anyOf ?? schema.oneOf).filter(isObject)]
  const objects = forms.filter(({ properties }) => isObject(properties))
  const { properties = {}, required, additionalProperties } = objects[0] ?? {}
  const named = Object.entries(isObject(properties) ? properties : {})
  const isRoot = place.path.length === 1
  if (objects.length === 1 && place.path.length < MOST_LEVELS && (named.length > 0 || additionalProperties === false)) {
    return named.slice(0, MOST_FIELDS + 1).flatMap(([key, inner]) => {
      const words = takesTimeInWords(key, inner) ? timeLabelFor(key) : labelFor(key)
      const label = (isRoot ? '' : `${place.label} › `) + words.slice(0, 60)
      const isRequired = (isRoot || place.required) && listIn(required).includes(key)
      const value = isObject(current) && Object.hasOwn(current, key) ? current[key] : undefined
      return fieldsAt(inner, { path: [...place.path, key], label, required: isRequired }, value)
    })
  }
  const key = place.path.at(-1) ?? ''
  const answers = forms.flatMap((form) => (form.const === undefined ? listIn(form.enum) : [form.const]))
  const isOpen = forms.some((form) => form.type && form.type !== 'null' && !form.enum && form.const === undefined)
  const isChoice = answers.length > 0 && answers.length <= MOST_OPTIONS && !isOpen
  const kind = isChoice ? 'choice' : kindOf(forms, key)
  const options = answers.map((answer) => ({ label: textOf('text', answer), value: JSON.stringify(answer) }))
  return [
    {
      ...place,
      kind,
      value: textOf(kind, current ?? (kind === 'flag' || isChoice ? schema.default : undefined)),
      help: typeof schema.description === 'string' ? schema.description.slice(0, 300) : undefined,
      hint: HINTS[kind] ?? hintFor(key, schema),
      options: isChoice ? options : undefined,
    },
  ]
}

/** Our own lengths of time take seconds or words. Anyone else's `_seconds` is a plain number. */
function takesTimeInWords(key: string, schema: Json | undefined): boolean {
  const forms = isObject(schema) ? listIn(schema.anyOf).filter(isObject) : []
  return key.endsWith('_seconds') && typesOf(forms).join() === 'string,number'
}

function hintFor(key: string, schema: JsonObject): string {
  if (takesTimeInWords(key, schema)) return textOf('text', inWords(key, schema.default)) || 'Such as 15 minutes'
  return textOf('text', schema.default).slice(0, 60)
}

const HINTS: Partial<Record<Field['kind'], string>> = {
  list: 'One on each line',
  numbers: 'One number on each line',
  json: 'JSON',
}

function kindOf(forms: JsonObject[], key: string): Field['kind'] {
  const types = typesOf(forms)
  if (types.includes('boolean') && types.every((type) => type === 'boolean' || type === 'string')) return 'flag'
  if (types.includes('array')) {
    const items = typesOf(forms.map((form) => form.items).filter(isObject))
    return items.includes('string') ? 'list' : items.length > 0 && items.every(isNumeric) ? 'numbers' : 'json'
  }
  if (types.includes('string')) return LONG_TEXT.test(key) ? 'long' : 'text'
  if (types.includes('object')) return 'json'
  return types.length > 0 && types.every(isNumeric) ? 'number' : 'any'
}

function typesOf(forms: JsonObject[]): Json[] {
  return forms.flatMap(({ type }) => type ?? []).filter((type) => type !== 'null')
}

function isNumeric(type: Json): boolean {
  return type === 'number' || type === 'integer'
}

function listIn(value: Json | undefined): readonly Json[] {
  return Array.isArray(value) ? value : []
}

function textOf(kind: Field['kind'], value: Json | undefined): string {
  if (value === undefined || value === null) return ''
  if (Array.isArray(value) && (kind === 'list' || kind === 'numbers')) return value.join('\n')
  if (kind === 'json') return JSON.stringify(value, null, 2)
  return typeof value === 'string' && kind !== 'choice' ? value : JSON.stringify(value)
}

/** What was typed, as one object. An empty field is left out. Throws an error that names the field that is wrong. */
export function valuesOf(fields: Filled[]): JsonObject {
  return nested(fields.map((filled) => ({ path: filled.path, value: read(filled) })))
}

function nested(entries: { path: string[]; value: Json | undefined }[]): JsonObject {
  const given = entries.filter(({ value }) => value !== undefined)
  const keys = new Set(given.map(({ path }) => path[0]))
  return Object.fromEntries(
    [...keys].map((key) => {
      const inner = given
        .filter(({ path }) => path[0] === key)
        .map(({ path, value }) => ({ path: path.slice(1), value }))
      return [key, inner[0]?.path.length === 0 ? inner[0].value : nested(inner)]
    }),
  )
}

function read({ kind, label, value, required }: Filled): Json | undefined {
  const text = value.trim()
  const wrong = (problem: string): AgentError => new AgentError('invalid_argument', `${label}: ${problem}`)
  const number = (typed: string): Json => {
    if (!NUMBER.test(typed)) throw wrong(`"${typed.slice(0, 40)}" is not a number, such as 12 or 0.5.`)
    return parseArguments(typed)
  }
  const json = (): Json => {
    try {
      return parseArguments(text)
    } catch (error) {
      throw wrong(messageOf(error))
    }
  }
  if (text === '') {
    if (required && kind !== 'flag') throw wrong(kind === 'choice' ? 'Choose one.' : 'Fill this in.')
    return required ? false : undefined
  }
  const items = text.split(/\s*\n\s*/)
  switch (kind) {
    case 'flag':
      return text === 'true'
    case 'number':
      return number(text)
    case 'amount':
      // Elsewhere a bare number is in base units, which is a billionth of what a person here would mean by it.
      if (text !== '0' && !unitIn(text)) throw wrong('Write the amount with its unit, such as 1.5 LEZ.')
      return text
    case 'list':
    case 'files':
      return items
    case 'numbers':
      return items.map(number)
    case 'choice':
    case 'json':
      return json()
    case 'any':
      return /^(\{\s*["}]|\[\s*[-\d"[\]{])/.test(text) ? json() : text
    case 'long':
      return value
    default:
      return text
  }
}
