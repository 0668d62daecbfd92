import { isDeepStrictEqual } from 'node:util'
import { DAY_MS } from '../../base/async/clock.ts'
import { Emitter } from '../../base/async/emitter.ts'
import { jsonColumn } from '../../base/store/rows.ts'
import type { Caller } from '../../base/values/caller.ts'
import { AgentError } from '../../base/values/errors.ts'
import type { Json } from '../../base/values/json.ts'
import { failureOf } from '../../base/values/reply.ts'
import { afterEachRestore } from '../../core/channel/restored.ts'
import { identityOf } from '../../core/gate/authority.ts'
import { maySpend, type Skill } from '../../core/gate/skill.ts'
import { runTurn } from './loop.ts'
import { callerOf, type LoopParts, type RunningTurn } from './running-turn.ts'
import {
  callsOf,
  type EndedTurn,
  hedged,
  isRepeat,
  mayHaveWorked,
  type Outcome,
  type PlannedCall,
  shorten,
  type Turn,
  type TurnRequest,
  turnSchema,
} from './turn.ts'

/** Open turns of one origin. Only chat and guests can have more than one. */
export const MAX_OPEN_TURNS = 32
const KEEP_MS = 30 * DAY_MS
const KEEP_PER_ORIGIN = 200

const MAY_HAVE_RUN =
  'The agent was restored from a backup, and may have done this since that was made. Approve it only if it has not.'

const REPEATED =
  'The model has made, or may have made, exactly this payment once already in this turn. Approve it only if you want another.'

const MIGRATIONS = [
  `CREATE TABLE turns (id TEXT PRIMARY KEY, origin TEXT NOT NULL, ended_at INTEGER, turn TEXT NOT NULL) STRICT;
   CREATE INDEX turns_by_origin ON turns (origin);
   CREATE INDEX turns_by_end ON turns (ended_at)`,
]

const turnColumn = jsonColumn(turnSchema)

type OpenTurn = { turn: Turn; stop: AbortController; waiting: boolean }

/** Starts, stores, resumes and stops turns. */
export class Turns {
  readonly chunks = new Emitter<{ id: string; chunk: Json }>()
  readonly added = new Emitter<{ id: string; message: string }>()
  readonly parked = new Emitter<Turn>()
  /** Listeners write in the same commit as the outcome. */
  readonly ended = new Emitter<EndedTurn>()
  readonly #parts: LoopParts
  readonly #open = new Map<string, OpenTurn>()

  constructor(parts: LoopParts) {
    const { store, background, retention, permissions } = parts.core
    this.#parts = parts
    store.migrate('turns', MIGRATIONS)
    afterEachRestore(parts.core, 'turns', () => {
      store.run(`UPDATE turns SET turn = json_set(turn, '$.mayHaveRun', json('true')) WHERE ended_at IS NULL`)
      for (const turn of this.open()) turn.mayHaveRun = true
    })
    permissions.doubts.push((caller, skill, params) => {
      const behind = this.#behind(caller, skill, params)
      if (behind.some(({ turn }) => turn.mayHaveRun)) return MAY_HAVE_RUN
      // Small models often make a call again once they have its result.
      return maySpend(skill, params) && behind.some(({ turn, call }) => isRepeat(turn, call)) ? REPEATED : undefined
    })
    permissions.standingGrants.push((caller, skill, params) => {
      const behind = this.#behind(caller, skill, params)
      return behind.length > 0 && behind.every(({ call }) => call.isAllowed)
    })
    background.onStart(() => {
      for (const turn of this.#select('WHERE ended_at IS NULL ORDER BY rowid')) this.#drive(turn)
    })
    retention.keep(KEEP_MS, 'DELETE FROM turns WHERE ended_at < ?')
  }

  open(): Turn[] {
    return [...this.#open.values()].map(({ turn }) => turn)
  }

  recent(limit: number): Turn[] {
    return this.#select('ORDER BY rowid DESC LIMIT ?', limit)
  }

  find(id: string): Turn | undefined {
    return this.#open.get(id)?.turn ?? this.#select('WHERE id = ?', id)[0]
  }

  stateOf(turn: Turn): Outcome['state'] | 'waiting' | 'running' {
    return turn.outcome?.state ?? (this.#open.get(turn.id)?.waiting ? 'waiting' : 'running')
  }

  /** The calls of a turn that may have worked and were more than a read. */
  effectsOf(turn: Turn): PlannedCall[] {
    const { skills } = this.#parts.core
    return callsOf(turn).filter((call) => mayHaveWorked(call) && (skills.find(call.skill)?.effect ?? 'read') !== 'read')
  }

  start(request: TurnRequest): Turn {
    const { config, clock, counters } = this.#parts.core
    if (config.paused.get()) throw new AgentError('paused', 'The agent is paused, so it starts no turn. Send /resume.')
    if (this.open().filter(({ origin }) => origin === request.origin).length >= MAX_OPEN_TURNS) {
      throw new AgentError(
        'limit_exceeded',
        `${MAX_OPEN_TURNS} turns are open, which is the limit. See /turns and /stop.`,
      )
    }
    const { fixed } = request
    const rounds = fixed ? [{ text: '', content: [], tokens: 0, calls: [{ id: '', tool: '', ...fixed }] }] : []
    const turn: Turn = { ...request, startedAt: clock.now(), rounds }
    this.#save(turn)
    counters.add('turns_started')
    this.#drive(turn)
    return turn
  }

  /** Ends an open turn at once, and takes back what it asked the owner for. */
  stop(id: string): void {
    const open = this.#open.get(id)
    if (!open) return
    const call = callsOf(open.turn).find(({ reply }) => !reply)
    const { approvals } = this.#parts.core
    open.stop.abort(new AgentError('canceled', 'The turn was stopped.'))
    if (call?.approvalId) approvals.withdraw(call.approvalId)
    const withdrawn = call?.approvalId && approvals.find(call.approvalId)?.state === 'withdrawn'
    const reply = call && !withdrawn ? `Stopped. ${call.skill} may have begun, and may still take effect.` : 'Stopped.'
    this.#end(open.turn, { state: 'stopped', reply })
  }

  /** Gives a turn more of the owner's words. It reads them before its next call or answer. */
  add(turn: Turn, message: string): void {
    turn.unread = [...(turn.unread ?? []), message]
    this.#save(turn)
    this.added.emit({ id: turn.id, message })
  }

  /** Withdraws the request that a call waits on, so that the call is made again under a new standing grant. */
  callAgain(turn: Turn, call: PlannedCall, approvalId: string): void {
    call.wasGranted = true
    this.#save(turn)
    this.#parts.core.approvals.withdraw(approvalId)
  }

  /**
   * The open turns that may be behind a call that has reached the gate, because it is the very next that they make.
   * This goes by what is stored, so it gives the same answer when the gate takes the call up again after a crash.
   */
  #behind(caller: Caller, skill: Skill, params: Json): { turn: Turn; call: PlannedCall }[] {
    return this.open().flatMap((turn) => {
      const call = callsOf(turn).find(({ reply }) => !reply)
      if (call?.skill !== skill.name || (call.approvalId !== undefined && !call.wasGranted)) return []
      const isSameCaller = identityOf(callerOf(this.#parts, turn)) === identityOf(caller)
      // A schedule's fixed call is its only one, and may spell its parameters in another way.
      const isSameCall = turn.fixed !== undefined || isDeepStrictEqual(call.params, params)
      return isSameCaller && isSameCall ? [{ turn, call }] : []
    })
  }

  #drive(turn: Turn): void {
    const { background } = this.#parts.core
    const open: OpenTurn = { turn, stop: new AbortController(), waiting: false }
    const signal = AbortSignal.any([open.stop.signal, background.signal])
    const run: RunningTurn = {
      turn,
      signal,
      save: () => this.#save(turn),
      emit: (chunk) => this.chunks.emit({ id: turn.id, chunk }),
      park: (why, wait) => {
        turn.parked = why
        open.waiting = true
        this.#save(turn)
        this.parked.emit(turn)
        return wait.finally(() => {
          open.waiting = false
        })
      },
    }
    this.#open.set(turn.id, open)
    void background.run('turn', async () => {
      const outcome = await runTurn(this.#parts, run).then(
        (reply): Outcome => ({ state: 'completed', reply }),
        (error): Outcome => ({ state: 'failed', failure: failureOf(error) }),
      )
      // A turn that the agent's own stop cut short stays open, and goes on at the next start.
      if (!signal.aborted) this.#end(turn, outcome)
    })
  }

  #end(turn: Turn, bare: Outcome): void {
    const { store, counters } = this.#parts.core
    const outcome = withWorkDone(bare, this.effectsOf(turn))
    const ended = Object.assign(turn, { outcome, history: undefined, summary: undefined, briefing: undefined })
    this.#open.delete(turn.id)
    this.#save(ended)
    store.run(
      `DELETE FROM turns WHERE ended_at IS NOT NULL
       AND rowid IN (SELECT rowid FROM turns WHERE origin = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?)`,
      turn.origin,
      KEEP_PER_ORIGIN,
    )
    counters.add(`turns_${outcome.state}`)
    this.ended.emit(ended)
  }

  #save(turn: Turn): void {
    const { store, clock } = this.#parts.core
    store.run(
      `INSERT INTO turns (id, origin, ended_at, turn) VALUES (?, ?, ?, ?)
       ON CONFLICT DO UPDATE SET ended_at = excluded.ended_at, turn = excluded.turn`,
      turn.id,
      turn.origin,
      turn.outcome ? clock.now() : null,
      JSON.stringify(turn),
    )
  }

  #select(clauses: string, ...values: (string | number)[]): Turn[] {
    return this.#parts.core.store.values(turnColumn, `SELECT turn FROM turns ${clauses}`, ...values)
  }
}

/** A turn that ends early must say what it did, or the owner may ask for it a second time. */
function withWorkDone(outcome: Outcome, effects: PlannedCall[]): Outcome {
  if (outcome.state === 'completed' || effects.length === 0) return outcome
  const calls = effects.map((call) => hedged(call, `${call.skill} ${shorten(JSON.stringify(call.params), 200)}`))
  const done = ` Done before that: ${calls.join('; ')}.`
  if (outcome.state !== 'failed') return { ...outcome, reply: outcome.reply + done }
  return { ...outcome, failure: { ...outcome.failure, error: outcome.failure.error + done } }
}
