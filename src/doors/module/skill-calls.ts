import { randomUUID } from 'node:crypto'
import { type Clock, SECOND_MS, within } from '../../base/async/clock.ts'
import type { Caller } from '../../base/values/caller.ts'
import { hasCode } from '../../base/values/errors.ts'
import type { Json } from '../../base/values/json.ts'
import type { Reply } from '../../base/values/reply.ts'
import type { Core } from '../../core/gate/core.ts'
import { maySpend } from '../../core/gate/skill.ts'
import { JOB_PREFIX, publicOutcome } from './broadcast.ts'

/** The host gives up at 20 s. */
export const ANSWER_WITHIN_MS = 15 * SECOND_MS

/**
 * How long a call may keep other callers waiting, so as to give its whole result. A spend gets no such time, as its
 * proof takes minutes. The host waits 3 s for a busy module to take a new caller's token.
 */
const KEEP_THREAD_MS = 2.5 * SECOND_MS

export const CALLER: Caller = { kind: 'operator', door: 'module' }

/** Runs skills for the module's callers. A call that is answered before its end, or in public, becomes a job. */
export class SkillCalls {
  readonly #clock: Clock
  readonly #core: () => Core | Promise<Core>
  readonly #running = new Map<number, { isPublic: boolean; privateUntilMs: number }>()

  constructor(clock: Clock, core: () => Core | Promise<Core>) {
    this.#clock = clock
    this.#core = core
  }

  /** Promises that the reply to this call will be safe to broadcast. False if it is too early or too late for that. */
  makePublic(callId: number): boolean {
    const call = this.#running.get(callId)
    if (!call || this.#clock.elapsedMs() < call.privateUntilMs) return false
    call.isPublic = true
    return true
  }

  async run(callId: number, skill: string, params: Json): Promise<Reply> {
    const deadlineMs = this.#clock.elapsedMs() + ANSWER_WITHIN_MS
    const starting = this.#core()
    const core =
      starting instanceof Promise
        ? await within(this.#clock, ANSWER_WITHIN_MS, starting, 'The agent is still starting. Nothing was done.')
        : starting

    const jobId = JOB_PREFIX + randomUUID()
    // A spend is a job from its start, so that a restart finishes it. Other calls pay for that only if they are slow.
    const key = maySpend(core.skills.find(skill), params) ? jobId : undefined
    const call = { isPublic: false, privateUntilMs: key ? 0 : this.#clock.elapsedMs() + KEEP_THREAD_MS }
    this.#running.set(callId, call)
    const work = core.gate.call(CALLER, skill, params, { key, onProgress: (made) => core.jobs.report(jobId, made) })
    const reply = await within(this.#clock, deadlineMs - this.#clock.elapsedMs(), work, '').catch(stillRunning)
    this.#running.delete(callId)
    if (reply && !call.isPublic) return reply

    if (!key) {
      core.jobs.begin(jobId, skill)
      if (reply) core.jobs.finish(jobId, skill, reply)
      else void core.jobs.follow(jobId, skill, work)
    }
    await core.store.durable()
    return reply ? publicOutcome(jobId, reply) : { ok: true, result: { status: 'running', job_id: jobId } }
  }
}

function stillRunning(error: unknown): undefined {
  if (!hasCode(error, 'timeout')) throw error
}
