import { buffer } from 'node:stream/consumers'
import { extract } from 'tar-stream'
import { AgentError } from '../src/base/values/errors.ts'

/** A folder's path ends in a slash. */
export type PackedFile = { path: string; mode: number; content: Buffer }

const BLOCK_BYTES = 512
const END_OF_ARCHIVE = Buffer.alloc(2 * BLOCK_BYTES)
const NAME_BYTES = 100
const PREFIX_BYTES = 155
const AT = { mode: 100, owner: 108, group: 116, size: 124, time: 136, sum: 148, type: 156, magic: 257, prefix: 345 }
const DEVICE_NUMBERS_AT = [329, 337]

export function byUtf8(a: string, b: string): number {
  return Buffer.compare(Buffer.from(a), Buffer.from(b))
}

/**
 * Plain USTAR with no owners or times and a member for every folder, byte for byte as `lgx` writes it. tar-stream cannot
 * write this: it gives every name outside ASCII a PAX record, which makes a package unreadable to `lgx`, and it spells
 * the numbers in a header differently.
 */
export function writeTar(files: readonly PackedFile[]): Buffer[] {
  const folders = files.flatMap(({ path }) => [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index + 1)))
  const members = [...files, ...[...new Set(folders)].map((path) => ({ path, mode: 0o755, content: Buffer.alloc(0) }))]
  return members
    .sort((a, b) => byUtf8(a.path, b.path))
    .flatMap((member) => [headerOf(member), member.content, Buffer.alloc(paddingOf(member.content.length))])
    .concat(END_OF_ARCHIVE)
}

/** The files of an archive. Links and paths that lead out of it are refused. */
export async function readTar(tar: Buffer): Promise<PackedFile[]> {
  const garbled = damaged('its archive is cut short or garbled')
  if (!tar.subarray(-END_OF_ARCHIVE.length).equals(END_OF_ARCHIVE)) throw garbled
  const members = extract()
  members.end(tar)
  const files: PackedFile[] = []
  try {
    for await (const member of members) {
      const { name: path, type, mode } = member.header
      if (type === 'directory') continue
      if (type !== 'file' || path.split('/').some((part) => /^\.{0,2}$|\\/.test(part))) {
        throw damaged(`${JSON.stringify(path)} is no plain file inside it`)
      }
      files.push({ path, mode: mode & 0o755, content: await buffer(member) })
    }
  } catch (error) {
    throw error instanceof AgentError ? error : garbled
  }
  return files
}

export function damaged(reason: string): AgentError {
  return new AgentError('damaged', `The bundle cannot be used: ${reason}. Build or download it again.`)
}

function headerOf({ path, mode, content }: PackedFile): Buffer {
  const header = Buffer.alloc(BLOCK_BYTES)
  const octal = (at: number, length: number, value: number): number =>
    header.write(value.toString(8).padStart(length - 1, '0'), at)
  const { prefix, name } = splitPath(path)
  name.copy(header)
  prefix.copy(header, AT.prefix)
  octal(AT.mode, 8, mode)
  for (const at of [AT.owner, AT.group, ...DEVICE_NUMBERS_AT]) octal(at, 8, 0)
  octal(AT.size, 12, content.length)
  octal(AT.time, 12, 0)
  header.write(path.endsWith('/') ? '5' : '0', AT.type)
  header.write('ustar\x0000', AT.magic)
  octal(AT.sum, 7, checksumOf(header))
  header.write(' ', AT.sum + 7)
  return header
}

function splitPath(path: string): { prefix: Buffer; name: Buffer } {
  const bytes = Buffer.from(path)
  if (bytes.length <= NAME_BYTES) return { prefix: Buffer.alloc(0), name: bytes }
  const cut = bytes.indexOf('/', bytes.length - NAME_BYTES - 1)
  if (cut < 0 || cut > PREFIX_BYTES || cut === bytes.length - 1) {
    throw new AgentError('limit_exceeded', `The path ${path} is too long for a bundle. Shorten it.`)
  }
  return { prefix: bytes.subarray(0, cut), name: bytes.subarray(cut + 1) }
}

/** The sum's own field counts as spaces. */
function checksumOf(header: Buffer): number {
  return header.reduce((sum, byte, at) => sum + (at >= AT.sum && at < AT.type ? 0x20 : byte), 0)
}

function paddingOf(size: number): number {
  return -size & (BLOCK_BYTES - 1)
}
