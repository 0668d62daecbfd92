import { randomBytes } from 'node:crypto'
import * as z from 'zod'
import { type Cancel, HOUR_MS, isoTime, MINUTE_MS, SECOND_MS } from '../../base/async/clock.ts'
import type { Caller } from '../../base/values/caller.ts'
import { AgentError, messageOf } from '../../base/values/errors.ts'
import type { Json, JsonObject } from '../../base/values/json.ts'
import { flagSchema, jsonSchema, jsonText } from '../../base/values/schemas.ts'
import { grantOf, speaksForOwner } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'
import { NOTHING_TO_REPORT } from '../mind/constitution.ts'
import { grantSchema, narrow } from '../mind/grants.ts'
import type { Model } from '../mind/model.ts'
import type { Tiers } from '../mind/tiers.ts'
import { assertMayRun } from '../mind/tools.ts'
import { isTainted, shorten, textOf } from '../mind/turn.ts'
import type { Ended, Turns } from '../mind/turns.ts'

export type Kind = 'schedule' | 'watch'
type Action = { skill: string; params: Json } | { prompt: string }

/** A schedule or a watcher. */
export interface Routine<Trigger extends JsonObject = JsonObject> {
  /** `schedule:NAME` or `watch:NAME`, which is also the origin of its turns. */
  id: string
  /** The key of the call that made it. */
  madeBy: string
  trigger: Trigger
  /** A watcher with no action only tells the owner. */
  action?: Action
  grant: string[]
  boundLikeModel: boolean
  /** It was not made on the owner's word alone. */
  tainted: boolean
  essential: boolean
  notify: boolean
  runs: number
  /** Failures since the last success. */
  failures: number
  last?: { at: string; outcome: 'completed' | 'failed' | 'stopped' | 'skipped'; detail: string; turn_id?: string }
  turnId?: string
  /** What the model is to report on in the open turn. The owner gets it as it is if the model fails. */
  occasion?: string
  /** What a watcher saw last. */
  seen?: { hash: string; text: string }
}

/** What a routine's turn is told about why it runs. */
export type Occasion = { text: string; isOutside: boolean }

/** How one kind of routine decides when to act. */
export interface Driver<Trigger extends JsonObject> {
  nextTime(trigger: Trigger, afterMs: number): number | undefined
  /** Called when the routine is due. It ends by calling `act` or `settle`, or by throwing. */
  visit(routine: Routine<Trigger>): Promise<void>
}

export const MAX_ROUTINES = 100
const LONGEST_BACK_OFF_MS = 6 * HOUR_MS

const MIGRATIONS = [
  // `next_at` is null while a routine's turn is open, which is what keeps its runs from overlapping.
  `CREATE TABLE routines (id TEXT PRIMARY KEY, tainted INTEGER NOT NULL, next_at INTEGER, routine TEXT NOT NULL) STRICT;
   CREATE INDEX routines_by_time ON routines (next_at)`,
]

type Row = { next_at: number | null; routine: string }

export const nameSchema = z
  .string()
  .trim()
  .toLowerCase()
  .regex(/^[a-z0-9][a-z0-9_-]{0,39}$/, 'Use up to 40 letters, digits, dashes and underscores.')
  .describe('A short name, such as daily-report.')

/** The parameters that say what a routine does. */
export const actionFields = {
  prompt: z.string().trim().min(1).max(4000).optional().describe('What the model is asked to do.'),
  skill: z.string().trim().toLowerCase().optional().describe('A skill to run, with no model, in place of a prompt.'),
  params: jsonText(jsonSchema).optional().describe("That skill's parameters."),
  skills: grantSchema.optional().describe('The only skills that the prompt may use.'),
  essential: flagSchema.default(false).describe('Keep running when money or tokens are short.'),
}
type ActionParams = z.output<z.ZodObject<typeof actionFields>> & { name: string; notify?: boolean }

/** Keeps schedules and watchers, and starts their turns. One timer serves them all. */
export class Routines {
  readonly #core: Core
  readonly #parts: { model: Model; turns: Turns; tiers: Tiers }
  readonly #drivers = new Map<string, Driver<JsonObject>>()
  readonly #visiting = new Set<string>()
  #cancelTimer: Cancel | undefined

  constructor(core: Core, parts: { model: Model; turns: Turns; tiers: Tiers }) {
    this.#core = core
    this.#parts = parts
    core.store.migrate('routines', MIGRATIONS)
    parts.turns.ended.on((turn) => this.#afterTurn(turn))
    core.background.onStart(() => {
      core.config.paused.changed.on(() => this.#arm())
      this.#arm()
    })
  }

  /** Adds a kind, with its `list` and `remove` skills. */
  define<Trigger extends JsonObject>(kind: Kind, noun: string, driver: Driver<Trigger>): void {
    const { skills, store } = this.#core
    this.#drivers.set(kind, driver as Driver<JsonObject>)
    skills.add({
      name: `${kind}.list`,
      description: `Lists the ${noun}s, with the outcome of each one's last run.`,
      effect: 'read',
      input: z.strictObject({}),
      run: () => ({
        [`${noun}s`]: store.all<Row>('SELECT * FROM routines WHERE id GLOB ? ORDER BY id', `${kind}:*`).map(describe),
      }),
    })
    skills.add({
      name: `${kind}.remove`,
      description: `Removes a ${noun}, and stops its open turn.`,
      effect: 'settings',
      trustedResult: true,
      input: z.strictObject({ name: nameSchema }),
      run: ({ name }) => {
        const routine = this.#find(`${kind}:${name}`)
        if (!routine) throw new AgentError('not_found', `No ${noun} is named ${name}. See ${kind}.list.`)
        store.run('DELETE FROM routines WHERE id = ?', routine.id)
        if (routine.turnId) this.#parts.turns.stop(routine.turnId)
        return { status: 'removed' }
      },
    })
  }

  /** A routine that can do no more than `caller` can. Throws if its action could never run. */
  draft<Trigger extends JsonObject>(
    kind: Kind,
    given: ActionParams,
    trigger: Trigger,
    caller: Caller,
    key: string,
  ): Routine<Trigger> {
    const { name, prompt, skill, params, skills, essential, notify = false } = given
    if (skill === undefined ? params !== undefined : prompt !== undefined || skills !== undefined) {
      throw new AgentError('invalid_argument', 'Give either prompt (and skills), or skill (and params).')
    }
    const routine: Routine<Trigger> = {
      ...{ id: `${kind}:${name}`, madeBy: key, trigger, notify, runs: 0, failures: 0 },
      action: skill === undefined ? (prompt === undefined ? undefined : { prompt }) : { skill, params: params ?? {} },
      grant: narrow(grantOf(caller) ?? ['*'], skills ?? ['*']),
      boundLikeModel: grantOf(caller) !== undefined || prompt !== undefined,
      tainted: !speaksForOwner(caller),
      essential: essential && speaksForOwner(caller),
    }
    if (prompt !== undefined) this.#parts.model.assertChosen()
    if (skill !== undefined) assertMayRun(this.#core, delegateFor(routine.id, routine.grant), skill, params ?? {})
    return routine
  }

  add(routine: Routine, firstAtMs: number): JsonObject {
    const { store } = this.#core
    const existing = this.#find(routine.id)
    if (existing && existing.madeBy !== routine.madeBy) {
      throw new AgentError('conflict', `${routine.id} exists already. Remove it first, or choose another name.`)
    }
    if (!existing) {
      // Counted apart, so that others cannot use up the owner's room.
      const sql = 'SELECT count(*) AS n FROM routines WHERE tainted = ?'
      if ((store.get<{ n: number }>(sql, Number(routine.tainted))?.n ?? 0) >= MAX_ROUTINES) {
        throw new AgentError('limit_exceeded', `${MAX_ROUTINES} schedules and watchers is the limit. Remove one.`)
      }
      this.#save(routine, firstAtMs)
    }
    return { status: 'added', name: nameOf(routine), next_at: isoTime(firstAtMs), outside_text: routine.tainted }
  }

  /** Whether the routine has not been removed or replaced. Ask after every wait. */
  isCurrent(routine: Routine): boolean {
    return this.#find(routine.id)?.madeBy === routine.madeBy
  }

  /** Starts the routine's turn, unless the tier sheds it. Returns whether the model now has the matter in hand. */
  act(routine: Routine, occasion?: Occasion): boolean {
    const { tiers, turns } = this.#parts
    const { id, action, grant, boundLikeModel, essential } = routine
    if (!action) {
      this.settle(routine)
      return false
    }
    const spends = 'skill' in action && this.#core.skills.find(action.skill)?.effect === 'spend'
    if (tiers.sheds('prompt' in action ? 'thinks' : spends ? 'spends' : 'free', essential)) {
      this.#core.counters.add('routines_shed')
      if (routine.last?.outcome !== 'skipped') this.tell(routine, `It is skipped while the tier is ${tiers.current}.`)
      this.#record(routine, 'skipped', `The tier is ${tiers.current}.`)
      return false
    }
    const turn = turns.start({
      ...{ id: `turn-${randomBytes(6).toString('hex')}`, origin: id, grant, boundLikeModel, essential },
      ...('prompt' in action
        ? { prompt: [action.prompt, occasion?.text].filter(Boolean).join('\n\n') }
        : { prompt: `Run ${action.skill}.`, fixed: action }),
      // A fixed call takes nothing from what was seen.
      startsTainted: routine.tainted || ('prompt' in action && occasion?.isOutside === true),
    })
    const told = 'prompt' in action ? occasion?.text : undefined
    this.#save({ ...routine, turnId: turn.id, occasion: told, runs: routine.runs + 1 }, null)
    return told !== undefined
  }

  /** Ends a visit that went well and needs no turn. */
  settle(routine: Routine): void {
    const visitHadFailed = routine.failures > 0 && routine.last?.turn_id === undefined
    if (visitHadFailed) this.#record(routine, 'completed', 'It works again.')
    else this.#plan({ ...routine, failures: 0 })
  }

  tell({ id, turnId }: Routine, text: string, data: JsonObject = {}): void {
    const [kind = '', name] = id.split(':')
    this.#core.notices.emit({ kind, text: `${name}: ${shorten(text, 4000)}`, data: { name, turn_id: turnId, ...data } })
  }

  #afterTurn(turn: Ended): void {
    const routine = this.#find(turn.origin)
    if (routine?.turnId !== turn.id) return
    const text = textOf(turn.outcome)
    const isNews = turn.fixed ? routine.notify : text.replace(/\W+$/, '') !== NOTHING_TO_REPORT
    if (turn.outcome.state === 'completed' && isNews) this.tell(routine, text, { outside_text: isTainted(turn) })
    if (turn.outcome.state === 'failed' && routine.occasion)
      this.tell(routine, routine.occasion, { outside_text: isTainted(turn) })
    this.#record(routine, turn.outcome.state, text)
  }

  /** The owner hears of the first failure and of the recovery, not of each try between. */
  #record(routine: Routine, outcome: NonNullable<Routine['last']>['outcome'], detail: string): void {
    if (outcome === 'failed' && routine.failures === 0) this.tell(routine, `It failed. ${detail}`)
    if (outcome === 'completed' && routine.failures > 0) this.tell(routine, 'It works again.')
    const failures = outcome === 'completed' ? 0 : routine.failures + Number(outcome === 'failed')
    const last = { at: isoTime(this.#core.clock.now()), outcome, detail: shorten(detail, 500), turn_id: routine.turnId }
    this.#plan({ ...routine, failures, last, turnId: undefined, occasion: undefined })
  }

  #plan(routine: Routine): void {
    const { clock, store } = this.#core
    const backOffMs = routine.failures === 0 ? 0 : Math.min(2 ** routine.failures * 5 * SECOND_MS, LONGEST_BACK_OFF_MS)
    const nextAt = this.#driverOf(routine)?.nextTime(routine.trigger, clock.now() + backOffMs)
    if (nextAt === undefined) store.run('DELETE FROM routines WHERE id = ?', routine.id)
    else this.#save(routine, nextAt)
  }

  #arm(): void {
    const { store, clock, config, background } = this.#core
    this.#cancelTimer?.()
    if (config.paused.get()) return
    const sql = 'SELECT id, next_at FROM routines WHERE next_at IS NOT NULL ORDER BY next_at LIMIT ?'
    const first = store
      .all<{ id: string; next_at: number }>(sql, this.#visiting.size + 1)
      .find(({ id }) => !this.#visiting.has(id))
    if (!first) return
    // The wall clock can jump while the timer runs, as when the machine sleeps.
    this.#cancelTimer = background.after('routines', Math.min(first.next_at - clock.now(), MINUTE_MS), () => {
      const routine = first.next_at <= clock.now() ? this.#find(first.id) : undefined
      if (routine) void background.run(routine.id, () => this.#visit(routine))
      this.#arm()
    })
  }

  async #visit(routine: Routine): Promise<void> {
    const { config, background } = this.#core
    this.#visiting.add(routine.id)
    try {
      await this.#parts.tiers.review()
      if (this.isCurrent(routine)) await this.#driverOf(routine)?.visit(routine)
    } catch (error) {
      // A run that a pause or a stop cut short stays due.
      const isPutOff = config.paused.get() || background.signal.aborted
      if (!isPutOff && this.isCurrent(routine)) this.#record(routine, 'failed', messageOf(error))
    } finally {
      this.#visiting.delete(routine.id)
      this.#arm()
    }
  }

  #driverOf({ id }: Routine): Driver<JsonObject> | undefined {
    return this.#drivers.get(id.slice(0, id.indexOf(':')))
  }

  #find(id: string): Routine | undefined {
    const row = this.#core.store.get<Row>('SELECT routine FROM routines WHERE id = ?', id)
    return row && (JSON.parse(row.routine) as Routine)
  }

  #save(routine: Routine, nextAt: number | null): void {
    const sql = 'INSERT OR REPLACE INTO routines VALUES (?, ?, ?, ?)'
    this.#core.store.run(sql, routine.id, Number(routine.tainted), nextAt, JSON.stringify(routine))
    this.#arm()
  }
}

export function delegateFor(name: string, grant: string[]): Caller {
  return { kind: 'delegate', role: 'schedule', name, grant, tainted: true }
}

function nameOf({ id }: Routine): string {
  return id.slice(id.indexOf(':') + 1)
}

function describe(row: Row): JsonObject {
  const routine = JSON.parse(row.routine) as Routine
  const { trigger, action, essential, tainted, runs, failures, last, turnId } = routine
  return {
    ...{ name: nameOf(routine), ...trigger, ...action, essential, outside_text: tainted, runs, failures, last },
    next_at: row.next_at === null ? null : isoTime(row.next_at),
    turn_id: turnId,
  }
}
