// The settings that say what the agent may spend, and who must agree.
import * as z from 'zod'
import type { JsonObject } from '../../../../base/values/json.ts'
import { formatSeconds } from '../../../../base/values/length-of-time.ts'
import { jsonObjectSchema, parseWith } from '../../../../base/values/schemas.ts'
import { field } from './forms.ts'
import { balanceSchema } from './money.ts'
import { statusSchema } from './overview.ts'
import type { Action, Contacts, Screen } from './remote.ts'
import { changeSetting, settingsOf } from './settings.ts'
import { asking, type Button, configuring, type Field, type Row, type Section } from './shapes.ts'
import { money } from './words.ts'

const sumSchema = z.object({ amount: z.string(), asset: z.string() })
const policySchema = z.object({
  budgets: z.array(jsonObjectSchema),
  allowed_recipients: z.array(z.string()).nullable(),
  approvers: z.object({ need: z.number(), people: z.array(z.string()), above: z.array(sumSchema) }).nullable(),
})
type Policy = z.infer<typeof policySchema>

const LENGTH_HINT = 'Such as 12 hours or 30 days'

function limitRow(key: string, title: string, value: string, kind: Field['kind'] = 'amount'): Row {
  const fields = [field('value', kind, title, { value })]
  const form = { title: 'Change a limit', fields, submit: { label: 'Save', ...configuring(key, 'Saved.') } }
  return { title, value, buttons: [{ label: 'Change', form }] }
}

export const spending: Screen = async (remote, _, given) => {
  const status = parseWith(statusSchema, given, "The agent's status")
  const [settings, contacts] = await Promise.all([settingsOf(remote), remote.contacts()])
  const policy = parseWith(policySchema, settings, "The agent's settings")
  const asksWallet = policy.budgets.length > 0 && given.wallet === 'ready'
  const balance = asksWallet ? await remote.read(balanceSchema, 'wallet.balance') : undefined
  const { paused } = status
  const pause = configuring('paused', paused ? 'Resumed.' : 'Paused.', !paused)
  return {
    sections: [
      {
        title: 'Spending without your approval',
        note: 'A paused agent starts no turn and no spend.',
        buttons: [{ label: paused ? 'Resume' : 'Pause', step: pause }],
        rows: [
          limitRow('per_tx_limit', 'Most for one spend', money(status.per_tx_limit)),
          limitRow('per_period_limit', 'Most in one period', money(status.per_period_limit)),
          limitRow('period_seconds', 'The period', formatSeconds(status.period_seconds), 'text'),
        ],
      },
      budgets(policy, balance?.budgets ?? [], contacts),
      allowed(policy, contacts),
      approvers(policy, contacts),
    ],
  }
}

function budgets(policy: Policy, standing: { available: string }[], contacts: Contacts): Section {
  const options = ['contact', 'skill', 'schedule'].map((scope) => ({ label: `A ${scope}`, value: `"${scope}"` }))
  const fields = [
    field('scope', 'choice', 'For', { options, value: '"contact"' }),
    field('name', 'text', 'Its name'),
    field('amount', 'amount', 'At most'),
    field('per', 'text', 'In any', { value: '30 days', hint: LENGTH_HINT }),
  ]
  const submit = { label: 'Save the budget', action: 'change_budgets', given: {} }
  return {
    title: 'Budgets',
    empty: 'None. A budget is a tighter limit for one contact, skill or schedule.',
    buttons: [{ label: 'Add a budget', form: { title: 'Add a budget', fields, submit } }],
    rows: policy.budgets.map((budget, place) => {
      const { amount, asset } = sumSchema.parse(budget.amount)
      const { contact, skill, schedule } = budget
      const left = standing.length === policy.budgets.length ? standing[place]?.available : undefined
      const title = `${money(amount, asset)} in ${formatSeconds(Number(budget.per))}`
      const removal = { action: 'change_budgets', given: { without: JSON.stringify(budget) } }
      return {
        title,
        party: typeof contact === 'string' ? contacts.party(contact) : undefined,
        detail: skill ? `for the skill ${skill}` : schedule ? `for the schedule ${schedule}` : undefined,
        value: left && `${money(left, asset)} left`,
        buttons: [asking('Remove', `Remove the budget of ${title}?`, 'The limits still hold.', removal)],
      }
    }),
  }
}

/** It starts from the agent's own list, so that what another device has added since is kept. */
export const changeBudgets: Action = async (remote, { without }, { scope, name, amount, per }) => {
  const current = parseWith(policySchema, await settingsOf(remote), "The agent's settings").budgets
  const added: JsonObject[] = without ? [] : [{ [String(scope)]: name, amount, per }]
  return changeSetting(remote, 'budgets', [...current.filter((old) => JSON.stringify(old) !== without), ...added])
}

function peopleField(name: string, label: string, addresses: string[], contacts: Contacts): Field {
  const value = addresses.map((address) => contacts.typed(address)).join('\n')
  const hint = 'A contact or an address on each line'
  return { ...contacts.field('', label), value, path: name.split('.'), kind: 'list', hint }
}

function turnOff(key: string, label: string, note: string): Button {
  return asking(label, `${label}?`, note, configuring(key, 'Saved.', null))
}

function allowed({ allowed_recipients: list }: Policy, contacts: Contacts): Section {
  const note = 'A spend for anyone else waits for you.'
  const fields = [peopleField('value', 'Recipients', list ?? [], contacts)]
  const submit = { label: 'Save', ...configuring('allowed_recipients', 'Saved.') }
  return {
    title: 'Allowed recipients',
    note: list ? note : '',
    empty: list ? 'Nobody.' : 'The agent may pay anyone, within its limits.',
    buttons: [
      { label: list ? 'Edit the list' : 'Make a list', form: { title: 'Allowed recipients', note, fields, submit } },
      ...(list ? [turnOff('allowed_recipients', 'Allow anyone', 'The list is dropped. The limits still hold.')] : []),
    ],
    rows: (list ?? []).map((address) => ({ title: '', party: contacts.party(address) })),
  }
}

function approvers({ approvers: rule }: Policy, contacts: Contacts): Section {
  const sums = rule?.above.map(({ amount, asset }) => money(amount, asset)) ?? []
  const above = field('value.above', 'amount', 'For a spend above', { value: sums.join('\n') })
  const form = {
    title: 'Approvers',
    note: 'Each signs with their own key. From then on, loosening this or the limits needs them too.',
    fields: [
      peopleField('value.people', 'People', rule?.people ?? [], contacts),
      field('value.need', 'number', 'How many must sign', { value: String(rule?.need ?? 2) }),
      sums.length > 1 ? { ...above, kind: 'list' as const } : above,
    ],
    submit: { label: 'Save', ...configuring('approvers', 'Saved.') },
  }
  return {
    title: 'Approvers',
    note: rule ? `${rule.need} of these must sign a spend above ${sums.join(' or ')}.` : '',
    empty: 'You alone approve what is held.',
    buttons: [
      { label: rule ? 'Edit the rule' : 'Name approvers', form },
      ...(rule ? [turnOff('approvers', 'Drop the rule', 'The approvers must agree to this.')] : []),
    ],
    rows: (rule?.people ?? []).map((address) => ({ title: '', party: contacts.party(address) })),
  }
}
