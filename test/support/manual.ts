import { readdirSync, readFileSync } from 'node:fs'
import { entryPath, packagePath } from '../../src/base/package.ts'

export const readPage = (path: string) => readFileSync(packagePath(path), 'utf8')

export const PAGES = [
  'README.md',
  ...readdirSync(packagePath('docs'), { recursive: true, encoding: 'utf8' })
    .filter((name) => name.endsWith('.md'))
    .map((name) => `docs/${name}`)
    .sort(),
]

/** Goes before a page's commands in bash, so that `agent` is this build and any failure counts. */
export const SHELL_PRELUDE = `set -eo pipefail
agent() { "${process.execPath}" "${entryPath('agent')}" "$@"; }
`

/** `output` is what a `console` block says that the command prints. */
export type PageCommand = { page: string; section: string; text: string; output?: string; isMarked: boolean }

/**
 * The commands in a page's `sh` and `console` blocks. A comment that starts with `# Needs` marks one that no test can
 * run, or on a block's first line all of them.
 */
export function commandsOf(page: string): PageCommand[] {
  return readPage(page)
    .split(/^## /m)
    .flatMap((text) =>
      [...text.matchAll(/^```(sh|console)\n(.*?)^```/gms)].flatMap(([, kind, block]) =>
        (kind === 'sh' ? inShellBlock(block) : inConsoleBlock(block)).map((command) => ({
          ...command,
          page,
          section: text.split('\n')[0],
          isMarked: block.startsWith('# Needs ') || command.text.includes('# Needs '),
        })),
      ),
    )
}

/** A command goes on over indented lines, or to the end of its here-document. */
const inShellBlock = (block: string) =>
  [...block.matchAll(/^[^#\s](?:.*<<'EOF'\n[\s\S]*?\nEOF$|.*(?:\n .*)*)/gm)].map(([text]) => ({ text }))

const inConsoleBlock = (block: string) =>
  [...block.matchAll(/^\$ (.*)\n((?:(?!\$ ).*\n)*)/gm)].map(([, text, output]) => ({ text, output }))
