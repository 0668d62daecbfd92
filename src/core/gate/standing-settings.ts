import { hash } from 'node:crypto'
import * as z from 'zod'
import { digestOfJson } from '../../base/values/canonical.ts'
import type { Json, JsonObject } from '../../base/values/json.ts'
import type { Core } from './core.ts'
import { toJson } from './settings.ts'

/** The settings that come with a start of the agent. They need no approval. */
export type GivenSettings = {
  /** From variables or a program's code, which give the same values at every start. Each applies when it is new. */
  settings?: JsonObject
  /** From flags that a person typed. They always apply, and win over `settings`. */
  typedSettings?: JsonObject
}

/**
 * Applies what was typed, and those standing settings that differ from the last time they were given. Applying them
 * all at every start would undo what the owner has done since, such as lowering a limit or handing the agent over.
 */
export function applyGivenSettings(core: Core, given: GivenSettings, { isNewHome = false } = {}): void {
  const { settings = {}, typedSettings = {} } = given
  // Release 0.1.0 kept these digests for the module only, hence the name.
  const cell = core.store.cell('module.applied_variables', z.record(z.string(), z.string()))
  const before = cell.get() ?? (isNewHome ? {} : undefined)
  const digests = { ...before }
  const typedKeys = Object.keys(typedSettings).map((name) => core.settings.get(name).definition.key)
  const changed: Record<string, Json> = {}
  for (const [name, value] of Object.entries(settings)) {
    const setting = core.settings.get(name)
    const { key } = setting.definition
    if (value === undefined) continue
    digests[key] = digestOf(value)
    if (digests[key] === before?.[key] || typedKeys.includes(key)) continue
    // A home of format 1 does not know what it was last given, so what would undo a restriction counts as unchanged.
    if (!before && setting.isStored && setting.loosenedBy(setting.parse(value))) {
      core.log.warn({ setting: key }, 'a setting keeps the value that the home has, not the one given at this start')
    } else changed[key] = value
  }
  core.settings.apply({ ...changed, ...typedSettings })
  if (isNewHome || Object.keys(settings).length > 0) cell.set(digests)
}

/** A variable gives as text what a program gives as a number, and both are the same setting. */
function digestOf(value: Json): string {
  return typeof value === 'object' ? digestOfJson(toJson(value)) : hash('sha256', String(value))
}
