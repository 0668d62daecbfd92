import { readPeriod, type Span } from '../../base/values/dates.ts'
import type { Core } from './core.ts'

/** The owner's time zone. An agent without the model's settings has none, and goes by UTC. */
export function timeZoneOf({ settings }: Core): string {
  const setting = settings.all().find(({ definition }) => definition.key === 'time_zone')
  return String(setting?.get() ?? 'UTC')
}

/** The period that a skill's `periodFields` name, by the owner's calendar. */
export function periodOf(core: Core, given: { since?: string; until?: string }): Promise<Span> {
  return readPeriod(given, { nowMs: Math.floor(core.clock.now()), timeZone: timeZoneOf(core) })
}
