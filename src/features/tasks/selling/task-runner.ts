import { ContentTypeNotSupportedError } from '@a2a-js/sdk/errors'
import { abortable } from '../../../base/async/clock.ts'
import { AgentError, messageOf } from '../../../base/values/errors.ts'
import { assertWithinLimits, isObject, type Json, type JsonObject } from '../../../base/values/json.ts'
import { type Reply, replyOf } from '../../../base/values/reply.ts'
import type { Core } from '../../../core/gate/core.ts'
import { MAX_PAYLOAD_BYTES } from '../../../core/gate/gate.ts'
import type { Skill } from '../../../core/gate/skill.ts'
import { contentOf, directMessageOf, partsOf, takesFiles, textOf } from '../protocol/content.ts'
import type { Message, Part } from '../protocol/wire.ts'
import type { TaskSettings } from '../settings.ts'
import type { Sale } from './sale.ts'
import type { SaleEvent } from './sale-events.ts'

/** Where the runner reports. It says nothing more of a task once that has been stopped. */
interface RunListener {
  hear(id: string, event: Extract<SaleEvent, { type: 'priced' | 'turn-came' | 'asked' | 'completed' | 'end' }>): void
  /** Throws if the task can carry no more. */
  streamed(id: string, part: Part): void
}

type Run = {
  /** As it stood when the run began, or at the buyer's last answer. */
  task: Sale
  abort: AbortController
  questions: number
  streamedBytes: number
  /** What a metered skill last said that the task has cost. */
  charge?: bigint
  /** Set while the skill waits for an answer. */
  answer?: (answer: Json) => void
}

/** Failures that the caller's own input caused, or that tell nothing of this machine. */
const EXPLAINED = ['invalid_argument', 'limit_exceeded']

/** Runs served tasks through the gate, a bounded number at once, paid ones first. */
export class TaskRunner {
  readonly #core: Core
  readonly #settings: TaskSettings
  readonly #listener: RunListener
  readonly #queues = { paid: new Map<string, Sale>(), free: new Map<string, Sale>() }
  readonly #runs = new Map<string, Run>()
  /** The ids of the tasks that hold a place. One that waits for an answer holds none. */
  readonly #busy = new Set<string>()

  constructor(core: Core, settings: TaskSettings, listener: RunListener) {
    this.#core = core
    this.#settings = settings
    this.#listener = listener
  }

  /** When there is a place for the task, it gets the event `turn-came`. */
  queue(task: Sale): void {
    this.#queues[task.payment.state === 'free' ? 'free' : 'paid'].set(task.id, task)
    this.#fill()
  }

  /** Asks the skill what the task costs, which then gets the event `priced`. That takes no place. */
  price(task: Sale): void {
    const { gate, background } = this.#core
    const run: Run = { task, abort: new AbortController(), questions: 0, streamedBytes: 0 }
    this.#runs.set(task.id, run)
    void background.run('task price', async () => {
      const reply = await replyOf(async () => {
        const price = await gate.price(
          { kind: 'peer', address: task.peer },
          task.skill,
          paramsOf(this.#core, task),
          run.abort.signal,
        )
        if (price === undefined) throw new AgentError('unavailable', 'The skill no longer names its own price.')
        return String(price)
      })
      if (!this.#isCurrent(run) || background.signal.aborted) return
      this.#runs.delete(task.id)
      if (reply.ok) this.#listener.hear(task.id, { type: 'priced', price: BigInt(String(reply.result)) })
      else this.#finish(run, reply)
    })
  }

  /** Runs a task whose turn has come. */
  start(task: Sale): void {
    const run: Run = { task, abort: new AbortController(), questions: 0, streamedBytes: 0 }
    this.#runs.set(task.id, run)
    void this.#core.background.run('served task', () => this.#run(run))
  }

  /** If a restart ended the run that asked, the skill runs again and is given its earlier answers. */
  answered(task: Sale): void {
    const run = this.#runs.get(task.id)
    if (!run) {
      this.queue(task)
      return
    }
    this.#busy.add(task.id)
    run.task = task
    run.answer?.(answerOf(task, task.answers.length - 1))
    run.answer = undefined
  }

  /**
   * Whether the skill is at work, and has streamed and charged for it. The buyer then has a part of what it bought, and
   * a refund would give that away.
   */
  hasDelivered(id: string): boolean {
    const run = this.#runs.get(id)
    if (!run || run.answer || run.task.payment.state === 'free') return false
    return run.streamedBytes > 0 && (run.charge ?? 0n) > 0n
  }

  stop(id: string): void {
    const run = this.#runs.get(id)
    this.#leave(id)
    run?.abort.abort(new AgentError('canceled', 'The task has ended.'))
  }

  #leave(id: string): void {
    this.#queues.paid.delete(id)
    this.#queues.free.delete(id)
    this.#runs.delete(id)
    this.#busy.delete(id)
    this.#fill()
  }

  #fill(): void {
    const { background, skills } = this.#core
    for (const kind of ['paid', 'free'] as const) {
      for (const [id, task] of this.#queues[kind]) {
        if (!this.#hasPlaceFor(kind) || background.signal.aborted) return
        this.#queues[kind].delete(id)
        this.#busy.add(id)
        this.#listener.hear(id, { type: 'turn-came', repeatable: isRepeatable(skills.find(task.skill)) })
      }
    }
  }

  /** Anyone can fill places with free tasks, so an agent that sells something keeps a quarter of them. */
  #hasPlaceFor(kind: 'paid' | 'free'): boolean {
    const places = this.#settings.concurrency.get()
    if (this.#busy.size < places * 0.75) return true
    const sells = (): boolean => [...this.#core.config.offers.get().values()].some((price) => price > 0n)
    return this.#busy.size < places && (kind === 'paid' || !sells())
  }

  #isCurrent(run: Run): boolean {
    return this.#runs.get(run.task.id) === run
  }

  async #run(run: Run): Promise<void> {
    const { gate, skills, background, store } = this.#core
    const { task } = run
    // The skill starts outside its caller's stack, and only once its payment, or the mark that it began, is on the disk.
    await (task.payment.state === 'received' || task.begun ? store.durable() : undefined)
    if (!this.#isCurrent(run)) return
    const buyer = { kind: 'peer', address: task.peer, taskId: task.id } as const
    const reply = await gate.invoke(buyer, task.skill, paramsOf(this.#core, task), {
      key: skills.find(task.skill)?.resumable ? `a2a:${task.id}` : undefined,
      get signal() {
        return run.abort.signal
      },
      onChunk: (chunk) => this.#stream(run, chunk),
      onCharge: (amount) => {
        run.charge = amount
      },
      ask: (question) => this.#ask(run, question),
    })
    if (!this.#isCurrent(run) || (!reply.ok && background.signal.aborted)) return
    this.#leave(task.id)
    this.#finish(run, reply)
  }

  #stream(run: Run, chunk: Json): void {
    if (!this.#isCurrent(run)) return
    try {
      assertWithinLimits(chunk, MAX_PAYLOAD_BYTES)
      for (const part of partsOf(chunk)) {
        run.streamedBytes += Buffer.byteLength(JSON.stringify(part)) + 1
        this.#listener.streamed(run.task.id, part)
      }
    } catch (error) {
      this.#fail(run, 'The skill streamed more than a task can carry.', messageOf(error))
    }
  }

  async #ask(run: Run, question: string): Promise<Json> {
    const { task } = run
    const { signal } = run.abort
    signal.throwIfAborted()
    if (!this.#isCurrent(run) || run.answer) throw new AgentError('conflict', 'A task asks one question at a time.')
    const index = run.questions++
    if (index < task.answers.length) return answerOf(task, index)
    const { promise, resolve } = Promise.withResolvers<Json>()
    run.answer = resolve
    this.#listener.hear(task.id, { type: 'asked', question })
    this.#busy.delete(task.id)
    this.#fill()
    return abortable(promise, signal)
  }

  #finish(run: Run, reply: Reply): void {
    if (!reply.ok) {
      const reason = EXPLAINED.includes(reply.code) ? reply.error : `The skill failed (${reply.code}).`
      this.#fail(run, reason, reply.error, reply.code !== 'invalid_argument')
      return
    }
    const directMessage = directMessageOf(reply.result)
    let parts: Part[]
    try {
      assertWithinLimits(reply.result, MAX_PAYLOAD_BYTES - run.streamedBytes)
      parts = partsOf(directMessage ?? reply.result ?? null)
    } catch (error) {
      this.#fail(run, 'The skill gave a result that a task cannot carry.', messageOf(error))
      return
    }
    this.#listener.hear(run.task.id, { type: 'completed', parts, directMessage, charge: run.charge })
  }

  #fail({ task }: Run, reason: string, detail: string, isOwnFault = true): void {
    this.#listener.hear(task.id, { type: 'end', ending: { state: 'failed', reason, detail, isOwnFault } })
  }
}

/** Whether the skill does no harm if it runs twice. */
export function isRepeatable(skill: Pick<Skill, 'effect' | 'resumable'> | undefined): boolean {
  return skill?.effect === 'read' || skill?.resumable === true
}

function answerOf({ history, answers }: Sale, index: number): Json {
  return contentOf(history[answers[index] ?? -1]?.parts ?? [])
}

/**
 * A data part holds the parameters. Text, which is all that many clients send, fills the first one that is missing.
 * File parts go to a parameter named `files`, as they are: a URL is never fetched here.
 */
export function paramsOf({ skills }: Core, request: { skill: string; history: Message[] }): Json {
  const parts = request.history[0]?.parts ?? []
  if (parts.length === 1 && parts[0]?.data !== undefined) return parts[0].data
  const [given = {}, ...moreData] = parts.flatMap(({ data }) => (data === undefined ? [] : [data]))
  if (moreData.length > 0 || !isObject(given)) {
    throw new ContentTypeNotSupportedError('A request holds at most one data part, which is an object.')
  }
  const skill = skills.find(request.skill)
  const declared = skill ? skills.describe(skill).params : []
  const files = parts.filter(({ raw, url }) => raw !== undefined || url !== undefined)
  if (files.length > 0 && !takesFiles(declared)) throw new ContentTypeNotSupportedError('The skill takes no files.')
  const params: JsonObject = files.length > 0 ? { ...given, files } : given
  const missing = declared.filter(({ name }) => params[name] === undefined && name !== 'files')
  const name = (missing.find(({ required }) => required) ?? missing[0])?.name
  return name !== undefined && parts.some((part) => part.text !== undefined)
    ? { ...params, [name]: textOf(parts) }
    : params
}
