import type { Caller } from '../../base/values/caller.ts'
import { AgentError } from '../../base/values/errors.ts'
import { type Json, parseArguments } from '../../base/values/json.ts'
import { isOutsider, speaksForOwner } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'
import { respell } from '../../core/gate/registry.ts'
import { type Skill, toolName, withoutUnsetParams } from '../../core/gate/skill.ts'
import { portableSchema } from './portable-schema.ts'
import type { Tool } from './prompt.ts'
import { search } from './search.ts'

/** The loop answers these two itself. They change nothing but their own turn. */
export const FIND_TOOLS = 'find_tools'
export const PLAN_CALLS = 'plan_calls'

/** Listed in every request. The rest are named in the index, and listed once the model has looked for them. */
const CORE_SKILLS = [
  'wallet.send',
  'messaging.send',
  'messaging.inbox',
  'storage.list',
  'storage.read',
  'memory.remember',
]
/** A grant with no more skills than this has all of them listed. */
const FEW_SKILLS = 10
export const MAX_LOADED_TOOLS = 24
const FOUND_AT_ONCE = 4
const INDEXED_PER_FAMILY = 6

/** They serve other callers, or repeat what the model is told anyway. */
const NOT_FOR_MODELS = new Set(['meta.metrics', 'meta.skills', 'model.chat', 'model.complete', 'owner.pairing_code'])
/** By the start of a skill's name, the setting that switches it off when it is false or empty. */
const SWITCHES = {
  'http.fetch': 'http_hosts',
  'lmao.': 'lmao',
  'mcp.tools': 'mcp_servers',
  'strategy.run': 'strategies_enabled',
}

const FINDER: Tool = {
  name: FIND_TOOLS,
  description: 'Loads more tools. Give their names, or words for what you want to do.',
  schema: { type: 'object', properties: { query: { type: 'string' } }, required: ['query'] },
}

const PLANNER: Tool = {
  name: PLAN_CALLS,
  description:
    "Before you read outside text, lists the calls that the owner's request needs afterwards. Each then runs once " +
    'without approval. A parameter is an exact value, {"$max":N}, {"$one_of":[…]} or, for a text, {"$any":true}.',
  schema: {
    type: 'object',
    properties: {
      calls: {
        type: 'array',
        items: {
          type: 'object',
          properties: { tool: { type: 'string' }, params: { type: 'object' } },
          required: ['tool', 'params'],
        },
      },
    },
    required: ['calls'],
  },
}

/** Throws what the gate would refuse the call with, but suggests no similar skills: an outsider may have named those. */
export function assertMayRun({ skills, gate }: Core, caller: Caller, skill: string, params: Json): void {
  if (!skills.find(skill)) throw new AgentError('unknown_skill', `There is no skill "${skill.slice(0, 80)}".`)
  gate.check(caller, skill, params)
}

/** The skills as the model sees them. */
export class Tools {
  /** Skills whose name, description or schema an outsider wrote. Only a turn that is tainted already is shown them. */
  readonly describedByOutsiders = new WeakSet<Skill>()
  readonly #core: Core

  constructor(core: Core) {
    this.#core = core
  }

  /** The list starts the same in every request, so that a provider can cache it. `loaded` holds names of skills. */
  offeredTo(caller: Caller, loaded: readonly string[]): Tool[] {
    const usable = this.#usableBy(caller)
    if (isOutsider(caller)) return usable.slice(0, MAX_LOADED_TOOLS).map((named) => this.#toolOf(named))
    if (usable.length <= FEW_SKILLS) return [PLANNER, ...usable.map((named) => this.#toolOf(named))]
    const wanted = [...new Set([...CORE_SKILLS, ...loaded])]
    const listed = wanted.flatMap((name) => usable.filter(({ skill }) => skill.name === name))
    return [FINDER, PLANNER, ...listed.map((named) => this.#toolOf(named))]
  }

  holdOutsideText(tools: readonly Tool[]): boolean {
    const outsiders = this.#named().filter(({ skill }) => this.describedByOutsiders.has(skill))
    return outsiders.some(({ name }) => tools.some((tool) => tool.name === name))
  }

  /** One line for each family of the tools that are not listed from the start. */
  indexFor(caller: Caller): string {
    const usable = this.#usableBy(caller)
    if (usable.length <= FEW_SKILLS) return ''
    const families = new Map<string, string[]>()
    for (const { name, skill } of usable.filter((named) => !CORE_SKILLS.includes(named.skill.name))) {
      const family = toolName(skill.name.slice(0, skill.name.lastIndexOf('.') + 1))
      families.set(family, [...(families.get(family) ?? []), name.slice(family.length)])
    }
    const lines = [...families].map(([family, members]) => {
      const more = members.length > INDEXED_PER_FAMILY ? `,… ${members.length} in all` : ''
      return `${family}{${members.slice(0, INDEXED_PER_FAMILY)}${more}}`
    })
    return lines.join('\n')
  }

  /** The tools that the query names, or else those that fit its words best. */
  find(caller: Caller, query: string): NamedSkill[] {
    const usable = this.#usableBy(caller)
    const words = query.toLowerCase().split(/[^\w.-]+/)
    const named = usable.filter(({ name, skill }) => words.includes(name) || words.includes(skill.name))
    if (named.length > 0) return named.slice(0, MAX_LOADED_TOOLS)
    // Sorting by name first lets a word in a name decide between tools that fit equally well.
    const byName = new Set([...search(query, usable, ({ name }) => name), ...usable])
    return search(query, [...byName], ({ name, skill }) => `${name} ${skill.description}`).slice(0, FOUND_AT_ONCE)
  }

  /** The skill that the model means. A name that is no tool's is left for the gate to judge. */
  skillOf(tool: string): string {
    return this.#named().find(({ name }) => name === tool)?.skill.name ?? this.#core.skills.find(tool)?.name ?? tool
  }

  /** The call that the model means, whichever way it wrote its arguments. */
  callOf(tool: string, input: Json): { skill: string; params: Json } {
    const { skills } = this.#core
    const name = this.skillOf(tool)
    const skill = skills.find(name)
    try {
      // Some models write their arguments as JSON twice over.
      const params = typeof input === 'string' ? parseArguments(input) : (input ?? {})
      if (!skill) return { skill: name, params }
      return { skill: name, params: respell(skill, withoutUnsetParams(skills.describe(skill).input_schema, params)) }
    } catch {
      // The call is refused, with the cause, when its turn comes.
      return { skill: name, params: input }
    }
  }

  #usableBy(caller: Caller): NamedSkill[] {
    const { permissions, settings } = this.#core
    const isOff = (key: string): boolean => {
      const value = settings
        .all()
        .find(({ definition }) => definition.key === key)
        ?.get()
      return !value || (Array.isArray(value) && value.length === 0)
    }
    const off = Object.entries(SWITCHES).flatMap(([start, key]) => (isOff(key) ? [start] : []))
    return this.#named().filter(({ skill }) => {
      if (NOT_FOR_MODELS.has(skill.name) || off.some((start) => skill.name.startsWith(start))) return false
      return permissions.mayCall(caller, skill) && (!this.describedByOutsiders.has(skill) || !speaksForOwner(caller))
    })
  }

  #toolOf({ name, skill }: NamedSkill): Tool {
    const schema = portableSchema(this.#core.skills.describe(skill).input_schema, { isBuiltIn: !skill.inputSchema })
    return { name, description: skill.description, schema }
  }

  #named(): NamedSkill[] {
    const taken = new Set([FIND_TOOLS, PLAN_CALLS])
    return this.#core.skills.all().map((skill) => {
      const usual = toolName(skill.name)
      // Skill names are lower case, so this spelling is free.
      const name = taken.has(usual)
        ? skill.name.replaceAll('.', 'X').replace(/^./, (first) => first.toUpperCase())
        : usual
      taken.add(name)
      return { name, skill }
    })
  }
}

type NamedSkill = { name: string; skill: Skill }
