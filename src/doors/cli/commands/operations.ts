import { Argument, type Command } from 'commander'
import type { JsonObject } from '../../../base/values/json.ts'
import { formatResult } from '../format.ts'
import { examples, Invocation } from '../invocation.ts'

export function registerOperations(program: Command): void {
  program
    .command('status')
    .description("show the agent's address, network, balance and limits")
    .action(async (_: unknown, command: Command) => {
      const invocation = new Invocation(command)
      const status = await invocation.result<JsonObject>('meta.status')
      invocation.output.result(status, formatResult('meta.status', status))
    })

  program
    .command('logs')
    .description("print the agent's log")
    .option('-n, --lines <count>', 'how many of the last lines', '100')
    .option('-f, --follow', 'keep printing new lines')
    .option('--host', 'the log of Logos Core and its modules instead')
    .action(async (options: { lines: string; follow?: boolean; host?: boolean }, command: Command) => {
      await (await import('../operations/logs.ts')).showLog(new Invocation(command), options)
    })

  program
    .command('doctor')
    .description('check what the agent depends on, and say how to mend what is wrong')
    .action(async (_: unknown, command: Command) => {
      await (await import('../operations/doctor.ts')).doctor(new Invocation(command))
    })

  program
    .command('health')
    .description('try messaging, storage and the wallet, and exit with 1 if one fails; for supervisors')
    .action(async (_: unknown, command: Command) => {
      await (await import('../operations/vitals.ts')).health(new Invocation(command))
    })

  program
    .command('metrics')
    .description('print the status and the counters as OpenMetrics text')
    .action(async (_: unknown, command: Command) => {
      const invocation = new Invocation(command)
      const text = await invocation.result<string>('meta.metrics')
      invocation.output.result(text, text.trimEnd())
    })

  program
    .command('mcp')
    .description("serve the running agent's skills as MCP tools on standard input and output")
    .addHelpText('after', examples('claude mcp add logos-agent -- agent mcp'))
    .action(async (_: unknown, command: Command) => {
      const { serveMcp } = await import('../../mcp/server.ts')
      serveMcp(new Invocation(command).home)
    })

  program
    .command('completion')
    .description('print a completion script for your shell')
    .addArgument(new Argument('<shell>').choices(['bash', 'zsh', 'fish']))
    .addHelpText('after', examples('source <(agent completion bash)', 'agent completion fish | source'))
    .action(async (shell: 'bash' | 'zsh' | 'fish', _: unknown, command: Command) => {
      const { SCRIPTS } = await import('../operations/completion.ts')
      new Invocation(command).output.result(SCRIPTS[shell])
    })

  program
    .command('complete', { hidden: true })
    .argument('[words...]')
    .action(async (words: string[]) => {
      const { candidates } = await import('../operations/completion.ts')
      for (const candidate of await candidates(program, words)) console.log(candidate)
    })
}
