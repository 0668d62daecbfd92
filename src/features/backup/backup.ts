import { existsSync } from 'node:fs'
import { access, constants, lstat, mkdir, mkdtemp, readdir, realpath, rm, stat } from 'node:fs/promises'
import { homedir } from 'node:os'
import { basename, dirname, join, relative, sep } from 'node:path'
import { isoTime } from '../../base/async/clock.ts'
import { readBlocks } from '../../base/store/blocks.ts'
import { damagedDatabase } from '../../base/store/database.ts'
import { homeFiles, readHomeRecord } from '../../base/store/home.ts'
import { noteBackup } from '../../base/store/last-backup.ts'
import { SMALL_FILE_BYTES, spareBytes } from '../../base/store/room.ts'
import type { Address } from '../../base/values/address.ts'
import { AgentError, hasCode, messageOf } from '../../base/values/errors.ts'
import { formatBytes } from '../../base/values/size.ts'
import type { Progress } from '../../core/gate/skill.ts'
import { seal } from '../vault/age.ts'
import { VAULT_FOLDER } from '../vault/kept-files.ts'
import { explained, saveFile } from '../vault/local-files.ts'
import { TRANSIT_FOLDER } from '../vault/transit.ts'
import { type FileToPack, pack } from './archive.ts'
import type { ArchivedFile } from './archived-file.ts'

export interface BackupOptions {
  home: string
  path: string
  passphrase: string
  /** Writes a consistent copy of the home's database, whoever holds it. It may give warnings. */
  snapshot(path: string): Promise<string[] | undefined>
  /** Whether to take the vault's ciphertext and the files folder. By default, yes. */
  withFiles?: boolean
  onProgress?: (progress: Progress) => void
}

/** `warnings` name what was left out, or changed while it was read. */
export type BackupReport = { path: string; address: Address; size: number; files: number; warnings: string[] }

/** A backup fails without an essential file. Any other may go or change meanwhile, since the agent goes on working. */
type Source = ArchivedFile & { from: string; size: number; isEssential: boolean }

const ZEROS = Buffer.alloc(64 * 1024)

/**
 * Writes a home to one file: a tar archive, encrypted with age. The wallet's own files are left out: the phrase rebuilds
 * them, and a copy taken while they are written could be torn.
 */
export async function writeBackup(options: BackupOptions): Promise<BackupReport> {
  const { home, path, passphrase, withFiles = true, onProgress } = options
  const record = await readHomeRecord(home)
  if (!record) throw new AgentError('not_found', `${home} holds no agent. Pass its folder with --home.`)
  await assertOutside(home, path)
  const files = homeFiles(home)
  const databaseBytes = (await stat(files.database).catch(() => undefined))?.size
  if (!databaseBytes) throw damagedDatabase(files.database, 'it is missing or empty')
  if (databaseBytes > Math.max(SMALL_FILE_BYTES, await spareBytes(home))) {
    const problem = `The disk of ${home} has no room for a copy of the database (${formatBytes(databaseBytes)})`
    throw new AgentError('limit_exceeded', `${problem}. Free some space, then try again.`)
  }
  // The snapshot is as secret as the database, so it stays in the home, where a start also clears what a kill leaves.
  await mkdir(join(home, TRANSIT_FOLDER), { recursive: true, mode: 0o700 })
  const scratch = await mkdtemp(join(home, TRANSIT_FOLDER, 'backup-'))
  try {
    const snapshot = homeFiles(scratch).database
    const warnings = (await options.snapshot(snapshot)) ?? []
    const sources: Source[] = []
    for (const from of [files.record, files.phrase, snapshot]) {
      sources.push({ from, path: basename(from), mode: 0o600, size: (await stat(from)).size, isEssential: true })
    }
    for (const folder of withFiles ? ['skills', 'files', VAULT_FOLDER] : ['skills']) {
      if (existsSync(join(home, folder))) for await (const source of walk(home, folder, warnings)) sources.push(source)
    }

    const total = sources.reduce((sum, { size }) => sum + size, 0)
    let done = 0
    let count = 0
    async function* contents(): AsyncGenerator<FileToPack> {
      for (const source of sources) {
        const report = (bytes: number): void => onProgress?.({ stage: 'backing up', done: done + bytes, total })
        const file = await explained(`read ${source.path}`, () => describe(source, warnings, report))
        if (file) {
          yield file
          count++
        }
        done += source.size
      }
    }
    const archive = pack(contents(), { home, user_folder: homedir() })
    const { batches } = await seal(archive, { passphrase: passphrase.normalize() })
    const size = await saveFile(path, batches)
    await noteBackup(home, { path, made_at: isoTime(Date.now()) }).catch((error: unknown) => {
      warnings.push(`The home could not note where this backup is: ${messageOf(error)}`)
    })
    return { path, address: record.address, size, files: count, warnings }
  } finally {
    await rm(scratch, { recursive: true, force: true })
  }
}

async function assertOutside(home: string, path: string): Promise<void> {
  const folder = await explained(`write ${path}`, async () => {
    await mkdir(dirname(path), { recursive: true })
    return realpath(dirname(path))
  })
  if (relative(await realpath(home), folder).split(sep)[0] === '..') return
  throw new AgentError('invalid_argument', `A backup inside ${home} would be lost with it. Name a file elsewhere.`)
}

async function* walk(home: string, folder: string, warnings: string[]): AsyncGenerator<Source> {
  for (const name of await readdir(join(home, folder)).catch(ifGone([]))) {
    const path = `${folder}/${name}`
    const from = join(home, path)
    const found = await lstat(from).catch(ifGone(undefined))
    if (found?.isDirectory()) yield* walk(home, path, warnings)
    else if (found?.isFile()) yield { from, path, mode: found.mode & 0o700, size: found.size, isEssential: false }
    else if (found) warnings.push(`${path} is a link or a special file, and was left out.`)
  }
}

/** `undefined` if the file has gone since the folder was listed. */
async function describe(
  { from, path, mode, isEssential }: Source,
  warnings: string[],
  onProgress: (bytes: number) => void,
): Promise<FileToPack | undefined> {
  const looking = access(from, constants.R_OK).then(() => stat(from))
  const found = await (isEssential ? looking : looking.catch(ifGone(undefined)))
  if (!found) return undefined
  const { size, mtime } = found

  // Tar states a file's size before its content, so a file that changes is cut, or filled with zeros, to that size.
  async function* content(): AsyncGenerator<Buffer> {
    let leftBytes = size
    let hasChanged = false
    try {
      for await (const block of readBlocks(from, { onProgress })) {
        hasChanged = block.length > leftBytes
        const part = block.subarray(0, leftBytes)
        leftBytes -= part.length
        yield part
        if (hasChanged) break
      }
    } catch (error) {
      if (!hasCode(error, 'conflict', 'ENOENT')) throw error
      hasChanged = true
    }
    if (!hasChanged && leftBytes === 0) return
    if (isEssential) throw new AgentError('conflict', `${path} changed while it was being read. Try again.`)
    warnings.push(`${path} changed while it was read, so its copy may be incomplete.`)
    for (; leftBytes > 0; leftBytes -= ZEROS.length) yield ZEROS.subarray(0, leftBytes)
  }
  return { path, mode, size, modified: mtime, content: content() }
}

function ifGone<T>(value: T): (error: unknown) => T {
  return (error) => {
    if (hasCode(error, 'ENOENT')) return value
    throw error
  }
}
