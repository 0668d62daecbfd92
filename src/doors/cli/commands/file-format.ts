import { formatBytes } from '../../../base/values/size.ts'
import type { Remark } from '../../../features/vault/folders/remarks.ts'
import { formatTable } from '../format.ts'

type Named = { address: string; label: string; size: number; files?: number; problems?: number }
export type Stored = Named & { unchanged?: boolean; added_bytes?: number; remarks?: Remark[]; removed?: string[] }
export type Listed = Named & { stored_at: string; from?: string; problem?: string; shared_copy?: boolean }
export type Page = { objects: Listed[]; total: number; next_cursor?: string; recovering?: boolean }
export type Matches = { matches: (Listed & { path?: string; type: string })[]; more: boolean; unreadable?: string[] }

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`
}

export function formatPage({ objects, total, next_cursor, recovering }: Page): string {
  const rows = objects.map((file) => [file.address, formatBytes(file.size), minuteOf(file), noteOn(file), file.label])
  return lines(
    rows.length > 0
      ? formatTable(['address', 'size', 'stored', 'note', 'label'], rows)
      : 'The vault is empty. Add a file with `agent put FILE`.',
    next_cursor && `${objects.length} of ${total} files. See them all with --all.`,
    recovering && 'Files are still being recovered from the storage node.',
  )
}

export function formatMatches({ matches, more, unreadable }: Matches): string {
  const rows = matches.map((match) => [
    match.address,
    match.path && match.type !== 'file' ? match.type : formatBytes(match.size),
    minuteOf(match),
    match.from ? `${match.label} (from …${match.from.slice(-8)})` : match.label,
    match.path,
  ])
  return lines(
    rows.length > 0 ? formatTable(['address', 'size', 'stored', 'label', 'path'], rows) : 'No name holds that text.',
    more && 'There are more. Narrow the search, or see up to 10,000 with --all.',
    unreadable && `These versions are damaged, and were not searched: ${unreadable.join(', ')}.`,
  )
}

function noteOn({ files, problems, shared_copy, from, problem }: Listed): string | undefined {
  const notes = [
    files !== undefined && `folder of ${counted(files, 'file')}`,
    problems && `${problems} not whole`,
    shared_copy && 'copy for sharing',
    from ? `from …${from.slice(-8)}` : problem && 'not renewed',
  ]
  return notes.filter(Boolean).join(', ') || undefined
}

function minuteOf({ stored_at }: Listed): string {
  return `${stored_at.slice(0, 16)}Z`
}

function lines(...parts: (string | false | undefined)[]): string {
  return parts.filter(Boolean).join('\n')
}
