import type { Json, JsonObject } from '../../base/values/json.ts'
import type { Core } from '../../core/gate/core.ts'
import type { SkillContext } from '../../core/gate/skill.ts'
import type { ModuleBus } from '../../networks/logos/bus.ts'
import type { FileUse } from '../tasks/files/call-fields.ts'
import type { CallFiles, LentFiles } from '../tasks/files/call-files.ts'
import type { CutOffFiles } from './cut-off-files.ts'
import type { PriceContext } from './define.ts'
import type { NestedCalls } from './nested-calls.ts'
import type { Privileges } from './privileges.ts'
import type { SkillLogs } from './skill-logs.ts'
import type { Limits } from './supervised-process.ts'

/** A third-party skill, however it is served. */
export interface Plugin extends FileUse {
  name: string
  description: string
  /** JSON Schema. */
  input: JsonObject
  /** Of its file, or of its code where it has no file. */
  sha256: string
  /** The label of its file, if it is a wrapper. */
  label?: string
  /** Only such a skill can be cut off from the network. */
  hasOwnProcess: boolean
  run(params: JsonObject, context: SkillContext, lent?: LentFiles): Promise<Json>
  price?(
    params: JsonObject,
    context: Pick<SkillContext, 'caller' | 'signal'>,
    files: PriceContext['files'],
  ): Promise<bigint>
  /** What it may see has changed, so no later call may use a process that runs now. */
  renew?(): void
  /** Calls under way still finish. */
  close?(): void
}

/** What the agent provides to third-party skills. */
export interface PluginEnvironment {
  core: Core
  bus: ModuleBus
  privileges: Privileges
  logs: SkillLogs
  files: CallFiles
  limits(): Limits
  /** The names of the skills that are cut off from the network. */
  offline(): readonly string[]
  /** The files of those skills, by their labels. */
  cutOff: CutOffFiles
  /** The folders that every skill may read. */
  sharedFolders(): readonly string[]
  /** Calls `listener` when one of the two above changes. */
  onSandboxChange(listener: () => void): void
  calls: NestedCalls
}
