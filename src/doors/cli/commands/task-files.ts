// The flags --file and --output, and how a result's files are shown.
import { resolve } from 'node:path'
import { Option } from 'commander'
import { AgentError } from '../../../base/values/errors.ts'
import type { JsonObject } from '../../../base/values/json.ts'
import { formatBytes } from '../../../base/values/size.ts'
import { oneLine } from '../../../base/values/text.ts'
import { expandTilde } from '../../../base/values/typed-path.ts'

export type FileFlags = { file?: string[]; output?: string }
export type NamedPaths = { files?: string[]; output?: string; handedPaths: string[] }

export function fileOption(description: string): Option {
  return new Option('--file <file>', description).argParser((path, earlier: string[] = []) => [...earlier, path])
}

/** Whoever types a path may use it, wherever it lies, so each is handed to the call. */
export function pathsOf(flags: FileFlags): NamedPaths {
  const absolute = (path: string): string => {
    if (path === '') throw new AgentError('invalid_argument', 'The path is empty.')
    return resolve(expandTilde(path))
  }
  const files = flags.file?.map(absolute)
  const output = flags.output === undefined ? undefined : absolute(flags.output)
  return { files, output, handedPaths: [...(files ?? []), ...(output ? [output] : [])] }
}

export function formatTaskFiles(task: JsonObject): string {
  type Shown = { task_id: string; download_error?: string; files?: File[]; saved?: (File & { path: string })[] }
  type File = { name: string; size: number }
  const { task_id, files = [], saved, download_error } = task as Shown
  if (saved) return saved.map(({ path, size }) => `Saved ${oneLine(path)} (${formatBytes(size)})`).join('\n')
  const lines = files.map(({ name, size }) => `File: ${oneLine(name)} (${formatBytes(size)})`)
  if (download_error) lines.push(`Not saved: ${oneLine(download_error)}`)
  else if (files.length > 0) lines.push(`Save with: agent task fetch ${task_id} --output DIR`)
  return lines.join('\n')
}
