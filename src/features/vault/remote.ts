import { basename } from 'node:path'
import * as z from 'zod'
import { flatten, readBlocks } from '../../base/store/blocks.ts'
import { AgentError, hasCode } from '../../base/values/errors.ts'
import type { Json, JsonObject } from '../../base/values/json.ts'
import { parseWith } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import type { Progress } from '../../core/gate/skill.ts'
import { folderSchema } from './catalogue.ts'
import { ADDRESS_ALIASES, labelSchema, nameField, stored, storedSchema } from './fields.ts'
import { inStage } from './files.ts'
import { someOf } from './folders/remarks.ts'
import { explained, sizeOfFile } from './local-files.ts'
import type { VaultServices } from './skills.ts'
import { parcelSchema, type Transit } from './transit.ts'

/** Runs a skill on another agent as its owner, waits for its end, and throws its failure. */
export type RemoteCall = (skill: string, params: JsonObject) => Promise<Json>

export type RemoteOptions = { signal?: AbortSignal; onProgress?: (progress: Progress) => void }

const sharedFolderSchema = folderSchema.pick({ files: true, bytes: true })

export const ticketSchema = parcelSchema.extend({ label: labelSchema, folder: sharedFolderSchema.optional() })

const importedSchema = storedSchema.omit({ cid: true })

/** The agent's end of `RemoteVault`. */
export function addRemoteSkills(core: Core, { files, folders, versions }: VaultServices, transit: Transit): void {
  core.skills.add({
    name: 'storage.import',
    description: 'Takes a file that the owner has put on Logos Storage into the vault. `agent owner put` calls it.',
    effect: 'owner',
    input: z.strictObject({ ticket: ticketSchema.describe('Where the file is, its key, its size and its label.') }),
    output: () => storedSchema,
    run: ({ ticket }, context) =>
      transit.receiveOnce(ticket, inStage('downloading', context), async (plain) =>
        stored(await files.add(flatten(plain), { label: ticket.label, size: ticket.size }, context)),
      ),
  })

  core.skills.add({
    name: 'storage.export',
    description: 'Gives the owner the key of one file or folder. `agent owner get` calls it.',
    effect: 'owner',
    input: z.strictObject({ address: nameField }),
    aliases: ADDRESS_ALIASES,
    output: () =>
      z.object({
        cid: z.string(),
        key: z.string(),
        size: z.int(),
        label: z.string(),
        folder: sharedFolderSchema.optional(),
      }),
    run: async (wanted, context) => folders.ticket(await versions.get(wanted, context.caller), undefined, context),
  })
}

/** An owner's way into the vault of an agent elsewhere. Content goes through Logos Storage, and keys through `call`. */
export class RemoteVault {
  readonly #transit: Transit
  readonly #services: VaultServices

  constructor(transit: Transit, services: VaultServices) {
    this.#transit = transit
    this.#services = services
  }

  async putRemote(
    call: RemoteCall,
    path: string,
    { label, signal, onProgress: progress }: RemoteOptions & { label?: string } = {},
  ): Promise<z.infer<typeof importedSchema>> {
    const name = parseWith(labelSchema, label || basename(path), 'The label')
    await sizeOfFile(path)
    const plain = readBlocks(path, inStage('encrypting', { signal, progress }))
    const parcel = await explained(`send ${path}`, () =>
      this.#transit.send(plain, inStage('uploading', { signal, progress })),
    )
    progress?.({ stage: 'waiting for the agent' })
    const answer = await call('storage.import', { ticket: { ...parcel, label: name } }).catch(
      async (error: unknown) => {
        // An agent that has not answered may still come for it.
        if (error instanceof AgentError && !hasCode(error, 'timeout', 'not_running'))
          await this.#transit.drop(parcel.cid)
        throw error
      },
    )
    await this.#transit.drop(parcel.cid)
    return parseWith(importedSchema, answer, "The agent's answer")
  }

  async getRemote(
    call: RemoteCall,
    address: string,
    path: string,
    { signal, onProgress: progress }: RemoteOptions = {},
  ): Promise<{ address: string; label: string; path: string; size: number }> {
    const ticket = parseWith(ticketSchema, await call('storage.export', { address }), "The agent's answer")
    const { folders, downloads } = this.#services
    const saved = { address: address.trim(), label: ticket.label, path }
    if (ticket.folder) {
      const source = folders.ticketed(ticket, ticket.folder, signal)
      const { bytes, remarks } = await folders.restore(source, path, {}, { signal, progress })
      if (remarks.problems === 0) return { ...saved, size: bytes }
      const tooLong = remarks.listed.filter(({ problem }) => problem).map((remark) => remark.path)
      throw new AgentError(
        'limit_exceeded',
        `All was restored but these, whose paths are too long: ${someOf(tooLong)}.`,
      )
    }
    const options = inStage('downloading', { signal, progress })
    return { ...saved, size: await this.#transit.receive(ticket, options, (plain) => downloads.save(path, plain)) }
  }
}
