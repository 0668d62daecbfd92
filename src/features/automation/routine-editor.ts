import * as z from 'zod'
import { isoTime } from '../../base/async/clock.ts'
import { AgentError } from '../../base/values/errors.ts'
import { isObject } from '../../base/values/json.ts'
import { flagSchema, jsonSchema, jsonText } from '../../base/values/schemas.ts'
import { grantOf, identityOf, speaksForOwner } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'
import { grantSchema, narrowGrant } from '../../core/gate/grants.ts'
import { confinePath } from '../../core/gate/paths.ts'
import { maySpend, type SkillContext } from '../../core/gate/skill.ts'
import { nameSchema } from '../mind/input-schemas.ts'
import type { Mind } from '../mind/mind.ts'
import { assertMayRun } from '../mind/tools.ts'
import { delegateFor, nameOf, type Routine, type RoutineDraft, type RoutineKind } from './routine.ts'
import type { RoutineTable } from './routine-table.ts'

/** The parameters that say what a routine does. */
export const actionFields = {
  prompt: z.string().trim().min(1).max(4000).optional().describe('What the model is asked to do.'),
  skill: z.string().trim().toLowerCase().optional().describe('A skill to run, with no model, in place of a prompt.'),
  params: jsonText(jsonSchema).optional().describe("That skill's parameters."),
  skills: grantSchema.optional().describe('The only skills that the prompt may use.'),
  essential: flagSchema.default(false).describe('Keep running when money or tokens are short.'),
}
type ActionParams = z.output<z.ZodObject<typeof actionFields>> & { name: string; notify?: boolean }

export const addedSchema = () =>
  z.object({ status: z.literal('added'), name: z.string(), next_at: z.string().nullable(), outside_text: z.boolean() })

/** Adds and removes routines for a caller, in the same way for schedules and watchers. */
export class RoutineEditor {
  readonly #core: Core
  readonly #mind: Mind
  readonly #table: RoutineTable

  constructor(core: Core, mind: Mind, table: RoutineTable) {
    this.#core = core
    this.#mind = mind
    this.#table = table
  }

  /** Tells the owner, who is asked to approve a routine, if that also approves payments. */
  cost({ prompt, skill, params }: ActionParams): string | undefined {
    const named = skill === undefined ? undefined : this.#core.skills.find(this.#mind.tools.skillOf(skill))
    if (prompt === undefined && !maySpend(named, params)) return undefined
    return 'Each of its runs can spend, within the limits, without asking again.'
  }

  /** A routine, still without its trigger, that can do no more than the caller can. Throws if its action could never run. */
  draft(kind: RoutineKind, given: ActionParams, { caller, key, approved }: SkillContext): RoutineDraft {
    const { name, prompt, params, essential, notify = false } = given
    // A model knows a skill by the name of its tool.
    const skill = given.skill === undefined ? undefined : this.#mind.tools.skillOf(given.skill)
    const skills = given.skills?.map((pattern) => this.#mind.tools.skillOf(pattern).replace(/^([a-z]+)_\*$/, '$1.*'))
    if (skill === undefined ? params !== undefined : prompt !== undefined || skills !== undefined) {
      throw new AgentError('invalid_argument', 'Give either prompt (and skills), or skill (and params).')
    }
    const hasOwnersWord = approved || speaksForOwner(caller)
    const draft: RoutineDraft = {
      id: `${kind}:${name}`,
      madeBy: key,
      maker: identityOf(caller),
      notify,
      runs: 0,
      failures: 0,
      grant: narrowGrant(grantOf(caller) ?? ['*'], skills ?? ['*']),
      boundLikeModel: grantOf(caller) !== undefined || prompt !== undefined,
      tainted: !hasOwnersWord,
      essential: essential && hasOwnersWord,
    }
    if (prompt !== undefined) {
      this.#mind.model.assertChosen()
      draft.action = { prompt }
    }
    if (skill !== undefined) {
      assertMayRun(this.#core, delegateFor(draft.id, draft.grant), skill, params ?? {})
      draft.action = { skill, params: params ?? {} }
    }
    return draft
  }

  /** Throws if a built-in skill is given a path that a routine could never use. */
  async assertPathsUsable({ action, id, grant }: RoutineDraft, context: SkillContext): Promise<void> {
    if (!action || !('skill' in action) || !isObject(action.params)) return
    if (this.#core.skills.get(action.skill).inputSchema) return
    const asRoutine = { ...context, caller: delegateFor(id, grant), handedPaths: [] }
    for (const path of [action.params.path, action.params.binary_path]) {
      if (typeof path === 'string') await confinePath(this.#core, asRoutine, path)
    }
  }

  add(routine: Routine, firstAtMs: number | null): z.infer<ReturnType<typeof addedSchema>> {
    this.#table.add(routine, firstAtMs)
    const nextAt = firstAtMs === null ? null : isoTime(firstAtMs)
    return { status: 'added', name: nameOf(routine), next_at: nextAt, outside_text: routine.tainted }
  }

  addRemoveSkill(kind: RoutineKind, noun: string): void {
    const named = (name: string): Routine => {
      const routine = this.#table.find(`${kind}:${name}`)
      if (routine) return routine
      throw new AgentError('not_found', `No ${noun} is named ${name}. See ${kind}.list.`)
    }
    this.#core.skills.add({
      name: `${kind}.remove`,
      description: `Removes a ${noun}, and stops its open turn.`,
      effect: 'settings',
      trustedResult: true,
      input: z.strictObject({ name: nameSchema }),
      output: () => z.object({ status: z.literal('removed') }),
      touchesOnlyOwn: ({ name }, caller) => named(name).maker === identityOf(caller),
      run: ({ name }) => {
        const routine = named(name)
        this.#table.remove(routine.id)
        if (routine.turnId) this.#mind.turns.stop(routine.turnId)
        return { status: 'removed' } as const
      },
    })
  }
}
