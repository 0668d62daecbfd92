import { createReadStream, createWriteStream, existsSync, lstatSync, readFileSync, type Stats, statSync } from 'node:fs'
import { basename, join, resolve } from 'node:path'
import { decodeText } from '../../../base/values/decode.ts'
import { AgentError, messageOf } from '../../../base/values/errors.ts'
import type { Json, JsonObject } from '../../../base/values/json.ts'
import { failureOf } from '../../../base/values/reply.ts'
import { formatBytes } from '../../../base/values/size.ts'
import { oneLine } from '../../../base/values/text.ts'
import type { Invocation } from '../invocation.ts'
import { counted, formatMatches, formatPage, type Listed, type Matches, type Page, type Stored } from './file-format.ts'

export type PutOptions = { label?: string; exclude?: string[]; excludeFrom?: string[]; keep?: string }
type GetOptions = { at?: string; path?: string; force?: boolean }

const PIPE = '-'

export async function put(invocation: Invocation, paths: string[], options: PutOptions): Promise<void> {
  const { label, keep } = options
  if (paths.length > 1 && label !== undefined) {
    throw new AgentError('invalid_argument', 'A label names one thing. Put them one by one, or put their folder.')
  }
  const exclude = patternsOf(options)
  const upload = (path: string, name = label): Promise<Stored> =>
    invocation.result<Stored>('storage.upload', { path, label: name, keep, exclude }, { handedPaths: [path] })
  await forEach(invocation, paths, async (given) => {
    if (given === '') throw new AgentError('invalid_argument', 'The path is empty.')
    const isPiped = given === PIPE || given === '/dev/stdin'
    if (!isPiped && !lookAt(given)?.isFIFO()) return describePut(invocation, given, await upload(resolve(given)))
    const { withInput } = await import('../pipe.ts')
    return describePut(invocation, given, await withInput(isPiped ? process.stdin : createReadStream(given), upload))
  })
  if (!invocation.output.json && !process.exitCode) await noteSingleCopies(invocation)
}

export function patternsOf({ excludeFrom = [], exclude = [] }: PutOptions): string[] {
  return [...excludeFrom.flatMap(linesOf), ...exclude]
}

async function noteSingleCopies(invocation: Invocation): Promise<void> {
  const { storage } = await invocation.result<{ storage: { single_copy: number } }>('meta.status')
  if (!storage.single_copy) return
  const files = `${counted(storage.single_copy, 'file')} ${storage.single_copy === 1 ? 'is' : 'are'}`
  invocation.output.note(`${files} on this machine only so far. \`agent doctor\` shows the keepers.`)
}

export function describePut({ output }: Pick<Invocation, 'output'>, given: string, stored: Stored): [Json, string] {
  const { files, size, unchanged, added_bytes = 0, removed = [] } = stored
  noteRemarks({ output }, given, stored)
  const news = unchanged
    ? 'Nothing has changed since the last version'
    : `${formatBytes(added_bytes)} were added to the vault`
  if (files !== undefined && !output.json)
    output.note(`${oneLine(stored.label)}: ${counted(files, 'file')}, ${formatBytes(size)}. ${news}.`)
  if (removed.length > 0 && !output.json) output.note(`Removed ${counted(removed.length, 'older version')}.`)
  return [stored, stored.address]
}

export async function get(
  invocation: Invocation,
  given: string[],
  { at, path: only, force }: GetOptions,
): Promise<void> {
  const [names, target] = given.length > 1 ? [given.slice(0, -1), given.at(-1)] : [given, undefined]
  if (target === '') throw new AgentError('invalid_argument', 'The target is empty.')
  const download = (address: string, path: string): Promise<Stored> =>
    invocation.result<Stored>(
      'storage.download',
      { address, path, at, only, overwrite: force },
      { handedPaths: [path] },
    )
  const isPiped = target === PIPE || target === '/dev/stdout'
  const there = target === undefined || isPiped ? undefined : lookAt(target)
  if (isPiped || there?.isFIFO() || there?.isCharacterDevice()) {
    if (isPiped && invocation.output.json)
      throw new AgentError('invalid_argument', 'Standard output cannot take both the file and --json.')
    const { withOutput } = await import('../pipe.ts')
    const stream = isPiped ? process.stdout : createWriteStream(String(target))
    await forEach(invocation, names, async (name) => [await withOutput(stream, (path) => download(name, path)), ''])
    if (!isPiped) stream.end()
    return
  }
  const isIntoFolder = target === undefined || target.endsWith('/') || there?.isDirectory()
  if (names.length > 1 && !isIntoFolder) {
    throw new AgentError(
      'invalid_argument',
      `To get several, name a folder last. ${target} is none; end it with / to make it.`,
    )
  }
  await forEach(invocation, names, async (name) => {
    let path = resolve(target ?? '.')
    const listed = isIntoFolder ? await lookUp(invocation, name, at) : undefined
    if (isIntoFolder && (listed?.files === undefined || names.length > 1 || target === undefined)) {
      path = join(path, fileNameFor(listed?.label) ?? listed?.address ?? basename(name))
      // The name may be someone else's choice, so it neither replaces a file nor leads through a link unasked.
      const taken = lstatSync(path, { throwIfNoEntry: false })
      if (listed && taken && (taken.isSymbolicLink() || (!force && (listed.files === undefined || listed.from)))) {
        throw new AgentError(
          'conflict',
          `${path} is there already. Name the target yourself${taken.isSymbolicLink() ? '' : ', or use --force'}.`,
        )
      }
    }
    const saved = await download(name, path)
    noteRemarks(invocation, path, saved)
    const what = saved.files === undefined ? '' : `${counted(saved.files, 'file')}, `
    return [saved, `Wrote ${what}${formatBytes(saved.size)} to ${oneLine(path)}`]
  })
}

/** A label can be any text. A hidden name, such as `.profile`, must be typed. */
function fileNameFor(label = ''): string | undefined {
  const name = basename(label)
  return /^[^.\p{Cc}]\P{Cc}*$/u.test(name) && Buffer.byteLength(name) <= 255 ? name : undefined
}

async function lookUp(invocation: Invocation, name: string, at: string | undefined): Promise<Listed | undefined> {
  return (await invocation.result<Page>('storage.list', { label: name, at, limit: 1 })).objects[0]
}

export async function list(
  invocation: Invocation,
  name: string | undefined,
  options: { search?: string; at?: string; all?: boolean },
): Promise<void> {
  const { search: text, at, all } = options
  if (text !== undefined) {
    const found = await invocation.result<Matches>('storage.search', {
      text,
      address: name,
      at,
      limit: all ? 10_000 : undefined,
    })
    invocation.output.result(found, formatMatches(found))
    return
  }
  const page = await invocation.result<Page>('storage.list', { label: name, at })
  while (all && page.next_cursor) {
    const next = await invocation.result<Page>('storage.list', {
      label: name,
      at,
      cursor: page.next_cursor,
      limit: 1000,
    })
    page.objects.push(...next.objects)
    page.next_cursor = next.next_cursor
  }
  if (name !== undefined && page.total === 0)
    throw new AgentError('not_found', `The vault has no version of "${name}". See \`agent files\`.`)
  invocation.output.result(page, formatPage(page))
}

export async function share(
  invocation: Invocation,
  address: string,
  recipient: string,
  { at, path: only }: GetOptions,
): Promise<void> {
  const shared = await invocation.result<JsonObject>('storage.share', { address, recipient, at, only })
  invocation.output.result(
    shared,
    `Shared with ${oneLine(recipient)}, who gets it with \`agent get ${shared.address}\`.`,
  )
}

export function remove(
  invocation: Invocation,
  names: string[],
  { keep, all }: { keep?: string; all?: boolean },
): Promise<void> {
  return forEach(invocation, names, async (address) => {
    const result = await invocation.result<{ removed?: string[] }>('storage.remove', { address, keep, all })
    const what = result.removed ? `${counted(result.removed.length, 'version')} of ` : ''
    return [result, `Removed ${what}${oneLine(address)}`]
  })
}

/** As with `cp`, one that fails does not stop the rest. With `--json`, several give a list. */
async function forEach(
  { output }: Invocation,
  items: string[],
  work: (item: string) => Promise<[value: Json, forPeople: string]>,
): Promise<void> {
  if (items.length === 1) return output.result(...(await work(String(items[0]))))
  const values: Json[] = []
  for (const item of items) {
    try {
      const [value, forPeople] = await work(item)
      values.push(value)
      if (!output.json) output.result(value, forPeople)
    } catch (error) {
      process.exitCode = 1
      values.push(failureOf(error))
      if (!output.json) output.failure(error)
    }
  }
  if (output.json) output.result(values)
}

function noteRemarks(
  { output }: Pick<Invocation, 'output'>,
  folder: string,
  { remarks = [], problems = 0 }: Stored,
): void {
  for (const { path, reason, problem } of remarks)
    output.note(oneLine(`${problem ? 'error' : 'note'}: ${join(folder, path)}: ${reason}.`))
  const unnamed = problems - remarks.filter(({ problem }) => problem).length
  if (unnamed > 0) output.note(`error: and ${unnamed} more.`)
  if (problems > 0) process.exitCode = 1
}

function linesOf(file: string): string[] {
  try {
    return decodeText(readFileSync(file), file).split(/\r\n?|\n/)
  } catch (error) {
    throw new AgentError('invalid_argument', `The patterns could not be read: ${messageOf(error)}.`)
  }
}

/** The agent words whatever is wrong with a path. */
function lookAt(path: string): Stats | undefined {
  return existsSync(path) ? statSync(path) : undefined
}
