import { messageOf } from '../../base/values/errors.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Mind } from '../mind/mind.ts'
import { isWatcher } from './routine.ts'
import { RoutineEditor } from './routine-editor.ts'
import { RoutineRunner } from './routine-runner.ts'
import { RoutineTable } from './routine-table.ts'
import { addScheduler } from './scheduler.ts'
import { addScheduleSkills } from './schedules.ts'
import { addWatchSkills, checkWatcher } from './watchers.ts'

/** Adds schedules and watchers, whose actions run as turns of the mind. */
export function addAutomation(core: Core, mind: Mind): void {
  const table = new RoutineTable(core.store)
  const editor = new RoutineEditor(core, mind, table)
  const runner = new RoutineRunner(core, mind, table)
  addScheduleSkills(core, table, editor)
  addWatchSkills(core, table, editor)

  addScheduler(core, table, async (routine) => {
    try {
      await mind.tiers.review()
      if (!table.isCurrent(routine)) return
      if (isWatcher(routine)) await checkWatcher(core, table, runner, routine)
      else runner.act(routine)
    } catch (error) {
      // A run that a pause or a stop cut short stays due.
      const isPutOff = core.config.paused.get() || core.background.signal.aborted
      if (!isPutOff && table.isCurrent(routine)) runner.record(routine, 'failed', messageOf(error))
    }
  })
}
