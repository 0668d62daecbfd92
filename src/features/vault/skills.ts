import { isUtf8 } from 'node:buffer'
import { basename } from 'node:path'
import * as z from 'zod'
import { isoTime } from '../../base/async/clock.ts'
import { collect, readBlocks } from '../../base/store/blocks.ts'
import { AgentError } from '../../base/values/errors.ts'
import { MAX_ARGUMENT_BYTES } from '../../base/values/json.ts'
import { wholeNumber } from '../../base/values/schemas.ts'
import { isOutsider } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'
import { noParams } from '../../core/gate/meta.ts'
import { confinePath } from '../../core/gate/paths.ts'
import type { SkillContext } from '../../core/gate/skill.ts'
import { cidSchema } from '../../networks/logos/storage/node-format.ts'
import { type Catalogue, type FileRecord, isKept, type NewFileRecord } from './catalogue.ts'
import type { Downloads } from './downloads.ts'
import { type Files, inStage } from './files.ts'
import { explained, sizeOfFile } from './local-files.ts'
import { recoverySchema, type Upkeep } from './upkeep.ts'

export const labelSchema = z.string().max(1024)
export const addressField = cidSchema.describe('The address from storage.upload or storage.list.')
export const ADDRESS_ALIASES = { cid: 'address' }

/** `cid` repeats the address, under the name that other agents use. */
export const storedSchema = z.object({ address: z.string(), cid: z.string(), label: z.string(), size: z.int() })

const listedSchema = storedSchema.extend({
  stored_at: z.string(),
  from: z.string().optional(),
  stored_for: z.string().optional(),
  problem: z.string().optional(),
})

/** A file that was fetched by its address alone has no label. */
const openedSchema = z.object({ address: z.string(), label: z.string().optional(), size: z.int() })
const encodingSchema = z.enum(['utf8', 'base64'])
const dataSchema = openedSchema.extend({ encoding: encodingSchema, data: z.string() })

const DEFAULT_PAGE = 200
const MAX_PAGE = 1000

export function addFileSkills(
  core: Core,
  files: Files,
  catalogue: Catalogue,
  upkeep: Upkeep,
  downloads: Downloads,
): void {
  const { skills } = core

  function pathFor(path: string, context: SkillContext): Promise<string> {
    return explained(`use ${path.slice(0, 200)}`, () => confinePath(core, context, path))
  }

  async function readAsData(address: string, context: SkillContext): Promise<z.infer<typeof dataSchema>> {
    const { label, value } = await files.read(address, context, collect, MAX_ARGUMENT_BYTES)
    const encoding = isUtf8(value) ? 'utf8' : 'base64'
    return { address, label, size: value.length, encoding, data: value.toString(encoding) }
  }

  skills.add({
    name: 'storage.upload',
    description: 'Encrypts a file, or some data, and keeps it on Logos Storage. Returns its address.',
    effect: 'write',
    trustedResult: true,
    input: z.strictObject({
      path: z.string().optional().describe('A file in the files folder. Give this or data.'),
      label: labelSchema.optional().describe("A private name for it. By default, the file's name."),
      data: z.string().optional().describe('The content itself.'),
      encoding: encodingSchema.default('utf8').describe('How data is written.'),
    }),
    output: () => storedSchema,
    async run({ path, label, data, encoding }, context) {
      // Positional callers pass an empty string for what they leave out.
      if (path ? data : data === undefined) {
        throw new AgentError('invalid_argument', 'storage.upload: Give either path or data.')
      }
      if (!path) {
        const bytes = decode(data ?? '', encoding)
        return stored(await files.add([bytes], { label: label ?? '', size: bytes.length }, context))
      }
      const source = await pathFor(path, context)
      const about = { label: label || basename(path), size: await sizeOfFile(source) }
      return stored(await files.add(readBlocks(source, inStage('encrypting', context)), about, context))
    },
  })

  skills.add({
    name: 'storage.download',
    description: 'Decrypts a stored or shared file to a path. Without a path, up to 1 MiB comes back as data.',
    effect: 'write',
    input: z.strictObject({
      address: addressField,
      path: z.string().optional().describe('Where to write it, in the files folder. A file there is replaced.'),
    }),
    aliases: ADDRESS_ALIASES,
    output: () => z.union([openedSchema.extend({ path: z.string() }), dataSchema]),
    async run({ address, path }, context) {
      if (!path) return readAsData(address, context)
      const target = await pathFor(path, context)
      const { label, value: size } = await files.read(address, context, (plain) => downloads.save(target, plain))
      return { address, label, path: target, size }
    },
  })

  skills.add({
    name: 'storage.read',
    description: 'Returns the content of a stored or shared file of up to 1 MiB, and writes nothing.',
    effect: 'read',
    input: z.strictObject({ address: addressField }),
    aliases: ADDRESS_ALIASES,
    output: () => dataSchema,
    run: ({ address }, context) => readAsData(address, context),
  })

  skills.add({
    name: 'storage.list',
    description: 'Lists stored files, and files that others have shared, newest first.',
    effect: 'read',
    input: z.strictObject({
      limit: wholeNumber(1, MAX_PAGE)
        .optional()
        .describe(`How many to list: ${DEFAULT_PAGE} by default, at most ${MAX_PAGE}.`),
      cursor: wholeNumber(1, Number.MAX_SAFE_INTEGER).optional().describe('The next_cursor of the page before.'),
    }),
    output: () =>
      z.object({
        objects: z.array(listedSchema),
        total: z.int().optional(),
        next_cursor: z.string().optional(),
        recovering: z.boolean().optional(),
      }),
    async run({ limit = DEFAULT_PAGE, cursor = Number.MAX_SAFE_INTEGER }, { caller }) {
      const records = await files.list(caller, cursor, limit + 1)
      return {
        objects: records.slice(0, limit).map(listed),
        total: isOutsider(caller) ? undefined : catalogue.totals('own', 'peer', 'shared', 'offered').files,
        next_cursor: records.length > limit ? String(records[limit - 1]?.id) : undefined,
        recovering: upkeep.recovering || undefined,
      }
    },
  })

  skills.add({
    name: 'storage.remove',
    description: 'Deletes a file from the vault and from the storage node. Copies that others have fetched remain.',
    effect: 'write',
    trustedResult: true,
    input: z.strictObject({ address: addressField }),
    aliases: ADDRESS_ALIASES,
    output: () => z.object({ status: z.literal('removed'), address: z.string() }),
    async run({ address }, { caller }) {
      await files.remove(address, caller)
      return { status: 'removed' as const, address }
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

export function stored({ address, label, size }: NewFileRecord): z.infer<typeof storedSchema> {
  return { address, cid: address, label, size }
}

function listed(record: FileRecord): z.infer<typeof listedSchema> {
  return {
    ...stored(record),
    stored_at: isoTime(record.stored_at),
    from: isKept(record) ? undefined : record.party,
    stored_for: record.kind === 'peer' ? record.party : undefined,
    problem: record.problem ?? undefined,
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
