import { type Command, Option } from 'commander'
import { FLAGS } from '../../../agent/flags.ts'
import { examples } from '../invocation.ts'
import { withPutOptions } from './files.ts'
import type { OwnerActions } from './owner-actions.ts'
import { addFlags } from './up.ts'

const HOME_FLAGS = ['network', 'messaging-url', 'storage-url', 'local-dir', 'peer', 'passphrase']

export function registerOwner(program: Command): void {
  const owner = program
    .command('owner')
    .description('steer your agents from any device, over messaging')
    .addOption(new Option('--agent <address>', "the agent's address or name; it is remembered").env('AGENT_ADDRESS'))
    .option('--timeout <seconds>', 'give up when the agent shows no sign of life for this long')
    .option('--key <text>', 'name a call, so that repeating it gives its outcome and runs nothing twice')
    .addHelpText(
      'after',
      examples(
        'agent owner pair CODE',
        'agent owner chat',
        'agent owner approve ap-1f3a9c0b7d2e',
        `agent owner call meta.configure '{"key":"per_tx_limit","value":100}'`,
        'agent owner put report.pdf',
      ),
    )

  const add = (name: keyof OwnerActions, args: string, description: string): Command => {
    const command = owner.command(`${name} ${args}`.trim()).description(description)
    return command.action(async () => {
      const actions = new (await import('./owner-actions.ts')).OwnerActions(command)
      await Reflect.apply(actions[name], actions, command.args)
    })
  }

  const init = add('init', '', 'make your key, or restore it from its recovery phrase')
    .option('--restore [file]', 'read the phrase from a file, or else from the terminal or standard input')
    .addHelpText('after', examples('agent owner init', 'agent owner init --restore --agent logos1…'))
  const pair = add('pair', '<code...>', 'become the owner of the agent that printed this code')
  const homeFlags = FLAGS.filter(({ name }) => HOME_FLAGS.includes(name))
  for (const command of [init, pair]) addFlags(command, homeFlags)

  add('chat', '[message...]', 'open the console, or send one message')
  add('status', '', "show the agent's balance, limits and work")
  add('fleet', '', 'list all your agents with their health, balance and waiting requests')
  add('pending', '', 'list the requests that wait for you').option('--all', 'at all your agents')
  add('pause', '', 'stop the agent from spending and from starting turns').option('--all', 'all your agents')
  add('resume', '', 'undo `pause`').option('--all', 'all your agents')
  add('approve', '<id>', 'sign a request that any of your agents holds, and wait for its outcome')
  add('deny', '<id>', 'refuse a held request')
  add('call', '<skill> [params]', 'run any skill on the agent; params are JSON, @FILE or @-')
  withPutOptions(add('put', '<path>', "store a file or a folder in the agent's vault"))
  add('get', '<address> <file>', "save a file from the agent's vault")
  add('notices', '', 'show the latest notices: spends, income, messages')
  add('inbox', '', 'show the messages that were sent to your own address')
  add('shared', '[address] [file]', 'list the files that were shared with you, or save one')
  add('agents', '', 'list the agents that this device knows')
  add('forget', '<agent>', 'take an agent off that list')
  add('devices', '', 'list your devices that the agent talks to')
  add('revoke', '<device>', 'cut a device off')
  add('handover', '<address>', 'give the agent to another owner').option('--yes', 'do not ask')
  add('phrase', '', 'print your recovery phrase')
  add('age-key', '', 'print the key with which the stock `age` tool opens vault files')
}
