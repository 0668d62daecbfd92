import type { Command } from 'commander'
import { resolveHome } from '../../../base/store/home.ts'
import type { SkillDescription } from '../../../core/gate/registry.ts'
import { ControlClient } from '../../control/client.ts'

/** Each script asks `agent complete` for the candidates, so none goes stale, and falls back to file names. */
export const SCRIPTS = {
  bash: [
    `_agent() { mapfile -t COMPREPLY < <(agent complete -- "\${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null); }`,
    'complete -o default -F _agent agent',
  ].join('\n'),
  zsh: [
    `_agent() { compadd -- \${(f)"$(agent complete -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"} || _files }`,
    'compdef _agent agent',
  ].join('\n'),
  fish: [
    'function __agent_complete',
    '  set -l current (commandline -ct)',
    '  agent complete -- (commandline -opc)[2..-1] "$current" 2>/dev/null',
    'end',
    "complete -c agent -a '(__agent_complete)'",
  ].join('\n'),
}

/** What the last of `words`, the arguments typed so far, could become. */
export async function candidates(program: Command, words: string[]): Promise<string[]> {
  const before = words.slice(0, -1)
  const partial = words.at(-1) ?? ''
  let command = program
  for (const word of before) command = command.commands.find((child) => child.name() === word) ?? command

  const help = command.createHelp()
  const options = [...help.visibleOptions(command), ...(command === program ? [] : program.options)]
  const awaited = options.find((option) => option.required && option.long === before.at(-1))
  const isFirstArgument = before.at(-1) === command.name()
  const [argument] = command.registeredArguments

  let all = help.visibleCommands(command).map((child) => child.name())
  if (awaited) all = awaited.argChoices ?? []
  else if (partial.startsWith('-')) all = options.flatMap((option) => option.long ?? [])
  else if (isFirstArgument && argument?.argChoices) all = [...argument.argChoices]
  else if (isFirstArgument && argument?.name() === 'skill') all = await skillNames(before)
  return all.filter((candidate) => candidate.startsWith(partial))
}

async function skillNames(words: string[]): Promise<string[]> {
  const home = words.includes('--home') ? words[words.indexOf('--home') + 1] : undefined
  const client = await ControlClient.find(resolveHome(home, 'agent'))
  const reply = await client?.call('meta.skills').finally(() => client.close())
  return reply?.ok ? (reply.result as SkillDescription[]).map((skill) => skill.name) : []
}
