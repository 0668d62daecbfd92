import { homedir } from 'node:os'

/** A shell expands `~` only at the start of a word, and so not in `@~/a.json`, in `--flag=~/a` or in a variable's file. */
export function expandTilde(path: string): string {
  return path.replace(/^~(?=\/|$)/, homedir)
}
