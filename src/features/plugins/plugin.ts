import type { Json, JsonObject } from '../../base/values/json.ts'
import type { Core } from '../../core/gate/core.ts'
import type { SkillContext } from '../../core/gate/skill.ts'
import type { ModuleBus } from '../../networks/logos/bus.ts'
import type { CallAnother } from './skill-process.ts'
import type { Limits } from './supervised.ts'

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

export interface PluginHost {
  core: Core
  bus: ModuleBus
  limits(): Limits
  callerFor(name: string, context: SkillContext): CallAnother
}
