import * as z from 'zod'
import { isObject, type Json, type JsonObject } from '../../../../base/values/json.ts'
import { jsonSchema } from '../../../../base/values/schemas.ts'
import { formatBytes } from '../../../../base/values/size.ts'
import { withUnits } from '../../../../base/values/with-units.ts'
import { ownerDeviceOutput } from '../../results.ts'
import { field, fieldsOf } from './forms.ts'
import type { Action, Remote, Screen } from './remote.ts'
import { asking, type Button, calling, configuring, type Field, type Outcome, type Row } from './shapes.ts'
import { counted, inWords, joined, labelFor, linesOf } from './words.ts'

/** These have a place and a form of their own. */
const SHOWN_ELSEWHERE = [
  'owner',
  'offers',
  'budgets',
  'approvers',
  'allowed_recipients',
  'notify',
  'notify_details',
  'paused',
]
const HIDDEN_VALUE = '(set)'

const settingSchema = z.object({
  key: z.string(),
  value: jsonSchema,
  description: z.string(),
  schema: jsonSchema.optional(),
  secret: z.boolean().optional(),
})
type Setting = z.infer<typeof settingSchema>
const settingsSchema = z.object({ settings: z.array(settingSchema) })

export async function settingsOf(remote: Remote): Promise<JsonObject> {
  const { settings } = await remote.read(settingsSchema, 'meta.settings')
  return Object.fromEntries(settings.map(({ key, value }) => [key, value]))
}

/** Even the owner's call is held when the approvers must agree to it. */
export function outcomeOf(result: Json, said: string): Outcome {
  const isHeld = isObject(result) && result.status === 'needs_owner_approval'
  return { said: isHeld ? 'Not done yet. It waits under Approvals.' : said }
}

export async function changeSetting(remote: Remote, key: string, value: Json): Promise<Outcome> {
  return outcomeOf(await remote.call('meta.configure', { key, value }), 'Saved.')
}

function shownValue({ key, value }: Setting): Json {
  return inWords(key, withUnits({ key, value }).value) ?? null
}

function titleOf(key: string): string {
  const plain = key.replace(/(timeout|period)_seconds$/, '$1').replace(/_seconds$/, '_time')
  return labelFor(plain.replace(/_dir$/, '_folder'))
}

function summaryOf(setting: Setting): string | undefined {
  const { key, value } = setting
  const size = typeof value === 'object' && value !== null ? Object.keys(value).length : 0
  if (size > 0) return counted(size, 'item')
  if (key.includes('_bytes') && typeof value === 'number') return formatBytes(value)
  return value === HIDDEN_VALUE ? 'Set' : linesOf(shownValue(setting))[0]?.value || 'None'
}

function settingRow(setting: Setting): Row {
  const { key, value, description } = setting
  const removal = { label: 'Remove', step: configuring(key, 'Removed.', null) }
  return {
    title: titleOf(key),
    // An example in JSON is for the form.
    detail: description.replace(/(:|, as) `?[[{].*$/, '.'),
    value: summaryOf(setting),
    buttons: [
      { label: 'Change', step: { action: 'setting_form', given: { key } } },
      ...(value === HIDDEN_VALUE ? [removal] : []),
    ],
  }
}

export const allSettings: Screen = async (remote, { search = '' }) => {
  const { settings } = await remote.read(settingsSchema, 'meta.settings')
  const rows = settings
    .filter(({ key }) => !SHOWN_ELSEWHERE.includes(key))
    .filter(({ key, description }) =>
      joined(key, titleOf(key), description).toLowerCase().includes(search.toLowerCase()),
    )
    .map(settingRow)
  return { search: 'Search settings', sections: [{ title: 'Settings', empty: 'Nothing matches.', rows }] }
}

export const settingForm: Action = async (remote, { key }) => {
  const [setting] = (await remote.read(z.object({ settings: z.tuple([settingSchema]) }), 'meta.settings', { key }))
    .settings
  const label = titleOf(setting.key)
  const isAmount = withUnits({ key, value: '1' }).value !== '1'
  const current = shownValue(setting)
  const fields: Field[] = setting.secret
    ? [field('value', 'secret', label, { help: 'It is never shown again.' })]
    : isAmount
      ? [field('value', 'amount', label, { value: String(current ?? ''), required: false })]
      : fieldsOf(setting.schema, 'value', label, current)
  const kind = fields[0]?.kind
  const empty = kind === 'list' ? [] : typeof setting.value === 'string' && !allowsNull(setting.schema) ? '' : null
  const submit = { label: 'Save', ...configuring(setting.key, 'Saved.', empty) }
  return { form: { title: label, note: setting.description, fields, submit } }
}

function allowsNull(schema: Json | undefined): boolean {
  if (!isObject(schema)) return false
  return [schema.type].flat().includes('null') || (Array.isArray(schema.anyOf) && schema.anyOf.some(allowsNull))
}

export const reachingYou: Screen = async (remote) => {
  const [{ notify, notify_details: hasDetails }, { devices }] = await Promise.all([
    settingsOf(remote),
    remote.read(z.object({ devices: z.array(ownerDeviceOutput()) }), 'owner.devices'),
  ])
  const target = { hint: 'https://ntfy.sh/a-long-topic-of-your-own', help: 'It is never shown again.' }
  const form = {
    title: 'Notifications',
    note: 'The agent tells a URL, or runs a command, when a request waits for you or something goes wrong.',
    fields: [field('value', 'text', 'URL or command', target)],
    submit: { label: 'Save', ...configuring('notify', 'Saved.') },
  }
  const whenOn: Button[] = [
    { label: 'Send a test', step: calling('notify.test', {}, 'The test was delivered.') },
    { label: 'Change', form },
    { label: 'Turn off', step: configuring('notify', 'Notifications are off.', null) },
  ]
  const details = configuring('notify_details', 'Saved.', !hasDetails)
  return {
    sections: [
      {
        title: 'Notifications',
        rows: [
          {
            title: 'Held requests and alerts',
            value: notify ? 'On' : 'Off',
            buttons: notify ? whenOn : [{ label: 'Set up', form }],
          },
          {
            title: 'Amounts, addresses and names in them',
            value: hasDetails ? 'Yes' : 'No',
            buttons: [{ label: hasDetails ? 'Leave out' : 'Include', step: details }],
          },
        ],
      },
      {
        title: 'Your devices',
        note: 'A revoked device still has your key. If the key may be stolen, hand the agent over to a new one.',
        rows: devices.map(({ device, name, this_device, last_seen }) => ({
          title: (name || device) + (this_device ? ' (this one)' : ''),
          at: last_seen,
          detail: device,
          buttons: this_device
            ? []
            : [
                asking(
                  'Revoke',
                  `Revoke ${name || device}?`,
                  'Its session ends for good.',
                  calling('owner.revoke', { device }, 'Revoked.'),
                ),
              ],
        })),
      },
    ],
  }
}
