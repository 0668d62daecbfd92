import { type Backoff, backoffMs } from '../../base/async/backoff.ts'
import { HOUR_MS, isoTime, SECOND_MS } from '../../base/async/clock.ts'
import type { JsonObject } from '../../base/values/json.ts'
import type { Core } from '../../core/gate/core.ts'
import { maySpend } from '../../core/gate/skill.ts'
import { NOTHING_TO_REPORT } from '../mind/constitution.ts'
import type { Mind } from '../mind/mind.ts'
import { callsOf, type EndedTurn, isTainted, shorten, textOf, turnIdFor } from '../mind/turn.ts'
import { isEventWatcher, type Routine, type RunOutcome } from './routine.ts'
import type { RoutineTable } from './routine-table.ts'
import { nextTime } from './trigger.ts'

/** What a routine's turn is told about why it runs. */
type Occasion = { text: string; isOutside: boolean }

const AFTER_FAILURE: Backoff = { firstMs: 10 * SECOND_MS, longestMs: 6 * HOUR_MS }
/** With that back-off, the tries span about a day. */
const REMINDER_TRIES = 15

/** Runs a routine's action as a turn, reports to the owner how it went, and sets the time of the next run. */
export class RoutineRunner {
  readonly #core: Core
  readonly #mind: Mind
  readonly #table: RoutineTable

  constructor(core: Core, mind: Mind, table: RoutineTable) {
    this.#core = core
    this.#mind = mind
    this.#table = table
    mind.turns.ended.on((turn) => this.#afterTurn(turn))
  }

  /** Starts the routine's turn, unless the tier skips it. Returns whether the model will report on the occasion. */
  act(routine: Routine, dueMs: number, occasion?: Occasion): boolean {
    const { tiers, turns } = this.#mind
    const { id, action, grant, boundLikeModel, essential } = routine
    // Its calls' keys derive from this, so one run has the same keys in every copy of the home.
    const turnId = turnIdFor(JSON.stringify([id, routine.madeBy, dueMs]))
    // A time comes round twice if the clock is set back.
    if (!action || turns.find(turnId)) {
      this.endWithoutTurn(routine)
      return false
    }
    const thinks = 'prompt' in action
    const spends = !thinks && maySpend(this.#core.skills.find(action.skill), action.params)
    if (tiers.skips(thinks ? 'thinks' : spends ? 'spends' : 'free', essential)) {
      this.#core.counters.add('routines_shed')
      const lostText = thinks && 'at' in routine.trigger ? ` It was: ${action.prompt}` : ''
      if (routine.last?.outcome !== 'skipped') {
        this.tell(routine, `It is skipped while the tier is ${tiers.current}.${lostText}`)
      }
      this.record(routine, 'skipped', `The tier is ${tiers.current}.`)
      return false
    }
    // A fixed call takes nothing from what a watcher saw.
    const told = thinks ? occasion : undefined
    const sources = [
      ...(routine.tainted ? [`the words of ${id}, which the owner did not set up`] : []),
      ...(told?.isOutside ? [`what ${id} saw on the chain`] : []),
    ]
    const turn = turns.start({
      id: turnId,
      origin: id,
      prompt: thinks ? [action.prompt, told?.text].filter(Boolean).join('\n\n') : `Run ${action.skill}.`,
      fixed: thinks ? undefined : action,
      grant,
      boundLikeModel,
      essential,
      startsTainted: sources.length > 0,
      sources: sources.length > 0 ? sources : undefined,
      mayHaveRun: routine.mayHaveRun && !canLearnWhetherRun(routine),
    })
    const runs = routine.runs + 1
    this.#table.save({ ...routine, turnId: turn.id, occasion: told?.text, runs, mayHaveRun: undefined }, null)
    return told !== undefined
  }

  /** Ends a run that went well and needs no turn, as when a watcher sees no change. */
  endWithoutTurn(ran: Routine): void {
    const routine = { ...ran, mayHaveRun: undefined }
    const hadFailedBeforeTurn = routine.failures > 0 && routine.last?.turn_id === undefined
    if (hadFailedBeforeTurn) this.record(routine, 'completed', 'It works again.')
    else this.#planNextRun({ ...routine, failures: 0 })
  }

  /** Ends a run. The owner hears of the first failure and of the recovery, not of each try between. */
  record(routine: Routine, outcome: RunOutcome, detail: string, mustRetry = false): void {
    if (outcome === 'failed' && routine.failures === 0) this.tell(routine, `It failed. ${detail}`)
    if (outcome === 'completed' && routine.failures > 0) this.tell(routine, 'It works again.')
    const failures = outcome === 'completed' ? 0 : routine.failures + Number(outcome === 'failed')
    const turn = this.#mind.turns.find(routine.turnId ?? '')
    // Another try at the same run is in the same doubt.
    const mayHaveRun = (mustRetry ? turn?.mayHaveRun : routine.mayHaveRun) || undefined
    const last = {
      at: isoTime(this.#core.clock.now()),
      outcome,
      detail: shorten(detail, 500),
      outside_text: turn ? isTainted(turn) : outcome === 'failed',
      turn_id: routine.turnId,
    }
    this.#planNextRun({ ...routine, failures, last, turnId: undefined, occasion: undefined, mayHaveRun }, mustRetry)
  }

  /** Sends the owner a notice in the routine's name. */
  tell({ id, turnId }: Routine, text: string, data: JsonObject = {}): void {
    const [kind = '', name] = id.split(':')
    this.#core.notices.emit({ kind, text: `${name}: ${shorten(text, 4000)}`, data: { name, turn_id: turnId, ...data } })
  }

  #afterTurn(turn: EndedTurn): void {
    const routine = this.#table.find(turn.origin)
    if (routine?.turnId !== turn.id) return
    const text = textOf(turn.outcome)
    const source = { outside_text: isTainted(turn) }
    const isNews = turn.fixed ? routine.notify : text.replace(/\W+$/, '') !== NOTHING_TO_REPORT
    if (turn.outcome.state === 'completed' && isNews) this.tell(routine, text, source)
    if (turn.outcome.state === 'failed' && routine.occasion) this.tell(routine, routine.occasion, source)
    const mustRetry = turn.outcome.state === 'failed' && this.#afterFailedReminder(routine, turn)
    this.record(routine, turn.outcome.state, text, mustRetry)
  }

  /** A prompt that runs only once must not be lost. The owner gets its text, and it is tried again if that is safe. */
  #afterFailedReminder(routine: Routine, turn: EndedTurn): boolean {
    if (turn.fixed || !('at' in routine.trigger)) return false
    const mayHaveActed = callsOf(turn).some(({ skill }) => this.#core.skills.find(skill)?.effect !== 'read')
    const mustRetry = !mayHaveActed && routine.failures + 1 < REMINDER_TRIES
    if (routine.failures === 0 || !mustRetry) {
      const next = mustRetry ? 'will try again' : 'will not try again'
      this.tell(routine, `I could not finish this, and ${next}: ${turn.prompt}`, { outside_text: routine.tainted })
    }
    return mustRetry
  }

  #planNextRun(routine: Routine, mustRetry = false): void {
    const soonestMs = this.#core.clock.now() + backoffMs(AFTER_FAILURE, routine.failures)
    const nextAtMs = mustRetry ? soonestMs : nextTime(routine.trigger, soonestMs)
    if (isEventWatcher(routine) && !this.#table.hasEvents(routine.id)) this.#table.save(routine, null)
    else if (nextAtMs === undefined) this.#table.remove(routine.id)
    else this.#table.save(routine, nextAtMs)
  }
}

/**
 * The wallet finds on the chain a payment that was made under the same key. Only a schedule's fixed payment is sure to
 * have had that key: a watcher may have acted at another time, and a routine from a home of format 1 under a random
 * one. A tainted run asks the owner in any case.
 */
function canLearnWhetherRun({ id, action, tainted, maker }: Routine): boolean {
  const isPayment = action !== undefined && 'skill' in action && action.skill === 'wallet.send'
  return isPayment && id.startsWith('schedule:') && !tainted && maker !== undefined
}
