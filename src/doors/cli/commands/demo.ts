import type { Command } from 'commander'
import { examples, Invocation } from '../invocation.ts'

export function registerDemo(program: Command): void {
  program
    .command('try')
    .description('run a funded agent on the local network, with you as its owner, in the owner console')
    .action(async (_: unknown, command: Command) => {
      await (await import('../demo/try.ts')).tryAgent(new Invocation(command))
    })

  program
    .command('demo')
    .description('play six use cases with real processes on a local network, and check each outcome')
    .argument('[use-cases...]', 'vault, notary, marketplace, alerter, dao or pipeline; by default, all')
    .addHelpText('after', examples('agent demo', 'agent demo marketplace'))
    .action(async (names: string[], _: unknown, command: Command) => {
      await (await import('../demo/demo.ts')).runDemo(new Invocation(command).output, names)
    })
}
