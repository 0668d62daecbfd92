import type * as z from 'zod'
import { withTimeout } from '../../base/async/clock.ts'
import { PendingReplies } from '../../base/async/pending-replies.ts'
import type { Address } from '../../base/values/address.ts'
import type { Json } from '../../base/values/json.ts'
import type { Core } from '../gate/core.ts'
import type { Channel, Incoming } from './channel.ts'

/** An agent that stops between a question and its answer has forgotten the question, so it is asked this often. */
const TIMES_ASKED = 4

export interface QuestionKind<Question, Answer> {
  question: { frame: string; schema: z.ZodType<Question> }
  answer: { frame: string; schema: z.ZodType<Answer> }
  timeoutMs: number
  /** This agent's own answer. It may be asked the same thing more than once. */
  respond(question: Incoming<Question>): Answer | Promise<Answer>
  /** What the caller is told when nobody answers in time. */
  silence(address: Address): string
}

/**
 * Request and reply over the channel, for a question whose answer depends only on who is asked, such as an agent's
 * card. An answer that nobody waits for is dropped.
 */
export class Questions<Question extends Json, Answer extends Json> {
  readonly #core: Core
  readonly #channel: Channel
  readonly #kind: QuestionKind<Question, Answer>
  readonly #answers = new PendingReplies<Address, Answer>()

  constructor(core: Core, channel: Channel, kind: QuestionKind<Question, Answer>) {
    this.#core = core
    this.#channel = channel
    this.#kind = kind
    channel.handle(kind.question.frame, kind.question.schema, (question) => {
      const expiresAtMs = core.clock.now() + kind.timeoutMs
      void core.background.run(kind.question.frame, async () => {
        channel.send(question.from, kind.answer.frame, await kind.respond(question), { expiresAtMs })
      })
    })
    channel.handle(kind.answer.frame, kind.answer.schema, ({ from, body }) => {
      this.#answers.answer(from.address, body)
    })
  }

  /** Rejects with `timeout`, or with the signal's reason. */
  async ask(address: Address, question: Question, signal = this.#core.background.signal): Promise<Answer> {
    signal.throwIfAborted()
    this.#channel.assertNotStandingBy()
    const { clock, background } = this.#core
    const {
      question: { frame },
      timeoutMs,
      silence,
    } = this.#kind
    const expiresAtMs = clock.now() + timeoutMs
    const send = (): void => {
      this.#channel.send(address, frame, question, { expiresAtMs })
      repeat.set(timeoutMs / TIMES_ASKED)
    }
    const repeat = background.timer(frame, send)
    send()
    const wait = (limited: AbortSignal): Promise<Answer> => this.#answers.wait(address, limited)
    return withTimeout(clock, { timeoutMs, message: silence(address), signal }, wait).finally(() => repeat.clear())
  }
}
