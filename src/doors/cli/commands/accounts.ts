import type { Command } from 'commander'
import { AgentError } from '../../../base/values/errors.ts'
import type { Json, JsonObject } from '../../../base/values/json.ts'
import { describePlace, type QueuePlace } from '../../../base/values/queue-place.ts'
import { withUnits } from '../../../base/values/with-units.ts'
import { csvAmount, printCsv } from '../csv.ts'
import { formatTable } from '../format.ts'
import { examples, Invocation } from '../invocation.ts'

type Flags = {
  since?: string
  until?: string
  in?: string
  contact?: string
  skill?: string
  limit?: string
  csv?: true
}
type History = { transactions: JsonObject[]; totals?: JsonObject[]; next: number | null; warning?: string }
type Accounts = { totals: JsonObject[]; tasks: JsonObject[]; unlisted: number }

const SHOWN_BY_DEFAULT = 20
const HISTORY_PAGE = 1000
const MOST_TASKS = 20_000

export function registerAccounts(program: Command): void {
  withFilters(program.command('history').description('list payments in and out, newest first'))
    .option('--before <id>', 'list those older than this one')
    .option('--totals', 'add up all payments; a filter does so by itself')
    .addHelpText('after', examples('agent history --contact ada', 'agent history --csv --in 2030 > 2030.csv'))
    .action((flags: Flags, command: Command) => showHistory(invocationOf(command, flags), flags))

  for (const [name, role, description] of [
    ['sales', 'served', 'add up and list what paid tasks earned'],
    ['purchases', 'hired', 'add up and list what paid tasks cost'],
  ] as const) {
    withFilters(program.command(name).description(description))
      .option('--by <what>', 'only the totals, for each skill, contact or month')
      .addHelpText('after', examples(`agent ${name} --in "last month" --by skill --csv`, `agent ${name} --since 7d`))
      .action((flags: Flags, command: Command) => showAccounts(invocationOf(command, flags), role, flags))
  }
}

function withFilters(command: Command): Command {
  return command
    .option('--since <date>', 'from the start of this: 2030-01-31, 2030-01, yesterday, or 7d')
    .option('--until <date>', 'up to the end of this')
    .option('--in <date>', 'in this day, month or year, such as 2030-01 or "last month"')
    .option('--contact <name>', 'only with this contact or address')
    .option('--skill <name>', 'only for this skill')
    .option('--limit <n>', `how many to list: ${SHOWN_BY_DEFAULT}, or with --csv all`)
    .option('--csv', 'print for a spreadsheet')
}

function invocationOf(command: Command, flags: Flags): Invocation {
  const invocation = new Invocation(command)
  if (flags.csv && invocation.output.json) throw new AgentError('invalid_argument', 'Give --csv or --json, not both.')
  if (flags.in && (flags.since || flags.until)) {
    throw new AgentError('invalid_argument', 'Give --in, or else --since and --until.')
  }
  return invocation
}

function filterOf(flags: Flags): JsonObject {
  return { since: flags.since ?? flags.in, until: flags.until ?? flags.in, skill: flags.skill }
}

function limitOf({ limit, csv }: Flags): number {
  if (limit === undefined) return csv ? Infinity : SHOWN_BY_DEFAULT
  if (/^\s*0*[1-9]\d*\s*$/.test(limit)) return Number(limit)
  throw new AgentError('invalid_argument', `--limit takes a whole number from 1, and "${limit}" is none.`)
}

async function showHistory(invocation: Invocation, flags: Flags & { before?: string; totals?: true }): Promise<void> {
  const { output } = invocation
  const filter = { ...filterOf(flags), contact: flags.contact }
  const isFiltered = Object.values(filter).some((value) => value !== undefined)
  const limit = limitOf(flags)
  const read = (count: number, more: JsonObject): Promise<History> =>
    invocation.result<History>('wallet.history', { ...filter, limit: Math.min(count, HISTORY_PAGE), ...more })
  const history = await read(limit, { before: flags.before, totals: !flags.csv && (flags.totals || isFiltered) })
  while (history.next && history.transactions.length < limit) {
    const page = await read(limit - history.transactions.length, { before: history.next })
    history.transactions.push(...page.transactions)
    history.next = page.next
  }
  if (history.warning) output.note(history.warning)
  if (flags.csv) await printCsv(HISTORY_COLUMNS, history.transactions.map(historyCells))
  else output.result(history, describeHistory(history, isFiltered))
  if (history.next) output.note(`Older ones: ${isFiltered ? 'add' : 'agent history'} --before ${history.next}`)
}

const HISTORY_COLUMNS =
  'id time state direction amount asset received paid fee fee_asset contact address skill purpose memo tx_hash'.split(
    ' ',
  )

/** `received`, `paid` and `fee` hold only money that moved, so that each column can be summed. */
function historyCells(line: JsonObject): (Json | undefined)[] {
  const { id, time, state, direction, asset = 'LEZ', fee_asset = 'LEZ', contact, skill, purpose, memo, tx_hash } = line
  const amount = csvAmount(line.amount, asset, line.decimals)
  const hasMoved = state === 'executed' || (state === 'failed' && line.fee !== '0')
  const [received, paid] = ['in', 'out'].map((way) => (hasMoved && direction === way ? amount : ''))
  const fee = hasMoved ? csvAmount(line.fee, fee_asset) : ''
  const address = line.to ?? line.from
  return [
    id,
    time,
    state,
    direction,
    amount,
    asset,
    received,
    paid,
    fee,
    fee_asset,
    contact,
    address,
    skill,
    purpose,
    memo,
    tx_hash,
  ]
}

function describeHistory({ transactions, totals = [] }: History, isFiltered: boolean): string {
  if (transactions.length === 0) return isFiltered ? 'No payments match.' : 'No payments yet.'
  const rows = transactions.map((given) => {
    const line = withUnits(given)
    return [
      line.id,
      formatUtc(line.time),
      `${line.direction === 'in' ? '+' : '-'}${line.amount}${given.fee === '0' ? '' : ` (fee ${line.fee})`}`,
      given.queue ? `${line.state}: ${describePlace(given.queue as QueuePlace)}` : line.state,
      line.contact ?? shortened(line.to ?? line.from),
      line.memo === undefined ? line.purpose : `${line.purpose}, with the memo ${JSON.stringify(line.memo)}`,
    ]
  })
  const sums = totals
    .map((total) => withUnits(total))
    .map(({ received, paid, fees }) => `In all: received ${received}, paid ${paid}, and ${fees} in fees.`)
  const table = formatTable(['id', 'time (UTC)', 'amount', 'state', 'with', 'for'], rows)
  return sums.length > 0 ? `${table}\n\n${sums.join('\n')}` : table
}

async function showAccounts(invocation: Invocation, role: string, flags: Flags & { by?: string }): Promise<void> {
  const { output } = invocation
  const by = flags.by?.trim().toLowerCase()
  const limit = by ? 0 : Math.min(limitOf(flags), MOST_TASKS)
  const params = { ...filterOf(flags), role, by, limit, agent_address: flags.contact }
  const accounts = await invocation.result<Accounts>('agent.accounts', params)
  const { totals, tasks, unlisted } = accounts
  if (!flags.csv) return output.result(accounts, describeAccounts(accounts, by))
  if (by) {
    const rows = totals.map((total) => [total.group, total.tasks, csvAmount(total.amount, total.asset), total.asset])
    return printCsv([by, 'tasks', 'amount', 'asset'], rows)
  }
  if (unlisted > 0 && flags.limit === undefined) {
    const advice = 'Export a shorter period, or use --by.'
    throw new AgentError('limit_exceeded', `More than ${MOST_TASKS} tasks match, which is the limit. ${advice}`)
  }
  await printCsv(
    ['task', 'time', 'state', 'skill', 'amount', 'asset', 'contact', 'address', 'receipt'],
    tasks.map(({ task_id, time, state, skill, amount, asset, contact, agent_address, receipt }) => [
      task_id,
      time,
      state,
      skill,
      csvAmount(amount, asset),
      asset,
      contact,
      agent_address,
      receipt && JSON.stringify(receipt),
    ]),
  )
}

function describeAccounts({ totals, tasks, unlisted }: Accounts, by: string | undefined): string {
  if (tasks.length + unlisted === 0) return 'No paid tasks match.'
  const sums = totals.map((total) => withUnits(total))
  if (by)
    return formatTable(
      [by, 'tasks', 'amount'],
      sums.map(({ group, tasks: count, amount }) => [group, count, amount]),
    )
  const rows = tasks
    .map((task) => withUnits(task))
    .map((task) => [
      task.task_id,
      formatUtc(task.time),
      task.amount,
      task.state,
      task.skill,
      task.contact ?? shortened(task.agent_address),
    ])
  return [
    formatTable(['task', 'time (UTC)', 'amount', 'state', 'skill', 'with'], rows),
    unlisted > 0 ? `${unlisted} older ones are not listed. Raise --limit to see them.\n` : '',
    ...sums.map(({ tasks: count, amount }) => `In all: ${amount} for ${count} ${count === 1 ? 'task' : 'tasks'}.`),
  ].join('\n')
}

function formatUtc(time: Json | undefined): string {
  return String(time).slice(0, 19).replace('T', ' ')
}

function shortened(address: Json | undefined): string {
  const text = String(address ?? '-')
  return text.length > 30 ? `${text.slice(0, 18)}…${text.slice(-8)}` : text
}
