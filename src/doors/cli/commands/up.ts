import { type Command, Option } from 'commander'
import { FLAGS, type Flag, readConfiguration, variablesOf } from '../../../agent/flags.ts'
import { examples, Invocation } from '../invocation.ts'

export function registerUp(program: Command): void {
  const up = program
    .command('up')
    .alias('deploy')
    .description('create the agent if it is new, apply the flags, and run it')
    .option('--detach', 'run in the background; return once the agent answers [AGENT_DETACH]')
    .option('--service', 'write a systemd user unit, and start it [AGENT_SERVICE]')
    .addOption(new Option('--ssh <host>', 'deploy on that machine, through your own ssh').env('AGENT_SSH'))
    // Another agent's flags. Its state is one file where ours is a folder, and we poll nothing at a fixed rate.
    .addOption(new Option('--state-file <file>').env('AGENT_STATE_FILE').hideHelp())
    .addOption(new Option('--poll-secs <seconds>').hideHelp())
    .addHelpText(
      'after',
      examples(
        'agent up --detach --fund 1000LEZ --per-tx-limit 50LEZ --per-period-limit 500LEZ',
        'agent up --owner logos1… --offer agent.echo=5LEZ',
        'agent up --network logos --modules-dir ./modules --sequencer http://127.0.0.1:3040',
      ),
    )
    .action(bringUp)
  addFlags(up, FLAGS)

  program
    .command('list')
    .description('list your agents on this machine, running or not')
    .action(async (_: unknown, command: Command) => {
      await (await import('../lifecycle/machine.ts')).listAgents(new Invocation(command).output)
    })

  program
    .command('down')
    .description('stop the agent')
    .option('--all', 'stop every agent that `agent list` shows')
    .action(async ({ all }: { all?: boolean }, command: Command) => {
      const { home, output } = new Invocation(command)
      if (all) return (await import('../lifecycle/machine.ts')).stopAllAgents(output)
      const stopped = await (await import('../lifecycle/down.ts')).stopAgent(home)
      output.result({ stopped }, stopped ? 'The agent has stopped.' : `No agent is running in ${home}.`)
    })
}

type UpOptions = { detach?: boolean; service?: boolean; ssh?: string; stateFile?: string }

async function bringUp(options: UpOptions, command: Command): Promise<void> {
  const { home } = command.optsWithGlobals<{ home?: string }>()
  if (options.stateFile && !home) command.parent?.setOptionValue('home', options.stateFile.replace(/\.json$/i, ''))
  const invocation = new Invocation(command)
  const isOn = (variable: string): boolean => /^(1|true|yes|on)$/i.test(process.env[variable]?.trim() ?? '')
  const service = options.service ?? isOn('AGENT_SERVICE')
  const detach = options.detach ?? isOn('AGENT_DETACH')
  const flags = flagsOf(command)
  const configuration = readConfiguration(process.env, flags)
  if (options.ssh) {
    const { bringUpRemotely } = await import('../lifecycle/ssh.ts')
    return bringUpRemotely(invocation.output, { destination: options.ssh.trim(), flags: { ...flags, home }, service })
  }
  const lifecycle = await import('../lifecycle/up.ts')
  await lifecycle.bringUp(invocation, configuration, service ? 'service' : detach ? 'detached' : 'foreground')
}

export function addFlags(command: Command, flags: readonly Flag[]): void {
  for (const flag of flags) {
    for (const name of [flag.name, ...(flag.aliases ?? [])]) {
      const option = new Option(`--${name} <${flag.value}>`, `${flag.description} [${variablesOf(flag)[0]}]`)
      if (flag.repeatable) option.argParser((value, before?: string) => (before ? `${before},${value}` : value))
      command.addOption(option.hideHelp(name !== flag.name))
    }
  }
}

/** The flags that were typed, by name, for `readConfiguration`. */
export function flagsOf(command: Command): Record<string, string | undefined> {
  const names = FLAGS.flatMap((flag) => [flag.name, ...(flag.aliases ?? [])])
  const options = command.options.filter((option) => names.includes(option.name()))
  return Object.fromEntries(options.map((option) => [option.name(), command.getOptionValue(option.attributeName())]))
}
