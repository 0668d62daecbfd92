import { basename } from 'node:path'
import * as z from 'zod'
import { type Json, type JsonObject, parseArguments } from '../../../../base/values/json.ts'
import { jsonSchema, parseWith } from '../../../../base/values/schemas.ts'
import { formatBytes } from '../../../../base/values/size.ts'
import { outlookSchema } from '../../../../core/payments/outlook.ts'
import { discoveryResultSchema } from '../../../tasks/discovery/discovery-skills.ts'
import { onDisk, sha256Of } from '../../../tasks/files/sources.ts'
import { describeSeller } from '../../../tasks/peers/record-words.ts'
import { isTerminal, OFFERS_URI } from '../../../tasks/protocol/wire.ts'
import { taskViewSchema } from '../../../tasks/task-record.ts'
import { nameButton } from './contacts.ts'
import { field, fieldsOf } from './forms.ts'
import { tabButton } from './money.ts'
import type { Action, Contacts, Remote, Screen } from './remote.ts'
import { asking, type Button, calling, type Field, type Form, type Row } from './shapes.ts'
import { joined, linesOf, money, queueWords, resultLines, stateOf } from './words.ts'

const MOST_OFFERS = 100

const taskSchema = taskViewSchema.extend({
  role: z.enum(['hired', 'served']),
  status: z.string().optional(),
  question: z.string().optional(),
  note: z.string().optional(),
  result: jsonSchema.optional(),
  tab_id: z.string().optional(),
  escrow: z.boolean().optional(),
  files: z.array(z.object({ cid: z.string(), name: z.string(), size: z.number() })).optional(),
  payment: z.object({ state: z.string(), queue: outlookSchema.optional() }).optional(),
  refund: z.object({ state: z.string(), amount: z.string().optional() }).optional(),
})
type Task = z.infer<typeof taskSchema>

function remarksOn({ tab_id, escrow, payment, refund, error, note, asset }: Task): string {
  const back = refund && `${refund.amount ? money(refund.amount, asset) : 'the price'} `
  return joined(
    tab_id && 'on a tab',
    escrow && 'through escrow',
    queueWords(payment?.queue),
    back && back + (refund.state === 'received' ? 'came back' : 'is owed to the agent'),
    error,
    note,
  )
}

function taskRow(task: Task, contacts: Contacts): Row {
  const { task_id, agent_address, state, question } = task
  const ids = { task_id, agent_address }
  const buttons: Button[] = [{ label: 'Details', step: { action: 'show_task', given: ids } }]
  const cancel = calling('agent.cancel', ids, 'Asked to cancel it.')
  if (!isTerminal(state))
    buttons.push(asking('Cancel the task', `Cancel ${task.skill}?`, 'What was paid for it goes back.', cancel))
  return {
    title: task.skill,
    party: contacts.party(agent_address),
    at: task.updated_at,
    detail: joined(question && `asks: “${question}”`, remarksOn(task)),
    value: task.paid === '0' ? undefined : money(task.paid, task.asset),
    ...stateOf(task.status ? 'held' : state),
    buttons,
  }
}

export const tasks: Screen = async (remote) => {
  const list = (role: string) =>
    remote.read(z.object({ tasks: z.array(taskSchema) }), 'agent.tasks', { role, limit: 20 })
  const [hired, served, contacts] = await Promise.all([list('hired'), list('served'), remote.contacts()])
  const rows = (found: typeof hired): Row[] => found.tasks.map((task) => taskRow(task, contacts))
  return {
    sections: [
      {
        title: 'Hired by your agent',
        empty: 'Nothing yet. The marketplace shows what is on offer.',
        rows: rows(hired),
      },
      { title: 'Done for others', empty: 'Nobody has hired it yet.', rows: rows(served) },
    ],
  }
}

function taskForm(answer: Json): Form {
  const task = parseWith(taskSchema, answer, "The agent's answer")
  const { task_id, question } = task
  const isAsking = task.role === 'hired' && task.state === 'input-required' && question !== undefined
  const facts = {
    state: stateOf(task.status ? 'held' : task.state).state,
    paid: money(task.paid, task.asset),
    question,
  }
  return {
    title: task.skill,
    note: remarksOn(task),
    lines: [...linesOf(facts), ...resultLines(task.result, 'Result')],
    buttons: task.files?.map(({ cid, name, size }) => ({
      label: `Save ${name.slice(0, 24)} (${formatBytes(size)})`,
      save: { skill: 'get_result', params: { task_id, cid } },
    })),
    fields: isAsking ? [field('answer', 'text', 'Your answer')] : [],
    submit: isAsking ? { label: 'Answer', action: 'answer_task', given: { task_id } } : undefined,
  }
}

export const showTask: Action = async (remote, ids) => ({ form: taskForm(await remote.call('agent.task_status', ids)) })

export const answerTask: Action = async (remote, { task_id }, { answer }) => ({
  form: taskForm(await remote.call('agent.reply', { task_id, answer })),
})

/** `listen` asks the network who is there. Without it, an agent that has heard of any tells of those. */
export const market: Screen = async (remote, { search = '', listen }, status) => {
  const [{ agents }, contacts] = await Promise.all([
    remote.read(discoveryResultSchema(), 'agent.discover', {
      wait_seconds: listen || !status.known_agents ? undefined : 0,
    }),
    remote.contacts(),
  ])
  const rows = agents.flatMap(({ address, name, online, skills, record }) =>
    skills.map(({ id, description, price, prices = {}, quoted }): Row => {
      const party = contacts.party(address, name)
      const sum = price === '0' ? 'Free' : `${quoted ? 'up to ' : ''}${money(price)}`
      const others = Object.entries(prices).map(([asset, amount]) => money(amount, asset))
      const given = { agent_address: address, skill: id, price, sum, others, name, description }
      return {
        title: id,
        party,
        detail: description,
        // The seller writes its description, so the agent's own record of it stands apart from that.
        record: (record && describeSeller(record)) || 'never hired',
        value: [sum, ...others].join(' or '),
        ...(online ? {} : { state: 'Away', tone: 'quiet' }),
        buttons: [
          { label: 'Hire', step: { action: 'offer_form', given } },
          tabButton('Open a tab', contacts, contacts.typed(address)),
          ...(party.namedBy === 'owner' ? [] : [nameButton('Give it a name', address)]),
        ],
      }
    }),
  )
  const wanted = search.toLowerCase()
  const found = rows.filter((row) => joined(row.title, row.detail, row.party?.name).toLowerCase().includes(wanted))
  return {
    search: 'Search skills and sellers',
    sections: [
      {
        title: 'On offer',
        note: found.length > MOST_OFFERS ? `The first ${MOST_OFFERS} of ${found.length}. Search to see others.` : '',
        empty: search ? 'Nothing matches.' : 'No agent offers a skill just now.',
        buttons: [{ label: 'Look again', show: { listen: 'yes' } }],
        rows: found.slice(0, MOST_OFFERS),
      },
    ],
  }
}

const cardSchema = z.object({
  capabilities: z.object({ extensions: z.array(z.object({ uri: z.string(), params: jsonSchema.optional() })) }),
})
const offersSchema = z.object({ skills: z.array(z.object({ id: z.string(), inputSchema: z.string().optional() })) })

/** A card need not hold a schema, and a peer's may be anything. */
function inputSchemaIn(card: Json, skill: Json | undefined): Json | undefined {
  const offers = cardSchema.safeParse(card).data?.capabilities.extensions.find(({ uri }) => uri === OFFERS_URI)
  const text = offersSchema.safeParse(offers?.params).data?.skills.find(({ id }) => id === skill)?.inputSchema
  try {
    return parseArguments(text ?? '')
  } catch {
    return undefined
  }
}

/** A skill's `files` come from this device, and its `output_dir` is not the buyer's to choose. */
function requestFields(schema: Json | undefined): Field[] {
  const help = 'A copy stays in the vault.'
  return fieldsOf(schema, 'params', 'What to send').flatMap((one) => {
    const name = one.path.slice(1).join('.')
    if (name === 'files') return [field('files', 'files', 'Files', { required: one.required, help })]
    return name === 'output_dir' && !one.required ? [] : [one]
  })
}

/** Puts a file of this device in the agent's vault, from which it is sent. */
async function handOver(remote: Remote, path: string): Promise<JsonObject> {
  const name = basename(path)
  // The same file gets the same label, so that the agent can tell a repeated order from a new one.
  const label = `sent/${(await sha256Of(onDisk({ name, path }), remote.signal)).slice(0, 16)}/${name}`
  await remote.device('put', { path, label })
  return { vault: label }
}

export const offerForm: Action = async (remote, { agent_address, skill, price, sum, others, name, description }) => {
  const [card, contacts] = await Promise.all([remote.call('agent.card', { agent_address }), remote.contacts()])
  const help =
    'You get the price back if the seller vanishes. The payment is public, and the seller must accept escrow.'
  const escrow = price === '0' ? [] : [field('escrow', 'flag', 'Pay through escrow', { help })]
  const sums = [money(String(price)), ...z.array(z.string()).parse(others)]
  const options = sums.map((label) => ({ label, value: JSON.stringify(label) }))
  const payWith = sums.length > 1 ? [field('max_price', 'choice', 'Pay at most', { options })] : []
  // The price that was shown is the most that is paid.
  const given: JsonObject = { agent_address, skill, max_price: price }
  return {
    form: {
      title: `Hire for ${skill}`,
      party: contacts.party(String(agent_address), String(name)),
      note: String(description),
      fields: [...requestFields(inputSchemaIn(card, skill)), ...payWith, ...escrow],
      submit: {
        label: price === '0' ? 'Hire for free' : payWith.length > 0 ? 'Hire and pay' : `Hire for ${sum}`,
        action: 'hire',
        given,
      },
    },
  }
}

export const hire: Action = async (remote, given, { escrow, files: chosen, ...values }) => {
  const paths = z.array(z.string()).optional().parse(chosen)
  const files = paths && (await Promise.all(paths.map((path) => handOver(remote, path))))
  const order = { ...given, ...values, files, escrow: escrow === true || undefined }
  return { form: taskForm(await remote.call('agent.task', order)) }
}
