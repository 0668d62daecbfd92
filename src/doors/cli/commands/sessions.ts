import type { Command } from 'commander'
import type { JsonObject } from '../../../base/values/json.ts'
import { withUnits } from '../../../base/values/with-units.ts'
import { formatTable } from '../format.ts'
import { Invocation } from '../invocation.ts'
import { namesAt } from './contacts.ts'
import { type Options, paramsOf } from './options.ts'

type Sessions = { sessions: JsonObject[]; tasks?: JsonObject[] }

/** Adds `sessions` to the command `task`. */
export function registerSessions(task: Command): void {
  task
    .command('sessions')
    .description('list the sessions that --context-id made, or show the tasks of one')
    .argument('[context_id]')
    .option('--role <role>', 'hired (the default) or served')
    .option('--agent-address <address>', 'only with this contact or address')
    .option('--limit <n>', 'how many of the latest to show')
    .action(async (id: string | undefined, options: Options, command: Command) => {
      const invocation = new Invocation(command)
      const found = await invocation.result<Sessions>('agent.sessions', { context_id: id, ...paramsOf(options) })
      invocation.output.result(found, (await namesAt(invocation)).inText(describeSessions(found)))
    })
}

function describeSessions({ sessions, tasks }: Sessions): string {
  if (sessions.length === 0) return 'No sessions. Tasks that are sent with the same --context-id make one.'
  if (!tasks) {
    const rows = sessions.map((session) => [
      session.context_id,
      session.tasks,
      session.updated_at,
      session.agent_address,
    ])
    return formatTable(['session', 'tasks', 'updated', 'agent'], rows)
  }
  const rows = tasks
    .map((task) => withUnits(task))
    .map((task) => [task.task_id, task.state, task.skill, task.paid, task.parent_task_id, task.agent_address])
  return formatTable(['task', 'state', 'skill', 'paid', 'part of', 'agent'], rows)
}
