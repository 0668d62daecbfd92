import { bulkPlanOf } from './bulk.ts'
import { ESCROW_MISHAPS } from './escrow.ts'
import { MISHAPS } from './mishaps.ts'
import { Random } from './random.ts'
import { STORIES } from './stories.ts'

const MENUS = {
  payments: ['send', 'send', 'send', 'send', 'send', 'call', 'schedule', 'limit'],
  unattended: ['schedule', 'schedule', 'remind', 'call', 'call', 'send'],
  tasks: ['hire', 'hire', 'send'],
  data: ['write', 'write', 'write', 'store'],
  everything: ['send', 'send', 'hire', 'hire', 'write', 'write', 'store', 'limit', 'call', 'schedule'],
}

export type Plan = ReturnType<typeof planOf>

/** The outline of a run. It depends on the seed alone, so it stays the same when the product changes. */
export function planOf(seed: number) {
  const { pick, chance } = new Random(`${seed}/plan`)
  const homes = { release: pick(['0.4', '0.5', '0.5']), acquainted: chance(0.85) }
  const other = new Random(`${seed}/escrow`)
  if (homes.release === '0.5' && other.chance(0.15)) return { homes, escrow: other.pick(ESCROW_MISHAPS) }
  const bulk = new Random(`${seed}/bulk`)
  if (bulk.chance(0.14)) return { homes, ...bulkPlanOf(bulk, homes.release) }
  const [isRationed, endsInPowerCut] = [chance(0.1), chance(0.1)]
  const [anyTheme, anyMishap] = [pick(Object.keys(MENUS)), pick(MISHAPS)]
  const mishap = chance(0.5) ? anyMishap : undefined
  const theme = mishap === 'lies' ? 'tasks' : anyTheme
  if (!mishap && chance(0.2)) return { homes, endsInPowerCut, story: pick(Object.keys(STORIES)) }
  return { homes, isRationed, endsInPowerCut, mishap, theme, menu: MENUS[theme] }
}

/** On LEZ v0.4 there is no escrow, and no proof or note for a story to be about. */
export function actorPlanOf(seed: number) {
  const random = new Random(`${seed}/actors`)
  const { pick, chance } = random
  const outline = { homes: { release: '0.6', acquainted: true }, rail: 'lez-v0.4' }
  if (chance(0.2)) return { ...outline, ...bulkPlanOf(random, '0.6'), merges: false }
  const mishap = chance(0.6) ? pick(MISHAPS) : undefined
  const theme = mishap === 'lies' ? 'tasks' : pick(['payments', 'unattended', 'tasks', 'tasks'])
  return { ...outline, endsInPowerCut: chance(0.1), mishap, theme, menu: MENUS[theme] }
}

/** Whether each of the named fields has one of the given values. */
export function meets(plan: Plan, needs: Record<string, string[]>): boolean {
  return Object.entries(needs).every(([field, values]) => values.includes(plan[field]))
}
