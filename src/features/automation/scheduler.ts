import { MINUTE_MS } from '../../base/async/clock.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Routine } from './routine.ts'
import type { RoutineTable } from './routine-table.ts'

/**
 * Calls `run` for each routine when it is due and the agent is not paused. One timer serves them all.
 * A routine stays due until `run` saves it with another time.
 */
export function addScheduler(
  core: Core,
  table: RoutineTable,
  run: (routine: Routine, dueMs: number) => Promise<void>,
): void {
  const { clock, config, background } = core
  const running = new Set<string>()
  const timer = background.timer('routines', startFirstDue)

  function setTimer(): void {
    const first = config.paused.get() ? undefined : table.firstDue(running)
    // The wall clock can jump while the timer runs, as when the machine sleeps, so it is read again every minute.
    if (first) timer.set(Math.min(first.next_at - clock.now(), MINUTE_MS))
    else timer.clear()
  }

  function startFirstDue(): void {
    const first = table.firstDue(running)
    const routine = first && first.next_at <= clock.now() ? table.find(first.id) : undefined
    if (first && routine) {
      running.add(routine.id)
      void background.run(routine.id, () =>
        run(routine, first.next_at).finally(() => {
          running.delete(routine.id)
          setTimer()
        }),
      )
    }
    setTimer()
  }

  table.saved.on(setTimer)
  background.onStart(() => {
    config.paused.changed.on(setTimer)
    setTimer()
  })
}
