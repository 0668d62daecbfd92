import { DAY_MS } from '../../src/base/async/clock.ts'
import type { Machine } from './machine.ts'
import type { World } from './world.ts'

/** How many tasks wait for their buyer to pay. */
export async function openQuotes(seller: Machine): Promise<number> {
  const { tasks } = await seller.ask('agent.tasks', { role: 'served' })
  return tasks.filter(({ state, payment }) => state === 'input-required' && payment?.state === 'unpaid').length
}

/**
 * A quote holds for a day, also when its buyer has been restored and has forgotten it. A day of running agents would
 * cost more than many seeds do, so they spend it switched off. Nothing else may be open.
 */
export async function sitOutQuotes({ machines, timeline }: World) {
  for (const machine of machines) machine.shutDown()
  timeline.note('all are switched off for a day')
  await timeline.sleep(DAY_MS)
  await Promise.all(machines.map((machine) => machine.restart()))
}
