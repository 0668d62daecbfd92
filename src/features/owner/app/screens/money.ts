import * as z from 'zod'
import { formatAmount, LEZ, parseAmount, unitIn } from '../../../../base/values/amount.ts'
import { AgentError } from '../../../../base/values/errors.ts'
import { historyLineSchema } from '../../../../core/payments/journal-rows.ts'
import { outlookSchema } from '../../../../core/payments/outlook.ts'
import { budgetViewSchema } from '../../../../core/payments/policy/budgets.ts'
import { tabViewSchema } from '../../../tasks/tabs/tab-view.ts'
import { field } from './forms.ts'
import type { Action, Contacts, Screen } from './remote.ts'
import { type Button, calling, choice, type Row, type Section, type View } from './shapes.ts'
import { capitalised, counted, joined, linesOf, money, queueWords, stateOf } from './words.ts'

const PAGE = 50
const PERIODS = { '': 'All time', 'this month': 'This month', 'last month': 'Last month' }

const paymentSchema = historyLineSchema.extend({
  queue: outlookSchema.optional(),
  decimals: z.number().optional(),
  memo: z.string().optional(),
})
export type Payment = z.infer<typeof paymentSchema>

const assetFields = { asset: z.string(), decimals: z.number().optional() }

export const historySchema = z.object({
  transactions: z.array(paymentSchema),
  totals: z.array(z.object({ ...assetFields, received: z.string(), paid: z.string(), fees: z.string() })).optional(),
  next: z.number().nullable(),
  warning: z.string().optional(),
})

export const balanceSchema = z.object({
  owed_to_us: z.string(),
  budgets: z.array(budgetViewSchema()).optional(),
  warning: z.string().optional(),
})

export function paymentRow(payment: Payment, contacts: Contacts): Row {
  const { direction, state, amount, asset, decimals, fee, fee_asset, purpose, memo } = payment
  const other = payment.from ?? payment.to
  const sign = state === 'executed' ? (direction === 'in' ? '+' : '−') : ''
  return {
    title: capitalised(purpose.replace(/task \S+ \((.+)\)/, 'the task $1').replace(/the tab [0-9a-f]{32}/, 'a tab')),
    party: other ? contacts.party(other) : undefined,
    at: payment.time,
    detail: joined(
      memo && `memo: “${memo}”`,
      fee !== '0' && `fee ${money(fee, fee_asset)}`,
      queueWords(payment.queue),
      state !== 'denied' && payment.error,
    ),
    value: sign + money(amount, asset, decimals),
    ...(state === 'executed' ? { tone: direction === 'in' ? 'good' : undefined } : stateOf(state)),
  }
}

export function payButton(contacts: Contacts, recipient = ''): Button {
  const fields = [
    contacts.field('recipient', 'To', recipient),
    field('amount', 'amount', 'Amount'),
    field('memo', 'text', 'Memo', { required: false, help: 'An agent gets it encrypted. It is never on the chain.' }),
  ]
  return {
    label: 'Pay',
    form: { title: 'Pay', fields, submit: { label: 'Review', action: 'review_payment', given: {} } },
  }
}

/** The owner's own payment is not held, so they first see the address that a name stands for, and then pay that. */
export const reviewPayment: Action = async (remote, _, { recipient: typed, amount, memo }) => {
  const contacts = await remote.contacts()
  const named = contacts.all.find(({ name }) => name.toLowerCase() === String(typed).toLowerCase())
  const recipient = named?.address ?? String(typed)
  const unit = (unitIn(amount) ?? LEZ.symbol).toLowerCase()
  const isLez = [LEZ, ...(LEZ.smallUnits ?? [])].some(({ symbol }) => symbol.toLowerCase() === unit)
  const skill = isLez ? 'wallet.send' : recipient.startsWith('0x') ? 'evm.send' : 'token.send'
  if (!isLez && memo) throw new AgentError('invalid_argument', 'Memo: Only a payment in LEZ can carry one.')
  const sum = isLez ? formatAmount(parseAmount(amount)) : String(amount)
  return {
    form: {
      title: `Pay ${sum}?`,
      note: `Your own payment is not held by the limits, and cannot be taken back.${isLez ? '' : ' It is public.'}`,
      party: contacts.party(recipient),
      lines: linesOf({ amount: sum, recipient, memo }),
      submit: { label: `Pay ${sum}`, ...calling(skill, { recipient, amount: sum, memo }, `Paid ${sum}.`) },
    },
  }
}

function datesOf(period: string): { since?: string; until?: string } {
  return period ? { since: period, until: period } : {}
}

const holdingsSchema = z.array(z.object({ ...assetFields, balance: z.string().nullable() }))
const evmSchema = z.object({ balances: holdingsSchema })

function figuresOf(holdings: z.infer<typeof holdingsSchema>, note: string): NonNullable<View['figures']> {
  return holdings.map(({ asset, decimals, balance }) => {
    return { label: asset, value: balance === null ? 'Not known yet' : money(balance, asset, decimals), note }
  })
}

export const payments: Screen = async (remote, { period = '', search, before }, status) => {
  const query = { ...datesOf(period), contact: search || undefined, before, limit: PAGE, totals: true }
  const [history, contacts, evm] = await Promise.all([
    remote.read(historySchema, 'wallet.history', query),
    remote.contacts(),
    status.evm ? remote.read(evmSchema, 'evm.balance').catch(() => undefined) : undefined,
  ])
  const sums = history.totals?.map(({ asset, decimals, received, paid, fees }) => {
    const [inward, outward, charged] = [received, paid, fees].map((sum) => money(sum, asset, decimals))
    return `Received ${inward}, paid ${outward}${fees === '0' ? '' : `, fees ${charged}`}.`
  })
  return {
    warnings: history.warning ? [history.warning] : [],
    figures: [
      ...figuresOf(holdingsSchema.parse(status.tokens ?? []), 'a token on LEZ'),
      ...figuresOf(evm?.balances ?? [], 'on the EVM chain'),
    ],
    search: 'Only this contact or address',
    choices: [choice('period', period, PERIODS)],
    sections: [
      {
        title: 'Payments',
        note: sums?.join(' '),
        empty: 'No payments.',
        buttons: [{ ...payButton(contacts), primary: true }],
        rows: history.transactions.map((line) => paymentRow(line, contacts)),
        more: history.next ? { label: 'Older', show: { before: String(history.next) } } : undefined,
      },
    ],
  }
}

const accountsSchema = z.object({
  totals: z.array(z.object({ group: z.string(), asset: z.string(), tasks: z.number(), amount: z.string() })),
})

export const accounts: Screen = async (remote, { period = '', by = 'skill' }) => {
  async function side(role: string, title: string, note: string): Promise<Section> {
    const { totals } = await remote.read(accountsSchema, 'agent.accounts', { role, by, limit: 0, ...datesOf(period) })
    const rows = totals.map(({ group, asset, tasks, amount }) => {
      return { title: group, detail: counted(tasks, 'task'), value: money(amount, asset) }
    })
    return { title, note, empty: 'None in this period.', rows }
  }
  return {
    choices: [
      choice('period', period, PERIODS),
      choice('by', by, { skill: 'By skill', contact: 'By contact', month: 'By month' }),
    ],
    sections: await Promise.all([
      side('served', 'Sales', 'What the agent has kept for tasks.'),
      side('hired', 'Purchases', 'What it has paid for tasks and not had back.'),
    ]),
  }
}

export function tabButton(label: string, contacts: Contacts, seller = ''): Button {
  const form = {
    title: 'Leave a deposit',
    note: 'Tasks are then paid from it, with no wait for the chain. The seller holds it, and returns the rest when the tab closes.',
    fields: [contacts.field('agent_address', 'Seller', seller), field('amount', 'amount', 'Deposit')],
    submit: { label: 'Pay the deposit', ...calling('tab.open', { wait: false }, 'The deposit is on its way.') },
  }
  return { label, form }
}

export const tabs: Screen = async (remote) => {
  const list = (role: string) => remote.read(z.object({ tabs: z.array(tabViewSchema()) }), 'tab.list', { role })
  const [held, given, contacts] = await Promise.all([list('buyer'), list('seller'), remote.contacts()])
  function row(tab: (typeof held.tabs)[number]): Row {
    const { tab_id, role, agent_address, asset, state } = tab
    const part = (sum: string | undefined, words: string) => sum !== '0' && sum && `${money(sum, asset)} ${words}`
    const closing = calling('tab.close', { agent_address, role, tab_id, wait: false }, 'The tab is closing.')
    const topUp = role === 'buyer' ? [tabButton('Top up', contacts, contacts.typed(agent_address))] : []
    return {
      title: `${money(tab.spent, asset)} spent of ${money(tab.deposited, asset)}`,
      party: contacts.party(agent_address),
      at: tab.used_at,
      detail: joined(
        part(tab.depositing, 'on its way'),
        part(tab.returned, 'returned'),
        part(tab.owed, 'still to be returned'),
      ),
      value: state === 'open' ? `${money(tab.available, asset)} left` : undefined,
      ...stateOf(tab.status ? 'held' : state),
      buttons: state === 'open' || state === 'opening' ? [{ label: 'Close tab', step: closing }, ...topUp] : [],
    }
  }
  return {
    sections: [
      {
        title: 'Tabs with sellers',
        empty: 'None. A tab is a deposit with a seller, from which tasks are paid at once.',
        buttons: [{ ...tabButton('Open a tab', contacts), primary: true }],
        rows: held.tabs.map(row),
      },
      { title: 'Tabs that buyers hold here', empty: 'None.', rows: given.tabs.map(row) },
    ],
  }
}
