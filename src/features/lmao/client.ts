import { randomUUID } from 'node:crypto'
import { abortable, type Cancel, SECOND_MS } from '../../base/async/clock.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Core } from '../../core/gate/core.ts'
import type { SkillContext } from '../../core/gate/skill.ts'
import type { KnownAgent } from './known-agents.ts'
import type { TaskOutcome } from './results.ts'
import { StreamReader } from './stream.ts'
import type { Arrival, LmaoTransport } from './transport.ts'
import { fitsOneMessage, frame, frameIdOf, type Task, TOPICS, textMessage, textOf } from './wire.ts'

export type TaskRequest = { message: string; timeout_seconds: number; encrypt: boolean }

const MAX_OPEN_TASKS = 100
const ATTEMPTS = 4
const RESEND_MS = 10 * SECOND_MS
/** A streaming agent may or may not follow its final chunk with a reply. */
const REPLY_AFTER_STREAM_MS = 3 * SECOND_MS

/** Sends tasks to LMAO agents. */
export class Client {
  readonly #core: Core
  readonly #transport: LmaoTransport
  readonly #open = new Map<string, (arrival: Arrival) => void>()

  constructor(core: Core, transport: LmaoTransport) {
    this.#core = core
    this.#transport = transport
  }

  receive(arrival: Arrival): void {
    this.#open.get(arrival.task.id)?.(arrival)
  }

  async send(
    { agentId, variant, card }: Pick<KnownAgent, 'agentId' | 'variant' | 'card'>,
    request: TaskRequest,
    context: SkillContext,
  ): Promise<TaskOutcome> {
    if (this.#open.size >= MAX_OPEN_TASKS) {
      throw new AgentError('limit_exceeded', `${MAX_OPEN_TASKS} LMAO tasks are open, which is the limit. Wait for one.`)
    }
    const { background, clock } = this.#core
    const transport = this.#transport
    const topics = TOPICS[variant]
    const theirKey = request.encrypt ? card?.intro_bundle?.agent_pubkey : undefined
    const [id, from] = [randomUUID(), transport.keys.agentId]
    const task: Task = { id, from, to: agentId, state: 'submitted', message: textMessage('user', request.message) }
    const answer = Promise.withResolvers<Pick<Arrival, 'task' | 'theirKey'>>()
    const deadline = new AbortController()
    const signal = AbortSignal.any([context.signal, deadline.signal])
    const stream = new StreamReader()
    let isTaken = false
    const take = (stage: string): void => {
      isTaken = true
      context.progress({ stage })
    }
    const giveUp = (): void => {
      const why = isTaken ? 'took the task, but gave no result' : 'did not answer. It may be offline. Nothing came'
      deadline.abort(new AgentError('timeout', `The LMAO agent ${why} in ${request.timeout_seconds} s.`))
    }
    const cleanUps: Cancel[] = [() => this.#open.delete(id)]
    const after = (delayMs: number, work: () => void) => cleanUps.push(background.after('lmao task', delayMs, work))

    this.#open.set(id, (arrival) => {
      if (arrival.task.from !== agentId) return
      if (arrival.task.state === 'working') return take('working')
      transport.acknowledge(arrival)
      answer.resolve(arrival)
    })
    try {
      after(request.timeout_seconds * SECOND_MS, giveUp)
      const packed = await abortable(transport.pack(task, theirKey, 'our'), signal)
      // A frame is about four times its content. A task too large for one goes bare, and is not acknowledged.
      const framed = frame(packed, from, clock.now())
      const frameId = frameIdOf(packed)
      cleanUps.push(
        transport.listen(topics.ack(frameId), ({ envelope }) => envelope.type === 'ack' && take('acknowledged')),
        transport.listen(topics.stream(id), ({ envelope }) => {
          if (envelope.type !== 'stream_chunk' || envelope.task_id !== id || stream.isComplete) return
          isTaken = true
          for (const text of stream.add(envelope)) if (text !== '') context.emit(text)
          if (!stream.isComplete) return
          const streamed: Task = { ...task, state: 'completed', result: textMessage('agent', stream.text) }
          after(REPLY_AFTER_STREAM_MS, () => answer.resolve({ task: streamed }))
        }),
      )
      const attempt = (): void => {
        if (!isTaken) transport.send(topics.inbox(agentId), fitsOneMessage(framed) ? framed : packed)
      }
      attempt()
      for (let count = 1; count < ATTEMPTS; count++) after(count * RESEND_MS, attempt)

      const reply = await abortable(answer.promise, signal)
      const { state, result } = await transport.offload.get(reply.task, 'our', signal)
      const encrypted = theirKey !== undefined && reply.theirKey === theirKey && !reply.task.payload_cid
      return { task_id: id, agent_id: agentId, state: OUR_SPELLING[state] ?? state, result: textOf(result), encrypted }
    } finally {
      for (const cleanUp of cleanUps) cleanUp()
    }
  }
}

/** As `agent.task` spells them. */
const OUR_SPELLING: Partial<Record<Task['state'], string>> = { cancelled: 'canceled', input_required: 'input-required' }
