import { randomBytes } from 'node:crypto'
import { hostname } from 'node:os'
import * as z from 'zod'
import { abortable, isoTime, MINUTE_MS, SECOND_MS, within } from '../../base/async/clock.ts'
import { Throttle } from '../../base/async/throttle.ts'
import type { Timer } from '../../base/async/timer.ts'
import type { Cell } from '../../base/store/store.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Finding } from '../gate/core.ts'
import type { Parts } from './parts.ts'
import { type Copy, ROLES, RollCall } from './roll-call.ts'

/** A lone agent asks this often, in case a copy was out of reach before. */
export const LONE_ASK_MS = 10 * MINUTE_MS
/** After this long off, the owner may have started the agent elsewhere. */
export const LONG_OFF_MS = 15 * MINUTE_MS
/** This many unanswered calls in a row mean that no copy is there. */
export const ASKS = 3
/** How long the start waits for the network: when a copy is likely, and when the agent has only been off for long. */
const START_WAIT_MS = { likely: 40 * SECOND_MS, possible: 5 * SECOND_MS }
/** How long spends wait for a network that neither connects nor fails. */
const LONGEST_HOLD_MS = MINUTE_MS
/** A connection that comes and goes must not use up the rate budget with calls. */
const RECONNECTION_RATE = { burst: 3, intervalMs: 2 * MINUTE_MS }

const MEND =
  'Stop the copy that you do not want with `agent down` on its machine. If the one that you keep is paused, set `paused` to false once it no longer reports the other.'

const memorySchema = z.object({
  /** When it last asked, which is about when it last ran. */
  askedAtMs: z.number(),
  /** The last restore after which it has listened. */
  restore: z.string().optional(),
  /** The run of a copy that was there when it last asked. */
  other: z.string().optional(),
  /** It has stood by, and so has missed what another copy did. */
  isBehind: z.boolean().optional(),
})
type Memory = z.infer<typeof memorySchema>

/**
 * Lets only one running copy of an agent act. The others pause and stand by: they neither send to peers nor hear them,
 * since two homes under one device id would break each other's sessions, and under two would do all work twice.
 */
export class Copies {
  readonly #parts: Parts
  readonly #cell: Cell<Memory>
  readonly #rollCall: RollCall
  readonly #nextAsk: Timer
  readonly #endOfHold: Timer
  readonly #run = randomBytes(8).toString('hex')
  readonly #startedMs: number
  readonly #doubt: keyof typeof START_WAIT_MS | undefined
  readonly #decided = Promise.withResolvers<void>()
  #memory: Memory
  #role: Copy['role']
  #other: Copy | undefined
  #unanswered = 0

  /** A home that `isNew` has never run, though its phrase may have. */
  constructor(parts: Parts, isNew: boolean) {
    const { core, messaging, intake, rateBudget } = parts
    const { clock, restorations, config } = core
    this.#parts = parts
    this.#startedMs = Math.floor(clock.now())
    this.#cell = core.store.cell('channel.copies', memorySchema)
    this.#memory = this.#cell.get() ?? { askedAtMs: isNew ? clock.now() : 0 }
    const { askedAtMs, restore, other } = this.#memory
    if (other !== undefined || restore !== restorations.latest()?.id) this.#doubt = 'likely'
    else if (Math.abs(clock.now() - askedAtMs) > LONG_OFF_MS) this.#doubt = 'possible'
    this.#role = this.#doubt ? 'listening' : 'active'
    if (this.#doubt) {
      intake.defer()
      rateBudget.hold(true)
    }
    this.#rollCall = new RollCall(parts, () => this.#describe())
    this.#rollCall.answered.on((copy) => this.#meet(copy))
    this.#nextAsk = core.background.timer('copies', () => this.#ask())
    // However short the time off, a copy may have been started in it.
    if (!isNew || this.#doubt) core.spendingHold.begin()
    this.#endOfHold = core.background.timer('spending hold', () => core.spendingHold.end())
    const reconnections = new Throttle(clock, RECONNECTION_RATE)
    messaging.connected.on(() => {
      // An answer to an earlier call may have come while there was no connection.
      this.#unanswered = 0
      if (reconnections.take()) this.#nextAsk.set(0)
    })
    restorations.noted.on(({ id }) => this.#remember({ restore: id }))
    config.paused.changed.on(() => this.#role === 'standing by' && config.paused.set(true))
  }

  /** Holds up the agent's start while there is reason to think it a second copy. Without one, only spends wait. */
  async start(): Promise<void> {
    const { core, messaging } = this.#parts
    if (messaging.state().state === 'failed') core.spendingHold.end()
    if (core.spendingHold.isOn) this.#endOfHold.setWithin(LONGEST_HOLD_MS)
    if (!this.#nextAsk.isSet) this.#ask()
    if (!this.#doubt) return
    if (messaging.state().state !== 'failed') {
      const decided = abortable(this.#decided.promise, core.background.signal)
      await within(core.clock, START_WAIT_MS[this.#doubt], decided, 'The network is slow.').catch(() => {})
    }
    if (this.#role !== 'listening' || this.#doubt !== 'likely' || core.config.paused.get()) return
    core.config.paused.set(true)
    const text =
      'The agent has paused itself: another copy of it may be running, and messaging did not work, so it could not ask. If there is none, set `paused` to false.'
    core.notices.emit({ kind: 'copy', text })
  }

  /** For `meta.status`. */
  status(): 'alone' | 'not checked' | 'another stands by' | 'standing by' {
    if (this.#role === 'active') return this.#other ? 'another stands by' : 'alone'
    return this.#role === 'listening' ? 'not checked' : 'standing by'
  }

  finding(): Finding {
    const check = 'copies'
    if (this.#other) return { check, state: 'failed', detail: this.#situation(this.#other), mend: MEND }
    if (this.#role === 'active') return { check, state: 'ok', detail: 'No other copy of this agent has answered.' }
    const detail = 'It has not yet been able to ask whether another copy of it is running.'
    return { check, state: 'warning', detail, mend: 'Mend messaging. If the agent paused itself, then resume it.' }
  }

  assertNotStandingBy(): void {
    if (this.#role !== 'standing by' || !this.#other) return
    throw new AgentError('paused', `${this.#situation(this.#other)} ${MEND}`)
  }

  #situation(other: Copy): string {
    const both = `Another copy of this agent is running, started at ${isoTime(other.startedMs)}.`
    return this.#role === 'active'
      ? `${both} This one goes on, and the other stands by.`
      : `${both} This one is paused and stands by: it spends nothing, and talks to nobody.`
  }

  #describe(): Copy {
    const { rateBudget, numbers } = this.#parts
    const copy: Copy = { run: this.#run, role: this.#role, startedMs: this.#startedMs }
    if (rateBudget.hasSpoken) copy.spokeUpTo = numbers.last
    if (this.#role === 'standing by') {
      copy.report = `The copy of this agent on ${hostname().slice(0, 80)}, started at ${isoTime(this.#startedMs)}, has found another one running. It has paused itself and stands by.`
    }
    return copy
  }

  #ask(): void {
    const { core, pace } = this.#parts
    const isInDoubt = this.#role !== 'active' || this.#other !== undefined
    const enough = this.#role === 'listening' && this.#doubt === 'possible' ? 1 : ASKS
    if (isInDoubt && this.#unanswered >= enough) this.#findSelfAlone()
    else if (this.#rollCall.ask()) {
      this.#unanswered++
      if (this.#role === 'active' && core.spendingHold.isOn) this.#endOfHold.setWithin(pace().copyAnswerMs)
    }
    if (this.#role === 'listening') {
      this.#nextAsk.set(pace().copyAnswerMs)
      return
    }
    this.#remember({ askedAtMs: core.clock.now() })
    this.#nextAsk.set(this.#other ? pace().copyWatchMs : LONE_ASK_MS)
  }

  #findSelfAlone(): void {
    const { notices, config } = this.#parts.core
    const hadCompany = this.#other !== undefined
    this.#other = undefined
    this.#remember({ other: undefined })
    this.#goOn()
    const advice = config.paused.get() ? ' This one is paused until you set `paused` to false.' : ''
    if (hadCompany) notices.emit({ kind: 'copy', text: `The other copy of this agent no longer answers.${advice}` })
  }

  #meet(other: Copy): void {
    const { core, numbers, pace } = this.#parts
    const before = { role: this.#role, other: this.#other }
    const isNewRun = other.run !== this.#memory.other
    this.#other = other
    this.#unanswered = 0
    this.#remember({ other: other.run })
    this.#nextAsk.setWithin(pace().copyWatchMs)
    if (goesFirst(other, this.#describe())) {
      this.#standBy()
      // If this one takes over, peers must not take its frames for older ones than the other's.
      if (other.spokeUpTo !== undefined) numbers.skipPast(other.spokeUpTo)
    } else {
      this.#goOn()
      if (isNewRun && other.spokeUpTo !== undefined) {
        // Peers may have heard the other last, and would take this one's next frames for old ones.
        numbers.skipPast(other.spokeUpTo)
        core.restorations.note('copy')
      }
    }
    if (!before.other || before.role !== this.#role) {
      core.notices.emit({ kind: 'copy', text: `${this.#situation(other)} ${MEND}` })
    }
    // The copy that stands by has no other way to reach the owner.
    if (this.#role === 'active' && other.report && other.report !== before.other?.report) {
      core.notices.emit({ kind: 'copy', text: other.report })
    }
    if (before.role !== this.#role) this.#rollCall.ask()
  }

  #standBy(): void {
    const { core, intake, rateBudget } = this.#parts
    if (this.#role === 'standing by') return
    this.#role = 'standing by'
    core.config.paused.set(true)
    intake.shut()
    rateBudget.hold(true)
    this.#remember({ isBehind: true })
    core.log.error({}, 'another copy of this agent is running, so this one is paused and stands by')
    this.#decided.resolve()
  }

  #goOn(): void {
    const { core, intake, rateBudget } = this.#parts
    if (this.#role === 'active') return
    this.#role = 'active'
    if (this.#memory.isBehind) core.restorations.note('copy')
    this.#remember({ isBehind: undefined, restore: core.restorations.latest()?.id })
    intake.open()
    rateBudget.hold(false)
    core.spendingHold.end()
    this.#decided.resolve()
  }

  #remember(change: Partial<Memory>): void {
    this.#memory = { ...this.#memory, ...change }
    this.#cell.set(this.#memory)
  }
}

/** Both copies work this out alike: the one that is at work goes on, or else the one that started first. */
function goesFirst(one: Copy, another: Copy): boolean {
  const order = ROLES.indexOf(one.role) - ROLES.indexOf(another.role) || one.startedMs - another.startedMs
  return order === 0 ? one.run < another.run : order < 0
}
