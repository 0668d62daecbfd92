import { AgentError } from '../../../base/values/errors.ts'
import { parseArguments } from '../../../base/values/json.ts'
import { isSlipFor } from '../../../base/values/nearest.ts'
import { resultOf } from '../../../base/values/reply.ts'
import { formatResult, formatTable } from '../format.ts'
import { formatFleet } from '../owner/fleet-format.ts'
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
    run: (conversation, id) => (id ? conversation.approve(id) : conversation.review()),
  },
  '/deny': {
    usage: '[ID]',
    help: 'deny a request',
    run: (conversation, id) => (id ? conversation.deny(id) : conversation.review()),
  },
  '/pending': {
    usage: '',
    help: 'list the requests that wait for you',
    run: async (conversation) => conversation.screen.print(format.formatPending(await conversation.pending())),
  },
  '/call': {
    usage: 'SKILL [JSON]',
    help: 'run any skill',
    run: async (conversation, skill = '', params = '') =>
      conversation.say(
        formatResult(
          skill,
          resultOf(await conversation.owner.call(skill, parseArguments(params), conversation.options())),
        ),
      ),
  },
  '/put': {
    usage: 'PATH',
    help: "store a file or a folder of this device in the agent's vault",
    async run(conversation, path = '') {
      const stored = await conversation.owner.put(expandPath(path), conversation.options())
      conversation.screen.print(format.formatStored(stored), 'good')
      if (stored.problems)
        conversation.screen.print(`Files that are missing from it or in doubt: ${stored.problems}.`, 'bad')
    },
  },
  '/get': {
    usage: 'ADDRESS FILE',
    help: 'save a file from the vault',
    async run(conversation, address = '', target = '') {
      conversation.screen.print(
        format.formatSaved(await conversation.owner.get(address, expandPath(target), conversation.options())),
        'good',
      )
    },
  },
  '/devices': {
    usage: '',
    help: 'list your devices',
    run: async (conversation) =>
      conversation.screen.print(format.formatDevices(await conversation.owner.devices(conversation.options()))),
  },
  '/agents': {
    usage: '',
    help: 'list your agents',
    run: async (conversation) => conversation.screen.print(format.formatAgents(await conversation.owner.agents())),
  },
  '/fleet': {
    usage: '',
    help: 'show the health, balance and waiting requests of all your agents',
    run: async (conversation) =>
      conversation.screen.print(formatFleet(await conversation.owner.fleet(conversation.options()))),
  },
  '/use': {
    usage: 'AGENT',
    help: 'talk to another agent, by name or address',
    async run(conversation, agent = '') {
      await conversation.owner.use(agent)
      await conversation.connect()
    },
  },
  '/help': {
    usage: '',
    help: 'show this',
    run(conversation) {
      const rows = Object.entries(COMMANDS).map(([name, { usage, help }]) => [`${name} ${usage}`, help])
      conversation.screen.print(formatTable([], rows))
      return conversation.chat('/help')
    },
  },
  '/quit': {
    usage: '',
    help: 'leave; the agent keeps running',
    run: (conversation) => void conversation.screen.close(),
  },
}

/** The agent's own commands, for completion. */
export const AGENT_COMMANDS =
  '/add /always /balance /clean /files /history /inbox /new /pause /resume /send /set /settings /skills /status /stop /trace /turns'

/** Runs one line: a command of the console's, or else a message to the agent. */
export async function runLine(conversation: Conversation, line: string): Promise<void> {
  const [, typed = '', rest = ''] = /^(\S+)\s*(.*)$/s.exec(line) ?? []
  const name = typed.toLowerCase().replace('/exit', '/quit')
  const command = name.startsWith('/') ? COMMANDS[name] : undefined
  if (!command) {
    const isAgents = AGENT_COMMANDS.split(' ').includes(name) || conversation.skills.includes(name.slice(1))
    const meant = name.length > 5 && !isAgents && Object.keys(COMMANDS).find((known) => isSlipFor(name, known))
    if (meant && /^\/\w+$/.test(name))
      throw new AgentError('unknown_skill', `There is no command ${name}. Did you mean ${meant}?`)
    return conversation.chat(line)
  }
  const words = command.usage.split(' ').filter(Boolean)
  const args = (words.length > 1 ? (/^(\S+)\s*(.*)$/s.exec(rest)?.slice(1) ?? []) : [rest]).filter(Boolean)
  if (args.length < words.filter((word) => !word.startsWith('[')).length) {
    throw new AgentError('invalid_argument', `Write it as ${name} ${command.usage}.`)
  }
  await command.run(conversation, ...args)
}
