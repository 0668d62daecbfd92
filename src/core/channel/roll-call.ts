import { randomBytes } from 'node:crypto'
import * as z from 'zod'
import { Emitter } from '../../base/async/emitter.ts'
import { Throttle } from '../../base/async/throttle.ts'
import type { Timer } from '../../base/async/timer.ts'
import { addBounded } from '../../base/values/bounded-set.ts'
import { type Parts, readOrDrop } from './parts.ts'
import { LANE_BYTES, Lane } from './wire.ts'

/** Of its own latest nonces, and of those of others that one message repeats. */
const NONCES = 8
const MAX_SEEN = 4096
const ANSWER_BURST = 6

/** The order in which copies have the right to go on. */
export const ROLES = ['active', 'listening', 'standing by'] as const

/** What one running copy of an agent says of itself. */
const copySchema = z.object({
  /** Made anew at each start, since a copied home has the device id of the original. */
  run: z.hex().max(32),
  role: z.enum(ROLES),
  startedMs: z.int().min(0).max(8.64e15),
  /** Its counter, if it has sent anything to a peer in this run. */
  spokeUpTo: z.int().optional(),
  /** Its own words for the owner, once it stands by. */
  report: z.string().max(1000).optional(),
})
export type Copy = z.infer<typeof copySchema>

const callSchema = z.object({
  copy: copySchema,
  atMs: z.number(),
  nonce: z.string().max(32),
  /** Nonces of other copies. To the one that made them, they prove that this is no replay. */
  heard: z.array(z.string()).max(NONCES),
  wantsAnswer: z.boolean(),
})
type RollCallQuestion = z.infer<typeof callSchema>

/** Finds the other running homes that hold this agent's key, on a lane that only they can work out. */
export class RollCall {
  /** A copy that has answered one of this run's latest messages, and so is running. */
  readonly answered = new Emitter<Copy>()
  readonly #parts: Parts
  readonly #describe: () => Copy
  readonly #lane: Lane
  readonly #seen = new Set<string>()
  /** Recorded calls can be replayed, and must not use up the rate budget. */
  readonly #answers: Throttle
  readonly #answerDue: Timer
  #own: string[] = []
  #unanswered: Pick<RollCallQuestion, 'nonce' | 'atMs' | 'wantsAnswer'>[] = []

  constructor(parts: Parts, describe: () => Copy) {
    const { core, messaging } = parts
    this.#parts = parts
    this.#describe = describe
    this.#lane = new Lane(core.identity.derive('roll call', LANE_BYTES))
    this.#answers = new Throttle(core.clock, {
      burst: ANSWER_BURST,
      get intervalMs() {
        return parts.pace().copyWatchMs / 2
      },
    })
    this.#answerDue = core.background.timer('roll call', () => {
      this.#answers.reserve()
      this.#send(this.#unanswered.some(({ wantsAnswer }) => wantsAnswer))
    })
    messaging.subscribe(this.#lane.topic, (payload) => {
      const call = readOrDrop(core, () => callSchema.parse(JSON.parse(this.#lane.unwrap(payload).toString())))
      if (call && !core.background.signal.aborted) void core.background.run('roll call', () => this.#take(call))
    })
  }

  /** Returns whether the network and the rate limit let it ask. */
  ask(): boolean {
    return this.#parts.messaging.state().state === 'connected' && this.#send(true)
  }

  #take({ copy, atMs, nonce, heard, wantsAnswer }: RollCallQuestion): void {
    if (copy.run === this.#describe().run || this.#seen.has(nonce)) return
    addBounded(this.#seen, nonce, MAX_SEEN)
    const isLive = heard.some((echoed) => this.#own.includes(echoed))
    if (wantsAnswer) {
      // The latest are kept, so that replays cannot crowd out a live call.
      const calls = [...this.#unanswered, { nonce, atMs, wantsAnswer: !isLive }]
      this.#unanswered = calls.sort((a, b) => a.atMs - b.atMs).slice(-NONCES)
      this.#answerDue.setWithin(this.#answers.waitMs())
    }
    if (isLive) this.answered.emit(copy)
  }

  #send(wantsAnswer: boolean): boolean {
    const { core, rateBudget } = this.#parts
    if (!rateBudget.hasRoom('favoured')) return false
    const nonce = randomBytes(12).toString('hex')
    const heard = this.#unanswered.splice(0).map((call) => call.nonce)
    const call: RollCallQuestion = { copy: this.#describe(), atMs: core.clock.now(), nonce, heard, wantsAnswer }
    this.#own = [...this.#own, nonce].slice(-NONCES)
    this.#answerDue.clear()
    rateBudget.publishNow(this.#lane.topic, this.#lane.wrap(Buffer.from(JSON.stringify(call))))
    return true
  }
}
