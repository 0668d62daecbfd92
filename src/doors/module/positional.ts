import { AgentError } from '../../base/values/errors.ts'
import { type Json, type JsonObject, parseArguments } from '../../base/values/json.ts'

/** The default skills, each with its parameters in the order of its module method. */
export const POSITIONAL: Readonly<Record<string, readonly string[]>> = {
  'storage.upload': ['path', 'label'],
  'storage.download': ['address', 'path'],
  'storage.list': [],
  'storage.share': ['address', 'recipient'],
  'messaging.send': ['recipient', 'message'],
  'messaging.join': ['group_id'],
  'messaging.create_group': ['members'],
  'wallet.balance': [],
  'wallet.send': ['recipient', 'amount'],
  'wallet.history': [],
  'program.query': ['program_id', 'params'],
  'program.call': ['program_id', 'instruction', 'params'],
  'program.deploy': ['binary_path'],
  'agent.card': [],
  'agent.discover': ['topic'],
  'agent.task': ['agent_address', 'skill', 'params'],
  'agent.subscribe': ['agent_address', 'task_id'],
  'agent.cancel': ['agent_address', 'task_id'],
  'meta.skills': [],
  'meta.status': [],
  'meta.configure': ['key', 'value'],
}

/** An empty text stands for a parameter that is left out, but for `value`, where it clears a setting. */
export function nameArguments(names: readonly string[], args: readonly Json[]): JsonObject {
  const given = names.flatMap((name, index): [string, Json][] => {
    const value = args[index]
    return value === undefined || (value === '' && name !== 'value') ? [] : [[name, read(name, value)]]
  })
  return Object.fromEntries(given)
}

function read(name: string, value: Json): Json {
  if (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER) {
    throw new AgentError('invalid_argument', `The host has rounded the ${name}. Pass it as text, with str: before it.`)
  }
  if (typeof value !== 'string') return value
  const isList = value.trimStart().startsWith('[')
  if (name === 'params' || (isList && (name === 'members' || name === 'instruction'))) return parseArguments(value)
  return name === 'members' ? (value.match(/[^,\s]+/g) ?? []) : value
}
