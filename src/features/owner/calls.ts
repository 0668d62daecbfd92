import * as z from 'zod'
import { isoTime, MINUTE_MS } from '../../base/async/clock.ts'
import { Throttle } from '../../base/async/throttle.ts'
import { storedAddress } from '../../base/store/rows.ts'
import type { Address } from '../../base/values/address.ts'
import type { Json } from '../../base/values/json.ts'
import type { Failure, Reply } from '../../base/values/reply.ts'
import type { Channel, Device } from '../../core/channel/channel.ts'
import type { Core } from '../../core/gate/core.ts'
import type { CallOptions, Progress } from '../../core/gate/skill.ts'
import type { ApproverSide } from './approver-side.ts'
import { callFrame, FRAMES } from './frames.ts'
import { couldPayTwice, refusalAfter } from './second-payment.ts'

/** Someone with the wrong key is told so, but a flood of strangers gets this many answers a minute in all. */
export const REFUSALS_A_MINUTE = 5

/** `meta.job` hides jobs with this prefix from all but the owner. */
const JOB_PREFIX = 'owner:'

/** These only read, though their effect is `owner`. */
const READ_ONLY_SKILLS = ['owner.pending', 'owner.devices', 'chat.history']

const NOT_THE_OWNER: Failure = {
  ok: false,
  code: 'forbidden',
  error: "This key is not the agent's owner. Use the owner's home, or run `agent up --owner ADDRESS` on its machine.",
}

const REPLACED: Failure = {
  ok: false,
  code: 'expired',
  error: 'The request never reached the agent, and a later one with the same terms ran in its place.',
}

const MIGRATIONS = [
  'CREATE TABLE owner_calls (job TEXT PRIMARY KEY, id TEXT NOT NULL, address TEXT NOT NULL, device TEXT NOT NULL) STRICT',
]

type CallFrame = z.infer<typeof callFrame>

const askerRow = z.object({ id: z.string(), address: storedAddress, device: z.string() })

/** Runs the owner's calls as jobs, so each takes effect once and is answered, whenever the agent is killed. */
export class OwnerCalls {
  readonly #core: Core
  readonly #channel: Channel
  readonly #flushUpdates = new Map<string, () => void>()
  readonly #refusals: Throttle

  constructor(core: Core, channel: Channel, approvers: ApproverSide, onOwnerFrame: (from: Device) => void) {
    this.#core = core
    this.#channel = channel
    this.#refusals = new Throttle(core.clock, { burst: REFUSALS_A_MINUTE, intervalMs: MINUTE_MS / REFUSALS_A_MINUTE })
    core.store.migrate('owner calls', MIGRATIONS)
    core.jobs.finished.on(({ id, skill, reply }) => this.#finished(id, skill, reply))
    channel.handle(FRAMES.call, callFrame, ({ from, body }) => {
      if (this.isOwner(from.address)) {
        onOwnerFrame(from)
        this.#take(from, body)
      } else if (approvers.has(from.address)) approvers.take(from, body)
      else this.refuse(from, body.id, NOT_THE_OWNER)
    })
  }

  isOwner(address: Address): boolean {
    return address === this.#core.config.owner.get()
  }

  isRunning(id: string): boolean {
    return this.askerOf(JOB_PREFIX + id) !== undefined
  }

  answer(to: Device, id: string, reply: Reply, { disposable }: { disposable: boolean }): void {
    this.#channel.send(to, FRAMES.reply, { id, reply, fleeting: disposable })
  }

  refuse(to: Device, id: string, reply: Failure): void {
    const { clock, counters } = this.#core
    counters.add('owner_frames_refused')
    if (!this.#refusals.take()) return
    this.#channel.send(to, FRAMES.reply, { id, reply, fleeting: true }, { expiresAtMs: clock.now() + MINUTE_MS })
  }

  /** A revoked device hears nothing more of the calls that it began. */
  forget(device: string): void {
    this.#core.store.run('DELETE FROM owner_calls WHERE device = ?', device)
  }

  #take(from: Device, call: CallFrame): void {
    const { jobs, clock } = this.#core
    const { id, skill } = call
    const params = call.params ?? {}
    if (jobs.find(JOB_PREFIX + id)) {
      this.#repeat(from, id, skill, params)
      return
    }
    const refusal = call.deadline_ms < clock.now() ? tooLate(clock.now()) : this.#refusalOfSecondPayment(call)
    if (!refusal) {
      this.#begin(from, id, skill, params)
      return
    }
    // The owner may act on this answer, so a later copy under the same key must not run either.
    jobs.finish(JOB_PREFIX + id, skill, refusal)
    this.answer(from, id, refusal, { disposable: true })
  }

  #refusalOfSecondPayment({ skill, params, resembles = [] }: CallFrame): Failure | undefined {
    const { jobs, skills } = this.#core
    if (resembles.length === 0 || !couldPayTwice(skills, skill, params)) return undefined
    for (const id of resembles) {
      const refusal = refusalAfter(this.#core, id, jobs.find(JOB_PREFIX + id))
      if (refusal) return refusal
    }
    // This call takes the place of those that never arrived.
    for (const id of resembles) if (!jobs.find(JOB_PREFIX + id)) jobs.finish(JOB_PREFIX + id, skill, REPLACED)
    return undefined
  }

  /** The gate gives the first outcome of a key, or `conflict` for other terms. */
  #repeat(from: Device, id: string, skill: string, params: Json): void {
    const { gate, background } = this.#core
    const key = JOB_PREFIX + id
    void background.run('owner call', async () => {
      const firstAsker = this.askerOf(key)?.to.device
      const reply = await gate.invoke({ kind: 'owner', address: from.address }, skill, params, { key })
      const isAnswered = firstAsker === from.device && !this.isRunning(id)
      if (isAnswered || background.signal.aborted || !this.isOwner(from.address)) return
      this.answer(from, id, reply, { disposable: this.#onlyReads(skill) })
    })
  }

  #begin(from: Device, id: string, skill: string, params: Json): void {
    const { store, gate, background } = this.#core
    const key = JOB_PREFIX + id
    store.insert('owner_calls', { job: key, id, address: from.address, device: from.device }, 'replace')
    const options = { key, ...this.#reporter(key) }
    void background.run('owner call', () =>
      gate.invoke({ kind: 'owner', address: from.address }, skill, params, options),
    )
  }

  askerOf(job: string): { id: string; to: Device } | undefined {
    const row = this.#core.store.row(askerRow, 'SELECT * FROM owner_calls WHERE job = ?', job)
    return row && { id: row.id, to: { address: row.address, device: row.device } }
  }

  /** Gathers progress and chunks, so that a stream costs one frame an interval. */
  #reporter(job: string): Pick<CallOptions, 'onProgress' | 'onChunk'> {
    const { background } = this.#core
    const intervalMs = this.#channel.pace().ownerUpdateMs
    let progress: Progress | undefined
    const chunks: Json[] = []
    const flush = (): void => {
      timer.clear()
      const asker = this.askerOf(job)
      const update = { id: asker?.id, progress, chunks: chunks.splice(0) }
      progress = undefined
      if (asker && this.isOwner(asker.to.address)) this.#channel.send(asker.to, FRAMES.update, update)
    }
    const timer = background.timer('owner update', flush)
    this.#flushUpdates.set(job, () => timer.isSet && flush())
    return {
      onProgress(latest) {
        progress = latest
        timer.setWithin(intervalMs)
      },
      onChunk(chunk) {
        chunks.push(chunk)
        timer.setWithin(intervalMs)
      },
    }
  }

  #finished(job: string, skill: string, reply: Reply): void {
    if (!job.startsWith(JOB_PREFIX)) return
    const { store, skills } = this.#core
    this.#flushUpdates.get(job)?.()
    this.#flushUpdates.delete(job)
    const asker = this.askerOf(job)
    if (!asker) return
    store.run('DELETE FROM owner_calls WHERE job = ?', job)
    // A handover is the one call whose answer is due to someone who is no longer the owner.
    const mayHear = this.isOwner(asker.to.address) || skills.find(skill)?.name === 'meta.configure'
    this.answer(asker.to, asker.id, mayHear ? reply : NOT_THE_OWNER, { disposable: this.#onlyReads(skill) })
  }

  #onlyReads(skill: string): boolean {
    const found = this.#core.skills.find(skill)
    return found?.effect === 'read' || READ_ONLY_SKILLS.includes(found?.name ?? '')
  }
}

function tooLate(nowMs: number): Failure {
  const error = `The request came too late and was not run. Send it again, without its key or with a new one. If you sent it just now, check both clocks: the agent's says ${isoTime(nowMs)}.`
  return { ok: false, code: 'expired', error }
}
