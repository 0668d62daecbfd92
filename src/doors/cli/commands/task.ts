import type { Command } from 'commander'
import type { Json, JsonObject } from '../../../base/values/json.ts'
import { describePlace, type QueuePlace } from '../../../base/values/queue-place.ts'
import type { Reply } from '../../../base/values/reply.ts'
import { oneLine } from '../../../base/values/text.ts'
import { withUnits } from '../../../base/values/with-units.ts'
import { formatTable, formatValue } from '../format.ts'
import { examples, Invocation, readArguments } from '../invocation.ts'
import { namesAt } from './contacts.ts'
import { moreOf, type Options, paramsOf } from './options.ts'
import { registerPeers } from './peers.ts'
import { registerSessions } from './sessions.ts'
import { type FileFlags, fileOption, formatTaskFiles, pathsOf } from './task-files.ts'

type SendFlags = Options & FileFlags

export function registerTask(program: Command): void {
  registerPeers(program)

  const task = program
    .command('task')
    .description('hire other agents, and follow the tasks')
    .addHelpText(
      'after',
      examples(`agent task send logos1… agent.echo '{"text":"hi"}' --max-price 5`, 'agent task list'),
    )

  task
    .command('send')
    .description("hire an agent, and pay its card's price within the limits")
    .argument('<agent>', 'a contact, an address, or an allowed URL')
    .argument('<skill>', 'a skill on its card')
    .argument('[params]', 'JSON, text, @FILE, or @- for standard input')
    .addOption(fileOption('send this file, of any size; repeat it for more'))
    .option('--output <dir>', "save the result's files in this folder")
    .option('--max-price <amount>', 'refuse if the price is over this')
    .option('--escrow', 'pay into a public escrow, which gives the money back if the agent vanishes')
    .option('--no-wait', 'return once the task is queued')
    .option('--timeout-seconds <n>', 'cancel the task after this long')
    .option('--context-id <id>', 'group tasks into one session')
    .option('--key, --idempotency-key <key>', 'a repeat with this key returns the first task')
    .action(async (agent: string, skill: string, params: string | undefined, flags: SendFlags, command: Command) => {
      const { file, output, ...options } = flags
      const { handedPaths, ...paths } = pathsOf({ file, output })
      const request = { agent_address: agent, skill, params: await readContent(params), ...paths }
      await run(command, 'agent.task', { ...request, ...paramsOf(options) }, handedPaths)
    })

  task
    .command('fetch')
    .description("save the files of a completed task's result; it costs nothing")
    .argument('<task_id>')
    .requiredOption('--output <dir>', 'the folder to save them in')
    .action(async (id: string, flags: FileFlags, command: Command) => {
      const invocation = new Invocation(command)
      const { output, handedPaths } = pathsOf(flags)
      finish(invocation, await invocation.call('agent.fetch', { task_id: id, output }, { handedPaths }))
    })

  task
    .command('reply')
    .description("answer a task's question")
    .argument('<task_id>')
    .argument('<answer>', 'text, JSON or @FILE')
    .action(async (id: string, answer: string, _: Options, command: Command) => {
      await run(command, 'agent.reply', { task_id: id, answer: await readContent(answer) })
    })

  task
    .command('delegate')
    .description('have the agent choose whom to hire, and move on when one fails')
    .argument('<skill>')
    .argument('[params]', 'JSON, text, @FILE, or @- for standard input')
    .option('--strategy <name>', 'cheapest (the default), first_available, by_skill, round_robin or broadcast')
    .option('--budget <amount>', 'the most to spend in all')
    .option('--topic <name>', 'only agents on this discovery topic')
    .option('--timeout-seconds <n>', 'how long each agent gets')
    .option('--max-agents <n>', 'how many agents to try')
    .option('--key, --idempotency-key <key>', 'a repeat with this key returns the first outcome')
    .action(async (skill: string, params: string | undefined, options: Options, command: Command) => {
      await run(command, 'agent.delegate', { skill, params: await readContent(params), ...paramsOf(options) })
    })

  for (const [name, skill, description] of [
    ['status', 'agent.task_status', 'show a task, with its result, payment and refund'],
    ['cancel', 'agent.cancel', 'cancel a task; what was paid goes back'],
  ] as const) {
    task
      .command(name)
      .description(description)
      .argument('<task_id>')
      .action(async (id: string, _: Options, command: Command) => {
        const invocation = new Invocation(command)
        invocation.output.reply(await invocation.call(skill, { task_id: id }), formatTask)
      })
  }

  task
    .command('stream')
    .description("print a task's updates in order, as they come")
    .argument('<task_id>')
    .option('--after <sequence>', 'leave out the updates up to this one')
    .action(async (id: string, options: Options, command: Command) => {
      const invocation = new Invocation(command)
      const { output } = invocation
      const onChunk = (update: Json): void => {
        const { sequence, type, state, message, chunk } = update as JsonObject
        const text =
          type === 'chunk' ? formatChunk(chunk ?? null) : `(${[state ?? type, message].filter(Boolean).join(': ')})`
        output.result(update, `${sequence}  ${oneLine(text)}`)
      }
      const params = { task_id: id, wait_seconds: 86_400, ...paramsOf(options) }
      finish(invocation, await invocation.call('agent.subscribe', params, output.json ? {} : { onChunk }))
    })

  registerSessions(task)

  task
    .command('list')
    .description('list the tasks that the agent hired, or those that it served')
    .option('--role <role>', 'hired (the default) or served')
    .option('--state <state>', 'only tasks in this state')
    .option('--agent-address <address>', 'only tasks with this agent')
    .option('--limit <n>', 'the size of a page')
    .option('--cursor <next>', 'go on from an earlier page')
    .action(async (options: Options, command: Command) => {
      const invocation = new Invocation(command)
      const page = await invocation.result<{ tasks: JsonObject[]; next?: string }>('agent.tasks', paramsOf(options))
      const rows = page.tasks
        .map((row) => withUnits(row))
        .map((row) => [row.task_id, row.status ?? row.state, row.skill, row.paid, row.updated_at, row.agent_address])
      const table = formatTable(['task', 'state', 'skill', 'paid', 'updated', 'agent'], rows)
      invocation.output.result(
        page,
        rows.length > 0 ? (await namesAt(invocation)).inText(table) + moreOf(page.next) : 'No tasks.',
      )
    })
}

/** Runs a skill that hires. Streamed chunks go to stderr, so that stdout is the outcome alone. */
async function run(command: Command, skill: string, params: JsonObject, handedPaths?: string[]): Promise<void> {
  const invocation = new Invocation(command)
  const { output } = invocation
  output.progress({ stage: 'waiting for the task' })
  finish(
    invocation,
    await invocation.call(skill, params, { handedPaths, onChunk: (chunk) => output.note(formatChunk(chunk)) }),
  )
}

function finish({ output }: Invocation, reply: Reply): void {
  output.reply(reply, formatTask)
  const { state, download_error } = reply.ok ? (reply.result as JsonObject) : {}
  if (download_error || state === 'failed' || state === 'rejected' || state === 'canceled') process.exitCode = 1
}

function formatTask(result: Json): string {
  const {
    task_id,
    parent_task_id,
    state,
    agent_address,
    paid,
    spent,
    refund,
    error,
    question,
    approval_id,
    note,
    ...rest
  } = withUnits(result as JsonObject)
  const others = (rest.results ?? rest.attempts) as JsonObject[] | undefined
  const queue = (rest.payment as { queue?: QueuePlace } | undefined)?.queue
  const receipt = rest.receipt ? 'verified' : undefined
  return [
    formatValue({ task_id, parent_task_id, state, agent_address, paid, spent, receipt, refund, error, question, note }),
    question && `Answer with: agent task reply ${task_id} ANSWER`,
    queue && `The payment is ${describePlace(queue)}.`,
    approval_id && `The payment waits for the owner (${approval_id}). The task goes on once it is approved.`,
    others &&
      others.length > 1 &&
      formatValue(
        others
          .map((other) => withUnits(other))
          .map(({ agent_address, state, paid, result, error }) => ({
            agent_address,
            state,
            paid,
            outcome: error ?? result,
          })),
      ),
    rest.result !== undefined && rest.result !== null && formatValue(rest.result),
    formatTaskFiles(result as JsonObject),
  ]
    .filter(Boolean)
    .join('\n\n')
}

const formatChunk = (chunk: Json): string => (typeof chunk === 'string' ? chunk : JSON.stringify(chunk))

/** Anything that does not look like JSON or a file is text. */
function readContent(given: string | undefined): Promise<Json> | string {
  return given === undefined || /^\s*([@{[]|$)/.test(given) ? readArguments(given) : given
}
