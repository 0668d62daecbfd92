// A manifest is lines of fields with tabs between them, so that a shell can read it (docs/guides/files.md does). A head names
// the packs, and a line for each entry follows. A field with nothing to say holds `-`.
import { AgentError } from '../../../base/values/errors.ts'
import { comesBefore, parentOf, ROOT } from './names.ts'

/** A file's content is cut into pieces of this size, each named by its SHA-256. */
export const PIECE_BYTES = 1024 * 1024
/** A manifest is held in memory. This is enough for about five million files. */
export const LARGEST_MANIFEST_BYTES = 256 * 1024 * 1024
export const NOTHING = '-'
/** The stamp of a file that changed while it was being read. */
export const UNSTEADY = '!'

/** `bytes` is all that the pack holds, and `usedBytes` the part that this snapshot needs. `size` is once compressed. */
export type Pack = {
  number: number
  address: string
  name: string
  key: string
  size: number
  bytes: number
  usedBytes: number
}

export type Head = { startedMs: number; packs: Pack[] }

export type Entry = {
  type: 'folder' | 'file' | 'link'
  /** In octal. */
  mode: string
  /** In seconds, to the microsecond. */
  modified: string
  size: number
  /** The inode and the time of its last change, by which the next snapshot knows that it need not read the file. */
  stamp: string
  /** A number that all names of one file (hard links) share. */
  group: string
  /** For a file, each piece as `PACK/HASH`, with spaces between. For a symbolic link, where it points. */
  content: string
  path: string
}

const HEAD_LINE = /^snapshot\t1\t(\d{1,16})$/
const PACK_LINE =
  /^pack\t(\d{1,9})\t(z[1-9A-Za-z]{40,100})\t([\w.]{1,80})\t([\w+/]{22}==)\t(\d{1,9})\t(\d{1,9})\t(\d{1,9})$/
const ENTRY_LINE =
  /^(folder|file|link)\t([0-7]{1,4})\t(-?\d{1,12}\.\d{6})\t(\d{1,15})\t([^\t]{1,60})\t(-|\d{1,9})\t([^\t]+)\t([^\t]+)$/
const PIECE = /^(0|[1-9]\d{0,8})\/([\w-]{43})$/
const LEAVES_FOLDER = /(?:^|\/)\.{0,2}(?:\/|$)|\0/
/** Backslashes, and everything that is neither printable ASCII nor a high byte. */
const ESCAPED = /[^ -[\]-~\x80-\xff]/g

export function headText({ startedMs, packs }: Head): string {
  const lines = packs.map(({ number, address, name, key, size, bytes, usedBytes }) =>
    ['pack', number, address, name, key, size, bytes, usedBytes].join('\t'),
  )
  return `${[`snapshot\t1\t${startedMs}`, ...lines].join('\n')}\n`
}

export function lineOf({ type, mode, modified, size, stamp, group, content, path }: Entry): string {
  const shown = type === 'link' ? escaped(content) : content
  return `${type}\t${mode}\t${modified}\t${size}\t${stamp}\t${group}\t${shown}\t${escaped(path)}`
}

/** Whether this is the entry's line, whatever content it names. */
export function isLineOf(line: string, { type, mode, modified, size, stamp, group, path }: Entry): boolean {
  return (
    line.startsWith(`${type}\t${mode}\t${modified}\t${size}\t${stamp}\t${group}\t`) &&
    line.endsWith(`\t${escaped(path)}`)
  )
}

export function readHead(lines: Iterable<string>): Head {
  let head: Head | undefined
  for (const line of lines) {
    if (!head) {
      const started = HEAD_LINE.exec(line)?.[1]
      if (started === undefined) throw badManifest('it is no snapshot, or one from a newer release')
      head = { startedMs: Number(started), packs: [] }
      continue
    }
    if (!line.startsWith('pack\t')) break
    const [, number, address = '', name = '', key = '', size, bytes, used] = PACK_LINE.exec(line) ?? []
    if (!(Number(number) > (head.packs.at(-1)?.number ?? -1))) throw badManifest('a pack is named wrongly')
    const sizes = { size: Number(size), bytes: Number(bytes), usedBytes: Number(used) }
    head.packs.push({ number: Number(number), address, name, key, ...sizes })
  }
  if (!head) throw badManifest('it is empty')
  return head
}

export function* entryLines(lines: Iterable<string>): Generator<string, undefined> {
  for (const line of lines) if (!line.startsWith('pack\t') && !line.startsWith('snapshot\t')) yield line
}

export function readEntry(line: string): Entry {
  const fields = ENTRY_LINE.exec(line)
  if (!fields) throw badManifest('one of its lines cannot be read')
  const [, type, mode = '', modified = '', size, stamp = '', group = '', content = '', path = ''] = fields
  return {
    type: type as Entry['type'],
    mode,
    modified,
    size: Number(size),
    stamp,
    group,
    content: type === 'link' ? unescaped(content) : content,
    path: unescaped(path),
  }
}

/** Each entry as it stands. Whoever writes files by them reads `checkedEntries` instead. */
export function* readEntries(lines: Iterable<string>): Generator<Entry> {
  for (const line of entryLines(lines)) yield readEntry(line)
}

/** Entries that stay inside their folder: no path comes twice, and each lies in a folder that came before it. */
export function* checkedEntries(lines: Iterable<string>): Generator<Entry> {
  const open: string[] = []
  let last: string | undefined
  for (const entry of readEntries(lines)) {
    const { type, path } = entry
    if (last === undefined) {
      if (path !== ROOT || type !== 'folder') throw badManifest('it does not begin with its folder')
    } else {
      const parent = parentOf(path)
      while (open.length > 0 && open.at(-1) !== parent) open.pop()
      if (open.length === 0 || LEAVES_FOLDER.test(path) || !comesBefore(last, path)) {
        throw badManifest('one of its paths leads outside the folder, or comes twice')
      }
    }
    if (type === 'link' && entry.content.includes('\0')) throw badManifest('one of its links cannot be read')
    if (type === 'folder') open.push(path)
    last = path
    yield entry
  }
  if (last === undefined) throw badManifest('it does not begin with its folder')
}

export type Piece = { pack: number; hash: string; offset: number; length: number }

export function piecesOf({ type, content, size }: Entry): Piece[] {
  if (type !== 'file') return []
  const names = content === NOTHING ? [] : content.split(' ')
  if (names.length !== Math.ceil(size / PIECE_BYTES)) throw badManifest("a file's pieces do not add up to its size")
  return names.map((name, index) => {
    const [, pack, hash] = PIECE.exec(name) ?? []
    if (hash === undefined) throw badManifest('a piece is named wrongly')
    const offset = index * PIECE_BYTES
    return { pack: Number(pack), hash, offset, length: Math.min(PIECE_BYTES, size - offset) }
  })
}

export function contentOf(pieces: readonly Pick<Piece, 'pack' | 'hash'>[]): string {
  return pieces.map(({ pack, hash }) => `${pack}/${hash}`).join(' ') || NOTHING
}

export function badManifest(why: string): AgentError {
  return new AgentError('damaged', `The snapshot cannot be used: ${why}. Nothing was written.`)
}

/** In the octal form that `printf %b` reads. */
function escaped(bytes: string): string {
  return bytes.replace(ESCAPED, (one) => `\\0${one.charCodeAt(0).toString(8).padStart(3, '0')}`)
}

function unescaped(field: string): string {
  if (!field.includes('\\')) return field
  return field.replace(/\\0([0-3][0-7]{2})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)))
}
