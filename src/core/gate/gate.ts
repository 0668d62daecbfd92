import { randomUUID } from 'node:crypto'
import type { Restorations } from '../../base/store/restored.ts'
import type { Store } from '../../base/store/store.ts'
import type { Caller } from '../../base/values/caller.ts'
import { AgentError } from '../../base/values/errors.ts'
import { assertWithinLimits, type Json, MAX_ARGUMENT_BYTES } from '../../base/values/json.ts'
import type { Log } from '../../base/values/log.ts'
import { failureOf, type Reply, replyOf } from '../../base/values/reply.ts'
import { type Approvals, type Decision, heldResult } from './approvals.ts'
import type { Counters } from './counters.ts'
import type { Jobs, StoredCall } from './jobs.ts'
import type { Names } from './names.ts'
import { notOnOffer, type Permissions } from './permissions.ts'
import { nameOf, parseParams, type Registry, respell } from './registry.ts'
import { type CallOptions, maySpend, type Skill, type SkillContext } from './skill.ts'
import { digestOfTerms } from './terms.ts'

/** A peer's task may be as large as any message. */
export const MAX_PAYLOAD_BYTES = 64 * 1024 * 1024

interface Parts {
  store: Store
  restorations: Restorations
  log: Log
  skills: Registry
  names: Names
  permissions: Permissions
  approvals: Approvals
  jobs: Jobs
  counters: Counters
  stopping: AbortSignal
}

export const MAY_HAVE_BEEN_PAID =
  'The agent may have paid this before it was restored, so ask the payee before you use another key.'

/** Every call from every door crosses this: validate, authorise, hold or run, then commit. */
export class Gate {
  readonly #parts: Parts

  constructor(parts: Parts) {
    this.#parts = parts
    parts.approvals.decided.on((decision) => this.#afterDecision(decision))
  }

  /** Never rejects, and answers only once the call's writes are on the disk. */
  async call(caller: Caller, name: string, params: Json, options: CallOptions = {}): Promise<Reply> {
    try {
      const reply = await this.invoke(caller, name, params, options)
      await this.#parts.store.durable()
      return reply
    } catch (error) {
      return failureOf(error)
    }
  }

  /**
   * Like `call`, without the wait for the disk: for callers whose answer leaves through the store anyway.
   * With a key, the job is recorded before this returns. Rejects only if the store has ended.
   */
  async invoke(caller: Caller, name: string, given: Json, options: CallOptions = {}): Promise<Reply> {
    let params = given
    try {
      params = this.#withAddresses(caller, name, given)
    } catch (error) {
      // A key that has been used must answer for its earlier call, whatever has become of a name since.
      if (options.key === undefined || !this.#parts.jobs.termsOf(options.key)) return failureOf(error)
    }
    const call: StoredCall = { caller, params, approved: false, handedPaths: options.handedPaths ?? [] }
    if (options.key === undefined) return this.#attempt(name, call, options)
    const { jobs } = this.#parts
    const terms = this.#termsOf(name, params)
    const earlier = jobs.termsOf(options.key)
    // A job of format 1 has no digest, so only its skill can be compared.
    if (earlier && (earlier.digest ? earlier.digest !== terms : nameOf(earlier.skill) !== nameOf(name))) {
      const message = `That key belongs to an earlier call of ${earlier.skill.slice(0, 80)} with other terms. Nothing was done. Use a new key.`
      return this.#inDoubtAfterRestore(name, params, failureOf(new AgentError('conflict', message)))
    }
    // A pause is no outcome. A copy that stands by refuses even a call that the other copy has carried out.
    const outlivesCall = this.#parts.skills.find(name)?.outlivesCall
    if (earlier && this.#repeatable(name)) jobs.forgetIfUndecided(options.key, outlivesCall)
    return jobs.outcome(options.key) ?? this.#job(options.key, name, call, options, terms)
  }

  /** Throws what the call would be refused with, and runs nothing. */
  check(caller: Caller, name: string, params: Json): void {
    this.#admit(caller, name, this.#withAddresses(caller, name, params))
  }

  /** What the skill says that the call would cost, if it says. Rejects with what the call would be refused with. */
  async price(caller: Caller, name: string, params: Json, signal: AbortSignal): Promise<bigint | undefined> {
    const { skill, parsed } = this.#admit(caller, name, params)
    return skill.price?.(parsed, { caller, signal })
  }

  /** Takes up the jobs that the last process left unfinished. */
  resume(): void {
    const { jobs } = this.#parts
    for (const { id, skill, call } of jobs.abandoned()) {
      if (call && this.#mayHaveFailedSince(skill, call)) {
        const error = `${skill} was under way in the state that the agent was restored to, so it may or may not have paid. If you still want it, repeat it under the same key, which never pays twice.`
        jobs.finish(id, skill, { ok: false, code: 'interrupted', error })
      } else void this.#resume(id, skill, call)
    }
  }

  /** The lost home may have answered the call with a failure, and its caller may then have paid in another way. */
  #mayHaveFailedSince(name: string, { params, restore, followsSpend }: StoredCall): boolean {
    const { skills, restorations } = this.#parts
    return maySpend(skills.find(name), params) && !followsSpend && restore !== restorations.latest()?.id
  }

  /** Names are replaced before anything is digested, stored or held, so the owner signs for an address. */
  #withAddresses(caller: Caller, name: string, given: Json): Json {
    const { skills, names, permissions } = this.#parts
    const skill = skills.find(name)
    if (!skill || !names.book.mayName(caller) || !permissions.mayCall(caller, skill)) return given
    assertWithinLimits(given)
    return names.book.resolve(skill, respell(skill, given))
  }

  #job(key: string, name: string, call: StoredCall, options: CallOptions, terms?: string): Promise<Reply> {
    const { jobs, restorations } = this.#parts
    if (jobs.find(key)) return this.#resume(key, name, call, options)
    // Only a call that is safe to repeat needs its parameters kept.
    const kept =
      this.#repeatable(name) && isStorable(call) ? { ...call, restore: restorations.latest()?.id } : undefined
    jobs.begin(key, name, kept, terms)
    return jobs.follow(key, name, this.#attempt(name, call, { ...options, key }))
  }

  #resume(key: string, name: string, call: StoredCall | null, options: CallOptions = {}): Promise<Reply> {
    const message = `The agent stopped while ${name} ran, so it may or may not have taken effect. Check, then try again.`
    const work =
      call && this.#repeatable(name)
        ? this.#attempt(name, call, { ...options, key })
        : Promise.resolve(failureOf(new AgentError('interrupted', message)))
    return this.#parts.jobs.follow(key, name, work)
  }

  /** Parameters that cannot be read are all alike: a call with them is refused before it does anything. */
  #termsOf(name: string, params: Json): string {
    const skill = this.#parts.skills.find(name)
    try {
      assertWithinLimits(params, MAX_PAYLOAD_BYTES)
      return digestOfTerms(nameOf(name), skill ? respell(skill, params ?? {}) : params)
    } catch {
      return digestOfTerms(nameOf(name), null)
    }
  }

  #repeatable(name: string): boolean {
    const skill = this.#parts.skills.find(name)
    return skill?.effect === 'read' || skill?.resumable === true
  }

  #admit(caller: Caller, name: string, given: Json): { skill: Skill; params: Json; parsed: unknown } {
    const { skills, permissions } = this.#parts
    if (caller.kind === 'peer' && !skills.find(name)) throw notOnOffer(name)
    const skill = skills.get(name)
    permissions.assertMayCall(caller, skill)
    assertWithinLimits(given, caller.kind === 'peer' ? MAX_PAYLOAD_BYTES : MAX_ARGUMENT_BYTES)
    const params = respell(skill, given ?? {})
    return { skill, params, parsed: parseParams(skill, params) }
  }

  async #attempt(name: string, call: StoredCall, options: CallOptions): Promise<Reply> {
    const { permissions, approvals, counters, log, store } = this.#parts
    const { caller } = call
    const reply = await replyOf(async () => {
      const { skill, params, parsed } = this.#admit(caller, name, call.params)
      const reason = call.approved ? undefined : permissions.reasonToHold(caller, skill, params, parsed)
      if (reason !== undefined) {
        const summary = `Run ${skill.name} with ${abbreviate(JSON.stringify(params))}`
        const terms = { skill: skill.name, params }
        return heldResult(approvals.hold({ kind: 'call', terms, summary, reason, caller, callKey: options.key }))
      }
      // A crash must not forget that a job with an effect began, or it would run a second time.
      if (options.key !== undefined && !this.#repeatable(name)) await store.durable()
      try {
        return await skill.run(parsed, this.#context(call, options))
      } catch (error) {
        // A program may abort its signal for any reason, and that is no fault of the agent's.
        const isCallersReason = error === options.signal?.reason && options.signal?.aborted
        throw isCallersReason && !(error instanceof AgentError) ? new AgentError('canceled', 'It was canceled.') : error
      }
    })
    counters.add(reply.ok ? 'calls_succeeded' : 'calls_failed')
    if (!reply.ok && reply.code === 'internal') log.error({ skill: name, error: reply.error }, 'skill failed')
    return this.#inDoubtAfterRestore(name, call.params, reply)
  }

  /**
   * A spend that is turned away before the chain is asked may be the repeat of one that the lost home made. Its caller must
   * not take it for unpaid. One that got no answer is `interrupted`, so that it can be repeated under its key.
   */
  #inDoubtAfterRestore(name: string, params: Json, reply: Reply): Reply {
    const { skills, restorations } = this.#parts
    if (reply.ok || !['unavailable', 'timeout', 'conflict', 'paused'].includes(reply.code)) return reply
    if (!maySpend(skills.find(name), params) || !restorations.callersMayRepeat()) return reply
    const error = `${reply.error} ${MAY_HAVE_BEEN_PAID}`
    return { ok: false, code: reply.code === 'conflict' || reply.code === 'paused' ? reply.code : 'interrupted', error }
  }

  #context({ caller, approved, heldKey, handedPaths }: StoredCall, options: CallOptions): SkillContext {
    const { jobs, stopping } = this.#parts
    const key = options.key ?? randomUUID()
    let signal: AbortSignal | undefined
    return {
      caller,
      key: heldKey ?? key,
      approved,
      handedPaths,
      get signal() {
        signal ??= options.signal ? AbortSignal.any([options.signal, stopping]) : stopping
        return signal
      },
      progress(progress) {
        jobs.report(key, progress)
        options.onProgress?.(progress)
      },
      emit: (chunk) => options.onChunk?.(chunk),
      charge: options.onCharge ?? ignoreCharge,
      ask: options.ask ?? cannotAsk,
    }
  }

  /**
   * A held call becomes a job under its approval's id. Its skill still gets the call's own key, so that work which was
   * done under that key before a restore is found, and not done again.
   */
  #afterDecision({ approval, verdict, caller, callKey }: Decision): void {
    if (approval.kind !== 'call') return
    const { skill, params } = approval.terms as { skill: string; params: Json }
    const id = approval.approval_id
    if (verdict === 'approved') {
      void this.#job(id, skill, { caller, params, approved: true, heldKey: callKey, handedPaths: [] }, {})
      return
    }
    const { jobs, restorations } = this.#parts
    // A setting that the lost home changed was lost with it. Anything else may have left its mark in the world.
    const mayBeDone = skill !== 'meta.configure' && restorations.callersMayRepeat(Date.parse(approval.created_at))
    const code = mayBeDone ? 'interrupted' : verdict === 'withdrawn' ? 'canceled' : verdict
    const effect = mayBeDone
      ? 'The agent may have done it before it was restored, so check before you ask again.'
      : 'Nothing was done.'
    jobs.finish(id, skill, { ok: false, code, error: `The request ${id} ended as ${verdict}. ${effect}` })
  }
}

function isStorable(call: StoredCall): boolean {
  try {
    assertWithinLimits(call.params, MAX_PAYLOAD_BYTES)
    return true
  } catch {
    return false
  }
}

function abbreviate(text: string): string {
  return text.length > 300 ? `${text.slice(0, 300)}… (${text.length} characters in all)` : text
}

function ignoreCharge(): void {}

async function cannotAsk(question: string): Promise<Json> {
  throw new AgentError('unsupported', `The skill needs an answer that this caller cannot give: ${question}`)
}
