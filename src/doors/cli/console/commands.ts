import { AgentError } from '../../../base/values/errors.ts'
import { parseArguments } from '../../../base/values/json.ts'
import { resultOf } from '../../../base/values/reply.ts'
import { formatTable, formatValue } from '../format.ts'
import * as format from '../owner/format.ts'
import { expandPath } from './completion.ts'
import type { Conversation } from './conversation.ts'

interface ConsoleCommand {
  /** Words in brackets are optional. The last takes the rest of the line. */
  usage: string
  help: string
  run(conversation: Conversation, ...args: string[]): Promise<unknown> | undefined
}

/** The commands that need this device's key or files. The agent understands all others. */
export const COMMANDS: Readonly<Record<string, ConsoleCommand>> = {
  '/approve': {
    usage: '[ID]',
    help: 'approve a request; without an id, go through all that wait',
    run: (c, id) => (id ? c.approve(id) : c.review()),
  },
  '/deny': {
    usage: '[ID]',
    help: 'deny a request',
    run: (c, id) => (id ? c.deny(id) : c.review()),
  },
  '/pending': {
    usage: '',
    help: 'list the requests that wait for you',
    run: async (c) => c.screen.print(format.formatPending(await c.pending())),
  },
  '/call': {
    usage: 'SKILL [JSON]',
    help: 'run any skill',
    run: async (c, skill = '', params = '') =>
      c.say(formatValue(resultOf(await c.owner.call(skill, parseArguments(params), c.options())))),
  },
  '/put': {
    usage: 'FILE',
    help: "store a file of this device in the agent's vault",
    async run(c, path = '') {
      c.screen.print(format.formatStored(await c.owner.put(expandPath(path), c.options())), 'good')
    },
  },
  '/get': {
    usage: 'ADDRESS FILE',
    help: 'save a file from the vault',
    async run(c, address = '', target = '') {
      c.screen.print(format.formatSaved(await c.owner.get(address, expandPath(target), c.options())), 'good')
    },
  },
  '/devices': {
    usage: '',
    help: 'list your devices',
    run: async (c) => c.screen.print(format.formatDevices(await c.owner.devices(c.options()))),
  },
  '/agents': {
    usage: '',
    help: 'list your agents',
    run: async (c) => c.screen.print(format.formatAgents(await c.owner.agents())),
  },
  '/use': {
    usage: 'AGENT',
    help: 'talk to another agent, by name or address',
    async run(c, agent = '') {
      await c.owner.use(agent)
      await c.connect()
    },
  },
  '/help': {
    usage: '',
    help: 'show this',
    run(c) {
      const rows = Object.entries(COMMANDS).map(([name, { usage, help }]) => [`${name} ${usage}`, help])
      c.screen.print(formatTable([], rows))
      return c.chat('/help')
    },
  },
  '/quit': { usage: '', help: 'leave; the agent keeps running', run: (c) => void c.screen.close() },
}

/** The agent's own commands, for completion. */
export const AGENT_COMMANDS =
  '/balance /clean /files /history /inbox /new /pause /resume /send /set /settings /skills /status /stop /trace /turns'

/** Runs one line: a command of the console's, or else a message to the agent. */
export async function runLine(conversation: Conversation, line: string): Promise<void> {
  const [, typed = '', rest = ''] = /^(\S+)\s*(.*)$/s.exec(line) ?? []
  const name = typed.toLowerCase().replace('/exit', '/quit')
  const command = name.startsWith('/') ? COMMANDS[name] : undefined
  if (!command) return conversation.chat(line)
  const words = command.usage.split(' ').filter(Boolean)
  const args = (words.length > 1 ? (/^(\S+)\s*(.*)$/s.exec(rest)?.slice(1) ?? []) : [rest]).filter(Boolean)
  if (args.length < words.filter((word) => !word.startsWith('[')).length) {
    throw new AgentError('invalid_argument', `Write it as ${name} ${command.usage}.`)
  }
  await command.run(conversation, ...args)
}
