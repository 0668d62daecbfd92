import type { Json } from '../../base/values/json.ts'
import type { Core } from '../gate/core.ts'
import type { SkillContext } from '../gate/skill.ts'

/**
 * For a resumable skill that has more to do after a spend which is held: runs the call again as a job, under the same
 * `context.key`, and returns that job's id. There `context.approved` is set, which tells the skill to wait for the
 * owner. It must not take that for the owner's word on any further spend.
 */
export function goOnAsJob(core: Core, context: SkillContext, approvalId: string, skill: string, params: Json): string {
  const id = `${approvalId}-result`
  if (core.jobs.find(id)) return id
  const { caller, key } = context
  core.jobs.begin(id, skill, { caller, params, approved: true, heldKey: key, handedPaths: [], followsSpend: true })
  core.gate.resume()
  return id
}
