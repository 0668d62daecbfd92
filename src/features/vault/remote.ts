import { basename } from 'node:path'
import * as z from 'zod'
import { flatten, readBlocks } from '../../base/store/blocks.ts'
import { AgentError, hasCode } from '../../base/values/errors.ts'
import type { Json, JsonObject } from '../../base/values/json.ts'
import { parseWith } from '../../base/values/schemas.ts'
import type { Parcel } from '../../core/channel/parcels.ts'
import type { Progress } from '../../core/gate/skill.ts'
import { folderSchema } from './catalogue.ts'
import {
  ADDRESS_ALIASES,
  excludeField,
  keepField,
  labelSchema,
  nameField,
  remarked,
  ruleNeedsLabel,
  stored,
  storedSchema,
  uploadedSchema,
} from './fields.ts'
import { inStage, type Ticket } from './files.ts'
import { someOf } from './folders/remarks.ts'
import { describeLast, lastSnapshotSchema, receiveFolder, sendFolder } from './folders/sent-folders.ts'
import type { VaultParts } from './kept-files.ts'
import { explained, sizeOrFolder } from './local-files.ts'
import type { VaultServices } from './skills.ts'
import { parcelSchema, type Transit } from './transit.ts'

/** Runs a skill on another agent as its owner, waits for its end, and throws its failure. */
export type RemoteCall = (skill: string, params: JsonObject) => Promise<Json>

export type RemoteOptions = { signal?: AbortSignal; onProgress?: (progress: Progress) => void }

const sharedFolderSchema = folderSchema.pick({ files: true, bytes: true })

export const ticketSchema = parcelSchema.extend({ label: labelSchema, folder: sharedFolderSchema.optional() })

const importedSchema = uploadedSchema.omit({ cid: true })
type Imported = z.infer<typeof importedSchema>

const begunSchema = z.object({ last: lastSnapshotSchema.optional() })
const putSchema = z.object({ label: labelSchema.optional(), exclude: excludeField, keep: keepField })
type PutOptions = z.input<typeof putSchema>

/** The agent's end of `RemoteVault`. */
export function addRemoteSkills(parts: VaultParts, { files, folders, versions }: VaultServices): void {
  const { core, transit } = parts
  core.skills.add({
    name: 'storage.begin_import',
    description:
      "Gives the owner a folder's last manifest, so that only what has changed is sent. `agent owner put` calls it.",
    effect: 'owner',
    input: z.strictObject({ label: labelSchema.describe("The folder's label.") }),
    output: () => begunSchema,
    async run({ label }, context) {
      const last = await describeLast(parts, folders.packs, label, context.signal)
      if (!last) return {}
      const { cid, key, size } = await files.ticket(last.address, context)
      return { last: { ...last, cid, key, size } }
    },
  })

  core.skills.add({
    name: 'storage.import',
    description:
      'Takes a file or a folder that the owner has put on Logos Storage into the vault. `agent owner put` calls it.',
    effect: 'owner',
    input: z.strictObject({
      ticket: ticketSchema.describe('Where the file or the manifest is, its key, its size and its label.'),
      problems: z.int().min(1).optional().describe("How many of a folder's files are missing or in doubt."),
    }),
    output: () => storedSchema,
    async run({ ticket, problems }, context) {
      const { label, size, folder } = ticket
      if (folder)
        return stored(
          await receiveFolder(parts, folders.packs, { ...ticket, folder: { ...folder, problems } }, context),
        )
      return transit.receiveOnce(ticket, inStage('downloading', context), async (plain) =>
        stored(await files.add(flatten(plain), { label, size }, context)),
      )
    },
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

  async putRemote(call: RemoteCall, path: string, options: RemoteOptions & PutOptions = {}): Promise<Imported> {
    const { label: given, exclude, keep } = parseWith(putSchema, options, 'put')
    const { signal = new AbortController().signal, onProgress: progress = () => {} } = options
    if (keep !== undefined && !given) throw ruleNeedsLabel()
    const label = given || basename(path)
    const parcels: Parcel[] = []
    const handOver = async (ticket: Ticket, problems = 0): Promise<Imported> => {
      progress({ stage: 'waiting for the agent' })
      const answer = await call('storage.import', { ticket, ...(problems > 0 && { problems }) }).catch(
        (error: unknown) => {
          // An agent that has not answered may still come for them.
          if (!(error instanceof AgentError) || hasCode(error, 'timeout', 'not_running')) parcels.length = 0
          throw error
        },
      )
      return parseWith(importedSchema, answer, "The agent's answer")
    }

    const putFile = async (): Promise<Imported> => {
      const plain = readBlocks(path, inStage('encrypting', { signal, progress }))
      const parcel = await this.#transit.send(plain, inStage('uploading', { signal, progress }))
      parcels.push(parcel)
      return handOver({ ...parcel, label })
    }
    const putFolder = async (): Promise<Imported> => {
      const tree = await this.#services.folders.treeAt(path, exclude)
      const { last } = parseWith(begunSchema, await call('storage.begin_import', { label }), "The agent's answer")
      const sending = { tree, last, sent: (parcel: Parcel) => parcels.push(parcel) }
      const { manifest, folder, addedBytes, remarks } = await sendFolder(this.#transit, sending, { signal, progress })
      const { files, bytes } = folder
      const { address } = manifest
        ? await handOver({ ...manifest, label, folder: { files, bytes } }, remarks.problems)
        : importedSchema.pick({ address: true }).parse(last)
      const news = { unchanged: !manifest, added_bytes: addedBytes + (manifest?.size ?? 0) }
      return { address, label, size: bytes, files, ...news, ...remarked(remarks) }
    }

    const put = (await sizeOrFolder(path)) === 'folder' ? putFolder : putFile
    const imported = await explained(`send ${path}`, put).finally(() =>
      Promise.all(parcels.map(({ cid }) => this.#transit.drop(cid))),
    )
    if (keep === undefined) return imported
    const { removed } = parseWith(
      importedSchema.pick({ removed: true }),
      await call('storage.remove', { address: label, keep }),
      "The agent's answer",
    )
    return { ...imported, removed }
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
