import * as z from 'zod'
import { Emitter } from '../../base/async/emitter.ts'
import { AgentError } from '../../base/values/errors.ts'
import { isObject, type Json, type JsonObject } from '../../base/values/json.ts'
import { didYouMean } from '../../base/values/nearest.ts'
import { parseWith } from '../../base/values/schemas.ts'
import type { Effect, Skill } from './skill.ts'

export type SkillDescription = {
  name: string
  description: string
  effect: Effect
  params: { name: string; description: string; required: boolean }[]
  input_schema: JsonObject
}

const NAME = /^[a-z][a-z0-9_.-]{0,63}$/

export class Registry {
  readonly changed = new Emitter<void>()
  readonly #skills = new Map<string, Skill>()
  readonly #descriptions = new WeakMap<Skill, SkillDescription>()

  /** Returns a function that removes the skill again. */
  add<Params, Result extends Json>(skill: Skill<Params, Result>): () => void {
    if (!NAME.test(skill.name)) {
      const rule = 'up to 64 lower-case letters, digits, dots, dashes and underscores, starting with a letter'
      throw new AgentError('invalid_argument', `"${skill.name}" cannot name a skill. Use ${rule}.`)
    }
    if (this.#skills.has(skill.name)) throw new AgentError('conflict', `A skill named ${skill.name} exists already.`)
    this.#skills.set(skill.name, skill)
    this.changed.emit()
    return () => {
      if (this.#skills.get(skill.name) !== skill) return
      this.#skills.delete(skill.name)
      this.changed.emit()
    }
  }

  get size(): number {
    return this.#skills.size
  }

  find(name: string): Skill | undefined {
    return this.#skills.get(nameOf(name))
  }

  get(name: string): Skill {
    const skill = this.find(name)
    if (skill) return skill
    const family = `${nameOf(name).split(/[._]/)[0]}.`
    const related = this.all().filter((other) => other.name.startsWith(family))
    const hint = related.length > 0 ? `Similar: ${related.map((other) => other.name).join(', ')}` : 'See meta.skills'
    const suggestion = didYouMean(name, this.#skills.keys())
    throw new AgentError('unknown_skill', `There is no skill "${name.slice(0, 80)}".${suggestion} ${hint}.`)
  }

  all(): Skill[] {
    return [...this.#skills.values()].sort((a, b) => (a.name < b.name ? -1 : 1))
  }

  describe(skill: Skill): SkillDescription {
    let description = this.#descriptions.get(skill)
    if (!description) {
      description = describeSkill(skill)
      this.#descriptions.set(skill, description)
    }
    return description
  }

  catalogue(): SkillDescription[] {
    return this.all().map((skill) => this.describe(skill))
  }
}

/** A skill's name, however it was typed. */
export function nameOf(typed: string): string {
  return typed.trim().toLowerCase()
}

/** The parameters under their own names, whichever spelling the caller used. */
export function respell(skill: Skill, given: Json): Json {
  if (!skill.aliases || !isObject(given)) return given
  const params = { ...given }
  for (const [alias, name] of Object.entries(skill.aliases)) {
    if (params[alias] === undefined) continue
    if (params[name] !== undefined && params[name] !== params[alias]) {
      throw new AgentError('invalid_argument', `${skill.name}: "${alias}" and "${name}" are one parameter. Give one.`)
    }
    params[name] = params[alias]
    delete params[alias]
  }
  return params
}

export function parseParams<Params>(skill: Skill<Params>, params: Json): Params {
  try {
    return parseWith(skill.input, params, skill.name)
  } catch (error) {
    const names = describeSkill(skill).params.map(({ name }) => name)
    const unknown = Object.keys(isObject(params) ? params : {}).filter((name) => !names.includes(name))
    const suggestions = unknown.slice(0, 5).map((name) => didYouMean(name, names))
    throw error instanceof AgentError ? new AgentError(error.code, error.message + suggestions.join('')) : error
  }
}

function describeSkill({ name, description, effect, input, inputSchema }: Skill): SkillDescription {
  const given = inputSchema as z.core.JSONSchema.JSONSchema | undefined
  const { $schema: _, ...schema } = given ?? z.toJSONSchema(input, { io: 'input', unrepresentable: 'any' })
  const params = Object.entries(schema.properties ?? {}).map(([field, property]) => ({
    name: field,
    description: (typeof property === 'object' && property.description) || '',
    required: schema.required?.includes(field) ?? false,
  }))
  return { name, description, effect, params, input_schema: schema as JsonObject }
}
