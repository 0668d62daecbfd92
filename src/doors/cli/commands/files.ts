import { resolve } from 'node:path'
import type { Command } from 'commander'
import { formatBytes } from '../../../base/values/size.ts'
import { oneLine } from '../../../base/values/text.ts'
import { formatTable } from '../format.ts'
import { examples, Invocation } from '../invocation.ts'

type Listed = { address: string; label: string; size: number; stored_at: string; from?: string; problem?: string }
type Page = { objects: Listed[]; total: number; next_cursor?: string; recovering?: boolean }

export function registerFiles(program: Command): void {
  program
    .command('put')
    .description('encrypt a file and keep it in the vault; prints its address')
    .argument('<file>')
    .option('--label <text>', "a private name for it (default: the file's name)")
    .addHelpText('after', examples('agent put report.pdf', 'agent put scan.png --label "passport, page 1"'))
    .action(async (file: string, { label }: { label?: string }, command: Command) => {
      const invocation = new Invocation(command)
      const path = resolve(file)
      const stored = await invocation.result<Listed>('storage.upload', { path, label }, { handedPaths: [path] })
      invocation.output.result(stored, stored.address)
    })

  program
    .command('get')
    .description('decrypt a stored or shared file; a file already there is replaced')
    .argument('<address>', 'from `agent put` or `agent files`')
    .argument('<file>')
    .addHelpText('after', examples('agent get zDvZRwz… report.pdf'))
    .action(async (address: string, file: string, _: unknown, command: Command) => {
      const invocation = new Invocation(command)
      const path = resolve(file)
      const saved = await invocation.result<Listed>('storage.download', { address, path }, { handedPaths: [path] })
      invocation.output.result(saved, `Wrote ${formatBytes(saved.size)} to ${oneLine(path)}`)
    })

  program
    .command('files')
    .description('list the vault, newest first')
    .option('--all', 'list every file, not only the first page')
    .addHelpText('after', examples('agent files', 'agent files --all --json'))
    .action(async ({ all }: { all?: boolean }, command: Command) => {
      const invocation = new Invocation(command)
      const page = await invocation.result<Page>('storage.list')
      while (all && page.next_cursor) {
        const next = await invocation.result<Page>('storage.list', { cursor: page.next_cursor, limit: 1000 })
        page.objects.push(...next.objects)
        page.next_cursor = next.next_cursor
      }
      invocation.output.result(page, formatPage(page))
    })
}

function formatPage({ objects, total, next_cursor, recovering }: Page): string {
  const rows = objects.map((file) => [
    file.address,
    formatBytes(file.size),
    `${file.stored_at.slice(0, 16)}Z`,
    file.from ? `from …${file.from.slice(-8)}` : file.problem && 'not renewed',
    file.label,
  ])
  return [
    rows.length > 0
      ? formatTable(['address', 'size', 'stored', 'note', 'label'], rows)
      : 'The vault is empty. Add a file with `agent put FILE`.',
    next_cursor && `${objects.length} of ${total} files. See them all with --all.`,
    recovering && 'Files are still being recovered from the storage node.',
  ]
    .filter(Boolean)
    .join('\n')
}
