import type { Json, JsonObject } from '../../base/values/json.ts'
import type { Core } from '../../core/gate/core.ts'
import type { SkillContext } from '../../core/gate/skill.ts'
import type { ModuleBus } from '../../networks/logos/bus.ts'
import type { CallAnother } from './skill-process.ts'
import type { Limits } from './supervised-process.ts'

/** A third-party skill, however it is served. */
export interface Plugin {
  name: string
  description: string
  /** JSON Schema. */
  input: JsonObject
  run(params: JsonObject, context: SkillContext): Promise<Json>
  /** Calls under way still finish. */
  close?(): void
}

/** What the agent provides to third-party skills. */
export interface PluginEnvironment {
  core: Core
  bus: ModuleBus
  limits(): Limits
  /** How the skill `name` calls other skills, within its grant. */
  callsFrom(name: string, context: SkillContext): CallAnother
}
