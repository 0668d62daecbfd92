import type { Caller } from '../../base/values/caller.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Json, JsonObject } from '../../base/values/json.ts'
import { jsonObjectSchema } from '../../base/values/schemas.ts'
import { speaksForOwner } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'
import { type Skill, toolName } from '../../core/gate/skill.ts'
import type { Tool } from './inference.ts'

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

  offeredTo(caller: Caller): Tool[] {
    const { skills, permissions } = this.#core
    const isShown = (skill: Skill): boolean => !this.describedByOutsiders.has(skill) || !speaksForOwner(caller)
    return [...this.#byToolName()]
      .filter(([, skill]) => permissions.mayCall(caller, skill) && isShown(skill))
      .map(([name, skill]) => ({
        name,
        description: skill.description,
        schema: { type: 'object', ...withoutBounds(skills.describe(skill).input_schema) },
      }))
  }

  /** The skill that the model means. A name that is no tool's is left for the gate to judge. */
  skillOf(tool: string): string {
    return this.#byToolName().get(tool)?.name ?? this.#core.skills.find(tool)?.name ?? tool
  }

  #byToolName(): Map<string, Skill> {
    const named = new Map<string, Skill>()
    for (const skill of this.#core.skills.all()) {
      const name = toolName(skill.name)
      // Skill names are lower case, so this spelling is free.
      named.set(named.has(name) ? skill.name.replaceAll('.', 'X') : name, skill)
    }
    return named
  }
}

const BOUNDS = new Set(['pattern', 'minLength', 'maxLength', 'minItems', 'maxItems'])

/** llama.cpp turns schemas into a grammar, which long repetitions break. The gate checks the bounds anyway. */
function withoutBounds(schema: JsonObject): JsonObject {
  // A parameter may have one of these names, and then its value is an object.
  const drop = (key: string, value: Json): Json | undefined =>
    BOUNDS.has(key) && typeof value !== 'object' ? undefined : value
  return jsonObjectSchema.parse(JSON.parse(JSON.stringify(schema, drop)))
}
