// For commands whose flags are a skill's parameters.
import { isObject, type Json, type JsonObject } from '../../../base/values/json.ts'

export type Options = Record<string, string | boolean | undefined>

/** Each flag has the name of the skill's parameter. */
export function paramsOf(options: Options): JsonObject {
  const snakeCase = (name: string): string => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)
  return Object.fromEntries(Object.entries(options).map(([name, value]) => [snakeCase(name), value]))
}

/** What follows a page of a list, if there is another. */
export const moreOf = (next: string | undefined): string => (next ? `\n\nThere are more: add --cursor ${next}` : '')

/** What to say of a call that waits for the owner, if it does. */
export function describeHeld(result: Json): string | undefined {
  if (!isObject(result) || result.status !== 'needs_owner_approval') return undefined
  return `Held for the owner: ${result.reason}\nThey can allow it with \`agent owner approve ${result.approval_id}\`.`
}
