import { readdirSync } from 'node:fs'
import { printable } from '../../../base/values/text.ts'
import { expandTilde } from '../../../base/values/typed-path.ts'

/** The words that can follow each command. `files` stands for paths on this device. */
export type Vocabulary = ReadonlyMap<string, readonly string[] | 'files'>

/** Readline's completer: the candidates, and the word that they would replace. */
export function complete(line: string, vocabulary: Vocabulary): [string[], string] {
  const [, command = '', word] = /^(\/\S*)(?:\s+(.*))?$/.exec(line) ?? []
  if (command === '') return [[], line]
  const following = vocabulary.get(command.toLowerCase()) ?? []
  const candidates = word === undefined ? [...vocabulary.keys()] : following === 'files' ? filesLike(word) : following
  const typed = word ?? command
  // Readline prints candidates as they are, and names come from agents and file systems.
  const matches = candidates.filter(
    (name) => name.startsWith(typed) && printable(name) === name && !/[\n\t]/.test(name),
  )
  return [matches.map((name) => (matches.length === 1 && following !== 'files' ? `${name} ` : name)), typed]
}

/** A path as people type one or drop it on a terminal: quoted, or from `~`. */
export function expandPath(typed: string): string {
  return expandTilde(typed.trim().replace(/^(['"])(.*)\1$/, '$2'))
}

function filesLike(word: string): string[] {
  const folder = word.slice(0, word.lastIndexOf('/') + 1)
  try {
    const entries = readdirSync(expandPath(folder) || '.', { withFileTypes: true })
    return entries.map((entry) => `${folder}${entry.name}${entry.isDirectory() ? '/' : ''}`)
  } catch {
    return []
  }
}
