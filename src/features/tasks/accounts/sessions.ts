// A session is the tasks that share a `context_id` which their buyer chose. Any other task is its own context.
import * as z from 'zod'
import { isoTime } from '../../../base/async/clock.ts'
import { textColumn } from '../../../base/store/rows.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { wholeNumber } from '../../../base/values/schemas.ts'
import { isOutsider } from '../../../core/gate/authority.ts'
import type { Core } from '../../../core/gate/core.ts'
import { purchaseViewSchema } from '../buying/purchase-view.ts'
import { saleViewSchema } from '../selling/sale.ts'
import { peerSchema } from '../skill-fields.ts'
import { roleField, type TaskViews } from './task-views.ts'

const MIGRATIONS = [
  `CREATE INDEX a2a_hired_by_session ON a2a_hired (context, peer, updated_at) WHERE context != id;
   CREATE INDEX a2a_served_by_session ON a2a_served (context, peer, updated_at) WHERE context != id`,
]

const sessionRow = z.object({
  context_id: z.string(),
  agent_address: z.string(),
  tasks: z.number(),
  updated_at: z.number().transform(isoTime),
})

export function addSessionSkill(core: Core, views: TaskViews): void {
  const { store } = core
  store.migrate('a2a sessions', MIGRATIONS)

  core.skills.add({
    name: 'agent.sessions',
    description: 'Lists the sessions, which are tasks that share a context_id, or shows the tasks of one.',
    effect: 'read',
    input: z.strictObject({
      context_id: z.string().trim().min(1).max(256).optional().describe("Show this session's tasks, oldest first."),
      role: roleField.default('hired').describe('hired or served.'),
      agent_address: peerSchema.optional().describe('Only with this agent.'),
      limit: wholeNumber(1, 1000).default(50).describe('How many of the latest sessions, and tasks, to show.'),
    }),
    output: () =>
      z.object({
        sessions: z.array(sessionRow.extend({ updated_at: z.string() })),
        tasks: z.array(z.discriminatedUnion('role', [purchaseViewSchema(), saleViewSchema()])).optional(),
      }),
    run({ context_id: context, role, agent_address: peer = null, limit }, { caller }) {
      if (isOutsider(caller)) throw new AgentError('forbidden', 'An agent shows no other its sessions.')
      const values = { context: context ?? null, peer, limit }
      const table = views.table(role)
      const from = `FROM ${table} INDEXED BY ${table}_by_session WHERE context != id
        AND ${context === undefined ? ':context IS NULL' : 'context = :context'} AND peer = coalesce(:peer, peer)`
      const sessions = store.rows(
        sessionRow,
        `SELECT context AS context_id, peer AS agent_address, count(*) AS tasks, max(updated_at) AS updated_at
         ${from} GROUP BY context, peer ORDER BY 4 DESC LIMIT :limit`,
        values,
      )
      if (context === undefined) return { sessions }
      if (sessions.length === 0) {
        throw new AgentError('not_found', `No ${role} task is in the session ${context}. See \`agent task sessions\`.`)
      }
      const ids = store.values(textColumn, `SELECT id ${from} ORDER BY rowid DESC LIMIT :limit`, values)
      return { sessions, tasks: ids.reverse().flatMap((id) => views.find(role, id) ?? []) }
    },
  })
}
