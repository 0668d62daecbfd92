import { createInterface } from 'node:readline'
import type { Duplex } from 'node:stream'
import type * as z from 'zod'
import { SECOND_MS } from '../../base/async/clock.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Json } from '../../base/values/json.ts'
import { replyOf } from '../../base/values/reply.ts'
import { MAX_PAYLOAD_BYTES } from '../../core/gate/gate.ts'
import type { SkillContext } from '../../core/gate/skill.ts'
import type { PriceContext } from './define.ts'
import { shownCaller } from './definition.ts'
import { fromSkillSchema, type ToSkill } from './messages.ts'
import { statedAmount } from './rates.ts'
import type { Launch } from './sandbox/bubblewrap.ts'
import { SupervisedProcess, type Supervision } from './supervised-process.ts'

type Message = z.output<typeof fromSkillSchema>
type CallContext = Pick<SkillContext, 'caller' | 'signal' | 'emit' | 'progress' | 'charge' | 'ask'>
export type CallAnother = (skill: string, params: Json) => Promise<Json>

const LOAD_SECONDS = 10
const LONGEST_TRACE = 16_000

/** One sandboxed process with one skill loaded. It runs one call at a time, so a fault reaches no other call. */
export class SkillProcess {
  /** What the skill says of itself. If this rejects, the process has ended. */
  readonly loaded: Promise<Json>
  alive = true
  readonly #process: SupervisedProcess
  readonly #pipe: Duplex
  readonly #print: Supervision['print']
  #current: { onMessage(message: Message): void; fail(error: AgentError): void } | undefined
  #receivedBytes = 0

  constructor(launch: Launch, supervision: Supervision) {
    this.#process = new SupervisedProcess(launch, ['ignore', 'pipe', 'pipe', 'pipe'], supervision)
    this.#print = supervision.print
    this.#process.child.stdout?.setEncoding('utf8').on('data', (text: string) => this.#process.print(text))
    void this.#process.ended.then((why) => {
      this.alive = false
      this.#current?.fail(why ?? new AgentError('skill_failed', 'Its process exited before it answered.'))
    })
    this.#pipe = this.#process.child.stdio[3] as Duplex
    this.#pipe.on('data', (bytes: Buffer) => {
      this.#receivedBytes += bytes.length
      if (this.#receivedBytes > MAX_PAYLOAD_BYTES)
        this.kill(new AgentError('limit_exceeded', 'Its output is over 64 MiB.'))
    })
    createInterface({ input: this.#pipe })
      .on('line', (line) => this.#receive(line))
      .on('error', () => {})
    this.loaded = this.#exchange(() => {})
      .catch(async (error: unknown) => {
        // It prints where the fault lies as it exits.
        await this.#process.ended
        throw error
      })
      .finally(this.#process.countDown(LOAD_SECONDS * SECOND_MS, LOAD_SECONDS))
  }

  /** Pricing is unpaid work, so whatever else the process asks for meanwhile is refused or dropped. */
  async price(
    params: Json,
    { caller, signal }: Pick<SkillContext, 'caller' | 'signal'>,
    files: PriceContext['files'],
  ): Promise<bigint> {
    const refuse = (): Promise<Json> => Promise.reject(new AgentError('forbidden', 'A price is worked out alone.'))
    const drop = (): void => {}
    const context = { caller, signal, emit: drop, progress: drop, charge: drop, ask: refuse }
    return statedAmount(await this.run(params, context, refuse, { type: 'price', files }), 'Its price')
  }

  async run(
    params: Json,
    context: CallContext,
    callAnother: CallAnother,
    request: Omit<Extract<ToSkill, { params: Json }>, 'params' | 'caller'>,
  ): Promise<Json> {
    if (!this.alive) throw new AgentError('skill_failed', 'Its process exited before it answered.')
    const { caller, signal } = context
    let running = true
    let waits = 0
    let leftMs = 0
    let stopCounting = this.#process.countDown()
    // Time spent waiting for the caller, or for another skill, is not the skill's own.
    const answer = async (id: number, work: () => Promise<Json>): Promise<void> => {
      if (waits++ === 0) leftMs = stopCounting()
      const reply = await replyOf(work)
      if (!running) return
      if (--waits === 0) stopCounting = this.#process.countDown(leftMs)
      this.#send({ type: 'answer', id, reply })
    }
    const cancel = (): void => this.kill(new AgentError('canceled', 'The call was canceled.'))
    if (signal.aborted) cancel()
    this.#process.allowMoreOutput()
    signal.addEventListener('abort', cancel)
    this.#send({ ...request, params, caller: shownCaller(caller) })
    try {
      return await this.#exchange((message) => {
        if (message.type === 'chunk') context.emit(message.chunk)
        if (message.type === 'progress')
          context.progress({ stage: message.stage, done: message.done, total: message.total })
        if (message.type === 'charge') context.charge(statedAmount(message.amount, 'Its charge'))
        if (message.type === 'ask') void answer(message.id, () => context.ask(message.question))
        if (message.type === 'call') void answer(message.id, () => callAnother(message.skill, message.params))
      })
    } finally {
      running = false
      stopCounting()
      signal.removeEventListener('abort', cancel)
    }
  }

  kill(reason = new AgentError('canceled', 'The skill was unloaded.')): void {
    this.alive = false
    this.#process.kill(reason)
  }

  /** Resolves once the process has ended. */
  async stop(): Promise<void> {
    this.kill()
    await this.#process.ended
  }

  #exchange(onOther: (message: Message) => void): Promise<Json> {
    this.#receivedBytes = 0
    return new Promise<Json>((resolve, fail) => {
      const onMessage = (message: Message): void => {
        if (message.type === 'failed' && message.trace) this.#print(message.trace.slice(0, LONGEST_TRACE))
        if (message.type === 'loaded') resolve(message.skill)
        else if (message.type === 'done') resolve(message.result)
        else if (message.type !== 'failed') onOther(message)
        else
          fail(new AgentError(message.badInput ? 'invalid_argument' : 'skill_failed', message.message.slice(0, 2000)))
      }
      this.#current = { onMessage, fail }
    }).finally(() => {
      this.#current = undefined
    })
  }

  #send(message: ToSkill): void {
    this.#pipe.write(`${JSON.stringify(message)}\n`)
  }

  #receive(line: string): void {
    try {
      if (this.alive) this.#current?.onMessage(fromSkillSchema.parse(JSON.parse(line)))
    } catch (error) {
      this.kill(error instanceof AgentError ? error : new AgentError('skill_failed', 'It sent a malformed message.'))
    }
  }
}
