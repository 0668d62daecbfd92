import { AgentError } from '../../base/values/errors.ts'
import { isObject, type Json, type JsonObject, parseArguments } from '../../base/values/json.ts'
import { didYouMean, isSlipFor } from '../../base/values/nearest.ts'
import { oneLine } from '../../base/values/text.ts'
import type { Registry } from '../../core/gate/registry.ts'
import type { Skill } from '../../core/gate/skill.ts'

type Shortcut = { usage?: string; about: string; skill: string; params?: JsonObject }

const SHORTCUTS = new Map<string, Shortcut>([
  ['status', { about: 'balance, limits and tasks', skill: 'meta.status' }],
  ['balance', { about: "the wallet's balance", skill: 'wallet.balance' }],
  ['send', { usage: 'RECIPIENT AMOUNT', about: 'pay someone', skill: 'wallet.send' }],
  ['history', { about: 'payments in and out', skill: 'wallet.history' }],
  ['files', { about: 'the files in the vault', skill: 'storage.list' }],
  ['inbox', { about: 'messages from peers', skill: 'messaging.inbox' }],
  ['settings', { about: 'every setting', skill: 'meta.settings' }],
  ['set', { usage: 'KEY VALUE', about: 'change a setting', skill: 'meta.configure' }],
  ['pause', { about: 'stop all turns and spending', skill: 'meta.configure', params: { key: 'paused', value: true } }],
  ['resume', { about: 'go on after a pause', skill: 'meta.configure', params: { key: 'paused', value: false } }],
  ['turns', { about: 'the latest turns', skill: 'turn.list' }],
  ['trace', { usage: '[TURN]', about: 'what a turn did', skill: 'turn.trace' }],
  ['add', { usage: 'TEXT', about: 'add to the turn that is under way', skill: 'turn.add' }],
  ['always', { usage: 'ID', about: 'allow a held call, now and from now on', skill: 'turn.always_allow' }],
  ['stop', { usage: '[TURN]', about: 'stop one turn, or all', skill: 'turn.stop' }],
  [
    'clean',
    {
      about: 'keep replies that drew on outside text from the model for good',
      skill: 'chat.reset',
      params: { keep_history: true },
    },
  ],
  ['new', { about: 'start a new conversation', skill: 'chat.reset' }],
])

export type Command = { kind: 'help'; text: string } | { kind: 'call'; skill: Skill; params: Json }

/** A path such as `/etc/hosts` at the start of a message is no command. */
export function isCommand(message: string): boolean {
  return /^\/[\w.-]*(\s|$)/.test(message)
}

/** Reads `/SHORTCUT …` or `/SKILL …`. Parameters are one JSON object, or words in order and `name=value` pairs. */
export function parseCommand(skills: Registry, message: string): Command {
  const [word = ''] = message.slice(1).split(/\s/, 1)
  const name = word.toLowerCase()
  const rest = message.slice(1 + word.length).trim()
  if (name === '' || name === 'help') return { kind: 'help', text: rest ? skillHelp(skills, rest) : help() }
  if (name === 'skills') return { kind: 'help', text: skills.all().map(summaryOf).join('\n') }
  const shortcut = SHORTCUTS.get(name)
  if (!shortcut && !name.includes('.') && !skills.find(name)) {
    const suggestion = didYouMean(
      `/${name}`,
      ['help', 'skills', ...SHORTCUTS.keys()].map((known) => `/${known}`),
    )
    throw new AgentError('unknown_skill', `There is no command /${name.slice(0, 80)}.${suggestion} See /help.`)
  }
  const skill = skills.get(shortcut?.skill ?? name)
  if (shortcut?.params) return { kind: 'call', skill, params: shortcut.params }
  // People also write `/send 5 to ADDRESS`.
  const words = name === 'send' ? rest.replace(/^([\d.]+(?:\s*[a-z]+)??)\s+(?:to\s+)?(\S+)$/i, '$2 $1') : rest
  return {
    kind: 'call',
    skill,
    params: words.startsWith('{') ? parseArguments(words) : readWords(skills, skill, words),
  }
}

function readWords(skills: Registry, skill: Skill, text: string): JsonObject {
  const { params: fields, input_schema } = skills.describe(skill)
  const names = fields.map(({ name }) => name)
  const lastRequired = fields.findLast(({ required }) => required)?.name ?? names[0]
  const params = new Map<string, Json>()
  const put = (name: string, value: string): void => {
    const field = isObject(input_schema.properties) ? input_schema.properties[name] : undefined
    const type = isObject(field) ? field.type : undefined
    const isJson = ['object', 'array', 'number', 'integer', 'boolean'].includes(String(type))
    params.set(
      name,
      isJson || (type !== 'string' && /^(\{|\[\s*["{[\]\d])/.test(value)) ? parseArguments(value) : value,
    )
  }
  const nameOf = (word: string): string | undefined => {
    const name = /^(\w+)=/.exec(word)?.[1] ?? ''
    if (names.includes(name) || Object.hasOwn(skill.aliases ?? {}, name)) return name
    // Other words with an equals sign are text, as in a message.
    const meant = name.length >= 4 ? names.find((known) => isSlipFor(name, known)) : undefined
    if (meant === undefined) return undefined
    const advice = `Did you mean ${meant}? If it is part of a text, put that text in quotes.`
    throw new AgentError('invalid_argument', `${skill.name} has no parameter ${name}. ${advice}`)
  }

  const words = [...text.matchAll(/(?:\w+=)?(?:"[^"]*"(?!\S)|'[^']*'(?!\S))|\S+/g)]
  for (let word = words.shift(); word; word = words.shift()) {
    const named = nameOf(word[0])
    const name = named ?? names.find((candidate) => !params.has(candidate))
    if (name === undefined) throw new AgentError('invalid_argument', `Too many words. ${skillHelp(skills, skill.name)}`)
    // The last required parameter takes every word up to the next name, so that a message needs no quotes.
    let last = word
    while (!named && name === lastRequired && words[0] && !nameOf(words[0][0])) last = words.shift() ?? last
    const value = text.slice(word.index + (named ? named.length + 1 : 0), last.index + last[0].length)
    put(name, last === word ? value.replace(/^(["'])(.*)\1$/s, '$2') : value)
  }
  return Object.fromEntries(params)
}

function help(): string {
  return [
    ...[...SHORTCUTS].map(([name, { usage, about }]) => `/${name}${usage ? ` ${usage}` : ''}: ${about}`),
    '/skills: every skill',
    '/help SKILL: its parameters',
    '/SKILL …: run any skill, such as /memory.recall rent or /storage.upload path=a.txt label="My file"',
  ].join('\n')
}

function summaryOf({ name, description }: Skill): string {
  return `/${name}: ${oneLine(description)}`
}

function skillHelp(skills: Registry, given: string): string {
  const name = given.replace(/^\//, '').toLowerCase()
  const skill = skills.get(SHORTCUTS.get(name)?.skill ?? name)
  const fields = skills.describe(skill).params
  const lines = fields.map(
    ({ name, required, description }) => `  ${name}${required ? '' : ' (optional)'}: ${description}`,
  )
  return [summaryOf(skill), ...lines.map(oneLine)].join('\n')
}

/** A result as indented lines for a person. No value can pass for a line of its own. */
export function render(value: Json | undefined): string {
  return linesOf(value).join('\n')
}

function linesOf(value: Json | undefined): string[] {
  if (typeof value !== 'object' || value === null) return [oneLine(String(value ?? 'none'))]
  const lines = isObject(value)
    ? Object.entries(value).flatMap(([key, item]) => {
        if (item === undefined) return []
        const inner = linesOf(item)
        const isShort = typeof item !== 'object' || inner[0] === 'none'
        return isShort ? [`${oneLine(key)}: ${inner[0]}`] : [`${oneLine(key)}:`, ...inner.map((line) => `  ${line}`)]
      })
    : value.flatMap((item) => linesOf(item).map((line, at) => `${at === 0 ? '-' : ' '} ${line}`))
  return lines.length > 0 ? lines : ['none']
}
