import type { Cancel } from '../../base/async/clock.ts'
import type { Caller } from '../../base/values/caller.ts'
import { AgentError } from '../../base/values/errors.ts'
import { resultOf } from '../../base/values/reply.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Skills } from './skills.generated.ts'
import type { AgentEvents } from './types.ts'

export const LIBRARY_CALLER: Caller = { kind: 'operator', door: 'library' }

/** Each source tells of an event with a function that reads it, once the event is on the disk. */
type Sources = {
  [Name in keyof AgentEvents]: (
    core: Core,
    tell: (read: () => AgentEvents[Name] | Promise<AgentEvents[Name] | undefined>) => void,
  ) => Cancel
}

const SOURCES: Sources = {
  income: (core, tell) =>
    core.notices.on(({ kind, data }) => {
      if (kind === 'income') tell(() => data as AgentEvents['income'])
    }),
  held: (core, tell) => core.approvals.held.on((approval) => tell(() => structuredClone(approval))),
  message: (core, tell) =>
    core.events.on(({ name, data }) => {
      if (name === 'message_received') tell(() => messageAt(core, Number(data.position)))
    }),
  task: (core, tell) =>
    core.events.on(({ name, data }) => {
      if (name === 'task_update') tell(() => data as AgentEvents['task'])
    }),
}

/** The listener runs outside the agent's own commit, so nothing that it does or throws can undo the event. */
export function listen<Name extends keyof AgentEvents>(
  core: Core,
  name: Name,
  listener: (event: AgentEvents[Name]) => unknown,
): Cancel {
  if (!Object.hasOwn(SOURCES, name)) {
    throw new AgentError('invalid_argument', `There is no event "${name}". Events: ${Object.keys(SOURCES).join(', ')}.`)
  }
  let isListening = true
  const stop = SOURCES[name](core, (read) => {
    void core.background.run(`${name} listener`, async () => {
      await core.store.durable()
      const event = await read()
      if (isListening && event !== undefined) await listener(event)
    })
  })
  return () => {
    isListening = false
    stop()
  }
}

/** Nothing, if a flood of strangers' messages has pushed this one out of the inbox already. */
async function messageAt(core: Core, position: number): Promise<AgentEvents['message'] | undefined> {
  const reply = await core.gate.invoke(LIBRARY_CALLER, 'messaging.inbox', { after: position - 1, before: position + 1 })
  return (resultOf(reply) as Skills['messaging.inbox']['result']).messages[0]
}
