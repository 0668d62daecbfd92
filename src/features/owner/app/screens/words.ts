import { formatAmountOf, LEZ } from '../../../../base/values/amount.ts'
import { isObject, type Json } from '../../../../base/values/json.ts'
import { formatSeconds } from '../../../../base/values/length-of-time.ts'
import type { Line, Tone } from './shapes.ts'

const MOST_RESULT_LINES = 200
const MOST_RESULT_CHARACTERS = 10_000

export function money(baseUnits: string, asset = LEZ.symbol, decimals?: number): string {
  return formatAmountOf(baseUnits, asset, decimals)
}

export function counted(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`
}

export function capitalised(text: string): string {
  return text.charAt(0).toUpperCase() + text.slice(1)
}

/** `max_price` as `Max price`. */
export function labelFor(name: string): string {
  return capitalised(name.replaceAll('_', ' '))
}

/** For a length of time that is shown or typed in words, and so is not in seconds. */
export function timeLabelFor(name: string): string {
  return labelFor(name.replace(/(?<=.)_seconds$/, ''))
}

export function joined(...parts: (string | false | undefined)[]): string {
  return parts.filter(Boolean).join(' · ')
}

/** Every part of a value on a line of its own. A part's name holds the names around it, so it cannot pass for another. */
export function linesOf(value: Json | undefined, name = ''): Line[] {
  const within = (inner: string): string => (name ? `${name} › ${inner}` : inner)
  if (value === undefined) return []
  const parts = Array.isArray(value)
    ? value.flatMap((item, place) => linesOf(item, within(String(place + 1))))
    : isObject(value)
      ? Object.entries(value).flatMap(([key, item]) => {
          const shown = inWords(key, item)
          return linesOf(shown, within(shown === item ? labelFor(key) : timeLabelFor(key)))
        })
      : [{ name, value: typeof value === 'boolean' ? (value ? 'Yes' : 'No') : String(value ?? 'None') }]
  return parts.length > 0 ? parts : [{ name, value: 'None' }]
}

/** Like `linesOf`, for what may be too long to draw. Not for terms, which are shown whole. */
export function resultLines(value: Json | undefined, name = ''): Line[] {
  const all = linesOf(value, name)
  const shown = all.slice(0, MOST_RESULT_LINES).map((line) => {
    const cut = line.value.length - MOST_RESULT_CHARACTERS
    if (cut <= 0) return line
    return { ...line, value: `${line.value.slice(0, -cut)}… and ${counted(cut, 'more character')}` }
  })
  const left = all.length - shown.length
  return left > 0 ? [...shown, { name: 'Not shown', value: counted(left, 'more line') }] : shown
}

export function inWords(key: string, value: Json | undefined): Json | undefined {
  return key.endsWith('_seconds') && typeof value === 'number' ? formatSeconds(value) : value
}

/** Where a payment stands in the wallet's queue. */
export function queueWords(queue: { place: number; expected_seconds?: number } | undefined): string | undefined {
  if (!queue) return undefined
  const seconds = queue.expected_seconds
  const rounded = seconds && (seconds < 90 ? Math.ceil(seconds) : Math.round(seconds / 60) * 60)
  return `place ${queue.place} in the queue${rounded ? `, about ${formatSeconds(rounded)} to go` : ''}`
}

const STATES: Record<string, [words: string, tone: Tone]> = {
  held: ['Waits for approval', 'waiting'],
  queued: ['Queued', 'waiting'],
  sending: ['Sending', 'waiting'],
  on_tab: ['On a tab', 'quiet'],
  submitted: ['Sent', 'waiting'],
  working: ['Working', 'waiting'],
  'input-required': ['Has a question', 'waiting'],
  'auth-required': ['Waits for payment', 'waiting'],
  completed: ['Done', 'good'],
  failed: ['Failed', 'bad'],
  rejected: ['Refused', 'bad'],
  opening: ['Opening', 'waiting'],
  open: ['Open', 'good'],
  closing: ['Closing', 'waiting'],
}

/** The state of a payment, a task or a tab. */
export function stateOf(state: string): { state: string; tone: Tone } {
  const [words, tone] = STATES[state] ?? [labelFor(state), 'quiet']
  return { state: words, tone }
}
