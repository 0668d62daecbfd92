import type * as z from 'zod'
import { Emitter } from '../../base/async/emitter.ts'
import type { Cell, Store } from '../../base/store/store.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Json, JsonObject } from '../../base/values/json.ts'
import { didYouMean } from '../../base/values/nearest.ts'
import { jsonSchema, parseWith } from '../../base/values/schemas.ts'

export interface SettingDefinition<Value> {
  /** In snake case, as `meta.configure` takes it. */
  key: string
  aliases?: string[]
  description: string
  /** Reads what people type, and also the value's own JSON form, in which a `bigint` is text and a `Map` an object. */
  schema: z.ZodType<Value>
  initial: Value
  /** Whether the change leaves the agent able to do no more than before. Any other change needs the owner. */
  tightens?(next: Value, current: Value): boolean
  /** Never shown again. */
  secret?: boolean
}

export class Setting<Value> {
  readonly definition: SettingDefinition<Value>
  readonly changed = new Emitter<Value>()
  readonly #cell: Cell<Json>
  #value: Value

  constructor(definition: SettingDefinition<Value>, store: Store) {
    const cell = settingCell(store, definition.key)
    const stored = cell.get()
    this.definition = definition
    this.#cell = cell
    this.#value = stored === undefined ? definition.initial : this.parse(stored)
  }

  get(): Value {
    return this.#value
  }

  /** Whether anyone has ever changed it. */
  get isStored(): boolean {
    return this.#cell.get() !== undefined
  }

  /** Checks no permission: `meta.configure` does. */
  set(value: Value): void {
    if (this.#isCurrent(value)) return
    this.#cell.set(toJson(value))
    this.#value = value
    this.changed.emit(value)
  }

  parse(given: unknown): Value {
    return parseWith(this.definition.schema, given, this.definition.key)
  }

  loosenedBy(next: Value): boolean {
    // Answering "no change" for a secret would let a caller test guesses.
    if (!this.definition.secret && this.#isCurrent(next)) return false
    return !this.definition.tightens?.(next, this.#value)
  }

  shown(): Json {
    return this.definition.secret && this.#value ? '(set)' : toJson(this.#value)
  }

  #isCurrent(value: Value): boolean {
    return JSON.stringify(toJson(value)) === JSON.stringify(toJson(this.#value))
  }
}

/** What the owner can change while the agent runs. Each capability defines its own. */
export class Settings {
  readonly #store: Store
  readonly #settings: Setting<unknown>[] = []

  constructor(store: Store) {
    this.#store = store
  }

  define<Value>(definition: SettingDefinition<Value>): Setting<Value> {
    const setting = new Setting(definition, this.#store)
    this.#settings.push(setting as Setting<unknown>)
    return setting
  }

  get(key: string): Setting<unknown> {
    const wanted = key.trim().toLowerCase().replaceAll('-', '_')
    const found = this.#settings.find(({ definition }) =>
      [definition.key, ...(definition.aliases ?? [])].includes(wanted),
    )
    if (found) return found
    const keys = this.#settings.map(({ definition }) => definition.key).sort()
    throw new AgentError(
      'invalid_argument',
      `There is no setting "${key.slice(0, 80)}".${didYouMean(wanted, keys)} Settings: ${keys.join(', ')}.`,
    )
  }

  /** Sets all of `values`, or none if one is wrong. Checks no permission. */
  apply(values: JsonObject): void {
    const changes = Object.entries(values).flatMap(([key, given]) => {
      const setting = this.get(key)
      return given === undefined ? [] : [{ setting, value: setting.parse(given) }]
    })
    for (const { setting, value } of changes) setting.set(value)
  }

  all(): readonly Setting<unknown>[] {
    return this.#settings
  }
}

/** Where a setting is stored. It is empty until someone changes the setting. */
export function settingCell(store: Store, key: string): Cell<Json> {
  return store.cell(`setting.${key}`, jsonSchema)
}

/** A setting's value as it is stored. */
export function toJson(value: unknown): Json {
  const text = JSON.stringify(value, (_, item: unknown) => {
    if (item instanceof Map) return Object.fromEntries(item)
    return typeof item === 'bigint' ? item.toString() : item
  })
  return JSON.parse(text) as Json
}
