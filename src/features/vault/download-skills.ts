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
import { isPipe, writingPipe } from './pipes.ts'
import { encodingSchema, pathFor, type VaultServices } from './skills.ts'

/** A file that was fetched by its address alone has no label. */
const openedSchema = z.object({ address: z.string(), label: z.string().optional(), size: z.int() })
const dataSchema = openedSchema.extend({ encoding: encodingSchema, data: z.string() })
const savedSchema = openedSchema.extend({ path: z.string(), files: z.int().optional(), ...remarksSchema.shape })

/** One file: a stored one, or the path `only` in a snapshot. */
type Found = { address: string; record?: FileRecord; only?: string }

/** The skills that take something out of the vault. */
export function addDownloadSkills(core: Core, { files, folders, versions, downloads }: VaultServices): void {
  async function read<T>(
    { address, record, only }: Found,
    context: SkillContext,
    use: (plain: Batches) => Promise<T>,
    maxBytes = Number.POSITIVE_INFINITY,
  ): Promise<{ label?: string; value: T }> {
    if (!record?.folder) {
      if (only) throw new AgentError('invalid_argument', 'That is a file, not a folder. Leave out --path (only).')
      const opened = await files.read(address, context, use, maxBytes)
      return { label: opened.record?.label, value: opened.value }
    }
    const value = await folders.readFile(folders.listed(record, context), only, context.signal, (plain, size) => {
      if (size > maxBytes) throw tooLargeForData(size, maxBytes)
      return use(plain)
    })
    return { label: record.label, value }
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
      const { address, record } = found
      if (isPipe(target, context)) {
        const { label, value: size } = await writingPipe(target, context.signal, (send) => read(found, context, send))
        return { address, label, path: '-', size }
      }
      if (record?.folder) {
        const { files, bytes, remarks } = await folders.restore(
          folders.listed(record, context),
          target,
          { only, overwrite },
          context,
        )
        return { address, label: record.label, path: target, size: bytes, files, ...remarked(remarks) }
      }
      const { label, value: size } = await read(found, context, (plain) => downloads.save(target, plain))
      return { address, label, path: target, size }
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
