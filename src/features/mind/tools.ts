import type { Caller } from '../../base/values/caller.ts'
import { AgentError } from '../../base/values/errors.ts'
import { type Json, parseArguments } from '../../base/values/json.ts'
import { speaksForOwner } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'
import { type Skill, toolName, withoutUnsetParams } from '../../core/gate/skill.ts'
import { portableSchema } from './portable-schema.ts'
import type { Tool } from './prompt.ts'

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
        schema: portableSchema(skills.describe(skill).input_schema),
      }))
  }

  /** The skill that the model means. A name that is no tool's is left for the gate to judge. */
  skillOf(tool: string): string {
    return this.#byToolName().get(tool)?.name ?? this.#core.skills.find(tool)?.name ?? tool
  }

  /** The call that the model means, whichever way it wrote its arguments. */
  callOf(tool: string, input: Json): { skill: string; params: Json } {
    const { skills } = this.#core
    const name = this.skillOf(tool)
    const skill = skills.find(name)
    const params = decoded(input ?? {})
    return { skill: name, params: skill ? withoutUnsetParams(skills.describe(skill).input_schema, params) : params }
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

/** Some models write their arguments as JSON twice over. */
function decoded(input: Json): Json {
  try {
    return typeof input === 'string' ? parseArguments(input) : input
  } catch {
    return input
  }
}
