import { homedir } from 'node:os'
import { isAbsolute, normalize } from 'node:path'
import * as z from 'zod'
import { AgentError } from '../../base/values/errors.ts'
import { jsonText } from '../../base/values/schemas.ts'
import { delegateNameOf } from '../../core/gate/authority.ts'
import type { Core } from '../../core/gate/core.ts'
import { excludeField, keepField, labelSchema, stored, storedSchema } from './fields.ts'
import type { Folders } from './folders/folders.ts'
import { someOf } from './folders/remarks.ts'
import { sizeOrFolder } from './local-files.ts'
import { assertOwnVault, type Versions } from './versions.ts'

const SKILL = 'storage.backup'

const backupSchema = z.strictObject({
  path: z
    .string()
    .trim()
    .transform((path) => normalize(path.replace(/^~(?=\/|$)/, homedir())))
    .refine((path) => isAbsolute(path) && !path.includes('\0'), 'Expected an absolute path.'),
  exclude: excludeField,
  keep: keepField,
})

/** Folders anywhere on the machine that the owner has named. A caller chooses only when each is backed up. */
export function addBackups(core: Core, folders: Folders, versions: Versions): void {
  const backups = core.settings.define({
    key: 'backup_folders',
    description: 'The folders that `storage.backup` stores, by label: `{LABEL: {path, exclude?, keep?}}`.',
    schema: jsonText(
      z
        .record(labelSchema.trim().min(1), backupSchema)
        .refine((all) => Object.keys(all).length <= 100, 'At most 100 folders.'),
    ),
    initial: {},
  })
  // The owner has fixed all that a run does, so a schedule needs no further word, whoever set its times.
  core.permissions.standingGrants.push(
    (caller, skill) => skill.name === SKILL && /^(schedule|watch):/.test(delegateNameOf(caller) ?? ''),
  )

  core.skills.add({
    name: SKILL,
    description: 'Stores a new version of a folder from the setting backup_folders. It fails if a file is left out.',
    effect: 'write',
    resumable: true,
    input: z.strictObject({ label: labelSchema.trim().describe('Its label in backup_folders.') }),
    output: () => storedSchema.extend({ unchanged: z.boolean(), added_bytes: z.int(), removed: z.array(z.string()) }),
    async run({ label }, context) {
      assertOwnVault(context.caller)
      const backup = Object.hasOwn(backups.get(), label) ? backups.get()[label] : undefined
      if (!backup)
        throw new AgentError('not_found', `The owner has named no folder "${label}" in the setting backup_folders.`)
      const { path, exclude, keep } = backup
      if ((await sizeOrFolder(path)) !== 'folder') throw new AgentError('invalid_argument', `${path} is not a folder.`)
      const { record, isUnchanged, addedBytes, remarks } = await folders.put(path, { label, exclude }, context)
      const removed = keep === undefined ? [] : await versions.prune(label, keep, context.caller)
      if (remarks.problems > 0) {
        const named = remarks.listed.filter(({ problem }) => problem).map(({ path, reason }) => `${path} (${reason})`)
        throw new AgentError('conflict', `${path} is stored, apart from ${someOf(named, remarks.problems)}.`)
      }
      if (record.folder?.files === 0) throw new AgentError('not_found', `${path} holds no files. Is its disk mounted?`)
      return { ...stored(record), unchanged: isUnchanged, added_bytes: addedBytes, removed }
    },
  })
}
