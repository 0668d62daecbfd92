import { randomUUID } from 'node:crypto'
import { constants } from 'node:fs'
import { chmod, copyFile, lstat, mkdir, readdir, readFile, realpath, rename, rm } from 'node:fs/promises'
import { basename, join } from 'node:path'
import { backoffMs } from '../../../base/async/backoff.ts'
import { SECOND_MS, sleep } from '../../../base/async/clock.ts'
import { spareBytes } from '../../../base/store/room.ts'
import { AgentError, hasCode, messageOf } from '../../../base/values/errors.ts'
import type { Json } from '../../../base/values/json.ts'
import { wholeNumber } from '../../../base/values/schemas.ts'
import { formatBytes } from '../../../base/values/size.ts'
import { isOutsider, taskBehind } from '../../../core/gate/authority.ts'
import type { Core } from '../../../core/gate/core.ts'
import { confinePath } from '../../../core/gate/paths.ts'
import type { SkillContext } from '../../../core/gate/skill.ts'
import type { Downloads } from '../../vault/downloads.ts'
import { explained, sizeOfFile } from '../../vault/local-files.ts'
import { partsOf } from '../protocol/content.ts'
import type { Part } from '../protocol/wire.ts'
import type { FileCall, FileUse } from './call-fields.ts'
import { plainName } from './names.ts'
import { FREE_RESULT_BYTES } from './node-copies.ts'
import { OutputFolder } from './output-folder.ts'
import { onDisk } from './sources.ts'
import { bytesOf, MAX_FILES, partOf, type SentFile } from './stored-file.ts'
import type { LocalFile, Transfers } from './transfers.ts'

/** The work folder in which each call with files has a folder of its own. */
export const TASK_FILES_FOLDER = 'task-files'

/** A buyer that sent its files as `raw` parts may have no storage node, and gets up to this much back the same way. */
const RAW_RESULT_BYTES = 16 * 1024 * 1024
const ROOM_CHECK_MS = 100
/** A buyer who has paid may be restarting, so its files are tried for about two minutes. */
const FETCH_ATTEMPTS = 7
const FETCH_BACKOFF = { firstMs: 2 * SECOND_MS, longestMs: 60 * SECOND_MS }

/** What one call of a skill is lent. `folder` holds all of it, and nothing of any other call. */
export type LentFiles = { folder: string; files: LocalFile[]; outputFolder?: string }

type Parts = { core: Core; transfers: Transfers; downloads: Downloads }

/** Lends a call its files and a folder to write in, delivers what it writes there, and removes both afterwards. */
export class CallFiles {
  /** Whether the buyer of a served task has paid. Until a provider says so, nobody has. */
  isPaid: (taskId: string) => boolean = () => false
  readonly #parts: Parts
  readonly #freeBytes: { get(): number }

  constructor(parts: Parts) {
    this.#parts = parts
    this.#freeBytes = parts.core.settings.define({
      key: 'task_free_file_bytes',
      description: 'How many bytes of files the agent fetches for one task that nobody has paid for.',
      schema: wholeNumber(0, Number.MAX_SAFE_INTEGER),
      initial: 16 * 1024 * 1024,
      tightens: (next, current) => next < current,
    })
    const { background, hasPassphrase, home } = parts.core
    // A folder in memory goes with its process.
    if (hasPassphrase) return
    background.onStart(() => background.run('task files', () => removeFolder(join(home, TASK_FILES_FOLDER))))
  }

  /** What a price is worked out from. Nothing is fetched, and each size is checked when its file is. */
  stated({ files }: FileCall): { name: string; size: number }[] {
    return files.map((file) => {
      if (typeof file === 'string') throw new AgentError('invalid_argument', 'A buyer cannot name a path.')
      return { name: plainName(file.name), size: file.size }
    })
  }

  /** Runs `work` with the call's files at hand. When that resolves, nothing may still be writing. */
  async lend(
    call: FileCall,
    { givesFiles }: FileUse,
    context: SkillContext,
    work: (lent: LentFiles, signal: AbortSignal) => Promise<Json>,
  ): Promise<Json> {
    const { core } = this.#parts
    const output = givesFiles && !isOutsider(context.caller) ? await this.#outputOf(call, context) : undefined
    const given = await Promise.all(
      call.files.map((file) => (typeof file === 'string' ? localFile(core, context, file) : file)),
    )
    this.#assertMayFetch(bytesOf(given), context)
    const made = join(core.workFolder(TASK_FILES_FOLDER), randomUUID())
    try {
      await mkdir(made, { recursive: true, mode: 0o700 })
      const folder = await realpath(made)
      if (bytesOf(given) > (await spareBytes(folder))) throw noRoom()
      const files: LocalFile[] = []
      for (const file of given) files.push(await this.#bring(file, join(folder, `input-${files.length + 1}`), context))
      const outputFolder = givesFiles ? join(folder, 'output') : undefined
      if (outputFolder) await mkdir(outputFolder)
      const result = await this.#whileThereIsRoom(folder, context, (signal) =>
        work({ folder, files, outputFolder }, signal),
      )
      const written = outputFolder ? await takeWritten(outputFolder, join(folder, 'result')) : []
      if (!output) return written.length === 0 ? result : await this.#forBuyer(call, result, written, context)
      const saved = []
      for (const file of written) saved.push(await output.save(file))
      return { result, files: saved }
    } finally {
      await core.background.run('task files', () => removeFolder(made))
    }
  }

  #outputOf({ outputDir }: FileCall, context: SkillContext): Promise<OutputFolder> {
    if (outputDir !== undefined) return OutputFolder.open(this.#parts, context, outputDir)
    throw new AgentError('invalid_argument', 'It makes files. Name a folder for them, as output_dir or with --output.')
  }

  #hasPaid({ caller }: SkillContext): boolean {
    return this.isPaid(taskBehind(caller) ?? '')
  }

  #assertMayFetch(bytes: number, context: SkillContext): void {
    const most = this.#freeBytes.get()
    if (bytes <= most || !isOutsider(context.caller) || this.#hasPaid(context)) return
    const problem = `The files have ${formatBytes(bytes)}, and this agent takes ${formatBytes(most)} for a free task.`
    throw new AgentError('limit_exceeded', problem)
  }

  /** Each file has a folder to itself, so two may have one name. */
  async #bring(file: SentFile | LocalFile, folder: string, context: SkillContext): Promise<LocalFile> {
    const name = plainName(file.name)
    const path = join(folder, name)
    await mkdir(folder)
    if ('path' in file)
      await explained(`read ${file.path}`, () => copyFile(file.path, path, constants.COPYFILE_FICLONE))
    else await this.#fetch({ ...file, name }, path, context)
    return { name, size: file.size, path }
  }

  async #fetch(file: SentFile, path: string, context: SkillContext): Promise<void> {
    const { core, transfers } = this.#parts
    for (let failures = 1; ; failures++) {
      try {
        return await transfers.receive(file, path, context)
      } catch (error) {
        context.signal.throwIfAborted()
        core.log.warn({ error: messageOf(error) }, 'task file not fetched')
        if (hasCode(error, 'ENOSPC')) throw noRoom()
        if (hasCode(error, 'damaged', 'limit_exceeded', 'forbidden')) {
          const problem =
            'is damaged, does not have the stated size and digest, or is more than this agent has room for'
          throw new AgentError('invalid_argument', `The file ${file.name} ${problem}.`)
        }
        if (failures === FETCH_ATTEMPTS || !this.#hasPaid(context)) {
          const advice = "Check that the sender's storage node can be reached."
          throw new AgentError('invalid_argument', `The file ${file.name} could not be fetched. ${advice}`)
        }
      }
      await rm(path, { force: true })
      await sleep(core.clock, backoffMs(FETCH_BACKOFF, failures), context.signal)
    }
  }

  /** The folder is on the disk that holds the database, or in memory, so a skill that fills it is stopped. */
  async #whileThereIsRoom(
    folder: string,
    context: SkillContext,
    work: (signal: AbortSignal) => Promise<Json>,
  ): Promise<Json> {
    const full = new AbortController()
    let isRunning = true
    const timer = this.#parts.core.background.timer('task files', async () => {
      if ((await spareBytes(folder).catch(() => 0)) < 0) full.abort()
      else if (isRunning) timer.set(ROOM_CHECK_MS)
    })
    timer.set(ROOM_CHECK_MS)
    try {
      return await work(AbortSignal.any([context.signal, full.signal]))
    } catch (error) {
      throw full.signal.aborted || hasCode(error, 'ENOSPC') ? noRoom() : error
    } finally {
      isRunning = false
      timer.clear()
    }
  }

  async #forBuyer({ files }: FileCall, result: Json, written: LocalFile[], context: SkillContext): Promise<Json> {
    const own = partsOf(result)
    const sentRaw = files.length > 0 && files.every((file) => typeof file === 'object' && 'raw' in file)
    if (sentRaw && bytesOf(written) <= RAW_RESULT_BYTES) {
      return { a2a_parts: [...own, ...(await Promise.all(written.map(rawPartOf)))] }
    }
    if (bytesOf(written) > FREE_RESULT_BYTES && !this.#hasPaid(context)) {
      throw new AgentError('limit_exceeded', `A free task's result files may have ${formatBytes(FREE_RESULT_BYTES)}.`)
    }
    const task = taskBehind(context.caller)
    const stored = await this.#parts.transfers
      .send(written.map(onDisk), { use: task ? 'passing' : 'free', task }, context)
      .catch((cause: unknown) => {
        // The cause may name a path of this machine, and a buyer is shown the text of some failures.
        throw new AgentError('unavailable', `Its files could not be stored: ${messageOf(cause)}`, { cause })
      })
    return { a2a_parts: [...own, ...stored.map(partOf)] }
  }
}

/** A regular file that the caller may name. */
export async function localFile(core: Core, context: SkillContext, given: string): Promise<LocalFile> {
  const path = await confinePath(core, context, given)
  return { name: basename(given), size: await sizeOfFile(path), path }
}

/** Each entry is moved out of the skill's reach before it is looked at, so that none can become a link afterwards. */
async function takeWritten(from: string, to: string): Promise<LocalFile[]> {
  const names = (await readdir(from)).sort()
  if (names.length > MAX_FILES) throw new AgentError('skill_failed', `It wrote more than ${MAX_FILES} files.`)
  await mkdir(to)
  const files: LocalFile[] = []
  for (const name of names) {
    const path = join(to, name)
    await rename(join(from, name), path)
    const found = await lstat(path)
    if (!found.isFile()) throw new AgentError('skill_failed', `Its output ${plainName(name)} is not a regular file.`)
    await chmod(path, 0o600)
    files.push({ name, size: found.size, path })
  }
  return files
}

async function rawPartOf({ name, path }: LocalFile): Promise<Part> {
  return { raw: await readFile(path, 'base64'), filename: name }
}

function removeFolder(path: string): Promise<void> {
  return rm(path, { recursive: true, force: true, maxRetries: 3 })
}

function noRoom(): AgentError {
  return new AgentError('limit_exceeded', 'The agent has no room for files of this size.')
}
