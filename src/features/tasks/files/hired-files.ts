import * as z from 'zod'
import { AgentError, messageOf } from '../../../base/values/errors.ts'
import type { Json } from '../../../base/values/json.ts'
import type { Core } from '../../../core/gate/core.ts'
import type { SkillContext } from '../../../core/gate/skill.ts'
import type { Downloads } from '../../vault/downloads.ts'
import { resultOf } from '../buying/output.ts'
import type { Purchase } from '../buying/purchase.ts'
import type { Part } from '../protocol/wire.ts'
import { pathSchema } from './call-fields.ts'
import { localFile } from './call-files.ts'
import type { NodeCopies } from './node-copies.ts'
import { OutputFolder, type SavedFile } from './output-folder.ts'
import { inVault, onDisk, type Source, sha256Of, type VaultReader } from './sources.ts'
import { MAX_FILES, partOf, type StoredFile, sentFileIn } from './stored-file.ts'
import type { Transfers } from './transfers.ts'

const givenFileSchema = z.union([pathSchema, z.strictObject({ vault: z.string().trim().min(1) })])

export const filesField = z
  .preprocess((given) => (typeof given === 'string' ? [given] : given), z.array(givenFileSchema).max(MAX_FILES))
  .optional()
  .describe('Files to send, of any size: paths in the files folder, or {"vault": LABEL}.')

export const outputField = pathSchema.describe("A folder in the files folder, in which to save the result's files.")

/** The files of a request, which are read only once it is clear that they are needed. */
export interface Attachments {
  /** The same for the same names and content. */
  terms(): Promise<Json>
  send(taskId: string): Promise<Part[]>
}

type Parts = { core: Core; transfers: Transfers; downloads: Downloads; copies: NodeCopies; vault: VaultReader }
type Download = { saved?: SavedFile[]; download_error?: string }

/** The buyer's side: sends the files of a request, and saves those of a result. */
export class HiredFiles {
  readonly #parts: Parts

  constructor(parts: Parts) {
    this.#parts = parts
  }

  /** Lets `hire` send these files. They are removed when its task ends, or if it throws. */
  async attaching(
    given: z.infer<typeof givenFileSchema>[],
    context: SkillContext,
    hire: (files: Attachments) => Promise<Purchase>,
  ): Promise<Purchase> {
    const { core, transfers, copies, vault } = this.#parts
    const sourceOf = (file: (typeof given)[number]): Promise<Source> =>
      typeof file === 'string' ? localFile(core, context, file).then(onDisk) : inVault(core, vault, file.vault, context)
    const find = (): Promise<Source[]> => Promise.all(given.map(sourceOf))
    let sent: StoredFile[] = []
    try {
      return await hire({
        async terms() {
          const terms: Json[] = []
          for (const source of await find()) terms.push([source.name, await sha256Of(source, context.signal)])
          return terms
        },
        async send(task) {
          sent = await transfers.send(await find(), { use: 'request', task }, context)
          return sent.map(partOf)
        },
      })
    } catch (error) {
      await copies.remove(sent)
      throw error
    }
  }

  folder(path: string, context: SkillContext): Promise<OutputFolder> {
    return OutputFolder.open(this.#parts, context, path)
  }

  /** Saves the files of a completed task's result. */
  async save(task: Purchase, folder: OutputFolder): Promise<SavedFile[]> {
    const { state } = task.stage
    if (state !== 'completed') throw new AgentError('conflict', `The task is ${state}, so it has no result to fetch.`)
    if (task.archived) throw new AgentError('not_found', 'Results are kept for 30 days, and this one is older.')
    const files = resultOf(task.output).flatMap((part) => sentFileIn(part) ?? [])
    if (files.length > MAX_FILES) throw new AgentError('limit_exceeded', `The result has over ${MAX_FILES} files.`)
    const saved: SavedFile[] = []
    for (const file of files) saved.push(await folder.save(file))
    return saved
  }

  /** A download that fails is part of the answer, and no error: that would look like a task to hire and pay again. */
  async trySave(task: Purchase, folder: OutputFolder, { signal }: SkillContext): Promise<Download> {
    try {
      return { saved: await this.save(task, folder) }
    } catch (error) {
      signal.throwIfAborted()
      const again = `\`agent task fetch ${task.id} --output DIR\` tries again, and costs nothing.`
      return { download_error: `${messageOf(error)} ${again}` }
    }
  }
}
