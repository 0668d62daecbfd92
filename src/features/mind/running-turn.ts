import { abortable } from '../../base/async/clock.ts'
import type { Emitter } from '../../base/async/emitter.ts'
import type { Caller } from '../../base/values/caller.ts'
import type { Json } from '../../base/values/json.ts'
import type { Core } from '../../core/gate/core.ts'
import { narrowGrant } from '../../core/gate/grants.ts'
import type { Setting } from '../../core/gate/settings.ts'
import type { Guides } from './guides.ts'
import type { Model } from './model.ts'
import type { Tiers } from './tiers.ts'
import type { Tools } from './tools.ts'
import { type Briefing, isTainted, type PlannedCall, sourcesOf, type Turn } from './turn.ts'

export interface LoopParts {
  core: Core
  model: Model
  tools: Tools
  tiers: Tiers
  guides: Guides
  modelSkills: Setting<string[]>
  maxRounds: Setting<number>
  brief(turn: Turn, caller: Caller): Promise<Briefing>
}

/** A turn while this process drives it. */
export interface RunningTurn {
  readonly turn: Turn
  readonly signal: AbortSignal
  save(): void
  emit(chunk: Json): void
  /** Marks the turn as waiting for the owner until `wait` ends. */
  park<T>(why: NonNullable<Turn['parked']>, wait: Promise<T>): Promise<T>
}

const SOURCES_NAMED = 3

/** Who the turn is to the gate: as it stands now, or as it stood when it decided on `call`. */
export function callerOf({ modelSkills }: LoopParts, turn: Turn, call?: PlannedCall): Caller {
  const tainted = isTainted(turn) && !call?.precedesOutsideText
  const sources = sourcesOf(turn)
  const more = sources.length > SOURCES_NAMED ? ', and more' : ''
  return {
    kind: 'delegate',
    role: turn.fixed ? 'schedule' : 'model',
    name: turn.origin,
    grant: turn.boundLikeModel ? narrowGrant(turn.grant, modelSkills.get()) : turn.grant,
    tainted,
    taintSource: tainted ? sources.slice(0, SOURCES_NAMED).join(', and ') + more : undefined,
    actsFor: turn.actsFor,
  }
}

export function nextEvent<Event>(
  emitter: Emitter<Event>,
  isWanted: (event: Event) => boolean,
  signal: AbortSignal,
): Promise<Event> {
  const { promise, resolve } = Promise.withResolvers<Event>()
  const stopListening = emitter.on((event) => isWanted(event) && resolve(event))
  return abortable(promise, signal).finally(stopListening)
}
