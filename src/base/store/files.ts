import { execFile } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { open, readFile, rename, rm, writeFile } from 'node:fs/promises'
import { dirname, resolve } from 'node:path'
import { promisify } from 'node:util'
import { hasCode } from '../values/errors.ts'

/** Flushes a file, or a folder's list of names, to the disk. */
export async function syncPath(path: string): Promise<void> {
  const handle = await open(path, 'r')
  await handle.sync().finally(() => handle.close())
}

/** Flushes the whole file system that `folder` is on. For many files, that is far quicker than flushing each. */
export async function syncFileSystem(folder: string): Promise<void> {
  await promisify(execFile)('sync', ['-f', resolve(folder)])
}

export function temporaryPathFor(path: string): string {
  return resolve(dirname(path), `.${randomUUID()}.part`)
}

/** Whether `temporaryPathFor` gives such names. Other programs end their unfinished files with `.part` too. */
export function isTemporaryName(name: string): boolean {
  return /^\.[0-9a-f-]{36}\.part$/.test(name)
}

/**
 * Lets `write` fill a temporary file beside `path`, then puts it in place. After a failure or a power cut,
 * `path` is either as it was or complete.
 */
export async function replaceFile<T>(
  path: string,
  write: (temporaryPath: string) => Promise<T>,
  temporaryPath = temporaryPathFor(path),
): Promise<T> {
  try {
    const result = await write(temporaryPath)
    await syncPath(temporaryPath)
    await rename(temporaryPath, path)
    await syncPath(dirname(path))
    return result
  } catch (error) {
    await rm(temporaryPath, { force: true })
    throw error
  }
}

export function writePrivateFile(path: string, data: string | Uint8Array): Promise<void> {
  return replaceFile(path, (temporaryPath) => writeFile(temporaryPath, data, { mode: 0o600 }))
}

export async function readTextIfPresent(path: string): Promise<string | undefined> {
  try {
    return await readFile(path, 'utf8')
  } catch (error) {
    if (hasCode(error, 'ENOENT')) return undefined
    throw error
  }
}
