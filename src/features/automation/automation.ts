import { messageOf } from '../../base/values/errors.ts'
import { onceAfterRestore, whenFoundBehind } from '../../core/channel/restored.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Mind } from '../mind/mind.ts'
import { addEventWatchers } from './event-watchers.ts'
import { isEventWatcher, isWatcher } from './routine.ts'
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
  const runOnEvents = addEventWatchers(core, table, runner)
  addScheduleSkills(core, table, editor, mind.timeZone)
  addWatchSkills(core, table, editor)

  // A copy that has stood by takes over with runs that the other copy may have made.
  whenFoundBehind(core, 'routines', () => table.doubtRunsDueBy(Math.floor(core.clock.now())))
  onceAfterRestore(core.store, 'routines', () => {
    const count = table.doubtRunsDueBy(core.clock.now())
    if (count === 0) return
    const text =
      `The restore brought back ${count} schedules and watchers as they were at the backup. ` +
      'See /schedule.list and /watch.list, and remove any that you have removed since.'
    core.background.onStart(() => core.notices.emit({ kind: 'restore', text }))
  })

  addScheduler(core, table, async (routine, dueMs) => {
    try {
      await mind.tiers.review()
      if (!table.isCurrent(routine)) return
      if (isWatcher(routine)) await checkWatcher(core, table, runner, routine, dueMs)
      else if (isEventWatcher(routine)) runOnEvents(routine, dueMs)
      else runner.act(routine, dueMs)
    } catch (error) {
      // A run that a pause or a stop cut short stays due.
      const isPutOff = core.config.paused.get() || core.background.signal.aborted
      if (!isPutOff && table.isCurrent(routine)) runner.record(routine, 'failed', messageOf(error))
    }
  })
}
