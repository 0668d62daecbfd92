import { isUtf8 } from 'node:buffer'
import * as z from 'zod'
import { type Batches, collect } from '../../base/store/blocks.ts'
import { AgentError } from '../../base/values/errors.ts'
import { MAX_ARGUMENT_BYTES } from '../../base/values/json.ts'
import { flagSchema } from '../../base/values/schemas.ts'
import type { Core } from '../../core/gate/core.ts'
import type { SkillContext } from '../../core/gate/skill.ts'
import type { FileRecord } from './catalogue.ts'
import { ADDRESS_ALIASES, atField, nameField, onlyField, remarked, remarksSchema } from './fields.ts'
import { tooLargeForData } from './files.ts'
import type { SnapshotSource } from './folders/folders.ts'
import type { SealedFile } from './large-files.ts'
import { isPipe, writingPipe } from './pipes.ts'
import { encodingSchema, pathFor, type VaultServices } from './skills.ts'

/** A file that was fetched by its address alone has no label. */
const openedSchema = z.object({ address: z.string(), label: z.string().optional(), size: z.int() })
const dataSchema = openedSchema.extend({ encoding: encodingSchema, data: z.string() })
const savedSchema = openedSchema.extend({ path: z.string(), files: z.int().optional(), ...remarksSchema.shape })

type Found = { address: string; record?: FileRecord; only?: string }

/** The skills that take something out of the vault. */
export function addDownloadSkills(core: Core, { files, folders, versions, downloads }: VaultServices): void {
  /** Hands what is found to the one of `use` that fits it. */
  async function open<T>(
    { address, record, only }: Found,
    context: SkillContext,
    use: { file(plain: Batches): Promise<T>; folder(source: SnapshotSource): Promise<T> },
    maxBytes?: number,
  ): Promise<{ label?: string; value: T }> {
    if (record?.folder) return { label: record.label, value: await use.folder(folders.listed(record, context)) }
    const useEither = async (file: SealedFile): Promise<T> => {
      const source = record ? undefined : await folders.unlisted(file)
      if (source) return use.folder(source)
      if (only) throw new AgentError('invalid_argument', 'That is a file, not a folder. Leave out --path (only).')
      return use.file(file)
    }
    const opened = await files.read(address, context, useEither, maxBytes)
    return { label: opened.record?.label, value: opened.value }
  }

  /** Hands `file` the content of one file: a stored one, or the path `only` of a snapshot. */
  function read<T>(
    found: Found,
    context: SkillContext,
    file: (plain: Batches) => Promise<T>,
    maxBytes = Number.POSITIVE_INFINITY,
  ) {
    const folder = (source: SnapshotSource): Promise<T> =>
      folders.readFile(source, found.only, context.signal, (plain, size) => {
        if (size > maxBytes) throw tooLargeForData(size, maxBytes)
        return file(plain)
      })
    return open(found, context, { file, folder }, maxBytes)
  }

  async function readAsData(found: Found, context: SkillContext): Promise<z.infer<typeof dataSchema>> {
    const { label, value } = await read(found, context, collect, MAX_ARGUMENT_BYTES)
    const encoding = isUtf8(value) ? 'utf8' : 'base64'
    return { address: found.address, label, size: value.length, encoding, data: value.toString(encoding) }
  }

  core.skills.add({
    name: 'storage.download',
    description:
      'Decrypts a stored or shared file or folder to a path. Without a path, up to 1 MiB comes back as data.',
    effect: 'write',
    input: z.strictObject({
      address: nameField,
      path: z.string().optional().describe('Where to write it, in the files folder. A file replaces a file there.'),
      at: atField,
      only: onlyField,
      overwrite: flagSchema.optional().describe('Let a folder replace files that differ.'),
    }),
    aliases: ADDRESS_ALIASES,
    output: () => z.union([savedSchema, dataSchema]),
    async run({ path, only, overwrite, ...wanted }, context) {
      const target = path && (await pathFor(core, path, context))
      const found = { ...(await versions.find(wanted, context.caller)), only }
      if (!target) return readAsData(found, context)
      const { address } = found
      if (isPipe(target, context)) {
        const { label, value: size } = await writingPipe(target, context.signal, (send) => read(found, context, send))
        return { address, label, path: '-', size }
      }
      const { label, value } = await open(found, context, {
        file: async (plain) => ({ size: await downloads.save(target, plain) }),
        async folder(source) {
          const { files, bytes, remarks } = await folders.restore(source, target, { only, overwrite }, context)
          return { size: bytes, files, ...remarked(remarks) }
        },
      })
      return { address, label, path: target, ...value }
    },
  })

  core.skills.add({
    name: 'storage.read',
    description: 'Returns the content of a stored or shared file of up to 1 MiB, and writes nothing.',
    effect: 'read',
    input: z.strictObject({ address: nameField, at: atField, only: onlyField }),
    aliases: ADDRESS_ALIASES,
    output: () => dataSchema,
    run: async ({ only, ...wanted }, context) =>
      readAsData({ ...(await versions.find(wanted, context.caller)), only }, context),
  })
}
