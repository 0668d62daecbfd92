import { mkdir, stat } from 'node:fs/promises'
import { dirname } from 'node:path'
import { type Batches, writeBatches } from '../../base/store/blocks.ts'
import { replaceFile } from '../../base/store/files.ts'
import { AgentError, type ErrorCode, messageOf } from '../../base/values/errors.ts'

const FILE_ERRORS: Record<string, [ErrorCode, string]> = {
  ENOENT: ['not_found', 'there is no such file'],
  ENOTDIR: ['invalid_argument', 'a part of the path is a file, not a folder'],
  EEXIST: ['invalid_argument', 'a part of the path is a file, not a folder'],
  ENAMETOOLONG: ['invalid_argument', 'the name is too long'],
  ELOOP: ['invalid_argument', 'its links go round in a circle'],
  EACCES: ['forbidden', 'permission is denied'],
  EPERM: ['forbidden', 'permission is denied'],
  EROFS: ['forbidden', 'the disk is read-only'],
  ENOSPC: ['limit_exceeded', 'the disk is full. Free some space, then try again'],
  EFBIG: ['limit_exceeded', 'it is larger than the disk or `ulimit -f` lets a file be'],
  EDQUOT: ['limit_exceeded', 'the disk quota is used up. Free some space, then try again'],
}

/** Runs `work`, and words a failure of the file system for a person. `action` is such as "read notes.txt". */
export async function explained<T>(action: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work()
  } catch (error) {
    const known = knownError(error)
    throw known ? new AgentError(known[0], `Could not ${action}: ${known[1]}.`, { cause: error }) : error
  }
}

/** Why the file system refused, as a clause. */
export function causeOf(error: unknown): string {
  return knownError(error)?.[1] ?? messageOf(error).replace(/,.*/s, '')
}

function knownError(error: unknown): [ErrorCode, string] | undefined {
  return error instanceof Error && 'code' in error ? FILE_ERRORS[String(error.code)] : undefined
}

export async function sizeOrFolder(path: string): Promise<number | 'folder'> {
  const found = await explained(`read ${path}`, () => stat(path))
  if (found.isFile()) return found.size
  if (found.isDirectory()) return 'folder'
  throw new AgentError('invalid_argument', `${path} is not a regular file.`)
}

/** The size of a regular file. */
export async function sizeOfFile(path: string): Promise<number> {
  const size = await sizeOrFolder(path)
  if (size !== 'folder') return size
  throw new AgentError('invalid_argument', `${path} is a folder. Pack it into one file first, with tar or zip.`)
}

/** Writes a file whole or not at all, and returns its size. */
export function saveFile(
  path: string,
  content: Batches & { writeTo?(path: string): Promise<number> },
  temporaryPath?: string,
): Promise<number> {
  return explained(`write ${path}`, async () => {
    const existing = await stat(path).catch(() => undefined)
    // Renaming over a device such as /dev/null would replace it.
    if (existing && !existing.isFile()) {
      throw new AgentError('invalid_argument', `${path} is a folder or a device. Name a file to write.`)
    }
    await mkdir(dirname(path), { recursive: true })
    return replaceFile(path, (draft) => content.writeTo?.(draft) ?? writeBatches(draft, content), temporaryPath)
  })
}
