// Whether a skill's reply holds text that someone else wrote, and whose. It fails closed: a reply holds outside text
// unless its skill declares `trustedResult`, or a rule here recognises all of it as the agent's or the owner's own.
import { isObject, type Json, type JsonObject } from '../../base/values/json.ts'
import type { Reply } from '../../base/values/reply.ts'
import { oneLine } from '../../base/values/text.ts'
import type { Registry } from '../../core/gate/registry.ts'
import type { Skill } from '../../core/gate/skill.ts'

/** Their results mark each part that came from outside with `outside_text`. */
const MARKING_SKILLS = new Set(['memory.recall', 'memory.search_chats', 'schedule.list', 'watch.list'])

const VALUE = /^(\d+|[\dT:.-]+Z|logos1[a-z0-9]{58}|(Shielded\/|ap-|0x)?[0-9a-f]{12,64}|Public\/\w{32,44})$/
const TASK_PURPOSE = /^(?:a refund for )?task [0-9a-f-]+ \((.+)\)$/
const TAB_PURPOSE = /^(?:a refund for )?(?:a deposit on|the rest of) the tab [0-9a-f]{32}$/
const WALLET_WORDS = new Set([
  'on_tab',
  'paid_earlier',
  ...['in', 'out', 'held', 'queued', 'sending', 'executed', 'failed', 'denied', 'expired', 'canceled', 'LEZ'],
  'a direct payment',
  'a payment to a public account',
  'a program call',
  'a shielded payment',
  'funds found after a restore',
  'play money',
  'the local network',
])

/**
 * The cause of a failed payment and its place in the queue are the wallet's own text. A contact was named here,
 * a skill is part of the purpose, and someone else's memo is marked.
 */
const UNCHECKED_IN_HISTORY = new Set(['error', 'queue', 'contact', 'skill', 'memo'])

/** Words that name the outside text in a reply, or `undefined` if it has none. */
export function outsideSourceOf(skills: Registry, name: string, params: Json, reply: Reply): string | undefined {
  const skill = skills.find(name)
  if (skill?.trustedResult) return undefined
  if (!reply.ok) return `an error from ${name}`
  const result = isObject(reply.result) ? reply.result : undefined
  if (skill && result && (isEmptyList(skill, result) || isOwnText(skills, name, result))) return undefined
  return oneLine(describeSource(name, isObject(params) ? params : {}, result ?? {})).slice(0, 300)
}

/** The words that name a guide as a source. */
export function guideSource(name: string): string {
  return `the guide ${name}`
}

/** Only a built-in skill's field names are known to be ours, and only a third party's skill brings its own schema. */
function isEmptyList(skill: Skill, result: JsonObject): boolean {
  const values = Object.values(result)
  const isEmpty = (value: Json | undefined): boolean => (Array.isArray(value) ? value.length === 0 : !value)
  return skill.inputSchema === undefined && values.some(Array.isArray) && values.every(isEmpty)
}

function isOwnText(skills: Registry, name: string, result: JsonObject): boolean {
  if (MARKING_SKILLS.has(name)) return !hasMark(result)
  // The agent's own files are labelled by the owner, an operator or a call that the owner's words allowed.
  if (name === 'storage.list') return objectsIn(result.objects).every((file) => !file.from && !file.stored_for)
  if (name !== 'wallet.history') return false
  const isOwnWords = (value: Json | undefined): boolean => {
    if (typeof value !== 'string') return typeof value !== 'object' || value === null
    const taskSkill = skills.find(TASK_PURPOSE.exec(value)?.[1] ?? '')
    return (
      VALUE.test(value) ||
      TAB_PURPOSE.test(value) ||
      WALLET_WORDS.has(value) ||
      (taskSkill !== undefined && !taskSkill.name.startsWith('mcp.'))
    )
  }
  const isOwnLine = (line: JsonObject): boolean =>
    Object.entries(line).every(([field, value]) => UNCHECKED_IN_HISTORY.has(field) || isOwnWords(value))
  return !hasMark(result) && objectsIn(result.transactions).every(isOwnLine)
}

function hasMark(value: Json | undefined): boolean {
  if (typeof value !== 'object' || value === null) return false
  return (isObject(value) && value.outside_text === true) || Object.values(value).some(hasMark)
}

function objectsIn(list: Json | undefined): JsonObject[] {
  return Array.isArray(list) ? list.filter(isObject) : []
}

function describeSource(skill: string, params: JsonObject, result: JsonObject): string {
  const senders = (list: Json | undefined): string => {
    const all = [...new Set(objectsIn(list).flatMap(({ from, stored_for }) => from ?? stored_for ?? []))]
    return all.slice(0, 2).join(' and ') + (all.length > 2 ? ' and others' : '')
  }
  switch (skill) {
    case 'messaging.inbox':
      return `a message from ${senders(result.messages)}`
    case 'storage.list':
      return `the name of a file from ${senders(result.objects)}`
    case 'storage.read':
    case 'storage.download':
      return `the file ${params.address}`
    case 'wallet.history':
      return 'a memo or a purpose in the list of payments'
    case 'http.fetch':
      return `the page ${params.url}`
    case 'guide.read':
      return guideSource(String(result.name))
    case 'memory.recall':
      return 'a memory that came from outside text'
    case 'memory.search_chats':
      return 'an earlier reply that drew on outside text'
    default:
      return params.agent_address ? `an answer from ${params.agent_address}` : `the result of ${skill}`
  }
}
