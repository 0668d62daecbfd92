import { grantCovers } from '../../base/values/caller.ts'
import { AgentError, hasCode } from '../../base/values/errors.ts'
import { resultOf } from '../../base/values/reply.ts'
import { skillDrivenBy } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'
import { maySpend, type SkillContext } from '../../core/gate/skill.ts'
import { NOTHING_PAID, soundsUnpaid } from '../../core/payments/skill-spends.ts'
import type { Privileges } from './privileges.ts'
import type { CallAnother } from './skill-process.ts'

type Granted = { name: string; sha256: string | undefined }

/** The calls that third-party skills make of other skills, and the payments among them. */
export class NestedCalls {
  readonly #core: Core
  readonly #privileges: Privileges
  /** By the key of a call that is running, how many of the payments that it has asked for may stand. */
  readonly #payments = new Map<string, { count: number }>()

  constructor(core: Core, privileges: Privileges) {
    this.#core = core
    this.#privileges = privileges
  }

  /** How a skill calls other skills: within its grant, and for whoever made the call in `context`. */
  from({ name, sha256 }: Granted, context: SkillContext): CallAnother {
    return async (skill, params) => {
      const { gate, skills } = this.#core
      const caller = skillDrivenBy(context, name, this.#privileges.grantOf(name, sha256))
      const payments = maySpend(skills.find(skill), params) ? this.#payments.get(context.key) : undefined
      if (payments) payments.count++
      const reply = await gate.call(caller, skill, params, { signal: context.signal })
      if (payments && !reply.ok && NOTHING_PAID.includes(reply.code)) payments.count--
      return resultOf(reply)
    }
  }

  /** Whether the skill's grant reaches a skill that can pay. Another third party's counts, whatever its own grant. */
  mayPay({ name, sha256 }: Granted): boolean {
    try {
      const grant = this.#privileges.grantOf(name, sha256)
      const paying =
        grant.length === 0 ? [] : this.#core.skills.all().filter((one) => one.effect === 'spend' || one.spends)
      return paying.some((one) => grantCovers(grant, one.name))
    } catch (error) {
      if (hasCode(error, 'forbidden')) return false
      throw error
    }
  }

  /** Runs one call of a skill. If that fails after it has paid, its caller must not take the failure for unpaid. */
  async around<Result>({ key }: SkillContext, run: () => Promise<Result>): Promise<Result> {
    const payments = { count: 0 }
    this.#payments.set(key, payments)
    try {
      return await run()
    } catch (error) {
      if (payments.count === 0 || !(error instanceof AgentError) || !soundsUnpaid(error.code)) throw error
      throw new AgentError('interrupted', `${error.message} A payment that it asked for before that may stand.`)
    } finally {
      this.#payments.delete(key)
    }
  }
}
