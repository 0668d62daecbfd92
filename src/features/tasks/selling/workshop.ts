import { ContentTypeNotSupportedError } from '@a2a-js/sdk/errors'
import { AgentError, messageOf } from '../../../base/values/errors.ts'
import { assertWithinLimits, isObject, type Json, type JsonObject } from '../../../base/values/json.ts'
import type { Reply } from '../../../base/values/reply.ts'
import type { Core } from '../../../core/gate/core.ts'
import { MAX_PAYLOAD_BYTES } from '../../../core/gate/gate.ts'
import { contentOf, directMessageOf, partsOf, takesFiles, textOf } from '../protocol/content.ts'
import type { Message, Part } from '../protocol/wire.ts'
import type { A2aSettings } from '../settings.ts'
import type { Served } from './served.ts'

/** What happens to a task while its skill runs. None is called once the task has been stopped. */
interface Outcomes {
  started(task: Served): void
  streamed(task: Served, part: Part): void
  asked(task: Served, question: string): void
  completed(task: Served, parts: Part[], directMessage: string | undefined): void
  /** `reason` is for the caller, and `detail` for the operator. */
  failed(task: Served, reason: string, detail: string): void
}

type Run = { abort: AbortController; questions: number; streamedBytes: number; answer?: (answer: Json) => void }

const INTERRUPTED = 'The agent stopped while the skill ran, and the skill is not safe to run twice.'

/** Failures that the caller's own input caused, or that tell nothing of this machine. */
const EXPLAINED = ['invalid_argument', 'limit_exceeded']

/** Runs served tasks through the gate, a bounded number at once, paid ones first. */
export class Workshop {
  readonly #core: Core
  readonly #settings: A2aSettings
  readonly #outcomes: Outcomes
  readonly #queues = { paid: new Set<Served>(), free: new Set<Served>() }
  readonly #runs = new Map<Served, Run>()
  /** A task that waits for an answer holds no place. */
  readonly #busy = new Set<Served>()

  constructor(core: Core, settings: A2aSettings, outcomes: Outcomes) {
    this.#core = core
    this.#settings = settings
    this.#outcomes = outcomes
  }

  add(task: Served): void {
    this.#queues[task.sale ? 'paid' : 'free'].add(task)
    this.#fill()
  }

  /** If a restart ended the run that asked, the skill runs again and is given its earlier answers. */
  answered(task: Served): void {
    const run = this.#runs.get(task)
    if (!run) {
      this.add(task)
      return
    }
    this.#busy.add(task)
    run.answer?.(answerOf(task, task.answers.length - 1))
    run.answer = undefined
  }

  stop(task: Served): void {
    const run = this.#runs.get(task)
    this.#leave(task)
    run?.abort.abort(new AgentError('canceled', 'The task has ended.'))
  }

  #leave(task: Served): void {
    this.#queues[task.sale ? 'paid' : 'free'].delete(task)
    this.#runs.delete(task)
    this.#busy.delete(task)
    this.#fill()
  }

  #fill(): void {
    for (const queue of [this.#queues.paid, this.#queues.free]) {
      for (const task of queue) {
        if (!this.#hasPlaceFor(task) || this.#core.background.signal.aborted) return
        queue.delete(task)
        this.#busy.add(task)
        void this.#core.background.run('served task', () => this.#run(task))
      }
    }
  }

  /** Anyone can fill places with free tasks, so an agent that sells something keeps a quarter of them. */
  #hasPlaceFor({ sale }: Served): boolean {
    const places = this.#settings.concurrency.get()
    if (this.#busy.size < places * 0.75) return true
    const sells = (): boolean => [...this.#core.config.offers.get().values()].some((price) => price > 0n)
    return this.#busy.size < places && (sale !== undefined || !sells())
  }

  async #run(task: Served): Promise<void> {
    const { gate, skills, background, store } = this.#core
    const run: Run = { abort: new AbortController(), questions: 0, streamedBytes: 0 }
    const isCurrent = (): boolean => this.#runs.get(task) === run
    const skill = skills.find(task.skill)
    const interrupted = task.begun
    if (skill?.effect !== 'read' && !skill?.resumable) task.begun = true
    this.#runs.set(task, run)
    if (!interrupted) this.#outcomes.started(task)
    // The skill starts outside its caller's stack, and only once a sale, or the mark that it began, is on the disk.
    await ((task.sale || task.begun) && store.durable())
    if (!isCurrent()) return
    if (interrupted) {
      this.#outcomes.failed(task, INTERRUPTED, INTERRUPTED)
      return
    }
    const reply = await gate.invoke({ kind: 'peer', address: task.peer }, task.skill, paramsOf(this.#core, task), {
      key: skill?.resumable ? `a2a:${task.id}` : undefined,
      get signal() {
        return run.abort.signal
      },
      onChunk: (chunk) => isCurrent() && this.#stream(task, run, chunk),
      ask: (question) => this.#ask(task, run, question),
    })
    if (!isCurrent() || (!reply.ok && background.signal.aborted)) return
    this.#leave(task)
    this.#finish(task, run, reply)
  }

  #stream(task: Served, run: Run, chunk: Json): void {
    try {
      assertWithinLimits(chunk, MAX_PAYLOAD_BYTES)
      for (const part of partsOf(chunk)) {
        run.streamedBytes += Buffer.byteLength(JSON.stringify(part)) + 1
        this.#outcomes.streamed(task, part)
      }
    } catch (error) {
      this.#outcomes.failed(task, 'The skill streamed more than a task can carry.', messageOf(error))
    }
  }

  async #ask(task: Served, run: Run, question: string): Promise<Json> {
    const { signal } = run.abort
    signal.throwIfAborted()
    if (this.#runs.get(task) !== run || run.answer)
      throw new AgentError('conflict', 'A task asks one question at a time.')
    const index = run.questions++
    if (index < task.answers.length) return answerOf(task, index)
    const { promise, resolve, reject } = Promise.withResolvers<Json>()
    signal.addEventListener('abort', () => reject(signal.reason))
    run.answer = resolve
    this.#outcomes.asked(task, question)
    this.#busy.delete(task)
    this.#fill()
    return promise
  }

  #finish(task: Served, run: Run, reply: Reply): void {
    if (!reply.ok) {
      const reason = EXPLAINED.includes(reply.code) ? reply.error : `The skill failed (${reply.code}).`
      this.#outcomes.failed(task, reason, reply.error)
      return
    }
    const direct = directMessageOf(reply.result)
    let parts: Part[]
    try {
      assertWithinLimits(reply.result, MAX_PAYLOAD_BYTES - run.streamedBytes)
      parts = partsOf(direct ?? reply.result ?? null)
    } catch (error) {
      this.#outcomes.failed(task, 'The skill gave a result that a task cannot carry.', messageOf(error))
      return
    }
    this.#outcomes.completed(task, parts, direct)
  }
}

function answerOf({ history, answers }: Served, index: number): Json {
  return contentOf(history[answers[index] ?? -1]?.parts ?? [])
}

/**
 * A data part holds the parameters. Text, which is all that many clients send, fills the first one that is missing.
 * File parts go to a parameter named `files`, as they are: a URL is never fetched here.
 */
export function paramsOf({ skills }: Core, request: { skill: string; history: Message[] }): Json {
  const parts = request.history[0]?.parts ?? []
  const [given = {}, ...moreData] = parts.flatMap(({ data }) => (data === undefined ? [] : [data]))
  if (parts.length === 1 && parts[0]?.data !== undefined) return given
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
