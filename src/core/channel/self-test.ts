import { randomBytes } from 'node:crypto'
import { abortable, SECOND_MS, withTimeout } from '../../base/async/clock.ts'
import { Lazy } from '../../base/async/lazy.ts'
import { messageOf } from '../../base/values/errors.ts'
import type { Finding } from '../gate/core.ts'
import type { Parts } from './parts.ts'
import { LANE_BYTES, Lane } from './wire.ts'

export const SELF_TEST_MS = 5 * SECOND_MS
/** Under a rate limit a result stands for a part of the period, so that a monitor costs only this many messages. */
export const SELF_TESTS_A_PERIOD = 5

const CHECK = 'messaging'

type Outcome = { atMs: number; tookMs: number; error?: string }

/** The `messaging` finding: sends a message to this device through the network, and says whether it came back. */
export class SelfTest {
  readonly #parts: Pick<Parts, 'core' | 'messaging' | 'rateBudget'>
  /** Only a topic that nobody can link to the agent is needed of it. */
  readonly #topic = new Lane(randomBytes(LANE_BYTES)).topic
  readonly #running = new Lazy(() => this.#run().finally(() => this.#running.forget()))
  #last: Outcome | undefined

  constructor(parts: Pick<Parts, 'core' | 'messaging' | 'rateBudget'>) {
    this.#parts = parts
    parts.messaging.connected.on(() => {
      if (this.#last?.error !== undefined) this.#last = undefined
    })
  }

  async finding(): Promise<Finding> {
    const { core, messaging, rateBudget } = this.#parts
    const mayTest = rateBudget.hasRoom('spare') && !this.#standingOutcome()
    const outcome = await (mayTest ? this.#running.get() : (this.#running.started ?? this.#standingOutcome()))
    const now = messaging.state()
    if (now.state !== 'connected') {
      const detail = [now.problem, now.cause].filter(Boolean).join(' ')
      // A node that has refused a message is more than slow.
      const state = now.state === 'failed' || now.cause ? 'failed' : 'warning'
      return { check: CHECK, state, detail, mend: now.mend }
    }
    if (!outcome) {
      const detail = 'The node is connected. No test message was sent, because little of the rate limit is left.'
      return { check: CHECK, state: 'warning', detail, mend: 'Ask again in a few minutes.' }
    }
    const agoSeconds = Math.floor((core.clock.elapsedMs() - outcome.atMs) / SECOND_MS)
    const test = agoSeconds === 0 ? 'A test message' : `${agoSeconds} s ago, a test message`
    if (outcome.error === undefined) {
      return { check: CHECK, state: 'ok', detail: `${test} was sent and received in ${outcome.tookMs} ms.` }
    }
    const mend = "Check this machine's connection and clock, and the node's log. Then restart the agent."
    return { check: CHECK, state: 'failed', detail: `${test} failed. ${outcome.error}`, mend }
  }

  #standingOutcome(): Outcome | undefined {
    const { core, messaging } = this.#parts
    const standsMs = (messaging.rateLimit()?.periodMs ?? 0) / SELF_TESTS_A_PERIOD
    return this.#last && core.clock.elapsedMs() - this.#last.atMs < standsMs ? this.#last : undefined
  }

  async #run(): Promise<Outcome> {
    const { core, messaging, rateBudget } = this.#parts
    const beganMs = core.clock.elapsedMs()
    const payload = randomBytes(32)
    const echo = Promise.withResolvers<void>()
    const unsubscribe = messaging.subscribe(this.#topic, (heard) => payload.equals(heard) && echo.resolve())
    const message = `The network did not take it and bring it back within ${SELF_TEST_MS / SECOND_MS} s.`
    const limit = { timeoutMs: SELF_TEST_MS, message, signal: core.background.signal }
    rateBudget.count()
    const error = await withTimeout(core.clock, limit, async (signal) => {
      await messaging.publishConfirmed(this.#topic, payload, signal)
      await abortable(echo.promise, signal)
    }).then(() => undefined, messageOf)
    unsubscribe()
    const atMs = core.clock.elapsedMs()
    this.#last = { atMs, tookMs: Math.round(atMs - beganMs), error }
    return this.#last
  }
}
