import { defaultFolder } from '../../base/store/home.ts'
import { shellWord } from '../../base/values/shell.ts'

/** Adds `--home` to each `agent …` command in backticks that needs it, so that it can be run as printed. */
export function adviceFor(home: string, text: string): string {
  if (home === defaultFolder('agent') && !process.env.AGENT_HOME) return text
  // The owner's commands have a home of their own.
  return text.replace(/`(agent (?!owner\b)[^`]+)`/g, (whole, command: string) =>
    command.includes('--home') ? whole : `\`${command} --home ${shellWord(home)}\``,
  )
}
