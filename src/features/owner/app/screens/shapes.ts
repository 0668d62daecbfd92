// What the app draws. Its QML knows these shapes, and nothing of skills, units or settings.
import type { JsonObject } from '../../../../base/values/json.ts'

export type Tone = 'good' | 'waiting' | 'bad' | 'quiet'

/** Someone's address, and whose word its name rests on. The app draws each source differently. */
export type Party = { address: string; name?: string; namedBy?: 'owner' | 'operator' | 'itself' }

export type Line = { name: string; value: string }

export const FIELD_KINDS = [
  'text',
  'long',
  'secret',
  'number',
  'amount',
  'flag',
  'choice',
  'list',
  'numbers',
  'json',
  'any',
  'files',
] as const

/** `value` is always text: a flag is `true` or `false`, a list has an item on each line, and a choice is JSON. */
export type Field = {
  path: string[]
  kind: (typeof FIELD_KINDS)[number]
  label: string
  value: string
  required: boolean
  help?: string
  hint?: string
  /** The answers of a choice, or suggestions for any other kind. */
  options?: { label: string; value: string }[]
}

/** One of the handlers in `screens.ts`, with what it needs beside a form's values. */
export type Step = { action: string; given: JsonObject }

export type Form = {
  title: string
  note?: string
  party?: Party
  lines?: Line[]
  fields?: Field[]
  buttons?: Button[]
  /** A form without it only shows something. */
  submit?: Step & { label: string }
}

export type Button = { label: string; primary?: boolean } & (
  | { step: Step }
  | { form: Form }
  /** The same screen, with other choices. */
  | { show: Record<string, string> }
  /** A `device.*` skill that saves a file, once the person has chosen its `path`. */
  | { save: { skill: string; params: JsonObject } }
  | { upload: true }
  | { agent: string; screen: 'Overview' | 'Approvals' }
)

export type Row = {
  title: string
  party?: Party
  at?: string
  detail?: string
  /** The agent's own record of the party. */
  record?: string
  value?: string
  state?: string
  tone?: Tone
  /** The first is always in view. */
  buttons?: Button[]
}

export type Section = { title: string; note?: string; empty?: string; buttons?: Button[]; rows: Row[]; more?: Button }

export type View = {
  warnings?: string[]
  figures?: { label: string; value: string; note: string }[]
  chart?: { title: string; bars: { day: string; share: number; text: string }[] }
  /** The label of a search field, whose text comes back as the choice `search`. */
  search?: string
  choices?: { name: string; value: string; options: { label: string; value: string }[] }[]
  sections: Section[]
}

export type Outcome = { said: string } | { form: Form }

/** A step that runs one skill, with the form's values beside `params`. */
export function calling(skill: string, params: JsonObject, said: string): Step {
  return { action: 'call', given: { skill, params, said } }
}

/** A step that changes a setting, to `value` or else to the form's field of that name. */
export function configuring(key: string, said: string, value?: JsonObject[string]): Step {
  return calling('meta.configure', { key, value }, said)
}

/** A button that asks before it takes its step. */
export function asking(label: string, title: string, note: string, step: Step): Button {
  return { label, form: { title, note, submit: { label: 'Yes', ...step } } }
}

export function choice(name: string, chosen: string | undefined, labels: Record<string, string>) {
  const options = Object.entries(labels).map(([value, label]) => ({ label, value }))
  return { name, options, value: chosen ?? options[0]?.value ?? '' }
}
