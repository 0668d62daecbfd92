import { basename, resolve } from 'node:path'
import * as z from 'zod'
import { isoTime } from '../../base/async/clock.ts'
import { AgentError } from '../../base/values/errors.ts'
import { flagSchema, wholeNumber } from '../../base/values/schemas.ts'
import { isOutsider, isPerson } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'
import { noParams } from '../../core/gate/meta.ts'
import { confinePath } from '../../core/gate/paths.ts'
import type { SkillContext } from '../../core/gate/skill.ts'
import { type Catalogue, type FileRecord, isKept } from './catalogue.ts'
import type { Downloads } from './downloads.ts'
import {
  ADDRESS_ALIASES,
  atField,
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
import { type Files, inStage } from './files.ts'
import type { Folders } from './folders/folders.ts'
import { explained, sizeOrFolder } from './local-files.ts'
import { isPipe, readPipe } from './pipes.ts'
import { recoverySchema, type Upkeep } from './upkeep.ts'
import { assertOwnVault, type Versions } from './versions.ts'

/** What the vault's skills work with. */
export interface VaultServices {
  catalogue: Catalogue
  files: Files
  folders: Folders
  versions: Versions
  upkeep: Upkeep
  downloads: Downloads
}

const listedSchema = storedSchema.extend({
  stored_at: z.string(),
  from: z.string().optional(),
  stored_for: z.string().optional(),
  problem: z.string().optional(),
  problems: z.int().optional(),
  shared_copy: z.boolean().optional(),
})

export const encodingSchema = z.enum(['utf8', 'base64'])

const uploadSchema = z.strictObject({
  path: z.string().optional().describe('A file or a folder in the files folder. Give this or data.'),
  label: labelSchema.optional().describe("A private name, which its versions share. By default, the file's name."),
  data: z.string().optional().describe('The content itself.'),
  encoding: encodingSchema.default('utf8').describe('How data is written.'),
  exclude: excludeField,
  keep: keepField,
})

const DEFAULT_PAGE = 200
const MAX_PAGE = 1000

export function pathFor(core: Core, path: string, context: SkillContext): Promise<string> {
  return explained(`use ${path.slice(0, 200)}`, () => confinePath(core, context, path))
}

/** The skills that add to the vault, list it and remove from it. */
export function addFileSkills(core: Core, { catalogue, files, folders, versions, upkeep }: VaultServices): void {
  const { skills } = core

  async function upload(
    params: z.output<typeof uploadSchema>,
    context: SkillContext,
  ): Promise<z.infer<typeof uploadedSchema>> {
    const { path, data, encoding, exclude } = params
    if (!path) {
      const bytes = decode(data ?? '', encoding)
      return stored(await files.add([bytes], { label: params.label ?? '', size: bytes.length }, context))
    }
    if (isPipe(path, context)) {
      return stored(await files.add(readPipe(path, context.signal), { label: params.label ?? '', size: 0 }, context))
    }
    const source = await pathFor(core, path, context)
    const size = await sizeOrFolder(source)
    if (size !== 'folder') {
      const label = params.label || basename(path)
      return stored(
        await files.add({ path: source, size, ...inStage('encrypting', context) }, { label, size }, context),
      )
    }
    const label = params.label || basename(resolve('/', path)) || 'files'
    const { record, isUnchanged, addedBytes, remarks } = await folders.put(source, { label, exclude }, context)
    // Anyone may have named those files, and a model takes this skill's result for the agent's own words.
    const told = isPerson(context.caller) ? remarked(remarks) : { problems: remarks.problems }
    return { ...stored(record), unchanged: isUnchanged, added_bytes: addedBytes, ...told }
  }

  skills.add({
    name: 'storage.upload',
    description: 'Encrypts a file, a folder or some data, and keeps it on Logos Storage. Returns its address.',
    effect: 'write',
    trustedResult: true,
    input: uploadSchema,
    output: () => uploadedSchema,
    async run(params, context) {
      const { path, label, data, keep } = params
      // Positional callers pass an empty string for what they leave out.
      if (path ? data : data === undefined) {
        throw new AgentError('invalid_argument', 'storage.upload: Give either path or data.')
      }
      if (keep === undefined) return upload(params, context)
      assertOwnVault(context.caller)
      if (!label) throw ruleNeedsLabel()
      return { ...(await upload(params, context)), removed: await versions.prune(label, keep, context.caller) }
    },
  })

  skills.add({
    name: 'storage.list',
    description: 'Lists stored files and folders, and those that others have shared, newest first.',
    effect: 'read',
    input: z.strictObject({
      limit: wholeNumber(1, MAX_PAGE)
        .optional()
        .describe(`How many to list: ${DEFAULT_PAGE} by default, at most ${MAX_PAGE}.`),
      cursor: wholeNumber(1, Number.MAX_SAFE_INTEGER).optional().describe('The next_cursor of the page before.'),
      label: nameField.optional().describe('List only the versions with this label, or what has this address.'),
      at: atField,
    }),
    output: () =>
      z.object({
        objects: z.array(listedSchema),
        total: z.int().optional(),
        next_cursor: z.string().optional(),
        recovering: z.boolean().optional(),
      }),
    async run({ limit = DEFAULT_PAGE, cursor, label, at }, { caller }) {
      const recovering = (): true | undefined => upkeep.recovering || undefined
      if (label !== undefined) {
        const lastMs = await versions.lastMsOf(at)
        const all = (await versions.all(label, caller)).filter(({ stored_at }) => stored_at <= lastMs)
        const end = (cursor ?? 0) + limit
        const objects = all.slice(cursor, end).map(listed)
        return {
          objects,
          total: all.length,
          next_cursor: all.length > end ? String(end) : undefined,
          recovering: recovering(),
        }
      }
      if (at !== undefined) throw new AgentError('invalid_argument', 'A date goes with a label.')
      const records = await files.list(caller, cursor ?? Number.MAX_SAFE_INTEGER, limit + 1)
      return {
        objects: records.slice(0, limit).map(listed),
        total: isOutsider(caller) ? undefined : catalogue.totals('own', 'peer', 'shared', 'offered').files,
        next_cursor: records.length > limit ? String(records[limit - 1]?.id) : undefined,
        recovering: recovering(),
      }
    },
  })

  skills.add({
    name: 'storage.remove',
    description:
      'Deletes a file or a version of a folder, here and on the node. Copies that others have fetched remain.',
    effect: 'write',
    trustedResult: true,
    input: z.strictObject({
      address: nameField.describe('An address, or a label.'),
      keep: keepField,
      all: flagSchema.optional().describe('Delete every version with the label.'),
    }),
    aliases: ADDRESS_ALIASES,
    output: () =>
      z.object({ status: z.literal('removed'), address: z.string(), removed: z.array(z.string()).optional() }),
    async run({ address: name, ...which }, { caller }) {
      const removed = await versions.remove(name, which, caller)
      const address = name.trim()
      return { status: 'removed' as const, address, removed: removed[0] === address ? undefined : removed }
    },
  })

  skills.add({
    name: 'storage.recover',
    description: "Searches the storage node for this agent's files, and puts back any that the vault lacks.",
    effect: 'write',
    trustedResult: true,
    resumable: true,
    input: noParams,
    output: () => recoverySchema,
    run: () => upkeep.recover(),
  })
}

function listed(record: FileRecord): z.infer<typeof listedSchema> {
  return {
    ...stored(record),
    stored_at: isoTime(record.stored_at),
    from: isKept(record) ? undefined : record.party,
    stored_for: record.kind === 'peer' ? record.party : undefined,
    problem: record.problem ?? undefined,
    problems: record.folder?.problems,
    shared_copy: record.folder?.copyOf === undefined ? undefined : true,
  }
}

function decode(data: string, encoding: z.infer<typeof encodingSchema>): Buffer {
  if (encoding === 'utf8') return Buffer.from(data)
  const bytes = Buffer.from(data, 'base64')
  // Node skips what it cannot decode, which would store other bytes than were meant.
  const given = data
    .replace(/\s/g, '')
    .replace(/={1,2}$/, '')
    .replaceAll('+', '-')
    .replaceAll('/', '_')
  if (bytes.toString('base64url') === given) return bytes
  throw new AgentError('invalid_argument', 'storage.upload: data is not valid base64.')
}
