// What tasks earned and cost. This goes by the tasks, so it is the same whether one was paid alone, together with
// others or from a tab. The wallet's history has the transfers.
import { setImmediate as nextTurn } from 'node:timers/promises'
import * as z from 'zod'
import { textColumn } from '../../../base/store/rows.ts'
import { LEZ } from '../../../base/values/amount.ts'
import { periodFields, type Span } from '../../../base/values/dates.ts'
import { AgentError } from '../../../base/values/errors.ts'
import { wholeNumber } from '../../../base/values/schemas.ts'
import { isOutsider } from '../../../core/gate/authority.ts'
import type { Core } from '../../../core/gate/core.ts'
import { periodOf, timeZoneOf } from '../../../core/gate/periods.ts'
import { receiptSchema } from '../protocol/payment-extension.ts'
import { STATES } from '../protocol/wire.ts'
import { peerSchema, wordSchema } from '../skill-fields.ts'
import { type Role, roleField, type TaskView, type TaskViews } from './task-views.ts'

/** Other calls get their turn after so many tasks have been read. */
const TASKS_AT_A_TIME = 200

const lineSchema = () =>
  z.object({
    task_id: z.string(),
    time: z.string(),
    agent_address: z.string(),
    contact: z.string().optional(),
    skill: z.string(),
    state: z.enum(STATES),
    asset: z.string(),
    paid: z.string(),
    /** What the seller has kept, or what the buyer has not had back. */
    amount: z.string(),
    receipt: receiptSchema.optional(),
  })
type Line = z.infer<ReturnType<typeof lineSchema>>

const totalSchema = () =>
  z.object({ group: z.string().optional(), asset: z.string(), tasks: z.number(), amount: z.string() })
type Total = z.infer<ReturnType<typeof totalSchema>>

export function addAccountsSkill(core: Core, views: TaskViews): void {
  async function* linesIn(role: Role, { fromMs, untilMs }: Span): AsyncGenerator<Line> {
    const sql = `SELECT id FROM ${views.table(role)} WHERE standing IN ('open', 'paid', 'archived')
      AND updated_at >= ? AND updated_at < ? ORDER BY updated_at DESC, rowid DESC`
    for (const [count, id] of core.store.values(textColumn, sql, fromMs, untilMs).entries()) {
      if (count % TASKS_AT_A_TIME === TASKS_AT_A_TIME - 1) await nextTurn()
      const view = views.find(role, id)
      if (view && view.paid !== '0') yield lineOf(view, core.names.book.labelOf(view.agent_address))
    }
  }

  core.skills.add({
    name: 'agent.accounts',
    description: 'Adds up what paid tasks earned or cost, by skill, contact or month, and lists them with receipts.',
    effect: 'read',
    input: z.strictObject({
      role: roleField.default('served').describe('served for sales, or hired for purchases.'),
      ...periodFields,
      agent_address: peerSchema.optional().describe('Only tasks with this agent.'),
      skill: wordSchema.optional().describe('Only tasks of this skill.'),
      by: wordSchema
        .pipe(z.enum(['skill', 'contact', 'month']))
        .optional()
        .describe('A total for each skill, contact or month.'),
      limit: wholeNumber(0, 20_000).default(20).describe('How many tasks to list, newest first. Totals cover all.'),
    }),
    output: () => z.object({ totals: z.array(totalSchema()), tasks: z.array(lineSchema()), unlisted: z.number() }),
    async run({ role, agent_address: peer, skill, by, limit, ...period }, { caller }) {
      if (isOutsider(caller)) throw new AgentError('forbidden', 'An agent shows no other its accounts.')
      const months = new Intl.DateTimeFormat('sv-SE', { timeZone: timeZoneOf(core), year: 'numeric', month: '2-digit' })
      const groupOf = {
        skill: (line: Line) => line.skill,
        contact: (line: Line) => core.names.inText(line.agent_address),
        month: (line: Line) => months.format(new Date(line.time)),
      }
      const totals = new Map<string, Total>()
      const tasks: Line[] = []
      let unlisted = 0
      for await (const line of linesIn(role, await periodOf(core, period))) {
        if ((peer ?? line.agent_address) !== line.agent_address || (skill ?? line.skill) !== line.skill) continue
        if (tasks.length < limit) tasks.push(line)
        else unlisted++
        if (line.amount !== '0') add(totals, by && groupOf[by](line), line)
      }
      return { totals: [...totals].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, total]) => total), tasks, unlisted }
    },
  })
}

function add(totals: Map<string, Total>, group: string | undefined, { asset, amount }: Line): void {
  const key = JSON.stringify([group, asset])
  const before = totals.get(key) ?? { tasks: 0, amount: '0' }
  totals.set(key, { group, asset, tasks: before.tasks + 1, amount: String(BigInt(before.amount) + BigInt(amount)) })
}

function lineOf(view: TaskView, contact: string | undefined): Line {
  const { task_id, updated_at: time, agent_address, skill, state, paid, receipt } = view
  const asset = 'asset' in view && typeof view.asset === 'string' ? view.asset : LEZ.symbol
  return { task_id, time, agent_address, contact, skill, state, asset, paid, amount: String(netOf(view)), receipt }
}

function netOf(view: TaskView): bigint {
  const paid = BigInt(view.paid)
  if (view.role === 'served') {
    const isAllKept = ['kept', 'charged', 'unrefundable'].includes(view.payment?.state ?? '')
    return isAllKept ? paid : BigInt(view.payment?.earned ?? 0)
  }
  const back = view.refund?.state === 'received' ? BigInt(view.refund.amount ?? 0) : 0n
  return paid > back ? paid - back : 0n
}
