import type { Command } from 'commander'
import type { Json, JsonObject } from '../../../base/values/json.ts'
import { withUnits } from '../../../base/values/with-units.ts'
import { formatTable, formatValue } from '../format.ts'
import { examples, Invocation, readArguments } from '../invocation.ts'
import { moreOf, type Options, paramsOf } from './options.ts'

const ROLE = ['--role <role>', "this agent's side: buyer (the default) or seller"] as const
const TAB_ID = ['--tab-id <id>', 'an earlier tab with that agent'] as const

export function registerTab(program: Command): void {
  const tab = program
    .command('tab')
    .description('pay for many tasks from one deposit')
    .addHelpText('after', examples('agent tab open logos1… 1000', 'agent tab list', 'agent tab close logos1…'))

  tab
    .command('open')
    .description('leave a deposit with a seller, or top it up')
    .argument('<agent>', 'the seller')
    .argument('<amount>')
    .option('--no-wait', 'return once the deposit is queued')
    .option('--key, --idempotency-key <key>', 'a repeat with this key deposits nothing more')
    .action((agent_address: string, amount: string, options: Options, command: Command) =>
      move(command, 'tab.open', { agent_address, amount, ...paramsOf(options) }),
    )

  tab
    .command('close')
    .description('close a tab; the unspent deposit goes back')
    .argument('<agent>', 'the other side')
    .option(...ROLE)
    .option(...TAB_ID)
    .option('--no-wait', 'return once the seller has been asked')
    .action((agent_address: string, options: Options, command: Command) =>
      move(command, 'tab.close', { agent_address, ...paramsOf(options) }),
    )

  tab
    .command('list')
    .description('list the tabs, newest first')
    .option(...ROLE)
    .option('--agent-address <address>', 'only tabs with this agent')
    .option('--limit <n>', 'the size of a page')
    .option('--cursor <next>', 'go on from an earlier page')
    .action(async (options: Options, command: Command) => {
      const invocation = new Invocation(command)
      const page = await invocation.result<{ tabs: JsonObject[]; next?: number }>('tab.list', paramsOf(options))
      const columns = ['deposited', 'spent', 'available', 'returned', 'owed']
      const rows = page.tabs
        .map((row) => withUnits(row))
        .map((row) => [row.tab_id, row.status ?? row.state, ...columns.map((column) => row[column]), row.agent_address])
      const table = formatTable(['tab', 'state', ...columns, 'agent'], rows)
      invocation.output.result(page, rows.length > 0 ? table + moreOf(page.next?.toString()) : 'No tabs.')
    })

  tab
    .command('statement')
    .description('print what each side has signed, as JSON')
    .argument('<agent>', 'the other side')
    .option(...ROLE)
    .option(...TAB_ID)
    .action(async (agent_address: string, options: Options, command: Command) => {
      const invocation = new Invocation(command)
      const statement = await invocation.result<JsonObject>('tab.statement', { agent_address, ...paramsOf(options) })
      invocation.output.result(statement, JSON.stringify(statement, null, 2))
    })

  tab
    .command('verify')
    .description('check the signatures in a statement')
    .argument('<file>', 'the statement, or - for standard input')
    .action(async (file: string, _: Options, command: Command) => {
      const invocation = new Invocation(command)
      const statement = await readArguments(`@${file.replace(/^@/, '')}`)
      invocation.output.reply(await invocation.call('tab.verify', { statement }), formatValue)
    })
}

async function move(command: Command, skill: string, params: JsonObject): Promise<void> {
  const invocation = new Invocation(command)
  invocation.output.progress({ stage: 'waiting for the chain' })
  invocation.output.reply(await invocation.call(skill, params), formatTab)
}

function formatTab(result: Json): string {
  const { role: _role, status: _status, used_at: _usedAt, approval_id, ...shown } = withUnits(result as JsonObject)
  const held = approval_id
    ? `\n\nThe deposit waits for the owner (${approval_id}). It is made once it is approved.`
    : ''
  return formatValue(shown) + held
}
