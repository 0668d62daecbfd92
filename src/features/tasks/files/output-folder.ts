import { createHash } from 'node:crypto'
import { constants } from 'node:fs'
import { access, copyFile, lstat, mkdir, rename, writeFile } from 'node:fs/promises'
import { join } from 'node:path'
import { syncPath, temporaryPathFor } from '../../../base/store/files.ts'
import { hasCode } from '../../../base/values/errors.ts'
import type { Core } from '../../../core/gate/core.ts'
import { confinePath } from '../../../core/gate/paths.ts'
import type { SkillContext } from '../../../core/gate/skill.ts'
import type { Downloads } from '../../vault/downloads.ts'
import { explained } from '../../vault/local-files.ts'
import { numberedName, plainName } from './names.ts'
import { onDisk, sha256Of } from './sources.ts'
import type { SentFile } from './stored-file.ts'
import type { LocalFile, Transfers } from './transfers.ts'

export type SavedFile = LocalFile & { sha256: string }
type Parts = { core: Core; transfers: Transfers; downloads: Downloads }

/** A folder that the caller named for result files. Nothing in it is ever replaced. */
export class OutputFolder {
  readonly #parts: Parts
  readonly #path: string
  readonly #context: SkillContext

  private constructor(parts: Parts, path: string, context: SkillContext) {
    this.#parts = parts
    this.#path = path
    this.#context = context
  }

  /** Makes the folder, so that a path that cannot be used is refused before any work or payment. */
  static async open(parts: Parts, context: SkillContext, given: string): Promise<OutputFolder> {
    const path = await confinePath(parts.core, context, given)
    await explained(`use ${path} as a folder`, async () => {
      await mkdir(path, { recursive: true })
      await access(path, constants.W_OK)
    })
    return new OutputFolder(parts, path, context)
  }

  /** A name that is taken gets a number. A file that is there already, with the same content, is not fetched again. */
  save(file: SentFile | LocalFile): Promise<SavedFile> {
    const { transfers, downloads } = this.#parts
    const name = plainName(file.name)
    return explained(`write ${name} in ${this.#path}`, async () => {
      const saved = { name, size: file.size, sha256: await this.#digestOf(file) }
      const earlier = await this.#findSame(saved)
      if (earlier) return { ...saved, path: earlier }
      const draft = temporaryPathFor(join(this.#path, name))
      return downloads.drafting(draft, async () => {
        await ('path' in file ? copyFile(file.path, draft) : transfers.receive(file, draft, this.#context))
        await syncPath(draft)
        const path = await this.#takeName(name)
        await rename(draft, path)
        await syncPath(this.#path)
        return { ...saved, path }
      })
    })
  }

  async #digestOf(file: SentFile | LocalFile): Promise<string> {
    if ('path' in file) return sha256Of(onDisk(file), this.#context.signal)
    return 'raw' in file ? createHash('sha256').update(file.raw, 'base64').digest('hex') : file.sha256
  }

  async #findSame({ name, size, sha256 }: Omit<SavedFile, 'path'>): Promise<string | undefined> {
    for (let number = 1; ; number++) {
      const path = join(this.#path, numberedName(name, number))
      const found = await lstat(path).catch(() => undefined)
      if (!found) return undefined
      if (!found.isFile() || found.size !== size) continue
      if (sha256 === (await sha256Of(onDisk({ name, path }), this.#context.signal).catch(() => undefined))) return path
    }
  }

  /** Making an empty file fails if anything has that name, even a link to nowhere. */
  async #takeName(name: string): Promise<string> {
    for (let number = 1; ; number++) {
      const path = join(this.#path, numberedName(name, number))
      try {
        await writeFile(path, '', { flag: 'wx' })
        return path
      } catch (error) {
        if (!hasCode(error, 'EEXIST')) throw error
      }
    }
  }
}
