// A call with no key is a new call. But whoever lost the answer to a payment, and asks again, rarely means to pay twice.
import * as z from 'zod'
import { DAY_MS } from '../../base/async/clock.ts'
import type { Cell } from '../../base/store/store.ts'
import { assertWithinLimits, isObject, type Json, type JsonObject } from '../../base/values/json.ts'
import type { Failure, Reply } from '../../base/values/reply.ts'
import { flagSchema } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import { respell } from '../../core/gate/registry.ts'
import { maySpend } from '../../core/gate/skill.ts'
import { digestOfTerms } from '../../core/gate/terms.ts'
import { hasIdempotencyKey } from '../../core/payments/skill-spends.ts'

const REMEMBER_MS = DAY_MS
const MAX_REMEMBERED = 100

const REFUSAL: Failure = {
  ok: false,
  code: 'conflict',
  error:
    'This was not run, because it could pay twice: the same request was cut off, timed out or ended in doubt, and may have paid. See `agent history` and `agent task list`. To do it again, give it a key: `--key`, or `idempotency_key`. `agent call --key` runs any skill.',
}

const callSchema = z.object({ digest: z.string(), atMs: z.number() })
type Call = z.infer<typeof callSchema>
type Request = { skill: string; params: Json; key?: string }

/** Remembers each payment without a key from before it begins until its caller has the answer, also over a crash. */
export class UnseenPayments {
  readonly #core: Core
  readonly #unseen: Cell<Call[]>
  #cutOff: Call[]
  /** The calls that run. A payment that is being proved runs on for minutes after its caller has gone. */
  readonly #running = new Map<Call, AbortSignal>()

  constructor(core: Core) {
    this.#core = core
    this.#unseen = core.store.cell('control.unseen_payments', z.array(callSchema))
    this.#cutOff = this.#unseen.get() ?? []
  }

  /** Gives the reply of `call`, or a refusal in its place. `signal` aborts when the caller goes away. */
  async guard({ skill: name, params, key }: Request, signal: AbortSignal, call: () => Promise<Reply>): Promise<Reply> {
    const { skills, clock, background } = this.#core
    const skill = skills.find(name)
    if (!skill || skill.repeatsSafely || !maySpend(skill, params) || !isObject(params)) return call()
    assertWithinLimits(params)
    const hasOwnKey = hasIdempotencyKey(skills, skill, params)
    // Whoever asks again after a wait has run out often waits for longer, and still means the same payment.
    const { idempotency_key, wait, wait_seconds: _, ...terms } = respell(skill, params) as JsonObject
    const digest = digestOfTerms(
      skill.name,
      hasOwnKey || idempotency_key === undefined ? terms : { ...terms, idempotency_key },
    )
    const wasCutOff = this.#cutOff.some((one) => one.digest === digest && clock.now() - one.atMs < REMEMBER_MS)
    const abandoned = [...this.#running].filter(([one, caller]) => one.digest === digest && caller.aborted)
    if (key !== undefined || hasOwnKey) {
      for (const [one] of abandoned) this.#running.delete(one)
      if (wasCutOff || abandoned.length > 0) this.#save(this.#cutOff.filter((one) => one.digest !== digest))
      return call()
    }
    if (wasCutOff || abandoned.length > 0) return REFUSAL

    const made = { digest, atMs: clock.now() }
    this.#running.set(made, signal)
    this.#save(this.#cutOff)
    const reply = await call()
    if (background.signal.aborted || !this.#running.delete(made)) return reply
    const isStopped = !reply.ok && reply.code === 'canceled' && !skill.outlivesCall
    const isUnseen = signal.aborted ? !isStopped : isUndecided(reply, wait)
    this.#save(isUnseen ? [...this.#cutOff, made] : this.#cutOff)
    return reply
  }

  #save(cutOff: Call[]): void {
    this.#cutOff = cutOff.slice(-MAX_REMEMBERED)
    this.#unseen.set([...this.#cutOff, ...[...this.#running.keys()].slice(-MAX_REMEMBERED)])
  }
}

/** Whether the call or its task ended in doubt, or the wait ran out for a task or a deposit, which is then paid later. */
function isUndecided(reply: Reply, wait: Json | undefined): boolean {
  if (!reply.ok) return reply.code === 'interrupted'
  const { state, code, depositing, approval_id } = isObject(reply.result) ? reply.result : {}
  if (state === 'failed') return code === 'interrupted'
  const isUnderWay =
    (state === 'submitted' || state === 'working' || depositing !== undefined) && approval_id === undefined
  return isUnderWay && flagSchema.safeParse(wait).data !== false
}
