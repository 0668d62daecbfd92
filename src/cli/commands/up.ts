import { type Command, Option } from 'commander'
import { FLAGS, type Flag, readConfiguration, variablesOf } from '../../agent/flags.ts'
import { examples, Invocation } from '../invocation.ts'

export function registerUp(program: Command): void {
  const up = program
    .command('up')
    .alias('deploy')
    .description('create the agent if it is new, apply the flags, and run it')
    .addOption(new Option('--detach', 'run in the background; return once the agent answers').env('AGENT_DETACH'))
    .addHelpText(
      'after',
      examples(
        'agent up --detach --fund 1000 --per-tx-limit 50 --per-period-limit 500',
        'agent up --owner logos1… --offer agent.echo=5',
        'agent up --network logos --modules-dir ./modules --sequencer http://127.0.0.1:3040',
      ),
    )
    .action(async (options: { detach?: boolean }, command: Command) => {
      const { bringUp } = await import('../lifecycle/up.ts')
      await bringUp(new Invocation(command), readConfiguration(process.env, flagsOf(command)), options)
    })
  addFlags(up, FLAGS)

  program
    .command('down')
    .description('stop the agent')
    .action(async (_: unknown, command: Command) => {
      const { bringDown } = await import('../lifecycle/down.ts')
      await bringDown(new Invocation(command))
    })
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
  return Object.fromEntries(
    command.options.map((option) => [option.name(), command.getOptionValue(option.attributeName())]),
  )
}
