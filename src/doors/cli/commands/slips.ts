// What the command line does about slips that its parser would pass over, or answer with something else.
import type { Command } from 'commander'
import { AgentError } from '../../../base/values/errors.ts'

/** The parser keeps the last value of a repeated flag, and the first may have been the one that was meant. */
export function refuseRepeatedFlags(command: Command): void {
  for (const option of command.options) {
    if (!option.required || option.variadic || option.parseArg) continue
    let first: string | undefined
    command.on(`option:${option.name()}`, (value: string) => {
      first ??= value
      if (value !== first) throw new AgentError('invalid_argument', `${option.long} was given twice. Give it once.`)
    })
  }
  for (const subcommand of command.commands) refuseRepeatedFlags(subcommand)
}

/** For a command that exists one level down, such as `approve`: a sentence that says where, or else nothing. */
export function whereCommandIs(program: Command, name: string): string {
  const places = program.commands
    .filter((group) => group.commands.some((command) => command.name() === name))
    .map((group) => `\`agent ${group.name()} ${name}\``)
  return places.length > 0 ? `Did you mean ${places.join(' or ')}?` : ''
}
