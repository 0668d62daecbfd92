import { AgentError } from '../../base/values/errors.ts'
import { isObject, type Json, type JsonObject, parseArguments } from '../../base/values/json.ts'
import type { SkillDescription } from '../../core/gate/registry.ts'

/**
 * An LMAO task is only text. It names its skill as `SKILL: INPUT`, which it may leave out where one skill is exposed.
 * The input is a JSON object of that skill's parameters, or else the value of its first required parameter.
 */
export function readRequest(text: string, exposed: SkillDescription[]): { skill: string; params: Json } {
  // A name alone is a request only where there is a choice. Otherwise it is the one skill's input.
  const pattern = exposed.length > 1 ? /^\s*([\w.-]+)\s*(?::\s*|$)/ : /^\s*([\w.-]+)\s*:\s*/
  const [prefix = '', name = ''] = pattern.exec(text) ?? []
  const named = exposed.find((skill) => skill.name === name.toLowerCase())
  const skill = named ?? (exposed.length === 1 ? exposed[0] : undefined)
  if (!skill) {
    const names = exposed.map((other) => other.name).join(', ')
    throw new AgentError('forbidden', `Begin the task with a skill's name and a colon. On offer: ${names}.`)
  }
  return { skill: skill.name, params: paramsOf(named ? text.slice(prefix.length) : text, skill) }
}

function paramsOf(input: string, { params }: SkillDescription): Json {
  const first = params.find(({ required }) => required) ?? params[0]
  const object = objectIn(input)
  const isParams = object && Object.keys(object).every((key) => params.some(({ name }) => name === key))
  if (object && (isParams || !first)) return object
  return first && input !== '' ? { [first.name]: input } : {}
}

function objectIn(text: string): JsonObject | undefined {
  try {
    const value = text.trimStart().startsWith('{') ? parseArguments(text) : undefined
    return isObject(value) ? value : undefined
  } catch {
    return undefined
  }
}
