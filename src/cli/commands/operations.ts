import type { Command } from 'commander'
import type { JsonObject } from '../../values/json.ts'
import { Invocation } from '../invocation.ts'

export function registerOperations(program: Command): void {
  program
    .command('status')
    .description("show the agent's address, network, balance and limits")
    .action(async (_: unknown, command: Command) => {
      const invocation = new Invocation(command)
      invocation.output.result(await invocation.result<JsonObject>('meta.status'))
    })
}
