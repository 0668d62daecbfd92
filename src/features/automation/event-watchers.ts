// Watchers that wait for an event and look at nothing in between, so they cost nothing while nothing happens.

import * as z from 'zod'
import { DAY_MS } from '../../base/async/clock.ts'
import { resultOf } from '../../base/values/reply.ts'
import { withUnits } from '../../base/values/with-units.ts'
import { afterEachRestore } from '../../core/channel/restored.ts'
import type { Core } from '../../core/gate/core.ts'
import { isTerminal, STATES } from '../tasks/protocol/wire.ts'
import { delegateFor, type EventWatcher } from './routine.ts'
import type { RoutineRunner } from './routine-runner.ts'
import type { RoutineTable } from './routine-table.ts'
import type { EventKind } from './trigger.ts'

/** The skill that shows each kind of event. Whoever may not call it may not watch for that event. */
export const EVENT_SKILLS = {
  message: 'messaging.inbox',
  income: 'wallet.history',
  task: 'agent.tasks',
  contract: 'evm.events',
} as const

/** A restored home hears again of messages, income and tasks that the lost home has acted on, while it catches up. */
const CATCHING_UP_MS = DAY_MS

const inboxSchema = z.object({ messages: z.array(z.object({ from: z.string() })) })

/** Queues events for the watchers that want them, and returns what runs one such watcher when it is due. */
export function addEventWatchers(core: Core, table: RoutineTable, runner: RoutineRunner) {
  const { store, clock, gate, background } = core
  const catchesUpUntil = store.cell('routines.catches_up_until', z.number())
  afterEachRestore(core, 'event watchers', () => catchesUpUntil.set(clock.now() + CATCHING_UP_MS))

  /** `text` holds only ids, addresses and amounts. So the turn starts untainted, and can plan before it reads. */
  function happened(kind: EventKind, from: string | undefined, text: string): void {
    for (const watcher of table.watchersOf(kind)) {
      if (watcher.trigger.from === undefined || watcher.trigger.from === from) table.queue(watcher, text, clock.now())
    }
  }

  async function messageArrived(position: number): Promise<void> {
    const page = { after: position - 1, limit: 1 }
    const reader = delegateFor('watchers', [EVENT_SKILLS.message])
    const [message] = inboxSchema.parse(resultOf(await gate.invoke(reader, EVENT_SKILLS.message, page))).messages
    if (!message) return
    happened(
      'message',
      message.from,
      `${message.from} sent a message: messaging.inbox ${JSON.stringify(page)} shows it.`,
    )
  }

  core.events.on(({ name, data }) => {
    if (name === 'message_received' && table.watchersOf('message').length > 0) {
      void background.run('message watchers', () => messageArrived(Number(data.position)))
    }
    if (name === 'contract_event') {
      const page = JSON.stringify({ after: Number(data.position) - 1, limit: 1 })
      happened('contract', String(data.watcher), `A watched contract has logged an event: evm.events ${page} shows it.`)
    }
    const state = name === 'task_update' ? STATES.find((known) => known === data.state) : undefined
    if (state && isTerminal(state)) {
      happened('task', undefined, `The task ${data.task_id} ended as ${state}: agent.task_status shows it.`)
    }
  })
  core.notices.on(({ kind, data }) => {
    const from = typeof data?.from === 'string' ? data.from : undefined
    if (kind !== 'income') return
    happened('income', from, `${withUnits(data ?? {}).amount} came in${from ? ` from ${from}` : ''}.`)
  })

  return (watcher: EventWatcher, dueMs: number): void =>
    // If the turn cannot start, as in a pause, the events stay in the queue.
    store.atomically(() => {
      const text = table.takeEvents(watcher.id).join('\n')
      if (text === '') return runner.endWithoutTurn(watcher)
      const mayHaveRun = watcher.mayHaveRun || clock.now() < (catchesUpUntil.get() ?? 0)
      const modelWillReport = runner.act({ ...watcher, mayHaveRun }, dueMs, { text, isOutside: false })
      if (!modelWillReport) runner.tell(watcher, text, { outside_text: false })
    })
}
